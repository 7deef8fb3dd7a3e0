"""SpeechBrain's transducer loss, under its name and with its arguments. SpeechBrain itself is not needed."""

from torch import Tensor

import rnntlab.torch
from rnntlab.torch._calling.loss import reduce

__all__ = ["transducer_loss"]


def transducer_loss(
    logits: Tensor, targets: Tensor, input_lens: Tensor, target_lens: Tensor, blank_index: int, reduction: str = "mean"
) -> Tensor:
    """As speechbrain.nnet.losses.transducer_loss in version 1.1. The lengths are fractions of the tensors' sizes.

    As there, the value and the gradient are scaled differently, and recipes' learning rates rely on it. Each cost is
    divided by its frames, and "mean" divides by the utterances. The gradient is divided by neither.
    """
    frames, counts = (input_lens * logits.shape[1]).round().int(), (target_lens * targets.shape[1]).round().int()
    costs = rnntlab.torch.rnnt_loss(logits, targets, frames, counts, blank_index, reduction="none")
    shown = reduce(costs.detach() / frames.to(costs.device), reduction)
    # This is 0, and has the costs' gradient. An infinite cost would make it NaN.
    zeros = (costs - costs.detach()).masked_fill(costs.isinf(), 0)
    return shown + (zeros if reduction == "none" else zeros.sum())
