"""What the library says of an operation: its tensors, their shapes and its options."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from rnntlab import _losses


class Batch(NamedTuple):
    """An operation's arguments, by their names in its description."""

    tensors: dict[str, Tensor]
    """Every input, in the description's order. The first gives the device and the element type.

    An optional input that has an axis of its own is left out by making that axis empty.
    """
    options: dict[str, Any]
    """Those that are left out have their defaults."""

    @property
    def first(self) -> Tensor:
        return next(iter(self.tensors.values()))


@dataclass(frozen=True)
class Description:
    name: str
    inputs: list[str]
    differentiable: list[str]
    reports: dict[str, str]
    """What a forward says of its own work, each with the name of its type."""
    alignment: dict[str, str]
    """Likewise, what an alignment gives."""
    defaults: dict[str, Any]
    """Each option's default, and the first layout as "layout"."""
    choices: dict[str, list[str]]
    """The values of each option that takes one of several names."""
    alignment_defaults: dict[str, Any]
    """The defaults of the options that only an alignment takes."""
    shapes: dict[str, dict[str, list[tuple[str, int]]]]
    """By layout and by tensor, each axis as the name of a size and an offset from it."""
    fewest_frames: int

    @classmethod
    def of(cls, name: str) -> "Description":
        return cls(name, **_losses.describe(name))

    def option(self, batch: Batch, name: str) -> Any:
        return batch.options.get(name, self.defaults[name])

    def sizes(self, batch: Batch) -> dict[str, int]:
        """The sizes that the tensors' shapes settle, such as N and T."""
        shapes = self.shapes[self.option(batch, "layout")]
        sizes: dict[str, int] = {}
        for name, tensor in batch.tensors.items():
            for (size, offset), extent in zip(shapes[name], tensor.shape, strict=True):
                if size:
                    sizes.setdefault(size, extent - offset)
        return sizes

    def shape(self, batch: Batch, output: str) -> list[int]:
        sizes = self.sizes(batch)
        return [sizes.get(size, 0) + offset for size, offset in self.shapes[self.option(batch, "layout")][output]]
