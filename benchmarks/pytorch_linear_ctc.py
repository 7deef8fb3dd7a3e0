"""Times a linear layer and its CTC loss through PyTorch, with all three gradients. Needs an 80 GB GPU.

    python benchmarks/pytorch_linear_ctc.py h100-linear-ctc.json

docs/performance.md describes the inputs and the method.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from rnntlab.torch import ctc_loss, linear_ctc_loss
from torch import Tensor
from wall_clock import Record, Report, Step, timing_of

# N, T, labels, H and V.
CASES = (
    (64, 437, 100, 512, 500),
    (64, 250, 30, 512, 5538),
    (64, 250, 60, 512, 25055),
    (16, 375, 100, 1024, 50002),
    (32, 375, 80, 1280, 151937),
)
# cuBLAS is several times faster when V is a multiple of this.
PADDED_MULTIPLE = 64


class Batch(NamedTuple):
    hidden: Tensor
    """(N, T, H), as an encoder gives it."""
    weight: Tensor
    bias: Tensor
    transcripts: tuple[Tensor, Tensor, Tensor]

    @classmethod
    def untrained(cls, sizes: tuple[int, ...], dtype: torch.dtype = torch.bfloat16, device: str = "cuda") -> "Batch":
        utterances, frames, labels, hidden_size, classes = sizes
        torch.manual_seed(0)
        with torch.device(device):
            layer = torch.nn.Linear(hidden_size, classes, dtype=dtype)
            hidden = torch.randn(utterances, frames, hidden_size, dtype=dtype, requires_grad=True)
            lengths = torch.full((utterances,), frames), torch.full((utterances,), labels)
            return cls(hidden, layer.weight, layer.bias, (torch.randint(1, classes, (utterances, labels)), *lengths))

    def padded(self) -> "Batch":
        """The same loss, with more classes that have no probability."""
        more = -len(self.weight) % PADDED_MULTIPLE
        weight, bias = F.pad(self.weight, (0, 0, 0, more)), F.pad(self.bias, (0, more), value=-math.inf)
        return self._replace(weight=weight.detach().requires_grad_(), bias=bias.detach().requires_grad_())

    def logits(self) -> Tensor:
        return F.linear(self.hidden, self.weight, self.bias).transpose(0, 1)


def fused(batch: Batch, reduction: str = "mean") -> Tensor:
    hidden = batch.hidden.transpose(0, 1)
    return linear_ctc_loss(hidden, batch.weight, batch.bias, *batch.transcripts, reduction=reduction)


def with_uneven_weights(batch: Batch) -> Tensor:
    costs = fused(batch, "none")
    return costs @ torch.linspace(0.5, 2, len(costs), device=costs.device)


def unfused(batch: Batch) -> Tensor:
    return ctc_loss(batch.logits(), *batch.transcripts, from_logits=True)


def pytorch(batch: Batch) -> Tensor:
    return F.ctc_loss(batch.logits().transpose(0, 1).log_softmax(2, torch.float32).transpose(0, 1), *batch.transcripts)


ENTRANTS: dict[str, tuple[Callable[[Batch], Tensor], bool]] = {
    "rnntlab": (fused, False),
    "rnntlab-uneven": (with_uneven_weights, False),
    "unfused": (unfused, False),
    "unfused-padded": (unfused, True),
    "pytorch": (pytorch, False),
    "pytorch-padded": (pytorch, True),
}


def measure(name: str, batch: Batch) -> Record:
    forward, is_padded = ENTRANTS[name]
    batch = batch.padded() if is_padded else batch
    step = Step(partial(forward, batch), batch[:3])
    return {"timing": timing_of(step.run), "loss": float(step.run())}


def main() -> int:
    report = Report("linear-ctc", Path(sys.argv[1]))
    report.add_empty_step()
    for sizes in CASES:
        case = {"name": ", ".join(map(str, sizes)), **dict(zip("NTLHV", sizes, strict=True))}
        batch = Batch.untrained(sizes)
        for name in ENTRANTS:
            report.add(case, name, partial(measure, name, batch))
            torch.cuda.empty_cache()
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
