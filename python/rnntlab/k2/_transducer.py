"""k2's RNN-T losses.

A `boundary` has the row (0, 0, labels, frames) for each utterance. Without one, every utterance fills its tensors.
An utterance with bad lengths, labels or ranges has a NaN cost and a gradient of 0, and with `check` it also raises an
error. On a GPU that error comes from the backward, if there can be one, so that the forward need not wait.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import as_blank, as_integers, as_ranges, as_scores, as_type, as_whole, common_type
from rnntlab.torch._calling.description import Batch
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._fusing import losses as fusing
from rnntlab.torch._fusing.modules import rows_in_ranges
from rnntlab.torch._fusing.tensor import computed
from rnntlab.torch._ops import occupancies as _occupancies
from rnntlab.torch._ops import pruning, rnnt
from rnntlab.torch._ops.boundary import lengths_of, width_for_paths

LossAndOccupancies = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]


def _transcripts(
    symbols: Tensor, boundary: Tensor | None, scores: Tensor, labels: int | None = None
) -> dict[str, Tensor]:
    """The first two axes of `scores` are N and T."""
    symbols = as_integers(symbols, "symbols", scores)
    utterances, frames = scores.shape[:2]
    if symbols.dim() != 2 or symbols.shape[0] != utterances or (labels is not None and symbols.shape[1] != labels):
        raise InputError(
            f"symbols: expected shape ({utterances}, {'S' if labels is None else labels}), got {tuple(symbols.shape)}"
        )
    if boundary is None:
        frame_lengths, label_lengths = (symbols.new_full((utterances,), own) for own in (frames, symbols.shape[1]))
    else:
        frame_lengths, label_lengths = lengths_of(boundary, scores)
    return {"labels": symbols, "frame_lengths": frame_lengths, "label_lengths": label_lengths}


def _lattice(termination_symbol: int, scores: Tensor, rnnt_type: str, delay_penalty: float) -> dict[str, Any]:
    if rnnt_type not in ("regular", "modified", "constrained"):
        raise InputError(f"rnnt_type: expected 'regular', 'modified' or 'constrained', got {rnnt_type!r}")
    # k2 ignores a penalty below 0.
    return {
        "blank": as_blank(termination_symbol, scores.shape[-1]),
        "topology": rnnt_type,
        "delay_penalty": max(float(delay_penalty), 0.0),
    }


def _with_occupancies(costs: Tensor, occupancies: Sequence[Tensor], rnnt_type: str) -> LossAndOccupancies:
    px_grad, py_grad = occupancies
    return costs, (px_grad if rnnt_type == "regular" else px_grad[..., :-1], py_grad)


def _loss_of_logits(loss: Loss, batch: Batch, check: bool, reduction: str, return_grad: bool) -> LossAndOccupancies:
    if not return_grad:
        return fusing.costs(loss, batch, check, reduction, defers_check=True)
    batch.tensors["scores"] = computed(batch.first, "a loss with return_grad")
    costs = fusing.costs(loss, batch, check, reduction, defers_check=True)
    return _with_occupancies(costs, _occupancies.of_logits(loss, batch), batch.options["topology"])


def rnnt_loss(
    logits: Tensor,
    symbols: Tensor,
    termination_symbol: int,
    boundary: Tensor | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str = "mean",
    *,
    return_grad: bool = False,
    check: bool = True,
) -> LossAndOccupancies:
    """The loss of logits (N, T, S + 1, V) and symbols (N, S). `return_grad` is as for `rnnt_loss_simple`."""
    logits = as_scores(logits, (4,), "(N, T, S + 1, V)")
    tensors = {"scores": logits, **_transcripts(symbols, boundary, logits, logits.shape[2] - 1)}
    options = _lattice(termination_symbol, logits, rnnt_type, delay_penalty)
    return _loss_of_logits(rnnt.loss, Batch(tensors, options), check, reduction, return_grad)


def rnnt_loss_smoothed(
    lm: Tensor,
    am: Tensor,
    symbols: Tensor,
    termination_symbol: int,
    lm_only_scale: float = 0.1,
    am_only_scale: float = 0.1,
    boundary: Tensor | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str = "mean",
    return_grad: bool = False,
    *,
    check: bool = True,
) -> LossAndOccupancies:
    """The simple loss, with each log-prob mixed with those of the lm alone and of the am alone.

    With `am_only_scale`, every row of `lm` counts toward every cost, even in the padding.
    """
    am, lm = as_scores(am, (3,), "(N, T, V) for am"), as_scores(lm, (3,), "(N, S + 1, V) for lm")
    if (lm.shape[0], lm.shape[2], lm.device) != (am.shape[0], am.shape[2], am.device):
        expected = f"({am.shape[0]}, S + 1, {am.shape[2]}) on {am.device}"
        raise InputError(f"lm: expected shape {expected}, got {tuple(lm.shape)} on {lm.device}")
    if not (lm_only_scale >= 0 and am_only_scale >= 0 and lm_only_scale + am_only_scale <= 1):
        got = f"{lm_only_scale} and {am_only_scale}"
        raise InputError(f"lm_only_scale and am_only_scale: expected 0 or more, and at most 1 together, got {got}")
    dtype = common_type(am, lm)
    batch = Batch(
        {"am": as_type(am, dtype), "lm": as_type(lm, dtype), **_transcripts(symbols, boundary, am, lm.shape[1] - 1)},
        {
            **_lattice(termination_symbol, am, rnnt_type, delay_penalty),
            "lm_only_scale": float(lm_only_scale),
            "am_only_scale": float(am_only_scale),
        },
    )
    costs, *occupancies = (
        pruning.simple_in_float64(batch, check, reduction, return_grad)
        if dtype == torch.float64
        else pruning.simple.costs(batch, check, reduction, defers=True)
    )
    return _with_occupancies(costs, occupancies, rnnt_type) if return_grad else costs


def rnnt_loss_simple(
    lm: Tensor,
    am: Tensor,
    symbols: Tensor,
    termination_symbol: int,
    boundary: Tensor | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str = "mean",
    return_grad: bool = False,
    *,
    check: bool = True,
) -> LossAndOccupancies:
    """The loss of the logits am[:, :, None] + lm[:, None], which are never built.

    With `return_grad` it also gives the occupancies of the label arcs and of the blank arcs. They are (N, S, T + 1) and
    (N, S + 1, T). Only the regular lattice has the first one's last frame, which holds zeros.
    """
    return rnnt_loss_smoothed(
        lm,
        am,
        symbols,
        termination_symbol,
        0,
        0,
        boundary,
        rnnt_type,
        delay_penalty,
        reduction,
        return_grad,
        check=check,
    )


def get_rnnt_prune_ranges(px_grad: Tensor, py_grad: Tensor, boundary: Tensor, s_range: int) -> Tensor:
    """For each frame, the `s_range` consecutive columns that hold most of the occupancy, as (N, T, s_range).

    The width is raised where the regular lattice would otherwise have no path, and is never more than S + 1.
    """
    if py_grad.dim() != 3 or py_grad.numel() == 0:
        raise InputError(f"py_grad: expected shape (N, S + 1, T), got {tuple(py_grad.shape)}")
    utterances, columns, frames = py_grad.shape
    if px_grad.dim() != 3 or px_grad.shape[:2] != (utterances, columns - 1) or px_grad.shape[2] - frames not in (0, 1):
        expected = f"({utterances}, {columns - 1}, {frames} or {frames + 1})"
        raise InputError(f"px_grad: expected shape {expected}, got {tuple(px_grad.shape)}")
    s_range = as_whole("s_range", s_range)
    is_regular = px_grad.shape[2] > frames
    lengths, counts = lengths_of(boundary, py_grad)
    if s_range < 1 and not is_regular:
        raise InputError(f"s_range: expected 1 or more, got {s_range}")
    blanks, labels = (
        as_type(own.detach() if own.requires_grad else own, torch.float32).mT
        for own in (py_grad, px_grad.narrow(2, 0, frames))
    )

    def choose(width: int) -> Tensor:
        topology = "regular" if is_regular else "modified"
        return pruning.choose_ranges(blanks, labels, lengths, counts, min(max(width, 1), columns), topology)

    # The width seldom has to be raised, so these are queued before the wait that settles it.
    ranges = choose(s_range)
    if is_regular and s_range < columns:
        width = width_for_paths(boundary, s_range, frames, columns - 1)
        return ranges if width == s_range else choose(width)
    return ranges


def do_rnnt_pruning(am: Tensor, lm: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of `am` (N, T, C) and `lm` (N, S + 1, D) for each cell in the ranges, as (N, T, s_range, C or D)."""
    if am.dim() != 3 or lm.dim() != 3 or am.shape[0] != lm.shape[0]:
        raise InputError(
            f"am and lm: expected shapes (N, T, C) and (N, S + 1, D), got {tuple(am.shape)} and {tuple(lm.shape)}"
        )
    return rows_in_ranges(am, lm, as_ranges(ranges, am))


