"""Runs a CTC loss, ours or PyTorch's, as `linear_ctc_loss` if its scores are a deferred head's."""

import contextlib
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.torch import _private
from rnntlab.torch._calling.arguments import Lengths
from rnntlab.torch._calling.description import Batch
from rnntlab.torch._fusing.form import Frames
from rnntlab.torch._fusing.losses import NOT_INTACT, NOT_NORMALISED, note_fused
from rnntlab.torch._fusing.recipe import autocast_type
from rnntlab.torch._fusing.report import give_notice_for
from rnntlab.torch._fusing.tensor import FOREIGN_LOSSES, Deferred, computed, is_intact
from rnntlab.torch._ops import ctc, linear_ctc


def ctc_costs(batch: Batch, check: bool, reduction: str) -> Tensor:
    if type(batch.tensors["scores"]) is Deferred:
        return _costs_of_deferred(batch, check, reduction)
    if not torch.compiler.is_compiling():
        give_notice_for(batch.first)
    return ctc.reduced_costs(ctc.loss, batch, check, reduction)


@_private.without_compiling
def _costs_of_deferred(batch: Batch, check: bool, reduction: str) -> Tensor:
    with _private.without_torch_function():
        is_by_times = batch.options["norm_by_times"]
        obstacle = (
            "a loss with the option norm_by_times" if is_by_times else _obstacle(batch.first, batch.options["input"])
        )
        if obstacle is None:
            return _fused(batch, check, reduction)
    return ctc_costs(
        Batch(batch.tensors | {"scores": computed(batch.first, obstacle)}, batch.options), check, reduction
    )


def _obstacle(scores: Any, kind: str) -> str | None:
    """Why the loss cannot fuse, as the words after "because of"."""
    if type(scores) is not Deferred or not is_intact(scores):
        return NOT_INTACT
    form = scores._deferred.recipe.form
    if not (isinstance(form, Frames) and form.has_classes and form.class_axis == 2):
        return "a loss whose classes are not the head's"
    return NOT_NORMALISED if kind == "log-probs" and not form.is_normalised else None


def _fused(batch: Batch, check: bool, reduction: str) -> Tensor:
    transcripts: dict[str, Any] = dict(batch.tensors)
    scores = transcripts.pop("scores")
    states, head, *_ = scores._deferred.recipe.form
    blank, zero_infinity = batch.options["blank"], batch.options["zero_infinity"]
    fused = linear_ctc.batch_of(
        states, head.weight, head.bias, transcripts, blank, head.dtype, zero_infinity=zero_infinity
    )
    return note_fused(ctc.reduced_costs(linear_ctc.loss, fused, check, reduction), [scores])


def _for_pytorch(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor | None:
    """It leaves to PyTorch the calls that either of us would refuse, and those that it would answer in another type."""
    if (
        _obstacle(log_probs, "log-probs")
        or blank < 0
        or (log_probs.dtype != torch.float32 and not autocast_type(log_probs))
    ):
        return None
    # PyTorch lets some bad input pass, such as a blank among the labels.
    with contextlib.suppress(InputError):
        batch = ctc.batch_of(
            log_probs, targets, input_lengths, target_lengths, False, blank, True, zero_infinity=bool(zero_infinity)
        )
        return _fused(batch, True, reduction)
    return None


FOREIGN_LOSSES[F.ctc_loss] = _for_pytorch
