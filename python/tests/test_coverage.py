"""What the `ci` suite catches in a loss that declares little, and what a run says that it left out."""

import json
from pathlib import Path

import pytest
import rnntlab
import slipped_losses
import torch
from rnntlab.torch import joiner_loss, rnnt_loss
from slipped_losses import SLIPS, with_slip

SMALL = {"N": 2, "T": 6, "U": 4, "V": 7, "shrink_seconds": 0}


@pytest.mark.parametrize("right", SLIPS)
def test_the_right_losses_pass(right):
    rnntlab.testing.assert_correct(with_slip(right, lambda _: None), shrink_seconds=0)


@pytest.mark.parametrize(("right", "name"), [(right, name) for right, slips in SLIPS.items() for name in slips])
def test_the_ci_suite_catches_a_slip(right, name):
    """It stops at the first shard that does."""
    loss = with_slip(right, SLIPS[right][name])
    found = (rnntlab.verify(loss, shard=f"{index}/6", shrink_seconds=0).findings for index in range(1, 7))
    wrong = (own for findings in found for own in findings if own.kind != "hostile" and own.check != "runs")
    assert next(wrong, None) is not None


@rnntlab.declare(op="joiner", dtypes="bf16", fastemit=False)
def bare_joiner(encoder, predictor, weight, bias, labels, frames, counts, *, blank, fastemit_lambda):
    return slipped_losses.joiner(
        encoder, predictor, weight, bias, labels, frames, counts, blank=blank, activation="relu"
    )


def test_what_is_not_declared_is_not_held_against_a_loss_and_is_listed():
    result = rnntlab.verify(bare_joiner, shrink_seconds=0)
    (line,) = (own for own in repr(result).splitlines() if own.startswith("bare_joiner") and "bias=None" in own)
    assert not result.findings
    assert {"range_width,", "dropout,", "f16,", "float32_parameters,", "activation=gelu,"} <= set(line.split())


def test_an_inconclusive_bf16_joiner_is_told_to_try_f16():
    assert "Try f16 too" in repr(
        rnntlab.verify(bare_joiner, N=1, T=60, U=12, H=64, model="trained", dtype="bf16", shrink_seconds=0)
    )


def test_a_declared_optional_input_is_given():
    @rnntlab.declare(op="joiner", fastemit=False, optional_inputs="ranges")
    def mine(*tensors, blank, **_):
        return joiner_loss(*tensors[:7], blank=blank, activation="relu", reduction="none", ranges=tensors[8])

    assert rnntlab.verify(mine, range_width=3, require="range_width", **SMALL)


def plain(scores, labels, frames, counts, *, blank, fastemit_lambda):
    if scores.shape[1] > 20:
        raise NotImplementedError("too long")
    return rnnt_loss(scores, labels, frames, counts, blank, reduction="none", fastemit_lambda=fastemit_lambda)


@pytest.mark.parametrize(
    ("require", "shortfall"),
    [
        ("f32,fastemit_lambda", None),
        ("f16", "f16 is required, and plain skipped"),
        ("clamp", "does not take clamp"),
        ("T=25", "NotImplementedError: too long"),
        ("hat", "hat is required, and no case has it"),
    ],
)
def test_a_skip_of_what_is_required_fails(require, shortfall):
    lengths = [6, 30] if require == "T=25" else 6
    sweep = {"dtype": ["f32", "f16"], "clamp": [0, 0.1], "fastemit_lambda": [0, 0.5], **SMALL, "T": lengths}
    result = rnntlab.verify(plain, require=require, **sweep)
    assert result.ok == (shortfall is None) and (shortfall or "") in repr(result)


def test_an_unknown_requirement_is_refused():
    with pytest.raises(ValueError, match="--require f61: unknown setting"):
        rnntlab.verify(plain, require="f61", **SMALL)


def test_pytorchs_own_not_implemented_error_is_a_failure():
    def mine(scores, *rest, **options):
        torch.empty(2, device="meta").cpu()
        return plain(scores, *rest, **options)

    (finding,) = rnntlab.verify(mine, **SMALL).findings
    assert finding.check == "runs" and "NotImplementedError" in finding.message


def test_a_softmax_that_is_kept_by_address_is_caught():
    known = {}

    @rnntlab.declare(op="joiner", fastemit=False)
    def mine(encoder, predictor, weight, *rest, **options):
        kept = known.setdefault(weight.data_ptr(), weight.detach().clone())
        return bare_joiner(encoder, predictor, weight + (kept - weight).detach(), *rest[:4], **options)

    assert "address-cache" in {found.check for found in rnntlab.verify(mine, **SMALL).findings}


@pytest.mark.parametrize("lengths", ["full", "ragged"])
@pytest.mark.parametrize("stale", [0, 1, 2])
def test_a_backward_that_takes_the_latest_forwards_labels_or_lengths_is_caught(stale, lengths):
    latest = []

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, scores, *transcripts):
            latest[:] = ctx.transcripts = list(transcripts)
            ctx.save_for_backward(scores)
            return rnnt_loss(scores, *transcripts, 0, reduction="none")

        @staticmethod
        def backward(ctx, weights):
            transcripts = [latest[i] if i == stale else own for i, own in enumerate(ctx.transcripts)]
            with torch.enable_grad():
                scores = ctx.saved_tensors[0].detach().requires_grad_()
                costs = rnnt_loss(scores, *transcripts, 0, reduction="none", check=False)
            return *torch.autograd.grad(costs, scores, weights), None, None, None

    result = rnntlab.verify(lambda *tensors, **_: Loss.apply(*tensors), **SMALL | {"N": 4}, lengths=lengths)
    assert [found.check for found in result.findings] == ["two-forwards"]


def test_a_failed_result_is_false_and_fails_a_test():
    def wrong(*arguments, **options):
        return 1.1 * plain(*arguments, **options)

    assert not rnntlab.verify(wrong, **SMALL)
    assert rnntlab.testing.assert_correct(plain, **SMALL)
    with pytest.raises(AssertionError, match="wrong fails 'cost'"):
        rnntlab.testing.assert_correct(wrong, **SMALL)


def test_a_function_in_a_file_is_judged_on_its_own_operation(command):
    Path("kernels").mkdir()
    Path("kernels/helper.py").write_text("from rnntlab.adapters import rnntlab_tdt")
    Path("kernels/mine.py").write_text("from helper import rnntlab_tdt as loss")
    given = ["--python", "kernels/mine.py:loss", "--python-device", "cpu", "-N", "2", "-T", "6", "-U", "3"]
    assert command("verify", *given, "--out", "run.json").returncode == 0
    assert {own["case"]["op"] for own in json.loads(Path("run.json").read_text())["results"]} == {"tdt"}
    idle = command("bench", *given, "--op", "rnnt")
    assert idle.returncode == 1 and "Asked for, but ran no case: loss." in idle.stdout


def test_a_loss_without_a_signature_is_judged():
    class Extension:
        __call__ = staticmethod(plain)

        @property
        def __signature__(self):
            raise ValueError("no signature found for builtin")

    assert rnntlab.verify(Extension(), **SMALL)
