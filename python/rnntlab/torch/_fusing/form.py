"""A deferred tensor's values, in the terms of `joiner_loss` or of `linear_ctc_loss`."""

from typing import NamedTuple

import torch
from torch import Tensor


class Head(NamedTuple):
    """One linear layer, which may stand for several of the program's."""

    weight: Tensor
    bias: Tensor | None
    dtype: torch.dtype
    """The type in which the program multiplies."""
    is_sum: bool = False
    """Whether layers side by side were added into it. Rounding such a weight would lose the smaller layer."""

    def rows(self, classes: range) -> "Head":
        if len(classes) == self.weight.shape[0]:
            return self
        part = slice(classes.start, classes.stop)
        return self._replace(weight=self.weight[part], bias=None if self.bias is None else self.bias[part])

    def in_float32(self) -> tuple[Tensor, Tensor]:
        weight = self.weight.float()
        return weight, weight.new_zeros(weight.shape[0]) if self.bias is None else self.bias.float()


class Ranges(NamedTuple):
    columns: Tensor
    """(N, T, width), in int64. It is a copy, which the program cannot change."""
    original: Tensor | None = None
    version: int | None = None
    """While the original has this version, it equals the copy, and no wait for the GPU is needed to know it."""


class Dropout(NamedTuple):
    probability: float
    seed: Tensor


class Form(NamedTuple):
    """No tensor in it is one that the program holds, so nothing can change it or free its memory."""

    encoder: Tensor | None
    """(N, T, H). The two outputs of `do_rnnt_pruning` each lack one of the states, until they are added."""
    predictor: Tensor | None
    """(N, U, H)"""
    ranges: Ranges | None = None
    activation: str | None = None
    dropout: Dropout | None = None
    head: Head | None = None
    classes: range = range(0)
    """The rows of the head that the tensor has. TDT's two slices then keep one head, which needs no copy."""
    normalised_over: range | None = None
    """The rows over which the last log_softmax ran."""

    @property
    def states(self) -> Tensor:
        """The encoder's, or else the predictor's."""
        states = self.predictor if self.encoder is None else self.encoder
        assert states is not None
        return states

    @property
    def is_joined(self) -> bool:
        return self.encoder is not None and self.predictor is not None

    @property
    def shape(self) -> tuple[int, ...]:
        utterances, frames, hidden_size = self.states.shape
        last = hidden_size if self.head is None else len(self.classes)
        if self.ranges is not None:
            return *self.ranges.columns.shape, last
        assert self.predictor is not None
        return utterances, frames, self.predictor.shape[1], last

    @property
    def linear_head(self) -> Head | None:
        """The layer whose plain output this is."""
        return None if self.head is None or self.normalised_over is not None else self.head.rows(self.classes)

    def with_head(self, head: Head) -> "Form":
        return self._replace(head=head, classes=range(head.weight.shape[0]))

    def normalised(self) -> "Form":
        return self._replace(normalised_over=self.classes)

    @property
    def class_axis(self) -> int:
        return 3

    def shares_states(self, other: "Form") -> bool:
        return self.encoder is other.encoder and self.predictor is other.predictor and self.ranges is other.ranges

    def shares_hidden(self, other: "Form") -> bool:
        return self.shares_states(other) and self.activation == other.activation and self.dropout is other.dropout


class Frames(NamedTuple):
    """The form of a CTC head's output, which has three axes. As in a `Form`, the program holds none of its tensors."""

    states: Tensor
    """The other two axes, in the output's order, and then H."""
    head: Head
    class_axis: int = 2
    is_normalised: bool = False
    has_classes: bool = True
    """Without them, the tensor is each frame's best class. No rule follows that, but a program may never read it."""

    @property
    def is_joined(self) -> bool:
        return True

    @property
    def shape(self) -> tuple[int, ...]:
        frames = tuple(self.states.shape[:2])
        classes = (self.head.weight.shape[0],) if self.has_classes else ()
        return *frames[: self.class_axis], *classes, *frames[self.class_axis :]

    @property
    def linear_head(self) -> Head | None:
        return None if self.is_normalised else self.head

    def with_head(self, head: Head) -> "Frames":
        return self._replace(head=head)

    def normalised(self) -> "Frames":
        return self._replace(is_normalised=True)


def coarser_type(first: torch.dtype, second: torch.dtype) -> torch.dtype:
    """The type for one product that takes the place of two. Float16 and bfloat16 cannot stand for each other."""
    if torch.float32 in (first, second):
        return second if first == torch.float32 else first
    return first if first == second else torch.float32
