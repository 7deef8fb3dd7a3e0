"""The library's formula for a workspace, which a traced graph uses in place of the exact size."""

import random

import pytest
import torch
from batches import rnnt_batch
from rnntlab import _losses
from rnntlab.torch import joiner_loss, rnnt_loss
from rnntlab.torch._calling import workspace as workspace_op
from rnntlab.torch._calling.description import Batch
from rnntlab.torch._ops import ctc, joiner, linear_ctc, pruning, rnnt, tdt
from torch.fx.experimental.proxy_tensor import make_fx

LOSSES = [
    (rnnt.loss, {}),
    (rnnt.loss, {"input": "log-probs"}),
    (rnnt.loss, {"layout": "compact"}),
    (rnnt.loss, {"layout": "compact", "topology": "modified"}),
    (rnnt.loss, {"big_blank_durations": (2, 3, 4)}),
    (ctc.loss, {}),
    (tdt.loss, {"durations": (0, 1, 2)}),
    (pruning.simple, {}),
    (pruning.pruned, {"hat": True}),
    (joiner.loss, {}),
    (joiner.loss, {"durations": (0, 1, 2, 3, 4)}),
    (linear_ctc.loss, {}),
]


def random_batch(draw, description, options, device):
    """Fake tensors have no memory, so this needs no GPU. Each size is often as small as it can be."""
    most_bits = {"N": 17, "T": 12, "U": 10, "H": 12, "V": 20, "R": 3, "D": 0}
    sizes = {name: int(2 ** (draw.random() * draw.choice([1, most]))) for name, most in most_bits.items()}
    sizes["R"] = min(sizes["R"], sizes["U"]) * (description.name == "pruned" or draw.random() < 0.3)
    sizes |= {"packed_cells": sizes["N"] * sizes["T"] * sizes["U"], "packed_labels": sizes["N"] * (sizes["U"] - 1)}
    dtype = draw.choice([torch.float32, torch.float16, torch.bfloat16])
    shapes = description.shapes[options.get("layout", "dense")]
    with torch._subclasses.FakeTensorMode():
        tensors = {
            name: torch.empty(
                [sizes.get(size, 0) + offset for size, offset in shapes[name]], dtype=dtype, device=device
            )
            for name in description.inputs
        }
    return Batch(tensors, options)


@pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["host", "accelerator"])
@pytest.mark.parametrize(("loss", "options"), LOSSES)
def test_the_formula_covers_every_batch_and_wastes_little(device, loss, options):
    draw, description = random.Random(0), loss.calls.description
    for _ in range(300):
        batch = random_batch(draw, description, options, device)
        exact, bound = (size(description, batch) for size in (workspace_op.exact_bytes, workspace_op.bounded_bytes))
        chunks = (448 if device == "cuda" else 40) << 20 if loss is joiner.loss else 16384
        if loss is linear_ctc.loss:
            chunks = (
                (700 << 20)
                + 4 * batch.tensors["weight"].numel()
                + 8 * batch.first.shape[:2].numel() * (batch.first.shape[2] + 128)
            )
        assert exact <= bound < 2 * exact + chunks, str(description.sizes(batch))


def test_a_traced_joiner_takes_very_many_short_utterances(device):
    utterances = 70_000
    states = torch.zeros(utterances, 1, 1, device=device)
    lengths = torch.ones(utterances, dtype=torch.int32, device=device)

    def loss(encoder, weight):
        return joiner_loss(
            encoder, states, weight, None, lengths[:, None], lengths, 0 * lengths, blank=0, activation="relu"
        )

    inputs = states, torch.zeros(2, 1, device=device)
    assert make_fx(loss)(*inputs)(*inputs).item() == pytest.approx(0.693147)


def test_a_graph_names_the_workspace_formula_that_it_was_traced_with(monkeypatch):
    logits, *rest = rnnt_batch("cpu")
    formula = rnnt.loss.calls.description, {"topology": "modified"}
    digest = workspace_op.formula_digest(*formula)
    assert f"formula = {digest}" in make_fx(lambda own: rnnt_loss(own, *rest))(logits).code
    monkeypatch.setattr(workspace_op, "_formula", lambda *_: ([(["N"], 99)], 0))
    assert workspace_op.formula_digest(*formula) != digest


@pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["host", "accelerator"])
@pytest.mark.parametrize("operation", ["pruned", "joiner"])
def test_with_ranges_a_workspace_does_not_grow_with_the_lattice(device, operation):
    def bytes_of(columns):
        sizes = {"N": 4, "T": 100_000, "U": columns, "V": 8, "R": 5} | ({"H": 8} if operation == "joiner" else {})
        return _losses.WorkspaceNeeds(operation, device == "cuda", sizes, "f32").bytes()

    added_cells = 4 * 100_000 * 1900
    assert bytes_of(2000) - bytes_of(100) < added_cells / 100


@pytest.mark.parametrize("on_gpu", [False, True], ids=["host", "accelerator"])
@pytest.mark.parametrize(
    "sizes", [(64, 250, 61, 512, 25055), (32, 375, 81, 1280, 151937), (16, 1500, 301, 1024, 50002)]
)
def test_a_ctc_head_keeps_to_its_memory_limit(on_gpu, sizes):
    options = dict(zip("NTUHV", sizes, strict=True))
    needed = _losses.WorkspaceNeeds("linear-ctc", on_gpu, options, "bf16" if on_gpu else "f32").bytes()
    assert needed <= (512 << 20) + 4 * options["H"] * options["V"]
