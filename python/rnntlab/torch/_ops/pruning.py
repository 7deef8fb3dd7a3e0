"""The three operations of pruned RNN-T: the simple loss, the choice of ranges, and the pruned loss."""

import math
from typing import Any

import torch
from torch import Tensor

from rnntlab import _losses
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.float64 import Reference, has_bonus
from rnntlab.torch._calling.loss import Loss, reduce
from rnntlab.torch._calling.operators import library
from rnntlab.torch._calling.tracing import needs_operators
from rnntlab.torch._calling.utterances import Utterance
from rnntlab.torch._ops import rnnt
from rnntlab.torch._ops.occupancies import from_posteriors


def _rows_in_ranges(tensor: Tensor, n: int, utterance: Utterance) -> Tensor:
    return tensor[n, : utterance.frames]


simple = Loss(Calls(Description.of("simple")))
pruned = Loss(
    Calls(Description.of("pruned"), reference=Reference(_losses.solve_transducer, _rows_in_ranges)),
)


def _without_padding(scores: Tensor, lengths: Tensor) -> Tensor:
    """Padding gets no gradient, but autograd would multiply that 0 by any NaN in it."""
    return torch.where((torch.arange(scores.shape[1], device=scores.device) < lengths[:, None])[..., None], scores, 0)


def _log_softmax(scores: Tensor) -> Tensor:
    """A row of -inf stays so, as in the kernels."""
    is_masked = (scores == -math.inf).all(-1, keepdim=True)
    return scores.masked_fill(is_masked, 0).log_softmax(-1).masked_fill(is_masked, -math.inf)


def _log_unigram(lm: Tensor) -> Tensor:
    unigram = _log_softmax(lm).exp().mean((0, 1))
    return unigram.masked_fill(unigram == 0, 1).log().masked_fill(unigram == 0, -math.inf)


def simple_in_float64(batch: Batch, check: bool, reduction: str, with_occupancies: bool) -> tuple[Tensor, ...]:
    """What `simple.costs` gives. Unlike the kernels it builds all the log-probs, so it is for small batches."""
    tensors, options = dict(batch.tensors), dict(batch.options)
    frames, counts, padded_lm = tensors["frame_lengths"], tensors["label_lengths"], tensors.pop("lm")
    am, lm = _without_padding(tensors.pop("am"), frames)[:, :, None], _without_padding(padded_lm, counts + 1)[:, None]
    lm_only, am_only = options.pop("lm_only_scale"), options.pop("am_only_scale")
    joint, joint_scale = _log_softmax(am + lm), 1 - (lm_only + am_only)
    # A term with a scale of 0 is left out, since 0 times -inf would be NaN. Its own NaN still counts.
    log_probs = joint_scale * (joint if joint_scale > 0 else joint.masked_fill(joint == -math.inf, 0))
    if lm_only:
        log_probs = log_probs + lm_only * _log_softmax(lm)
    if am_only:
        log_probs = log_probs + am_only * _log_softmax(am + _log_unigram(padded_lm))
    whole = Batch({"scores": log_probs, **tensors}, {**options, "input": "log-probs"})
    (costs,) = rnnt.loss.costs(whole, check)
    costs = costs + (0 - costs.detach()).clamp(min=0).masked_fill(has_bonus(options, frames, counts), 0)
    if not with_occupancies:
        return (reduce(costs, reduction),)
    posteriors = rnnt.loss.posteriors(Batch({**whole.tensors, "scores": log_probs.detach()}, whole.options))
    blanks = posteriors[..., options["blank"]]
    return reduce(costs, reduction), *from_posteriors(blanks, posteriors.sum(-1) - blanks, options["topology"])


def _empty_ranges(blanks: Tensor, labels: Tensor, frames: Tensor, counts: Tensor, width: int, topology: str) -> Tensor:
    return blanks.new_empty(*blanks.shape[:2], width, dtype=torch.int64)


def _choose(blanks: Tensor, labels: Tensor, frames: Tensor, counts: Tensor, width: int, topology: str) -> Tensor:
    # The occupancies are read with any strides, and the lengths must be contiguous.
    call = _losses.Call("ranges", {"R": width, "topology": topology}, Tensor.is_floating_point)
    _costs, ranges, _workspace = call.run(_losses.Pass.COSTS, (blanks, labels, frames, counts), False, 0)
    return ranges


library.define(
    "choose_ranges(Tensor blanks, Tensor labels, Tensor frames, Tensor counts, SymInt width, str topology) -> Tensor"
)
for _device in ("CPU", "CUDA"):
    library.impl("choose_ranges", _choose, _device)
torch.library.register_fake("rnntlab::choose_ranges", _empty_ranges, lib=library)


def choose_ranges(blanks: Tensor, labels: Tensor, frames: Tensor, counts: Tensor, width: int, topology: str) -> Tensor:
    """The occupancies are (N, T, U) and (N, T, U - 1), with any strides."""
    choose: Any = torch.ops.rnntlab.choose_ranges if needs_operators(blanks, labels, frames, counts) else _choose
    ranges: Tensor = choose(blanks, labels, frames, counts, width, topology)
    return ranges
