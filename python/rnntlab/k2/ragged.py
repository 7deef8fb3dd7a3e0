"""Rows of different lengths, as far as recipes use them to hold transcripts."""

import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.k2._missing import refuse

__all__ = ["RaggedShape", "RaggedTensor", "cat"]


class RaggedShape:
    """The lengths stay on the host, so that nothing here waits for a GPU."""

    num_axes = 2

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self._lengths, self.device = list(lengths), device

    @property
    def dim0(self) -> int:
        return len(self._lengths)

    def numel(self) -> int:
        return sum(self._lengths)

    def tot_size(self, axis: int) -> int:
        _require_axis(axis, (0, 1))
        return self.numel() if axis else self.dim0

    def max_size(self, axis: int) -> int:
        _require_axis(axis, (1,))
        return max(self._lengths, default=0)

    def row_splits(self, axis: int) -> Tensor:
        """Where each row starts among the values, and then where the last one ends."""
        _require_axis(axis, (1,))
        return torch.tensor([0, *itertools.accumulate(self._lengths)], dtype=torch.int32, device=self.device)

    def row_ids(self, axis: int) -> Tensor:
        """The row of each value."""
        _require_axis(axis, (1,))
        return torch.repeat_interleave(torch.tensor(self._lengths, dtype=torch.int32)).to(self.device)

    def __getattr__(self, name: str) -> NoReturn:
        refuse(f"k2.RaggedShape.{name}")


def _require_axis(axis: int, allowed: tuple[int, ...]) -> None:
    if axis not in allowed:
        raise InputError(f"axis: expected {' or '.join(map(str, allowed))}, got {axis}")


class RaggedTensor:
    """From a list of lists or a tensor of two axes. As in k2, whole numbers become int32 and others float32."""

    num_axes = 2

    def __init__(
        self,
        data: Sequence[Sequence[float]] | Tensor,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        if isinstance(data, Tensor) and data.dim() == 2:
            lengths, values = [data.shape[1]] * data.shape[0], data.reshape(-1)
        elif isinstance(data, list | tuple) and all(isinstance(row, list | tuple) for row in data):
            lengths = [len(row) for row in data]
            values = torch.tensor([value for row in data for value in row], dtype=dtype)
            is_whole = not (values.is_floating_point() and values.numel())
            dtype = dtype or (torch.int32 if is_whole else torch.float32)
        else:
            raise InputError("RaggedTensor: rnntlab.k2 takes only a list of lists, or a tensor of two axes")
        if values.dim() != 1:
            raise InputError("RaggedTensor: rnntlab.k2 takes only two axes, and these lists have more")
        self.values = values.to(device=device, dtype=dtype)
        self.shape = RaggedShape(lengths, self.values.device)

    @classmethod
    def _of(cls, values: Tensor, lengths: Sequence[int]) -> "RaggedTensor":
        result = cls.__new__(cls)
        result.values, result.shape = values, RaggedShape(lengths, values.device)
        return result

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def dim0(self) -> int:
        return self.shape.dim0

    def numel(self) -> int:
        return self.shape.numel()

    def tot_size(self, axis: int) -> int:
        return self.shape.tot_size(axis)

    def to(self, *arguments: Any, **keywords: Any) -> "RaggedTensor":
        return self._of(self.values.to(*arguments, **keywords), self.shape._lengths)

    def tolist(self) -> list[list[Any]]:
        return [row.tolist() for row in self.values.cpu().split(self.shape._lengths)] if self.dim0 else []

    def pad(self, mode: str, padding_value: float) -> Tensor:
        """A tensor as wide as the longest row. "replicate" repeats a row's last value, if it has one."""
        if mode not in ("constant", "replicate"):
            raise InputError(f"mode: expected 'constant' or 'replicate', got {mode!r}")
        lengths, columns = torch.tensor(self.shape._lengths).long()[:, None], torch.arange(self.shape.max_size(1))
        if mode == "replicate":
            columns = columns.minimum(lengths - 1).clamp(min=0)
        # The padding is put after the last value.
        places = torch.where(columns < lengths, lengths.cumsum(0) - lengths + columns, self.numel())
        return torch.cat([self.values, self.values.new_full((1,), padding_value)])[places.to(self.device)]

    def __repr__(self) -> str:
        return f"RaggedTensor({self.tolist()}, dtype={self.dtype}, device='{self.device}')"

    def __getattr__(self, name: str) -> NoReturn:
        refuse(f"k2.RaggedTensor.{name}")


def cat(srcs: Sequence[RaggedTensor], axis: int) -> RaggedTensor:
    """Along axis 0 the rows follow each other. Along axis 1, row i is every source's row i, one after another."""
    _require_axis(axis, (0, 1))
    if not srcs or (axis == 1 and len({own.dim0 for own in srcs}) > 1):
        raise InputError("srcs: expected at least one tensor, and for axis 1 the same number of rows in each")
    values, lengths = torch.cat([own.values for own in srcs]), [own.shape._lengths for own in srcs]
    if axis == 0:
        return RaggedTensor._of(values, list(itertools.chain(*lengths)))
    order = torch.cat([own.shape.row_ids(1) for own in srcs]).argsort(stable=True)
    return RaggedTensor._of(values[order], list(map(sum, zip(*lengths, strict=True))))


def __getattr__(name: str) -> NoReturn:
    refuse(f"k2.ragged.{name}")
