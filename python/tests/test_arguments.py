"""Arguments in the forms that users write them: each is taken as meant, or refused at once."""

import pytest
import rnntlab.warp_rnnt
import torch
from batches import assert_close, boundary_of, in_ranges, joiner_batch, ranges_of, transducer_batch
from rnntlab import _losses, k2
from rnntlab.torch import (
    StreamingAligner,
    align,
    ctc_loss,
    forced_align,
    joiner_loss,
    rnnt_loss,
    tdt_align,
    tdt_loss,
    token_spans,
)
from torch.utils.dlpack import to_dlpack


def pruned(x, labels, frames, counts, blank):
    ranges = ranges_of(torch.as_tensor(frames), torch.as_tensor(counts))
    boundary = boundary_of(torch.as_tensor(frames), torch.as_tensor(counts))
    return k2.rnnt_loss_pruned(in_ranges(x, ranges), labels, ranges.tolist(), blank, boundary.tolist())


CALLS = {
    "rnnt": rnnt_loss,
    "ctc": lambda x, *rest, blank: ctc_loss(x[:, :, 0].transpose(0, 1), *rest, blank),
    "tdt": lambda *batch, blank: tdt_loss(*batch, blank=blank, durations=[0, 1]),
    "joiner": lambda x, *rest, blank: joiner_loss(
        x[:, :, 0], x[:, 0], x[0, :, 0], None, *rest, blank=blank, activation="relu"
    ),
    "pruned": pruned,
    "warp-rnnt": lambda *batch, blank: rnntlab.warp_rnnt.rnnt_loss(*batch, average_frames=True, blank=blank),
    "align": align,
    "tdt-align": lambda *batch, blank: tdt_align(*batch, blank=blank, durations=[0, 1]),
    "forced-align": lambda x, *rest, blank: forced_align(x[:, :, 0], *rest, blank)[0],
}


@pytest.mark.parametrize("name", CALLS)
def test_labels_and_lengths_may_be_lists(name):
    logits, *rest = transducer_batch("cpu")
    rest[0] = torch.tensor([[1, 2, 3, 1]] * 3)
    assert_close(CALLS[name](logits, *(own.tolist() for own in rest), blank=0), CALLS[name](logits, *rest, blank=0), 0)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("blank", [0.7, -0.5, torch.tensor(0.7), float("nan")])
def test_a_blank_with_a_fraction_is_refused(name, blank):
    with pytest.raises(ValueError, match="blank: expected a whole number"):
        CALLS[name](*transducer_batch("cpu"), blank=blank)


@pytest.mark.parametrize(
    "call",
    [
        lambda: token_spans([1], [0.0], blank=0.5),
        lambda: StreamingAligner([1], 4, blank=0.5),
        lambda: StreamingAligner([1], 4.5),
        lambda: rnnt_loss(torch.zeros(2, 3), [1], [1], [1], 0, max_target_length=1.5),
        lambda: k2.get_rnnt_prune_ranges(torch.ones(1, 3, 5), torch.ones(1, 4, 4), torch.tensor([[0, 0, 3, 4]]), 2.5),
    ],
)
def test_other_whole_numbers_refuse_a_fraction_too(call):
    with pytest.raises(ValueError, match="expected a whole number"):
        call()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float8_e4m3fn])
@pytest.mark.parametrize("call", [rnnt_loss, align])
def test_a_view_past_the_limits_is_refused_before_it_is_copied(call, dtype):
    """A copy would need petabytes, and fail with another error."""
    logits = torch.zeros(1).to(dtype).expand(1, 2**28 + 1, 1, 2**22)
    with pytest.raises(ValueError, match="268435456"):
        call(logits, [[]], [1], [0], blank=0)


def test_a_joiner_with_too_many_states_is_refused_before_they_are_copied():
    encoder, row = torch.zeros(1).expand(1, 2**27, 2**20), torch.zeros(1, 2**20)
    with pytest.raises(ValueError, match=r"encoder: expected at most 2\^44 elements"):
        joiner_loss(encoder, row[None], row, None, [[]], [1], [0], blank=0, activation="relu")


def test_autocast_does_not_round_float64_states():
    batch = joiner_batch("cpu", torch.float64)
    with torch.autocast("cpu", torch.bfloat16), pytest.raises(ValueError, match=r"got torch\.float64"):
        joiner_loss(*batch, blank=0, activation="relu")


@pytest.mark.parametrize(("option", "message"), [({"topology": "new"}, "no topology called new"), ({"new": 1}, "new:")])
def test_the_float64_reference_refuses_what_it_does_not_know(option, message):
    with pytest.raises(ValueError, match=message):
        _losses.solve_transducer(to_dlpack(torch.zeros(1, 1, 2, dtype=torch.float64)), [], option, None, 1)
