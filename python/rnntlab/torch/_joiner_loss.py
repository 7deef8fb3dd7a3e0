"""The joiner and its transducer loss in one call. rnntlab.torch exports these."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rnntlab.torch._calling.arguments import Lengths, as_clamp, as_durations, as_fastemit, changed
from rnntlab.torch._ops import joiner


def joiner_loss(
    encoder: Tensor,
    predictor: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    frame_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int,
    activation: str,
    dropout: float = 0.0,
    tolerance: float | None = None,
    topology: str = "regular",
    durations: Sequence[int] | None = None,
    sigma: float = 0.0,
    delay_penalty: float = 0.0,
    ranges: Tensor | None = None,
    fastemit_lambda: float = 0.0,
    clamp: float = -1,
    zero_infinity: bool = False,
    reduction: str = "mean",
    check: bool = True,
    cell_counts: Tensor | None = None,
) -> Tensor:
    """`rnnt_loss` of linear(dropout(activation(encoder[:, :, None] + predictor[:, None])), weight, bias).

    `encoder` is (N, T, H), `predictor` (N, U, H), `weight` (V, H) and `bias` (V). The logits are never stored, and
    cells that cannot matter are not computed. The true cost is at most `tolerance` above the result. None follows the
    input's type, and 0 computes every cell.

    With `durations` it is `tdt_loss`, and the last rows of the weight are the durations'. With `ranges`, which is
    (N, T, width), it is the pruned loss, and only the cells (t, ranges[n, t, j]) are computed.

    If `cell_counts` is a tensor of three elements, it is filled with the batch's live cells, the cells that the forward
    computed, and the cells that a backward computes.
    """
    batch = joiner.batch_of(
        encoder,
        predictor,
        weight,
        bias,
        targets,
        frame_lengths,
        target_lengths,
        blank,
        activation,
        dropout,
        tolerance,
        ranges,
        fastemit_lambda=as_fastemit(fastemit_lambda),
        clamp=as_clamp(clamp),
        zero_infinity=bool(zero_infinity),
        **changed(
            joiner.loss.calls.description.defaults,
            topology=topology,
            durations=as_durations("durations", durations),
            sigma=float(sigma),
            delay_penalty=float(delay_penalty),
        ),
    )
    costs, counted = joiner.loss.costs(batch, check, reduction, defers=ranges is not None)
    if cell_counts is not None:
        cell_counts.copy_(counted)
    return costs


class JoinerLoss(torch.nn.Module):
    """`joiner_loss` as a module. It has no parameters of its own, and its dropout applies only in training mode."""

    def __init__(
        self,
        *,
        blank: int,
        activation: str,
        dropout: float = 0.0,
        tolerance: float | None = None,
        topology: str = "regular",
        durations: Sequence[int] | None = None,
        sigma: float = 0.0,
        delay_penalty: float = 0.0,
        fastemit_lambda: float = 0.0,
        clamp: float = -1,
        zero_infinity: bool = False,
        reduction: str = "mean",
        check: bool = True,
    ) -> None:
        super().__init__()
        self.blank = blank
        self.activation = activation
        self.dropout = dropout
        self.tolerance = tolerance
        self.topology = topology
        self.durations = durations
        self.sigma = sigma
        self.delay_penalty = delay_penalty
        self.fastemit_lambda = fastemit_lambda
        self.clamp = clamp
        self.zero_infinity = zero_infinity
        self.reduction = reduction
        self.check = check

    def forward(
        self,
        encoder: Tensor,
        predictor: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        frame_lengths: Lengths,
        target_lengths: Lengths,
        *,
        ranges: Tensor | None = None,
        cell_counts: Tensor | None = None,
    ) -> Tensor:
        return joiner_loss(
            encoder,
            predictor,
            weight,
            bias,
            targets,
            frame_lengths,
            target_lengths,
            blank=self.blank,
            activation=self.activation,
            dropout=self.dropout if self.training else 0.0,
            tolerance=self.tolerance,
            topology=self.topology,
            durations=self.durations,
            sigma=self.sigma,
            delay_penalty=self.delay_penalty,
            ranges=ranges,
            fastemit_lambda=self.fastemit_lambda,
            clamp=self.clamp,
            zero_infinity=self.zero_infinity,
            reduction=self.reduction,
            check=self.check,
            cell_counts=cell_counts,
        )
