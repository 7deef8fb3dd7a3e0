"""Times our RNN-T loss through PyTorch beside torchaudio's and Apex's. Needs a GPU, and both of those installed.

    python benchmarks/pytorch_losses.py librispeech.csv h100-python.json

It writes the device times to that file.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import rnntlab
import rnntlab.torch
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


def main(lengths: str, out: str) -> None:
    losses: dict[str, Callable[..., Tensor]] = {
        "rnntlab": adapters.rnntlab_rnnt,
        "apex": apex,
        "torchaudio": adapters.torchaudio_rnnt,
    }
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
            benchmark_filter="-compact/32x",  # Only the LibriSpeech batch has padding for that layout to save.
        )
    result.save(out)
    print(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
