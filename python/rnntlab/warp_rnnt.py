"""The interface of the warp_rnnt package."""

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab.torch._calling.arguments import as_tensor
from rnntlab.torch._calling.loss import reduce

__all__ = ["rnnt_loss"]


def rnnt_loss(
    log_probs: Tensor,
    labels: Tensor,
    frames_lengths: Tensor,
    labels_lengths: Tensor,
    average_frames: bool | None = False,
    reduction: str | None = "none",
    blank: int = 0,
    gather: bool = False,
    fastemit_lambda: float = 0.0,
    compact: bool = False,
    *,
    check: bool = True,
) -> Tensor:
    """The RNN-Transducer loss from log-probs, as warp_rnnt.rnnt_loss.

    `gather` changes nothing: it exists to save the memory of a second gradient, which is never made here. As there,
    `blank=-1` means that the log-probs are already gathered, (N, T, U, 2).
    """
    if log_probs.dim() != (2 if compact else 4):
        expected = "(cells, V)" if compact else "(N, T, U, V)"
        raise ValueError(f"log_probs: with compact={compact}, expected shape {expected}, got {tuple(log_probs.shape)}")
    if blank == -1:
        if log_probs.shape[-1] != 2:
            raise ValueError(f"blank=-1 means gathered log-probs with 2 columns, and these have {log_probs.shape[-1]}")
        blank, labels = 0, torch.ones_like(as_tensor(labels))
    costs = rnntlab.torch.rnnt_loss(
        log_probs,
        labels,
        frames_lengths,
        labels_lengths,
        blank,
        reduction="none",
        fused_log_softmax=False,
        fastemit_lambda=fastemit_lambda,
        check=check,
    )
    if average_frames:
        costs = costs / as_tensor(frames_lengths).to(costs).reshape(-1)
    return reduce(costs, reduction or "none")
