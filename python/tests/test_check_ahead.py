"""A small kernel checks the input before the forward. It must agree with the forward's own statuses."""

import pytest
import torch
from batches import boundary_of, in_ranges, ranges_of, transducer_batch
from rnntlab import k2
from rnntlab.torch import ctc_loss, joiner_loss, rnnt_loss, tdt_loss
from rnntlab.torch._calling import loss as loss_module

TDT = {"blank": 4, "durations": [0, 1, 2]}
LOSSES = {
    "rnnt": lambda x, rest, _, **options: rnnt_loss(x, *rest, blank=0, **options),
    "big blanks": lambda x, rest, _, **options: rnnt_loss(x, *rest, blank=6, big_blank_durations=[2, 3], **options),
    "ctc": lambda x, rest, _, **options: ctc_loss(x[:, :, 0].transpose(0, 1), *rest, from_logits=True, **options),
    "tdt": lambda x, rest, _, **options: tdt_loss(x, *rest, **TDT, **options),
    "split": lambda x, rest, _, **options: tdt_loss(
        x[..., :5].clone(), *rest, duration_logits=x[..., 5:], **TDT, **options
    ),
    "pruned": lambda x, rest, ranges, **options: k2.rnnt_loss_pruned(
        x[:, :, :3], rest[0], ranges, 0, boundary_of(*rest[1:]), **options
    ),
    "joiner": lambda x, rest, ranges, **options: joiner_loss(
        x[:, :, 0], x[:, 0], x[0, :8, 0], None, *rest, blank=0, activation="tanh", ranges=ranges, **options
    ),
}


def damaged_batches(good):
    """Each has one value changed, which is live in some and padding in others."""
    places = [[(0, 0), (0, 3), (1, 3), (2, 3)], [(1,)], [(2,)], [(0, 8, 2), (1, 0, 0), (2, 8, 1)]]
    for tensor, own_places in enumerate(places):
        for place in own_places:
            for value in range(-1, 11):
                batch = [own.clone() for own in good]
                batch[tensor][place] = value
                yield batch


@pytest.mark.parametrize("name", LOSSES)
def test_it_raises_exactly_where_a_cost_would_be_nan(device, name):
    logits, labels, frames, counts = transducer_batch(device, classes=8)
    outcomes = set()
    for *rest, ranges in damaged_batches([labels, frames, counts, ranges_of(frames, counts)]):
        is_bad = bool(LOSSES[name](logits, rest, ranges, reduction="none", check=False).isnan().any())
        outcomes.add(is_bad)
        if is_bad:
            with pytest.raises(ValueError, match="utterance"):
                LOSSES[name](logits, rest, ranges)
        else:
            LOSSES[name](logits, rest, ranges)
    assert outcomes == {False, True}


def test_checks_that_overlap_keep_their_own_answers(device, monkeypatch):
    monkeypatch.setattr(loss_module, "_is_worth_deferring_for", lambda _: True)
    logits, labels, frames, counts = transducer_batch(device)
    ranges = ranges_of(frames, counts)
    logits = in_ranges(logits, ranges).requires_grad_()

    def loss(own_labels):
        return k2.rnnt_loss_pruned(logits, own_labels, ranges, 0, boundary_of(frames, counts))

    loss(0 * labels)  # It is dropped with no backward.
    good, bad, later = loss(labels), loss(0 * labels), loss(labels)
    (good + later).backward()
    assert torch.isfinite(logits.grad).all()
    for _ in range(2):
        with pytest.raises(ValueError, match="label 0 is the blank"):
            bad.backward(retain_graph=True)


def test_a_loss_that_is_kept_holds_no_check(device):
    logits, *rest = transducer_batch(device)
    assert not rnnt_loss(logits.requires_grad_(), *rest, blank=0).grad_fn.step.call.has_pending_check()
