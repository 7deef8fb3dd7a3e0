"""The functions that keep a CTC head's output deferred. rules.py says what a rule is, and has those for any form."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rnntlab.torch._fusing import rules
from rnntlab.torch._fusing.form import Frames, Head, coarser_type
from rnntlab.torch._fusing.recipe import Recipe

# Where deferring starts.


def _linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Recipe[Frames] | None:
    if (head := rules.head_of(weight, bias, states, states.dtype, states.shape[2])) is None:
        return None
    states = states.clone()
    return Recipe(Frames(states, head), head.dtype, F.linear, states, head.weight, head.bias).copied_from(weight, bias)


def _convolve(states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.conv1d(states, weight[:, :, None], bias)


def _conv1d(
    states: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Recipe[Frames] | None:
    """NeMo and Parakeet write the head as a convolution that is one frame wide."""
    if (
        weight.shape[2:] != (1,)
        or stride not in (1, (1,))
        or padding not in (0, (0,))
        or dilation not in (1, (1,))
        or groups != 1
    ):
        return None
    if (head := rules.head_of(weight[:, :, 0], bias, states, states.dtype, states.shape[1])) is None:
        return None
    states = states.clone()
    form = Frames(states.transpose(1, 2), head, class_axis=1)
    return Recipe(form, head.dtype, _convolve, states, head.weight, head.bias).copied_from(weight, bias)


STARTS: dict[object, rules.Rule] = {F.linear: _linear, F.conv1d: _conv1d}

# The head's output.


def _permute(x: Recipe[Frames], *dims: Any) -> Recipe[Frames] | None:
    order = list(dims[0] if len(dims) == 1 else dims)
    if any(axis not in range(-3, 3) for axis in order) or sorted(order := [axis % 3 for axis in order]) != [0, 1, 2]:
        return None
    form = x.form
    first, second = (axis for axis in order if axis != form.class_axis)
    states = form.states if first < second else form.states.transpose(0, 1)
    return Recipe(
        form._replace(states=states, class_axis=order.index(form.class_axis)),
        x.dtype,
        torch.permute,
        x,
        order,
        is_view=True,
    )


def _transpose(x: Recipe[Frames], dim0: int, dim1: int) -> Recipe[Frames] | None:
    if dim0 not in range(-3, 3) or dim1 not in range(-3, 3):
        return None
    order = [0, 1, 2]
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(x, order)


def _add(x: Recipe[Frames], other: object) -> Recipe[Frames] | None:
    """Two layers on different states, such as a head and LoRA's last, are one layer on both. No weight is rounded."""
    if not isinstance(other, Recipe) or x.shape != other.shape or x.form.class_axis != other.form.class_axis:
        return None
    left, right = x.form.linear_head, other.form.linear_head
    if left is None or right is None:
        return None
    (left_weight, left_bias), (right_weight, right_bias) = left.in_float32(), right.in_float32()
    head = Head(
        torch.cat([left_weight, right_weight], 1), left_bias + right_bias, coarser_type(left.dtype, right.dtype)
    )
    states = torch.cat([own.form.states.to(head.dtype) for own in (x, other)], 2)
    return Recipe(
        x.form._replace(states=states, head=head), torch.promote_types(x.dtype, other.dtype), torch.add, x, other
    )


def _argmax(x: Recipe[Frames], dim: int | None = None, keepdim: bool = False) -> Recipe[Frames] | None:
    """NeMo's model finds the best classes in every forward, and its training step ignores them."""
    if keepdim or dim not in (x.form.class_axis, x.form.class_axis - 3):
        return None
    recipe = Recipe(x.form._replace(has_classes=False), torch.int64, torch.argmax, x, dim)
    recipe.leaves = {}
    return recipe


RULES = rules.OF_ANY_FORM | rules.table_of(
    (_permute, [torch.permute, Tensor.permute], []),
    (_transpose, [torch.transpose, Tensor.transpose], []),
    (_add, *rules.SUMS),
    (_argmax, [torch.argmax, Tensor.argmax], []),
)
