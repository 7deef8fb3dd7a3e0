"""Times our RNN-T loss through PyTorch beside torchaudio's and Apex's. Needs a GPU, and both of those installed.

    python benchmarks/pytorch_losses.py librispeech.csv h100-python.json

It writes the device times to that file, and prints the wall time of an eager step at the smallest shape.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import rnntlab
import rnntlab.torch
import torch
from apex.contrib.transducer import TransducerLoss
from rnntlab import adapters
from torch import Tensor

LIBRISPEECH_MOST_LABELS = 101
_apex_loss = TransducerLoss()


@rnntlab.declare(op="rnnt", input="logits", device="cuda", dtypes=("f32", "f16"), fastemit=False)
def apex(*tensors: Tensor, blank: int, fastemit_lambda: float) -> Tensor:
    costs: Tensor = _apex_loss(*tensors, blank)
    return costs


@rnntlab.declare(op="rnnt", input="logits", layout="compact", dtypes=("f32", "f16", "bf16"))
def compact(
    scores: Tensor, labels: Tensor, frame_lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    if len(frame_lengths) != 30:
        raise NotImplementedError("is timed on the LibriSpeech batch alone")
    return rnntlab.torch.rnnt_loss(
        scores,
        labels,
        frame_lengths,
        label_lengths,
        blank,
        reduction="none",
        max_target_length=LIBRISPEECH_MOST_LABELS,
        check=False,
    )


def eager_step_seconds(loss: Callable[..., Tensor], steps: int = 300, loops: int = 7) -> float:
    """With nothing else queued, so that the host is the limit. The median leaves out the first loop's warm-up."""
    logits = torch.randn(32, 150, 40, 28, device="cuda", requires_grad=True)
    labels = torch.randint(1, 28, (32, 39), device="cuda", dtype=torch.int32)
    lengths = [torch.full((32,), length, device="cuda", dtype=torch.int32) for length in (150, 39)]
    weights = torch.ones(32, device="cuda")
    samples = []
    for _ in range(loops):
        start = time.perf_counter()
        for _ in range(steps):
            torch.autograd.grad(loss(logits, labels, *lengths, blank=0, fastemit_lambda=0.0), logits, weights)
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / steps)
    return statistics.median(samples)


def main(lengths: str, out: str) -> None:
    losses: dict[str, Callable[..., Tensor]] = {
        "rnntlab": adapters.rnntlab_rnnt,
        "apex": apex,
        "torchaudio": adapters.torchaudio_rnnt,
    }
    for name, loss in losses.items():
        print(f"{name}: {eager_step_seconds(loss) * 1e6:.0f} us for an eager step")
    sweeps = [
        {"T": 150, "U": 40, "V": 28},
        {"T": 150, "U": 20, "V": 5000},
        {"T": 1500, "U": 300, "V": 50},
        {"N": 30, "V": 500, "lengths": lengths},
    ]
    # Here and not in a temporary folder, since a suite's lengths file is relative to it and the results name that path.
    with tempfile.NamedTemporaryFile("w", dir=".", suffix=".json") as suite:
        json.dump({"defaults": {"N": 32, "dtype": "f32,f16,bf16"}, "sweeps": sweeps}, suite)
        suite.flush()
        result = rnntlab.bench(
            {**losses, "rnntlab-compact": compact},
            device="cuda",
            suite=Path(suite.name).name,
            backend="cuda-dense,cuda-compact",
        )
    result.save(out)
    print(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
