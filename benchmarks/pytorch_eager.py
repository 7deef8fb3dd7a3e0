"""Times eager RNN-T steps on a batch so small that the host is the limit: ours, Apex's and torchaudio's. Needs a GPU.

    python benchmarks/pytorch_eager.py h100-eager.json

A peer that is not installed is left out. docs/performance.md describes the method.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from joiner_batches import DEVICE
from rnntlab.torch import rnnt_loss
from torch import Tensor
from wall_clock import Record, Report

N, T, U, V = 32, 150, 40, 28
LOOPS, STEPS_IN_LOOP = 9, 200

Loss = Callable[..., Tensor]


def apex() -> Loss:
    from apex.contrib.transducer import TransducerLoss

    return partial(TransducerLoss(), blank_idx=0)


def torchaudio() -> Loss:
    from torchaudio.functional import rnnt_loss as their_loss

    return partial(their_loss, blank=0, reduction="none")


ENTRANTS: dict[str, Callable[[], Loss]] = {
    "sum": lambda: lambda logits, *_: logits.sum(),
    "rnntlab": lambda: partial(rnnt_loss, blank=0, reduction="none"),
    "rnntlab-unchecked": lambda: partial(rnnt_loss, blank=0, reduction="none", check=False),
    "apex": apex,
    "torchaudio": torchaudio,
}


def measure(prepare: Callable[[], Loss]) -> Record:
    """Nothing waits for the GPU until a loop's end, unless the loss itself does."""
    loss = prepare()
    logits = torch.randn(N, T, U, V, device=DEVICE, requires_grad=True)
    labels = torch.randint(1, V, (N, U - 1), device=DEVICE, dtype=torch.int32)
    lengths = [labels.new_full((N,), length) for length in (T, U - 1)]
    weights = torch.ones_like(loss(logits, labels, *lengths))
    samples = []
    for _ in range(LOOPS):
        start = time.perf_counter()
        for _ in range(STEPS_IN_LOOP):
            torch.autograd.grad(loss(logits, labels, *lengths), logits, weights)
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / STEPS_IN_LOOP)
    return {"timing": {"samples": samples}}


def main(out: str) -> int:
    report = Report("eager", Path(out))
    for name, prepare in ENTRANTS.items():
        report.add({"name": "eager", "N": N, "T": T, "U": U, "V": V}, name, partial(measure, prepare))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
