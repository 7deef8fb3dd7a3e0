"""Checks the shapes and types of what users pass, and brings it to the form that the operators take."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Lengths = Tensor | Sequence[int] | int


class Batch(NamedTuple):
    """The first arguments of every operator."""

    scores: Tensor
    labels: Tensor
    frame_lengths: Tensor
    label_lengths: Tensor
    logits: bool
    blank: int
    max_labels: int


def _scores(scores: Tensor, ranks: tuple[int, ...], expected: str) -> Tensor:
    if scores.dim() not in ranks or scores.numel() == 0:
        raise ValueError(f"scores: expected shape {expected} with no empty axis, got {tuple(scores.shape)}")
    if not scores.is_floating_point():
        raise ValueError(f"scores: expected floats, got {scores.dtype}")
    return scores if scores.dtype in (torch.float32, torch.float16, torch.bfloat16) else scores.float()


def _integers(values: Lengths, name: str, scores: Tensor) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.tensor(values)
    if tensor.is_floating_point() and tensor.numel() > 0:
        raise ValueError(f"{name}: expected integers, got {tensor.dtype}")
    if tensor.dtype not in (torch.int32, torch.int64):
        tensor = tensor.long()
    # A copy to the GPU need not be waited for; one to the CPU must be.
    return tensor if tensor.device == scores.device else tensor.to(scores.device, non_blocking=scores.is_cuda)


def _lengths(values: Lengths, name: str, scores: Tensor, utterances: int | None) -> Tensor:
    tensor = _integers(values, name, scores)
    if tensor.dim() > 1 or tensor.numel() == 0 or (utterances is not None and tensor.numel() != utterances):
        raise ValueError(f"{name}: expected shape ({utterances or 'N'},), got {tuple(tensor.shape)}")
    return tensor.reshape(1) if tensor.dim() == 0 else tensor


def _blank(blank: int, scores: Tensor) -> int:
    classes = scores.shape[-1]
    if not -classes <= blank < classes:
        raise ValueError(f"blank: expected a class from 0 to {classes - 1}, or as many from the end, got {blank}")
    return blank + classes if blank < 0 else blank


def _longest_if_free(lengths: Lengths) -> int | None:
    """The longest length, if reading it neither waits for a GPU nor ties a compiled graph to its value."""
    if torch.compiler.is_compiling() or (isinstance(lengths, Tensor) and lengths.is_cuda):
        return None
    return max(int(torch.as_tensor(lengths).max()), 0)


def rnnt_batch(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    logits: bool,
    blank: int,
    max_labels: int | None = None,
) -> Batch:
    scores = _scores(scores, (2, 4), "(N, T, U, V) or (cells, V)")
    labels = _integers(labels, "labels", scores)
    frames = _lengths(frame_lengths, "frame lengths", scores, scores.shape[0] if scores.dim() == 4 else None)
    counts = _lengths(label_lengths, "label lengths", scores, frames.shape[0])
    blank = _blank(blank, scores)
    if scores.dim() == 2:
        if labels.dim() != 1:
            raise ValueError(f"labels: compact scores need them concatenated, got shape {tuple(labels.shape)}")
        bound = _longest_if_free(label_lengths) if max_labels is None else max_labels
        return Batch(
            scores,
            labels,
            frames,
            counts,
            logits,
            blank,
            labels.shape[0] if bound is None else min(bound, labels.shape[0]),
        )

    width = scores.shape[2] - 1
    if labels.dim() != 2 or labels.shape[0] != scores.shape[0]:
        raise ValueError(f"labels: expected shape ({scores.shape[0]}, {width}), got {tuple(labels.shape)}")
    if labels.shape[1] != width:
        # Crops or pads. A length that reaches into this padding is then caught, as a bad label.
        labels = (
            torch.nn.functional.pad(labels, (0, width - labels.shape[1]), value=-1)
            if labels.numel()
            else labels.new_full((len(labels), width), -1)
        )
    return Batch(scores, labels, frames, counts, logits, blank, width)


def pad_concatenated(labels: Tensor, counts: Tensor, width: int) -> Tensor:
    """(N, width), with -1 wherever the labels have run out."""
    positions = (counts.cumsum(0) - counts)[:, None] + torch.arange(width, device=labels.device)
    with_end = torch.cat([labels, labels.new_full((1,), -1)])
    return with_end[positions.clamp(0, labels.shape[0])]


def ctc_batch(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    logits: bool,
    blank: int,
    check: bool,
) -> Batch:
    scores = _scores(scores, (2, 3), "(T, N, V) or (T, V)")
    labels = _integers(labels, "labels", scores)
    if scores.dim() == 2:
        scores, labels = scores[:, None], labels[None] if labels.dim() == 1 else labels
    frames = _integers(frame_lengths, "frame lengths", scores)
    if frames.numel() != scores.shape[1] and frames.numel() == scores.shape[0] > 1:
        raise ValueError(
            f"scores: expected shape (T, N, V) with N = {frames.numel()}, got {tuple(scores.shape)}; is it transposed?"
        )
    frames = _lengths(frames, "frame lengths", scores, scores.shape[1])
    counts = _lengths(label_lengths, "label lengths", scores, scores.shape[1])
    if labels.dim() == 1:
        total = labels.shape[0]
        if check and not torch.compiler.is_compiling():
            label_lengths = torch.as_tensor(label_lengths).cpu()
            if label_lengths.sum() != total and label_lengths.min() >= 0:
                raise ValueError(
                    f"there are {total} labels, but the label lengths add up to {int(label_lengths.sum())}"
                )
        width = _longest_if_free(label_lengths)
        # More labels than frames have no path, however many more, so T + 1 of them stand for the rest.
        width = min(total, scores.shape[0] + 1) if width is None else min(width, total)
        labels = pad_concatenated(labels, counts, width)
        counts = torch.where(counts <= total, counts.clamp(max=width), counts)
    if labels.dim() != 2 or labels.shape[0] != scores.shape[1]:
        raise ValueError(f"labels: expected shape ({scores.shape[1]}, longest) or (total,), got {tuple(labels.shape)}")
    return Batch(scores, labels, frames, counts, logits, _blank(blank, scores), labels.shape[1])
