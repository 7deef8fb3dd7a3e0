"""Checks the shapes and types of what users pass, and brings it to the form that the library takes."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from rnntlab._losses import MAX_EXTENT, InputError
from rnntlab.torch._calling.tracing import is_traced

Lengths = Tensor | Sequence[int] | int
Labels = Tensor | Sequence[int] | Sequence[Sequence[int]]

KERNEL_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_SCORE_TYPES = (*KERNEL_TYPES, torch.float64)
_INDEX_TYPES = (torch.int32, torch.int64)


def require_within_limits(name: str, tensor: Tensor, first_axis: int = 0) -> None:
    """The library checks this too, but only after a cast has copied a view that may stand for terabytes."""
    if not is_traced() and tensor.numel() > MAX_EXTENT and max(tensor.shape[first_axis:]) > MAX_EXTENT:
        raise InputError(f"{name}: expected no axis longer than {MAX_EXTENT}, got shape {tuple(tensor.shape)}")


def as_scores(scores: Tensor, ranks: tuple[int, ...], expected: str) -> Tensor:
    if scores.dim() not in ranks or scores.numel() == 0:
        raise InputError(f"scores: expected shape {expected} with no empty axis, got {tuple(scores.shape)}")
    # Compact scores have a row for every cell of the batch.
    require_within_limits("scores", scores, int(scores.dim() == 2 and 4 in ranks))
    if scores.dtype in _SCORE_TYPES:
        return scores
    if not scores.is_floating_point():
        raise InputError(f"scores: expected floats, got {scores.dtype}")
    return scores.float()


def as_type(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Even where it changes nothing, `to` takes a few microseconds."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def common_type(first: Tensor, second: Tensor) -> torch.dtype:
    """`promote_types` goes through the dispatcher, even for equal types."""
    return first.dtype if first.dtype == second.dtype else torch.promote_types(first.dtype, second.dtype)


def as_tensor(values: Labels | Lengths | Sequence[float]) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        return torch.tensor(values)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"expected a tensor, or lists of numbers that are padded to one length: {error}") from error


def as_integers(values: Labels | Lengths, name: str, scores: Tensor) -> Tensor:
    tensor = as_tensor(values)
    if tensor.dtype not in _INDEX_TYPES:
        if (tensor.is_floating_point() or tensor.is_complex()) and tensor.numel() > 0:
            raise InputError(f"{name}: expected integers, got {tensor.dtype}")
        tensor = tensor.long()
    # A copy to the GPU need not be waited for; one to the CPU must be.
    return tensor if tensor.device == scores.device else tensor.to(scores.device, non_blocking=scores.is_cuda)


def as_lengths(values: Lengths, name: str, scores: Tensor, utterances: int | None) -> Tensor:
    """Any shape will do that holds one length for each utterance, such as (N, 1)."""
    tensor = as_integers(values, name, scores)
    if tensor.numel() == 0 or (utterances is not None and tensor.numel() != utterances):
        raise InputError(f"{name}: expected shape ({utterances or 'N'},), got {tuple(tensor.shape)}")
    return tensor if tensor.dim() == 1 else tensor.reshape(-1)


def as_padded_labels(labels: Tensor, utterances: int, width: int) -> Tensor:
    """Cropped or padded. A length that reaches into this padding is then caught, as a bad label."""
    if labels.dim() != 2 or labels.shape[0] != utterances:
        raise InputError(f"labels: expected shape ({utterances}, {width}), got {tuple(labels.shape)}")
    if labels.shape[1] == width:
        return labels
    if labels.numel() == 0:
        return labels.new_full((len(labels), width), -1)
    return torch.nn.functional.pad(labels, (0, width - labels.shape[1]), value=-1)


def padded_transcripts(
    labels: Labels, frame_lengths: Lengths, label_lengths: Lengths, scores: Tensor, width: int
) -> dict[str, Tensor]:
    """The first axis of `scores` is N."""
    return {
        "labels": as_padded_labels(as_integers(labels, "labels", scores), scores.shape[0], width),
        "frame_lengths": as_lengths(frame_lengths, "frame lengths", scores, scores.shape[0]),
        "label_lengths": as_lengths(label_lengths, "label lengths", scores, scores.shape[0]),
    }


def as_whole(name: str, value: int) -> int:
    if isinstance(value, (int, torch.SymInt)):
        return value
    if not (math.isfinite(value) and value == int(value)):
        raise InputError(f"{name}: expected a whole number, got {value}")
    return int(value)


def as_blank(blank: int, classes: int) -> int:
    blank = as_whole("blank", blank)
    if not -classes <= blank < classes:
        raise InputError(f"blank: expected a class from 0 to {classes - 1}, or as many from the end, got {blank}")
    # Under torch.jit.trace the number of classes is a tensor.
    return int(blank + classes if blank < 0 else blank)


def as_input(from_logits: bool) -> str:
    return "logits" if from_logits else "log-probs"


def as_fastemit(fastemit_lambda: float) -> float:
    if not 0 <= fastemit_lambda < math.inf:
        raise InputError(f"fastemit_lambda: expected a finite number, 0 or more, got {fastemit_lambda}")
    return float(fastemit_lambda)


def as_fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise InputError(f"{name}: expected at least 0 and less than 1, got {value}")
    return float(value)


def as_clamp(clamp: float) -> float:
    """The library takes 0 for no limit."""
    if clamp != clamp:
        raise InputError("clamp: expected a number, got NaN")
    return float(clamp) if 0 < clamp < math.inf else 0.0


def longest_if_free(lengths: Lengths) -> int | None:
    """The longest length, if reading it neither waits for a GPU nor ties a traced graph to its value."""
    if is_traced() or (isinstance(lengths, Tensor) and not lengths.is_cpu):
        return None
    return max(int(torch.as_tensor(lengths).max()), 0)


def as_durations(name: str, durations: Iterable[int] | None) -> tuple[int, ...]:
    """The library checks their values."""
    try:
        return () if durations is None else tuple(operator.index(duration) for duration in durations)
    except TypeError as error:
        raise InputError(f"{name}: expected a list of whole numbers, got {durations!r}") from error


def as_ranges(ranges: Tensor, scores: Tensor) -> Tensor:
    """The first two axes of `scores` are N and T."""
    ranges = as_integers(ranges, "ranges", scores)
    if ranges.dim() != 3 or ranges.shape[:2] != scores.shape[:2] or ranges.shape[2] == 0:
        raise InputError(
            f"ranges: expected shape ({scores.shape[0]}, {scores.shape[1]}, width), got {tuple(ranges.shape)}"
        )
    return ranges


def changed(defaults: dict[str, Any], **options: Any) -> dict[str, Any]:
    """The options that differ from their defaults. Each one that is passed on costs time on the host."""
    return {name: value for name, value in options.items() if value != defaults[name]}


def for_alignment(scores: Tensor) -> Tensor:
    require_within_limits("scores", scores, int(scores.dim() == 2))
    return scores.detach().float() if scores.dtype == torch.float64 else scores.detach()
