"""The CTC loss, alone and with its linear layer. rnntlab.torch exports these."""

import torch
from torch import Tensor

from rnntlab.torch._calling.arguments import Lengths
from rnntlab.torch._fusing import ctc_losses as fusing
from rnntlab.torch._ops import ctc, head, linear_ctc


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
    options = {"zero_infinity": bool(zero_infinity), "norm_by_times": bool(norm_by_times)}
    batch = ctc.batch_of(log_probs, targets, input_lengths, target_lengths, from_logits, blank, check, **options)
    costs = fusing.ctc_costs(batch, check, reduction)
    return costs.squeeze() if log_probs.dim() == 2 else costs


def linear_ctc_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    check: bool = True,
) -> Tensor:
    """`ctc_loss` of log_softmax(linear(hidden, weight, bias)), in memory that does not grow with the logits.

    `hidden` is (T, N, H) with any strides, or (T, H). `weight` is (V, H) and `bias` is (V).
    """
    is_unbatched = hidden.dim() == 2
    axes = "TH" if is_unbatched else "TNH"
    head.require_shape("hidden", hidden, axes, (None,) * len(axes), hidden.device)
    hidden, transcripts = ctc.with_transcripts("hidden", "H", hidden, targets, input_lengths, target_lengths, check)
    batch = linear_ctc.batch_of(hidden, weight, bias, transcripts, blank, zero_infinity=bool(zero_infinity))
    costs = ctc.reduced_costs(linear_ctc.loss, batch, check, reduction)
    return costs.squeeze() if is_unbatched else costs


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


class LinearCTCLoss(torch.nn.Module):
    """`linear_ctc_loss` as a module. It has no parameters of its own."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False, *, check: bool = True
    ) -> None:
        super().__init__()
        self.blank = blank
        self.reduction = reduction
        self.zero_infinity = zero_infinity
        self.check = check

    def forward(
        self,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        input_lengths: Lengths,
        target_lengths: Lengths,
    ) -> Tensor:
        transcripts = targets, input_lengths, target_lengths
        return linear_ctc_loss(
            hidden, weight, bias, *transcripts, self.blank, self.reduction, self.zero_infinity, check=self.check
        )
