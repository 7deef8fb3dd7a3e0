"""The interface of the warprnnt_pytorch package, as ESPnet's fork of warp-transducer has it.

It takes logits on either device. As there, the blank defaults to class 0, FastEmit is on by default, and "sum" and
"mean" give a tensor of one element.
"""

import sys
from types import ModuleType

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab._stand_in import install_as

__all__ = ["RNNTLoss", "install", "rnnt_loss"]


def install() -> ModuleType:
    """Makes every later `import warprnnt_pytorch` in this process give this module, and returns it."""
    return install_as("warprnnt_pytorch", sys.modules[__name__])


def rnnt_loss(
    acts: Tensor,
    labels: Tensor,
    act_lens: Tensor,
    label_lens: Tensor,
    blank: int = 0,
    reduction: str | None = "mean",
    fastemit_lambda: float = 0.001,
) -> Tensor:
    costs = rnntlab.torch.rnnt_loss(
        acts, labels, act_lens, label_lens, blank, reduction=reduction or "none", fastemit_lambda=fastemit_lambda
    )
    return costs.reshape(-1)


class RNNTLoss(torch.nn.Module):
    def __init__(self, blank: int = 0, fastemit_lambda: float = 0.001, reduction: str | None = "mean") -> None:
        super().__init__()
        self.blank = blank
        self.fastemit_lambda = fastemit_lambda
        self.reduction = reduction

    def forward(self, acts: Tensor, labels: Tensor, act_lens: Tensor, label_lens: Tensor) -> Tensor:
        return rnnt_loss(acts, labels, act_lens, label_lens, self.blank, self.reduction, self.fastemit_lambda)