def rnnt_loss_pruned(
    logits: Tensor,
    symbols: Tensor,
    ranges: Tensor,
    termination_symbol: int,
    boundary: Tensor | None = None,
    rnnt_type: str = "regular",
    delay_penalty: float = 0.0,
    reduction: str = "mean",
    use_hat_loss: bool = False,
    *,
    return_grad: bool = False,
    check: bool = True,
) -> LossAndOccupancies:
    """The loss over the paths that stay in the ranges. logits[n, t, j] belongs to the cell (t, ranges[n, t, j]).

    `return_grad` is as for `rnnt_loss_simple`. The occupancies cover the whole lattice, and are 0 outside the ranges.
    """
    logits = as_scores(logits, (4,), "(N, T, s_range, V)")
    ranges = as_ranges(ranges, logits)
    if ranges.shape != logits.shape[:3]:
        raise InputError(f"ranges: expected shape {tuple(logits.shape[:3])}, got {tuple(ranges.shape)}")
    tensors = {"scores": logits, **_transcripts(symbols, boundary, logits), "ranges": ranges}
    options = {**_lattice(termination_symbol, logits, rnnt_type, delay_penalty), "hat": bool(use_hat_loss)}
    return _loss_of_logits(pruning.pruned, Batch(tensors, options), check, reduction, return_grad)
