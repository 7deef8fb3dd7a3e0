"""Times the CTC alignment of one recording through PyTorch: ours, ours in chunks, and torchaudio's. Needs a GPU.

    python benchmarks/pytorch_alignment.py h100-alignment.json

docs/performance.md describes the inputs and the method.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from rnntlab.torch import StreamingAligner, forced_align
from torch import Tensor
from wall_clock import Record, Report, timing_of

CLASSES = 32
CHUNK_FRAMES = 1500
# Frames, labels and the device.
CASES = {
    "half a minute": (1500, 400, "cuda"),
    "ten minutes": (30_000, 9000, "cuda"),
    "an hour": (180_000, 50_000, "cuda"),
    "five minutes on the CPU": (15_000, 4500, "cpu"),
}
# torchaudio keeps a byte for each frame and state, which for an hour is 18 GB. It is not given more than this.
MOST_TORCHAUDIO_STATES = 2**31


def ours(log_probs: Tensor, targets: Tensor) -> Tensor:
    return forced_align(log_probs, targets)[0]


def in_chunks(log_probs: Tensor, targets: Tensor) -> Tensor:
    aligner = StreamingAligner(targets[0], log_probs.shape[1], device=log_probs.device)
    for chunk in log_probs[0].split(CHUNK_FRAMES):
        aligner.accept(chunk)
    return aligner.finish().path[None]


def torchaudio(log_probs: Tensor, targets: Tensor) -> Tensor:
    if log_probs.shape[1] * (2 * targets.shape[1] + 1) > MOST_TORCHAUDIO_STATES:
        raise NotImplementedError("it has too many states")
    path: Tensor = importlib.import_module("torchaudio.functional").forced_align(log_probs, targets)[0]
    return path


ENTRANTS = {"rnntlab": ours, "rnntlab-streamed": in_chunks, "torchaudio": torchaudio}


def measure(entrant: Callable[[Tensor, Tensor], Tensor], log_probs: Tensor, targets: Tensor) -> Record:
    def step() -> Tensor:
        path = entrant(log_probs, targets)
        torch.cuda.synchronize()
        return path

    return {
        "timing": timing_of(step),
        "path_score": float(log_probs.gather(2, step().long()[..., None]).double().sum()),
    }


def main() -> int:
    report = Report("alignment", Path(sys.argv[1]))
    report.add_empty_step()
    for name, (frames, labels, device) in CASES.items():
        torch.manual_seed(0)
        log_probs = torch.randn(1, frames, CLASSES, device=device).log_softmax(-1)
        targets = torch.randint(1, CLASSES, (1, labels), dtype=torch.int32, device=device)
        for entrant, function in ENTRANTS.items():
            report.add(
                {"name": name, "T": frames, "L": labels}, entrant, partial(measure, function, log_probs, targets)
            )
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
