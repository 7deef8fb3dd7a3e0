"""The three operations of pruned RNN-T: the simple loss, the choice of ranges, and the pruned loss."""

from typing import Any

import torch
from torch import Tensor

from rnntlab import _losses, _rnnt
from rnntlab._calls import Calls
from rnntlab._description import Batch, Description
from rnntlab._float64 import Reference
from rnntlab._loss import Loss, needs_operators, reduce
from rnntlab._operators import library
from rnntlab._utterances import Utterance


def _rows_in_ranges(tensor: Tensor, n: int, utterance: Utterance) -> Tensor:
    return tensor[n, : utterance.frames]


simple = Loss(Calls(Description.of("simple")), model_sizes=("V",))
pruned = Loss(
    Calls(Description.of("pruned"), reference=Reference(_losses.solve_transducer, _rows_in_ranges)),
    model_sizes=("R",),
)


def simple_in_float64(batch: Batch, check: bool, reduction: str, with_occupancies: bool) -> tuple[Tensor, ...]:
    """What `simple.costs` gives. Unlike the kernels it builds all the log-probs, so it is for small batches."""
    tensors, options = dict(batch.tensors), dict(batch.options)
    am, lm = tensors.pop("am")[:, :, None], tensors.pop("lm")[:, None]
    lm_only, am_only = options.pop("lm_only_scale"), options.pop("am_only_scale")
    log_probs = (1 - lm_only - am_only) * (am + lm).log_softmax(-1)
    if lm_only:
        log_probs = log_probs + lm_only * lm.log_softmax(-1)
    if am_only:
        log_probs = log_probs + am_only * (am + lm.softmax(-1).mean((0, 1, 2)).log()).log_softmax(-1)
    whole = Batch({"scores": log_probs, **tensors}, {**options, "input": "log-probs"})
    (costs,) = _rnnt.loss.costs(whole, check)
    if not with_occupancies:
        return (reduce(costs, reduction),)
    posteriors, *_ = _rnnt.loss.calls.backward(whole, costs, torch.full_like(costs, -1), (True, False, False, False))
    assert posteriors is not None
    blanks = posteriors[..., options["blank"]]
    labels = posteriors.sum(-1) - blanks
    if options["topology"] == "constrained":
        blanks = (blanks - labels.roll(1, -1)).clamp(min=0)
    return reduce(costs, reduction), torch.nn.functional.pad(labels[..., :-1].mT, (0, 1)), blanks.mT


def _empty_ranges(blanks: Tensor, labels: Tensor, frames: Tensor, counts: Tensor, width: int, topology: str) -> Tensor:
    return blanks.new_empty(*blanks.shape[:2], width, dtype=torch.int64)


def _choose(blanks: Tensor, labels: Tensor, frames: Tensor, counts: Tensor, width: int, topology: str) -> Tensor:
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
