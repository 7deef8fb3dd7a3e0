"""TDT's arguments."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from rnntlab import _losses
from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import (
    Lengths,
    as_blank,
    as_durations,
    as_input,
    as_scores,
    as_type,
    common_type,
    padded_transcripts,
)
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.float64 import Reference
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._calling.tracing import is_traced
from rnntlab.torch._ops import rnnt
from rnntlab.torch._private import is_in_forward_mode

loss = Loss(
    Calls(Description.of("tdt"), reference=Reference(_losses.solve_transducer, rnnt.rows_of)),
)


def _are_slices_of_one(tokens: Tensor, durations: Tensor) -> bool:
    """Whether each row of durations follows its row of tokens in memory, with nothing else between the rows."""
    if is_traced() or is_in_forward_mode() or not _losses.are_plain((tokens, durations)):
        return False
    if tokens.is_contiguous() or tokens.dtype != durations.dtype:
        return False
    whole = torch.empty(*tokens.shape[:3], tokens.shape[3] + durations.shape[3], device="meta")
    return (
        tokens.untyped_storage().data_ptr() == durations.untyped_storage().data_ptr()
        and tokens.stride() == durations.stride() == whole.stride()
        and durations.storage_offset() == tokens.storage_offset() + tokens.shape[3]
    )


class _Rejoin(torch.autograd.Function):
    """torch.cat of two such slices, with no copy.

    The tensor that they were cut from would do as well, and save autograd two passes. But its hooks, or a custom
    backward between it and the slices, would then be skipped without a word.
    """

    @staticmethod
    def forward(ctx: Any, tokens: Tensor, durations: Tensor) -> Tensor:
        ctx.widths = tokens.shape[3], durations.shape[3]
        return tokens.detach().as_strided((*tokens.shape[:3], sum(ctx.widths)), tokens.stride())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.split(gradient, ctx.widths, -1))


def batch_of(
    scores: Tensor,
    duration_scores: Tensor | None,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    from_logits: bool,
    blank: int,
    durations: Iterable[int],
    **options: Any,
) -> Batch:
    scores = as_scores(scores, (4,), "(N, T, U, V)")
    durations = as_durations("durations", durations)
    tokens = scores.shape[3] - (len(durations) if duration_scores is None else 0)
    if tokens < 1:
        raise InputError(
            f"logits: expected the tokens and then {len(durations)} durations, got {scores.shape[3]} columns"
        )
    if duration_scores is not None:
        wanted = (*scores.shape[:3], len(durations))
        if duration_scores.shape != wanted or duration_scores.device != scores.device:
            got = f"{tuple(duration_scores.shape)} on {duration_scores.device}"
            raise InputError(f"duration_logits: expected shape {wanted} on {scores.device}, got {got}")
        if not duration_scores.is_floating_point():
            raise InputError(f"duration_logits: expected floats, got {duration_scores.dtype}")
        if _are_slices_of_one(scores, duration_scores):
            scores, duration_scores = _Rejoin.apply(scores, duration_scores), None  # type: ignore[no-untyped-call]
        else:
            dtype = common_type(scores, duration_scores)
            scores, duration_scores = as_type(scores, dtype), as_type(duration_scores, dtype)
    utterances, frames, columns, _ = scores.shape
    tensors = {
        "scores": scores,
        **padded_transcripts(labels, frame_lengths, label_lengths, scores, columns - 1),
        "duration_scores": scores.new_empty(utterances, frames, columns, 0)
        if duration_scores is None
        else duration_scores,
    }
    return Batch(
        tensors, {**options, "input": as_input(from_logits), "blank": as_blank(blank, tokens), "durations": durations}
    )
