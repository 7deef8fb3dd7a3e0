"""The token-and-duration transducer. rnntlab.torch exports these."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rnntlab.torch._calling.arguments import Lengths, as_clamp, as_fastemit, as_padded_labels, as_tensor, for_alignment
from rnntlab.torch._fusing import losses as fusing
from rnntlab.torch._ops import tdt


def tdt_loss(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int,
    durations: Sequence[int],
    duration_logits: Tensor | None = None,
    sigma: float = 0.0,
    delay_penalty: float = 0.0,
    fastemit_lambda: float = 0.0,
    clamp: float = -1,
    zero_infinity: bool = False,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
    inplace: bool = False,
    check: bool = True,
) -> Tensor:
    """The TDT loss. The arguments that it shares with `rnnt_loss` mean the same.

    `logits` is (N, T, U, tokens + durations), unless `duration_logits` gives the durations' columns apart. A negative
    `blank` counts from the last token. `sigma` is taken from each token's log-prob. The clamp limits only the tokens'
    gradients.
    """
    batch = tdt.batch_of(
        logits,
        duration_logits,
        targets,
        frame_lengths,
        target_lengths,
        fused_log_softmax,
        blank,
        durations,
        sigma=float(sigma),
        delay_penalty=float(delay_penalty),
        fastemit_lambda=as_fastemit(fastemit_lambda),
        clamp=as_clamp(clamp),
        zero_infinity=bool(zero_infinity),
    )
    return fusing.costs(tdt.loss, batch, check, reduction, inplace)


class TDTAlignment(NamedTuple):
    frames: Tensor
    """Shaped like the targets: the frame at which each is emitted, and -1 in padding or without a path."""
    durations: Tensor
    """Likewise, the number of frames that each takes."""
    path_scores: Tensor
    """Each best path's log-probability."""


def tdt_align(
    logits: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int,
    durations: Sequence[int],
    duration_logits: Tensor | None = None,
    sigma: float = 0.0,
    fused_log_softmax: bool = True,
    check: bool = True,
) -> TDTAlignment:
    """Each utterance's best path. The arguments are as for `tdt_loss`, and `check` also requires a path."""
    scores = for_alignment(logits), None if duration_logits is None else for_alignment(duration_logits)
    batch = tdt.batch_of(
        *scores, targets, frame_lengths, target_lengths, fused_log_softmax, blank, durations, sigma=float(sigma)
    )
    found = tdt.loss.align(batch, check)
    frames, taken = (as_padded_labels(found[name], *as_tensor(targets).shape) for name in ("frames", "token_durations"))
    return TDTAlignment(frames, taken, found["path_scores"])


class TDTLoss(torch.nn.Module):
    """`tdt_loss` as a module."""

    def __init__(
        self,
        *,
        blank: int,
        durations: Sequence[int],
        sigma: float = 0.0,
        delay_penalty: float = 0.0,
        fastemit_lambda: float = 0.0,
        clamp: float = -1,
        zero_infinity: bool = False,
        reduction: str = "mean",
        fused_log_softmax: bool = True,
        inplace: bool = False,
        check: bool = True,
    ) -> None:
        super().__init__()
        self.blank = blank
        self.durations = durations
        self.sigma = sigma
        self.delay_penalty = delay_penalty
        self.fastemit_lambda = fastemit_lambda
        self.clamp = clamp
        self.zero_infinity = zero_infinity
        self.reduction = reduction
        self.fused_log_softmax = fused_log_softmax
        self.inplace = inplace
        self.check = check

    def forward(
        self,
        logits: Tensor,
        targets: Tensor,
        frame_lengths: Lengths,
        target_lengths: Lengths,
        *,
        duration_logits: Tensor | None = None,
    ) -> Tensor:
        return tdt_loss(
            logits,
            targets,
            frame_lengths,
            target_lengths,
            blank=self.blank,
            durations=self.durations,
            duration_logits=duration_logits,
            sigma=self.sigma,
            delay_penalty=self.delay_penalty,
            fastemit_lambda=self.fastemit_lambda,
            clamp=self.clamp,
            zero_infinity=self.zero_infinity,
            reduction=self.reduction,
            fused_log_softmax=self.fused_log_softmax,
            inplace=self.inplace,
            check=self.check,
        )
