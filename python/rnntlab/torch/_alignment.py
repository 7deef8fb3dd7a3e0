"""Best paths of RNN-T and CTC. rnntlab.torch exports these."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import Labels, Lengths, as_padded_labels, as_tensor, for_alignment
from rnntlab.torch._ops import ctc, rnnt


class Alignment(NamedTuple):
    frames: Tensor
    """Shaped like the targets: the frame at which each is first emitted, and -1 in padding or without a path."""
    path_scores: Tensor
    """Each best path's log-probability."""


def align(
    scores: Tensor,
    targets: Labels,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    op: str = "rnnt",
    blank: int | None = None,
    from_logits: bool = True,
    check: bool = True,
    topology: str = "regular",
    delay_penalty: float = 0.0,
    hat: bool = False,
    big_blank_durations: Sequence[int] | None = None,
    sigma: float = 0.0,
) -> Alignment:
    """Each utterance's best path. The tensors are as for `rnnt_loss`, or for `ctc_loss` if `op` is "ctc".

    A transducer needs its `blank`, since the losses differ in their defaults. CTC's is class 0. With `check`, an
    utterance that has no path raises an error.
    """
    if op == "rnnt" and scores.dim() == 3:
        raise InputError('scores: a transducer\'s are (N, T, U, V); for the (T, N, V) of CTC, pass op="ctc"')
    if blank is None and op == "rnnt":
        raise InputError("blank: give align the blank that you trained with; rnnt_loss's default is -1, the last class")
    targets = as_tensor(targets)
    arguments = (
        for_alignment(scores),
        targets,
        frame_lengths,
        target_lengths,
        from_logits,
        0 if blank is None else blank,
    )
    variant = rnnt.variant_of(topology, delay_penalty, hat, big_blank_durations, sigma)
    if op == "rnnt":
        found = rnnt.loss.align(rnnt.batch_of(*arguments, **variant), check)
    elif op != "ctc":
        raise InputError(f"op: expected 'rnnt' or 'ctc', got {op!r}")
    elif variant:
        raise InputError(f"{next(iter(variant))}: applies to RNN-T, not to CTC")
    else:
        found = ctc.loss.align(ctc.batch_of(*arguments, check), check)
    frames, path_scores = found["frames"], found["path_scores"]
    if op == "ctc" and scores.dim() == 2:
        return Alignment(frames.reshape(targets.shape), path_scores[0])
    if frames.dim() > targets.dim():
        counts = torch.as_tensor(target_lengths, device=frames.device).reshape(-1)
        positions = torch.arange(len(targets), device=frames.device)
        owners = torch.bucketize(positions, counts.cumsum(0), right=True).clamp(max=len(counts) - 1)
        frames = torch.nn.functional.pad(frames, (0, 1), value=-1)  # For labels that no length accounts for.
        frames = frames[owners, (positions - (counts.cumsum(0) - counts)[owners]).clamp(0, frames.shape[1] - 1)]
    elif frames.shape != targets.shape:
        frames = as_padded_labels(frames, *targets.shape)
    return Alignment(frames, path_scores)
