"""From the kernels' statuses to an error that names the utterance, the position and the value."""

import torch
from torch import Tensor

from rnntlab import _losses


def _bad_length(shape: torch.Size, frames: list[int], counts: list[int], labels: int, max_labels: int) -> str | None:
    most_frames = shape[1] if len(shape) == 4 else shape[0]
    for n, (frame_count, label_count) in enumerate(zip(frames, counts, strict=True)):
        if not 1 <= frame_count <= most_frames:
            return f"utterance {n} has {frame_count} frames; the scores allow 1 to {most_frames}"
        if not 0 <= label_count <= max_labels:
            return f"utterance {n} has {label_count} labels; the tensors allow 0 to {max_labels}"
    if len(shape) != 2:
        return None
    cells = sum(frame_count * (label_count + 1) for frame_count, label_count in zip(frames, counts, strict=True))
    if cells != shape[0]:
        return f"the scores have {shape[0]} rows, but frames x (labels + 1) adds up to {cells}"
    if sum(counts) != labels:
        return f"there are {labels} labels, but the label lengths add up to {sum(counts)}"
    return None


def raise_if_bad(
    statuses: Tensor,
    shape: torch.Size,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    blank: int,
    max_labels: int,
) -> None:
    """Waits for the device, once."""
    packed = len(shape) == 2
    # Packed lengths can each be legal and still not add up to the tensors, which no one utterance shows.
    if not packed and statuses.cpu().max() < _losses.BAD_LENGTH:
        return
    found, frames, counts = torch.stack([statuses.long(), frame_lengths.long(), label_lengths.long()]).tolist()
    if max(found) == _losses.BAD_LABEL and _losses.BAD_LENGTH not in found:
        n = found.index(_losses.BAD_LABEL)
        own = (labels[sum(counts[:n]) :] if packed else labels[n])[: counts[n]].tolist()
        position = next(u for u, label in enumerate(own) if label == blank or not 0 <= label < shape[-1])
        fault = "the blank" if own[position] == blank else f"not a class from 0 to {shape[-1] - 1}"
        raise ValueError(f"utterance {n}, position {position}: label {own[position]} is {fault}")
    if message := _bad_length(shape, frames, counts, labels.numel(), max_labels):
        raise ValueError(message)
