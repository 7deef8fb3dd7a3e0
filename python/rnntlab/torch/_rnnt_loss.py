"""The RNN-T loss. rnntlab.torch exports these."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rnntlab.torch._calling.arguments import Lengths, as_clamp, as_fastemit
from rnntlab.torch._fusing import losses as fusing
from rnntlab.torch._ops import rnnt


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
    topology: str = "regular",
    delay_penalty: float = 0.0,
    hat: bool = False,
    big_blank_durations: Sequence[int] | None = None,
    sigma: float = 0.0,
) -> Tensor:
    """The RNN-Transducer loss, as torchaudio.functional.rnnt_loss.

    `logits` is (N, T, U, V) with `targets` (N, U - 1); or compact, (sum of T_n * (L_n + 1), V), with the targets
    concatenated. Without `fused_log_softmax` it holds log-probs. `inplace` lets the backward write the gradient over
    it. For compact input with its lengths on the GPU, `max_target_length` lets the kernels fit the batch.

    `topology` is "regular", "modified" or "constrained". `delay_penalty` rewards early labels, and `hat` gives the
    blank a sigmoid of its own. Big blank i is the class blank - 1 - i, and `sigma` is taken from each arc's log-prob.
    """
    batch = rnnt.batch_of(
        logits,
        targets,
        logit_lengths,
        target_lengths,
        fused_log_softmax,
        blank,
        max_target_length,
        fastemit_lambda=as_fastemit(fastemit_lambda),
        clamp=as_clamp(clamp),
        zero_infinity=bool(zero_infinity),
        **rnnt.variant_of(topology, delay_penalty, hat, big_blank_durations, sigma),
    )
    return fusing.costs(rnnt.loss, batch, check, reduction, inplace)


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
        topology: str = "regular",
        delay_penalty: float = 0.0,
        hat: bool = False,
        big_blank_durations: Sequence[int] | None = None,
        sigma: float = 0.0,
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
        self.topology = topology
        self.delay_penalty = delay_penalty
        self.hat = hat
        self.big_blank_durations = big_blank_durations
        self.sigma = sigma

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
            topology=self.topology,
            delay_penalty=self.delay_penalty,
            hat=self.hat,
            big_blank_durations=self.big_blank_durations,
            sigma=self.sigma,
        )
