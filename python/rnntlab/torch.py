"""RNN-Transducer and CTC losses for PyTorch, with the arguments of torchaudio's and PyTorch's own.

They run on the scores' device and the current stream, and return float32 costs. Labels and lengths may be int32 or
int64, on either device. With `check`, a bad label or length raises ValueError, at the price of one wait for the GPU;
without it, that utterance's cost is NaN and its gradient 0, and a whole step can be captured in a CUDA graph.
"""

import math
from typing import NamedTuple

try:
    import torch
except ImportError as error:
    raise ImportError("rnntlab.torch needs PyTorch: pip install torch") from error
from torch import Tensor

from rnntlab import _ops
from rnntlab._batch import Batch, Lengths, ctc_batch, rnnt_batch

__all__ = ["Alignment", "CTCLoss", "RNNTLoss", "align", "ctc_loss", "rnnt_loss"]


def _costs(
    batch: Batch,
    zero_infinity: bool,
    check: bool,
    fastemit_lambda: float = 0.0,
    clamp: float = 0.0,
    norm_by_times: bool = False,
    inplace: bool = False,
) -> Tensor:
    if not 0 <= fastemit_lambda < math.inf:
        raise ValueError(f"fastemit_lambda: expected a finite number, 0 or more, got {fastemit_lambda}")
    if clamp != clamp:
        raise ValueError("clamp: expected a number, got NaN")
    rule = float(fastemit_lambda), float(clamp) if 0 < clamp < math.inf else 0.0, norm_by_times
    for_backward = batch.scores.requires_grad and torch.is_grad_enabled()
    # A compiled graph plans its own memory, and may not have its saved tensors overwritten.
    inplace = inplace and not torch.compiler.is_compiling()
    return _ops.costs(*batch, *rule, zero_infinity, check, for_backward, inplace)


def _reduce(costs: Tensor, reduction: str) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction: expected 'none', 'mean' or 'sum', got {reduction!r}")
    return costs if reduction == "none" else costs.mean() if reduction == "mean" else costs.sum()


def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
    *,
    fastemit_lambda: float = 0.0,
    zero_infinity: bool = False,
    inplace: bool = False,
    max_target_length: int | None = None,
    check: bool = True,
) -> Tensor:
    """The RNN-Transducer loss, as torchaudio.functional.rnnt_loss.

    `logits` is (N, T, U, V) with `targets` (N, U - 1); or compact, (sum of T_n * (L_n + 1), V), with the targets
    concatenated. Without `fused_log_softmax` it holds log-probs. `inplace` writes the gradient over it during the
    backward. For compact input with its lengths on the GPU, `max_target_length` lets the kernels fit the batch.
    """
    batch = rnnt_batch(logits, targets, logit_lengths, target_lengths, fused_log_softmax, blank, max_target_length)
    return _reduce(_costs(batch, zero_infinity, check, fastemit_lambda, clamp, inplace=inplace), reduction)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    from_logits: bool = False,
    norm_by_times: bool = False,
    check: bool = True,
) -> Tensor:
    """The CTC loss, as torch.nn.functional.ctc_loss.

    `log_probs` is (T, N, V), which may be a transposed (N, T, V), or (T, V); with `from_logits` it holds logits.
    `norm_by_times` divides each gradient, and not its cost, by the utterance's frames.
    """
    batch = ctc_batch(log_probs, targets, input_lengths, target_lengths, from_logits, blank, check)
    costs = _costs(batch, zero_infinity, check, norm_by_times=norm_by_times)
    if reduction == "mean":
        costs = costs / batch.label_lengths.clamp(min=1)
    return _reduce(costs[0] if log_probs.dim() == 2 else costs, reduction)


class Alignment(NamedTuple):
    frames: Tensor
    """Shaped like the targets: the frame at which each is first emitted, and -1 in padding or without a path."""
    path_scores: Tensor
    """Each best path's log-probability."""


def align(
    scores: Tensor,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    op: str = "rnnt",
    blank: int = 0,
    from_logits: bool = True,
    check: bool = True,
) -> Alignment:
    """Each utterance's best path. The tensors are as for `rnnt_loss`, or for `ctc_loss` if `op` is "ctc"."""
    if op == "rnnt":
        batch = rnnt_batch(scores.detach(), targets, frame_lengths, target_lengths, from_logits, blank)
    elif op == "ctc":
        batch = ctc_batch(scores.detach(), targets, frame_lengths, target_lengths, from_logits, blank, check)
    else:
        raise ValueError(f"op: expected 'rnnt' or 'ctc', got {op!r}")
    frames, path_scores = torch.ops.rnntlab.align(*batch, check)
    if op == "ctc" and scores.dim() == 2:
        return Alignment(frames.reshape(targets.shape), path_scores[0])
    if frames.dim() > targets.dim():
        counts = torch.as_tensor(target_lengths, device=frames.device).reshape(-1)
        positions = torch.arange(len(targets), device=frames.device)
        owners = torch.bucketize(positions, counts.cumsum(0), right=True).clamp(max=len(counts) - 1)
        frames = frames[owners, (positions - (counts.cumsum(0) - counts)[owners]).clamp(0, frames.shape[1] - 1)]
    elif frames.shape != targets.shape:
        spare = frames.new_full((len(frames), targets.shape[1]), -1)
        frames = torch.cat([frames, spare], 1)[:, : targets.shape[1]]
    return Alignment(frames, path_scores)


class RNNTLoss(torch.nn.Module):
    """`rnnt_loss` as a module, as torchaudio.transforms.RNNTLoss."""

    def __init__(
        self,
        blank: int = -1,
        clamp: float = -1.0,
        reduction: str = "mean",
        fused_log_softmax: bool = True,
        *,
        fastemit_lambda: float = 0.0,
        zero_infinity: bool = False,
        inplace: bool = False,
        max_target_length: int | None = None,
        check: bool = True,
    ) -> None:
        super().__init__()
        self.blank = blank
        self.clamp = clamp
        self.reduction = reduction
        self.fused_log_softmax = fused_log_softmax
        self.fastemit_lambda = fastemit_lambda
        self.zero_infinity = zero_infinity
        self.inplace = inplace
        self.max_target_length = max_target_length
        self.check = check

    def forward(self, logits: Tensor, targets: Tensor, logit_lengths: Lengths, target_lengths: Lengths) -> Tensor:
        return rnnt_loss(
            logits,
            targets,
            logit_lengths,
            target_lengths,
            self.blank,
            self.clamp,
            self.reduction,
            self.fused_log_softmax,
            fastemit_lambda=self.fastemit_lambda,
            zero_infinity=self.zero_infinity,
            inplace=self.inplace,
            max_target_length=self.max_target_length,
            check=self.check,
        )


class CTCLoss(torch.nn.Module):
    """`ctc_loss` as a module, as torch.nn.CTCLoss."""

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        from_logits: bool = False,
        norm_by_times: bool = False,
        check: bool = True,
    ) -> None:
        super().__init__()
        self.blank = blank
        self.reduction = reduction
        self.zero_infinity = zero_infinity
        self.from_logits = from_logits
        self.norm_by_times = norm_by_times
        self.check = check

    def forward(self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths) -> Tensor:
        return ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            self.blank,
            self.reduction,
            self.zero_infinity,
            from_logits=self.from_logits,
            norm_by_times=self.norm_by_times,
            check=self.check,
        )
