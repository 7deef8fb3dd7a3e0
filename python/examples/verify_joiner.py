"""Takes a small PyTorch joiner from a planted bug to a pass and a time.

python python/examples/verify_joiner.py
"""

from typing import Any

import rnntlab
import rnntlab.torch
import torch
from torch import Tensor

declare = rnntlab.declare(op="joiner", options=["activation"])


def joiner_then_loss(function: Any, tensors: tuple[Tensor, ...], options: dict[str, Any]) -> Tensor:
    encoder, predictor, weight, bias, labels, frame_lengths, label_lengths = tensors[:7]
    logits = torch.nn.functional.linear(function(encoder[:, :, None] + predictor[:, None]), weight, bias)
    return rnntlab.torch.rnnt_loss(logits, labels, frame_lengths, label_lengths, reduction="none", **options)


def activation_named(name: str) -> Any:
    return torch.nn.Identity() if name == "identity" else getattr(torch.nn.functional, name)


@declare
def first_try(*tensors: Tensor, activation: str, **options: Any) -> Tensor:
    # The bug: this is the tanh approximation, and the operation's GELU is the exact one.
    function = torch.nn.GELU("tanh") if activation == "gelu" else activation_named(activation)
    return joiner_then_loss(function, tensors, options)


@declare
def mended(*tensors: Tensor, activation: str, **options: Any) -> Tensor:
    return joiner_then_loss(activation_named(activation), tensors, options)


@declare
def fused(*tensors: Tensor, **options: Any) -> Tensor:
    return rnntlab.torch.joiner_loss(*tensors[:7], reduction="none", **options)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    finding = rnntlab.verify(first_try, device=device, shrink_seconds=0).findings[0]
    print(f"The first try fails '{finding.check}': {finding.message}\nTo see it again: {finding.command}\n")
    print(rnntlab.testing.assert_correct(mended, device=device, require="activation"), end="\n\n")
    print(rnntlab.bench([mended, fused], device=device, N=4, T=100, U=20, H=128, V=200, baseline="mended"))


if __name__ == "__main__":
    main()
