"""The ways in which training calls a loss. The harness judges what each one returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Outputs(NamedTuple):
    costs: Tensor
    statuses: Tensor | None
    gradients: Sequence[Tensor]  # Empty if none was asked for.


@dataclass
class Call:
    """One batch, bound to a loss."""

    loss: Callable[..., Any]
    tensors: dict[str, Tensor | None]  # The loss's positional arguments.
    differentiated: list[str]  # The names of those that have a gradient.
    weights: Tensor | None
    options: dict[str, object]
    returns_statuses: bool

    def leaves(self) -> list[Tensor]:
        return [tensor for name in self.differentiated if (tensor := self.tensors[name]) is not None]

    def leaves_needing_gradients(self) -> list[Tensor]:
        return [leaf.requires_grad_() for leaf in self.leaves()]

    def forward(self, leaves: list[Tensor], **options: object) -> tuple[Tensor, Tensor | None]:
        """`leaves` take the places of the tensors that have a gradient."""
        arguments = self.tensors | dict(zip(self.differentiated, leaves, strict=True))
        costs, statuses = self.loss(*arguments.values(), **self.options, **options), None
        if self.returns_statuses:
            if not isinstance(costs, tuple) or len(costs) != 2:
                raise TypeError(f"it declares checks_inputs, so expected (costs, statuses), got {type(costs).__name__}")
            costs, statuses = costs
        lengths = self.tensors["frame_lengths"]
        assert lengths is not None
        if not isinstance(costs, Tensor) or costs.shape != lengths.shape:
            got = f"shape {tuple(costs.shape)}" if isinstance(costs, Tensor) else type(costs).__name__
            raise TypeError(f"expected one cost for each utterance, shape {tuple(lengths.shape)}, got {got}")
        if type(costs) is not Tensor:
            raise TypeError(f"expected a plain tensor of costs, got a {type(costs).__name__}")
        return costs, statuses

    def upstream(self, costs: Tensor) -> Tensor:
        return torch.ones_like(costs) if self.weights is None else self.weights.to(costs)

    def backward(self, leaves: list[Tensor], costs: Tensor, statuses: Tensor | None) -> Outputs:
        return Outputs(costs.detach(), statuses, _gradients(costs, leaves, self.upstream(costs)))


def _gradients(costs: Tensor, leaves: list[Tensor], upstream: Tensor, retain_graph: bool = False) -> Sequence[Tensor]:
    """An operation may have no gradient at all."""
    return torch.autograd.grad(costs, leaves, upstream, retain_graph) if leaves else ()


def plainly(call: Call) -> Outputs:
    leaves = call.leaves_needing_gradients()
    return call.backward(leaves, *call.forward(leaves))


def without_gradient(call: Call) -> Outputs:
    with torch.no_grad():
        return Outputs(*call.forward(call.leaves()), ())


def non_contiguous(call: Call) -> Outputs:
    """The copies have no gaps, so a loss that ignores their strides reads wrong scores but stays inside them."""
    leaves = [leaf.transpose(0, -1).contiguous().transpose(0, -1).requires_grad_() for leaf in call.leaves()]
    return call.backward(leaves, *call.forward(leaves))


def over_scores(call: Call) -> Outputs:
    leaves = call.leaves_needing_gradients()
    return call.backward(leaves, *call.forward([leaf.clone() for leaf in leaves], inplace=True))


def without_bias(call: Call) -> Outputs:
    call.tensors["bias"] = None
    return plainly(call)


def second_backward(call: Call) -> Outputs:
    leaves = call.leaves_needing_gradients()
    costs, statuses = call.forward(leaves)
    _gradients(costs, leaves, torch.full_like(costs, 3), retain_graph=True)
    try:
        return call.backward(leaves, costs, statuses)
    except RuntimeError as refusal:
        raise NotImplementedError(str(refusal)) from refusal


def expanded_upstream(call: Call) -> Outputs:
    """Other values follow the one weight in memory, so a loss that reads on finds wrong ones, and not chance ones."""
    leaves = call.leaves_needing_gradients()
    costs, statuses = call.forward(leaves)
    weights = torch.arange(1, len(costs) + 1).to(costs)
    return Outputs(costs.detach(), statuses, _gradients(costs, leaves, weights[:1].expand_as(costs)))


def interleaved(first: Call, second: Call) -> Outputs:
    forwards = [(call, call.forward(call.leaves_needing_gradients())) for call in (first, second)]
    outputs = [call.backward(call.leaves(), *forward) for call, forward in forwards]
    return outputs[0]
