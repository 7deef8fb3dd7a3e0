"""Zipformer's activations (Yao et al., 2024): softplus(x - offset) - 0.08 x - shift. As in k2, they give float32."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from rnntlab.torch._calling.arguments import as_fraction

_SLOPE = 0.08


class _Swoosh(NamedTuple):
    offset: float
    shift: float

    def value(self, x: Tensor) -> Tensor:
        x = _widened(x)
        return torch.nn.functional.softplus(x - self.offset).sub_(x, alpha=_SLOPE).sub_(self.shift)

    def derivative(self, x: Tensor) -> Tensor:
        return torch.sigmoid(_widened(x) - self.offset) - _SLOPE


_LEFT, _RIGHT = _Swoosh(4.0, 0.035), _Swoosh(1.0, 0.313261687)


def _widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


class _Activate(torch.autograd.Function):
    """It saves only its input, in that input's own type. Autograd would save a float32 tensor as large."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, swoosh: _Swoosh) -> Tensor:
        ctx.swoosh = swoosh
        ctx.save_for_backward(x)
        return swoosh.value(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * ctx.swoosh.derivative(*ctx.saved_tensors), None


def _with_dropout(swoosh: _Swoosh, x: Tensor, dropout_prob: float) -> Tensor:
    dropout_prob = as_fraction("dropout_prob", dropout_prob)
    return torch.nn.functional.dropout(_Activate.apply(x, swoosh), dropout_prob)  # type: ignore[no-untyped-call]


def swoosh_l(x: Tensor, dropout_prob: float = 0.0) -> Tensor:
    return _with_dropout(_LEFT, x, dropout_prob)


def swoosh_r(x: Tensor, dropout_prob: float = 0.0) -> Tensor:
    return _with_dropout(_RIGHT, x, dropout_prob)


def swoosh_l_forward(x: Tensor) -> Tensor:
    return _LEFT.value(x)


def swoosh_r_forward(x: Tensor) -> Tensor:
    return _RIGHT.value(x)


def swoosh_l_forward_and_deriv(x: Tensor) -> tuple[Tensor, Tensor]:
    return _LEFT.value(x), _LEFT.derivative(x)


def swoosh_r_forward_and_deriv(x: Tensor) -> tuple[Tensor, Tensor]:
    return _RIGHT.value(x), _RIGHT.derivative(x)
