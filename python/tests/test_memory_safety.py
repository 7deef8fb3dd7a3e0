"""Lengths, labels and counts that do not fit one another, in every layout.

The assertions show that each bad utterance is noticed and harms no other. That nothing outside a buffer is touched is
shown by running this file under a sanitizer, as .ci/run and scripts/check-gpu do.
"""

import contextlib
import random

import pytest
import torch
from batches import assert_close, boundary_of, with_gradient
from rnntlab import k2
from rnntlab.torch import align, ctc_loss, joiner_loss, rnnt_loss, tdt_loss

WILD = [-(2**31), -1, 0, 2**28, 2**31 - 1]


def draw_batch(draw, layout, device):
    utterances, frames, width, classes = (
        draw.randint(1, 5),
        draw.randint(1, 12),
        draw.randint(0, 4),
        draw.randint(2, 5),
    )
    dtype = draw.choice([torch.int32, torch.int64])

    def values(count, lowest, highest):
        own = [
            draw.choice([*WILD, highest + 1]) if draw.random() < 0.1 else draw.randint(lowest, highest)
            for _ in range(count)
        ]
        return torch.tensor(own, dtype=dtype, device=device)

    def near(count):
        return max(min(count, 400) + draw.choice([0, 0, 0, -3, -1, 2]), 0)

    lengths = values(utterances, 1, frames), values(utterances, 0, width)
    pairs = list(zip(*(own.clamp(min=0).tolist() for own in lengths), strict=True))
    if layout in ("compact", "concatenated"):
        labels = values(near(sum(count for _, count in pairs)), 1, classes - 1)
    else:
        columns = near(width)
        labels = values(utterances * columns, 1, classes - 1).view(utterances, columns)
    shape = {
        "dense": (utterances, frames, width + 1),
        "compact": (max(near(sum(own * (count + 1) for own, count in pairs)), 1),),
    }.get(layout, (frames, utterances))
    return torch.randn(*shape, classes).to(device), labels, *lengths


@pytest.mark.parametrize("layout", ["dense", "compact", "ctc", "concatenated"])
def test_inconsistent_input_gives_what_the_reference_gives(device, layout):
    draw = random.Random(layout)
    op = "rnnt" if layout in ("dense", "compact") else "ctc"
    loss = rnnt_loss if op == "rnnt" else ctc_loss
    costs = []
    for _ in range(100):
        scores, *rest = draw_batch(draw, layout, device)
        got = with_gradient(loss, scores, *rest, blank=0, reduction="none", check=False)
        wanted = with_gradient(loss, scores.double(), *rest, blank=0, reduction="none", check=False)
        assert got[0].isnan().tolist() == wanted[0].isnan().tolist()
        assert_close([own.nan_to_num(0, 1e9) for own in got], [own.nan_to_num(0, 1e9) for own in wanted])
        costs += got[0].tolist()
        path_scores = align(scores, *rest, op=op, blank=0, check=False).path_scores
        assert path_scores.isnan().tolist() == got[0].isnan().tolist()
        # A packed tensor that is too long is an error, though it spoils no cost.
        allowed = (ValueError,) if layout in ("compact", "concatenated") else ()
        with pytest.raises(ValueError) if got[0].isnan().any() else contextlib.suppress(*allowed):
            loss(scores, *rest, blank=0)
    assert 0.1 < torch.tensor(costs).isnan().float().mean() < 0.9


def tdt(scores, *rest):
    return tdt_loss(
        scores, *rest, duration_logits=scores[..., :2] / 2, blank=0, durations=[2, 1], reduction="none", check=False
    )


def constrained(scores, *rest):
    return rnnt_loss(scores, *rest, blank=0, topology="constrained", reduction="none", check=False)


def simple(scores, labels, *lengths):
    symbols = torch.nn.functional.pad(labels, (0, scores.shape[2]))[:, : scores.shape[2] - 1]
    costs, occupancies = k2.rnnt_loss_simple(
        scores[:, 0],
        scores[:, :, 0],
        symbols,
        0,
        boundary_of(*lengths),
        "modified",
        reduction="none",
        return_grad=True,
        check=False,
    )
    ranges = k2.get_rnnt_prune_ranges(*occupancies, boundary_of(*lengths), 2)
    assert 0 <= ranges.min() <= ranges.max() < scores.shape[2]
    return costs


def pruned(scores, labels, *lengths):
    # The first frame's range starts at the first label, which may be wild.
    ranges = torch.arange(scores.shape[2], device=scores.device).repeat(*scores.shape[:2], 1)
    ranges[:, 0] += labels[:, :1].sum(1, keepdim=True) // 4
    return k2.rnnt_loss_pruned(scores, labels, ranges, 0, boundary_of(*lengths), reduction="none", check=False)


@pytest.mark.parametrize(
    ("layout", "loss"), [("dense", tdt), ("compact", constrained), ("dense", simple), ("dense", pruned)]
)
def test_inconsistent_input_to_the_other_transducers(device, layout, loss):
    draw = random.Random(loss.__name__)
    costs = []
    for _ in range(50):
        scores, *rest = draw_batch(draw, layout, device)
        got, wanted = (with_gradient(loss, own, *rest) for own in (scores, scores.double()))
        assert got[0].isnan().tolist() == wanted[0].isnan().tolist()
        assert_close([own.nan_to_num(0, 1e9) for own in got], [own.nan_to_num(0, 1e9) for own in wanted])
        costs += got[0].tolist()
    assert 0.1 < torch.tensor(costs).isnan().float().mean() < 0.9


def test_too_few_packed_labels(device):
    ones = torch.ones(4, dtype=torch.int32, device=device)
    batch = torch.zeros(8, 2, device=device), ones[:1].clone(), ones, ones
    assert rnnt_loss(*batch, blank=0, reduction="none", check=False).isnan().tolist() == [False, True, True, True]
    with pytest.raises(ValueError, match="there are 1 labels, but the label lengths add up to 4"):
        align(*batch, blank=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("is_transformed", [False, True])
@pytest.mark.parametrize(("loss", "option"), [(tdt_loss, "durations"), (rnnt_loss, "big_blank_durations")])
def test_too_many_durations_are_refused_on_every_route(dtype, is_transformed, loss, option):
    def cost(logits):
        return loss(logits, torch.tensor([[1]]), [3], [1], blank=-1, **{option: range(1, 41)})

    with pytest.raises(ValueError, match=f"{option}: expected at most 16 of them, got 40"):
        (torch.func.grad(cost) if is_transformed else cost)(torch.zeros(1, 3, 2, 50, dtype=dtype))


def test_too_many_durations_are_refused_for_a_transformed_joiner():
    def cost(encoder):
        layer = torch.zeros(1, 2, 4), torch.zeros(50, 4), None
        return joiner_loss(
            encoder, *layer, torch.tensor([[1]]), [3], [1], blank=0, activation="relu", durations=range(40)
        )

    with pytest.raises(ValueError, match="durations: expected at most 16 of them, got 40"):
        torch.func.grad(cost)(torch.zeros(1, 3, 4))
