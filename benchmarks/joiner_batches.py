"""The inputs of a joiner, for the benchmarks that go through PyTorch. docs/performance.md describes them."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

DEVICE = "cuda"
GRADIENTS = ("encoder", "predictor", "weight", "bias")


@dataclass(frozen=True)
class Batch:
    """The blank is the last class, which Flash RNN-T requires."""

    floats: tuple[Tensor, ...]  # In the order of GRADIENTS.
    labels: Tensor
    frame_lengths: Tensor
    label_lengths: Tensor
    activation: str
    dropout: float = 0.0

    @property
    def blank(self) -> int:
        return len(self.floats[2]) - 1

    def to(self, dtype: torch.dtype) -> "Batch":
        return replace(self, floats=tuple(x.detach().to(dtype).requires_grad_() for x in self.floats))


def first_lengths(path: Path, count: int) -> list[tuple[int, int]]:
    with path.open(newline="", encoding="utf-8") as file:
        rows = [(int(row["frames"]), int(row["labels"])) for row in csv.DictReader(file)]
    if len(rows) < count:
        raise ValueError(f"{path}: expected at least {count} utterances, got {len(rows)}")
    return rows[:count]


@dataclass(frozen=True)
class Inputs:
    lengths: Path
    model: Path

    def first_lengths(self, count: int) -> list[tuple[int, int]]:
        return first_lengths(self.lengths, count)

    def array(self, name: str) -> Tensor:
        return torch.from_numpy(np.load(self.model / f"{name}.npy"))


def batch_of(floats: list[Tensor], integers: list[Tensor], activation: str) -> Batch:
    labels, frame_lengths, label_lengths = (x.to(DEVICE, torch.int32).contiguous() for x in integers)
    on_device = tuple(x.to(DEVICE).contiguous() for x in floats)
    return Batch(on_device, labels, frame_lengths, label_lengths, activation).to(torch.bfloat16)


def untrained(lengths: list[tuple[int, int]], hidden_size: int, classes: int, activation: str = "relu") -> Batch:
    torch.manual_seed(0)
    frame_lengths, label_lengths = torch.tensor(lengths).T
    frames, labels = int(frame_lengths.max()), int(label_lengths.max())
    floats = [
        0.7 * torch.randn(len(lengths), frames, hidden_size),
        0.7 * torch.randn(len(lengths), labels + 1, hidden_size),
        torch.empty(classes, hidden_size).uniform_(-(hidden_size**-0.5), hidden_size**-0.5),
        0.02 * torch.randn(classes),
    ]
    integers = [torch.randint(classes - 1, (len(lengths), labels)), frame_lengths, label_lengths]
    return batch_of(floats, integers, activation)


def trained(inputs: Inputs, utterances: list[int], tokens: int = 8192, durations: int = 0) -> Batch:
    """Keeps the first `tokens` classes, the blank, which is class 8192, and the first `durations` classes after it."""
    frame_lengths, label_lengths = (inputs.array(name)[utterances] for name in ("frame_lengths", "label_lengths"))
    frames, labels = int(frame_lengths.max()), int(label_lengths.max())
    classes = [*range(tokens), *range(8192, 8193 + durations)]
    floats = [
        inputs.array("encoder")[utterances, :frames],
        inputs.array("predictor")[utterances, : labels + 1],
        inputs.array("weight")[classes],
        inputs.array("bias")[classes],
    ]
    return batch_of(floats, [inputs.array("labels")[utterances, :labels], frame_lengths, label_lengths], "relu")


def activate_in_place(sums: Tensor, activation: str) -> Tensor:
    return sums.tanh_() if activation == "tanh" else sums.relu_()
