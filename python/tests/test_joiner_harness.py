"""Python functions as joiner backends of the harness."""

import pytest
import rnntlab
import rnntlab.torch
from batches import unfused_loss

CASES = {"N": 2, "T": 8, "U": 4, "H": 12, "V": 7, "lengths": "ragged", "shrink_seconds": 0}
declare = rnntlab.declare(op="joiner", dtypes=("f32", "f16", "bf16"), options=("activation",))


@declare
def unfused(*tensors, **options):
    return unfused_loss(*tensors[:7], reduction="none", **options)


@declare
def fused(*tensors, **options):
    return rnntlab.torch.joiner_loss(*tensors[:7], reduction="none", **options)


@pytest.mark.parametrize(("loss", "grade"), [(unfused, "float32"), (fused, "strict")])
def test_right_joiners_pass(device, loss, grade):
    sweep = {"activation": ["relu", "tanh", "gelu"], "dtype": ["f32", "f16", "bf16"], "model": ["untrained", "trained"]}
    result = rnntlab.verify(loss, device=device, grade=grade, **CASES, **sweep)
    assert result.ok, result


def test_a_wrong_gradient_is_named_by_its_tensor(device):
    @declare
    def leaky(encoder, predictor, *tensors, **options):
        return unfused(encoder, predictor + 0.01 * (predictor - predictor.detach()), *tensors, **options)

    findings = rnntlab.verify(leaky, device=device, **CASES).findings
    assert {(found.check, found.message.split(":")[0]) for found in findings} == {("gradient", "predictor")}
