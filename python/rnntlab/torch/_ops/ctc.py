"""The CTC loss's arguments."""

from typing import Any

import torch
from torch import Tensor

from rnntlab import _losses
from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import (
    Lengths,
    as_blank,
    as_input,
    as_integers,
    as_lengths,
    as_scores,
    longest_if_free,
)
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.float64 import Reference
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._calling.tracing import is_capturing, is_traced
from rnntlab.torch._calling.utterances import Utterance


def _rows(tensor: Tensor, n: int, utterance: Utterance) -> Tensor:
    return tensor[: utterance.frames, n, None]


loss = Loss(Calls(Description.of("ctc"), reference=Reference(_losses.solve_ctc, _rows), takes_transposed=True))


def _whole(labels: Tensor) -> Tensor:
    """PyTorch takes labels as floats too. One with a fraction becomes -1, and so is a bad label wherever it is used."""
    return torch.where(labels == labels.floor(), labels, -1).long()


def _pad_concatenated(labels: Tensor, counts: Tensor, width: int) -> Tensor:
    """(N, width), with -1 wherever the labels have run out."""
    positions = (counts.cumsum(0) - counts)[:, None] + torch.arange(width, device=labels.device)
    with_end = torch.cat([labels, labels.new_full((1,), -1)])
    return with_end[positions.masked_fill((positions < 0) | (positions >= labels.shape[0]), -1)]


def _may_wait_for(tensor: Tensor) -> bool:
    return not (is_traced() or tensor.is_meta or is_capturing(tensor))


def with_transcripts(
    name: str,
    last_axis: str,
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    check: bool,
) -> tuple[Tensor, dict[str, Tensor]]:
    """`scores` has a row for each frame. It comes back with an axis of N, beside the padded labels and the lengths."""
    is_float = isinstance(labels, Tensor) and labels.is_floating_point()
    labels = as_integers(_whole(labels) if is_float else labels, "labels", scores)
    if scores.dim() == 2:
        scores, labels = scores[:, None], labels[None] if labels.dim() == 1 else labels
    frames = as_integers(frame_lengths, "frame lengths", scores)
    if frames.numel() != scores.shape[1] and frames.numel() == scores.shape[0] > 1:
        raise InputError(
            f"{name}: expected shape (T, N, {last_axis}) with N = {frames.numel()}, "
            f"got {tuple(scores.shape)}; is it transposed?"
        )
    frames = as_lengths(frames, "frame lengths", scores, scores.shape[1])
    counts = as_lengths(label_lengths, "label lengths", scores, scores.shape[1])
    if labels.dim() == 1:
        total = labels.shape[0]
        if check and _may_wait_for(scores):
            label_lengths = torch.as_tensor(label_lengths).cpu()
            if label_lengths.sum() != total and label_lengths.min() >= 0:
                raise InputError(
                    f"there are {total} labels, but the label lengths add up to {int(label_lengths.sum())}"
                )
        width = longest_if_free(label_lengths)
        # More labels than frames have no path, however many more, so T + 1 of them stand for the rest.
        width = min(total, scores.shape[0] + 1) if width is None else min(width, total)
        labels = _pad_concatenated(labels, counts, width)
        # Under torch.jit.trace these sizes are CPU tensors, which arithmetic takes beside a GPU's, and clamp does not.
        counts = torch.where((counts > width) & (counts <= total), torch.zeros_like(counts) + width, counts)
    if labels.dim() != 2 or labels.shape[0] != scores.shape[1]:
        raise InputError(f"labels: expected shape ({scores.shape[1]}, longest) or (total,), got {tuple(labels.shape)}")
    return scores, {"labels": labels, "frame_lengths": frames, "label_lengths": counts}


def batch_of(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    from_logits: bool,
    blank: int,
    check: bool,
    **options: Any,
) -> Batch:
    scores = as_scores(scores, (2, 3), "(T, N, V) or (T, V)")
    scores, transcripts = with_transcripts("scores", "V", scores, labels, frame_lengths, label_lengths, check)
    options.update(input=as_input(from_logits), blank=as_blank(blank, scores.shape[-1]))
    return Batch({"scores": scores, **transcripts}, options)


def reduced_costs(of: Loss, batch: Batch, check: bool, reduction: str) -> Tensor:
    """As in PyTorch, "mean" first divides each cost by its labels."""
    divisors = batch.tensors["label_lengths"].clamp(min=1) if reduction == "mean" else None
    return of.costs(batch, check, reduction, divisors=divisors)[0]
