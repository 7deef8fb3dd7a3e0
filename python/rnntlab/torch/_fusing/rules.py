"""The functions that keep a tensor deferred, each with its rule.

A rule has the signature of its PyTorch function, and gets a recipe in place of each deferred tensor. It returns the
result's recipe, or None if it does not understand the call. An argument that its signature lacks, such as `out`, has
the same effect as None. It returns the recipe that it was given where PyTorch returns the same tensor.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeGuard

import torch
import torch.nn.functional as F
from torch import Tensor

from rnntlab import _losses
from rnntlab.torch import _private
from rnntlab.torch._calling.arguments import KERNEL_TYPES
from rnntlab.torch._fusing.form import Dropout, Form, Frames, Head, Ranges, coarser_type
from rnntlab.torch._fusing.recipe import Recipe, autocast_to, autocast_type
from rnntlab.torch._ops import joiner

Rule = Callable[..., Recipe[Any] | None]

_ALL = slice(None)


def can_be_kept(tensor: object, axes: int, beside: Tensor | None = None) -> TypeGuard[Tensor]:
    """Whether the fused kernels could take it."""
    return (
        isinstance(tensor, Tensor)
        and _losses.are_plain((tensor,))
        and tensor.dim() == axes
        and tensor.dtype in KERNEL_TYPES
        and tensor.numel() > 0
        and (beside is None or tensor.device == beside.device)
    )


# Where deferring starts.


def outer_sum(first: object, second: object) -> Recipe[Form] | None:
    """Of an (N, T, 1, H) and an (N, 1, U, H) tensor, in either order."""
    if not (isinstance(first, Tensor) and isinstance(second, Tensor) and first.dim() == second.dim() == 4):
        return None
    encoder, predictor = (first, second) if first.shape[2] == second.shape[1] == 1 else (second, first)
    (utterances, frames, one, hidden_size), columns = encoder.shape, predictor.shape[2]
    if one != 1 or predictor.shape != (utterances, 1, columns, hidden_size) or frames == 1 or columns == 1:
        return None
    if not (can_be_kept(encoder, 4) and can_be_kept(predictor, 4, encoder)):
        return None
    encoder, predictor = encoder.clone(), predictor.clone()
    form = Form(encoder.squeeze(2), predictor.squeeze(1))
    return Recipe(form, torch.promote_types(encoder.dtype, predictor.dtype), torch.add, encoder, predictor)


def encoder_rows(encoder: Tensor, columns: Tensor) -> Tensor:
    return encoder[:, :, None].expand(*columns.shape, -1)


def predictor_rows(predictor: Tensor, columns: Tensor) -> Tensor:
    rows = columns.flatten(1)[:, :, None].expand(-1, -1, predictor.shape[2])
    return predictor.gather(1, rows).view(*columns.shape, -1)


def rows_in_ranges(encoder: Tensor, predictor: Tensor, ranges: Tensor) -> tuple[Recipe[Form], Recipe[Form]] | None:
    if not (can_be_kept(encoder, 3) and can_be_kept(predictor, 3, encoder)):
        return None
    kept = Ranges(ranges.to(torch.int64, copy=True), ranges, _private.version_of(ranges))
    encoder, predictor = encoder.clone(), predictor.clone()
    return (
        Recipe(Form(encoder, None, kept), encoder.dtype, encoder_rows, encoder, kept.columns),
        Recipe(Form(None, predictor, kept), predictor.dtype, predictor_rows, predictor, kept.columns),
    )


# The hidden layer.


def _through_states(form: Form, head: Head) -> Form:
    """linear(e + p) is linear(e) + linear(p), with the bias in one of them."""

    def project(states: Tensor | None, bias: Tensor | None) -> Tensor | None:
        if states is None:
            return None
        # Layers that were added keep their precision, as they do in a head.
        dtype = torch.float32 if head.is_sum else head.dtype
        with autocast_to(None, states):
            return F.linear(states.to(dtype), head.weight.to(dtype), None if bias is None else bias.to(dtype))

    predictor = project(form.predictor, None if form.is_joined else head.bias)
    return Form(project(form.encoder, head.bias), predictor, form.ranges)


def _activation(name: str, function: Callable[[Tensor], Tensor], x: Recipe[Form]) -> Recipe[Form] | None:
    form = x.form
    if not form.is_joined or form.activation or form.dropout or form.normalised_over:
        return None
    if (head := form.linear_head) is not None:
        form = _through_states(form, head)
    return Recipe(form._replace(activation=name), x.dtype, function, x)


def _relu(x: Recipe[Form], inplace: bool = False) -> Recipe[Form] | None:
    return _activation("relu", torch.relu, x)


def _silu(x: Recipe[Form], inplace: bool = False) -> Recipe[Form] | None:
    return _activation("silu", F.silu, x)


def _gelu(x: Recipe[Form], approximate: str = "none") -> Recipe[Form] | None:
    return _activation("gelu", F.gelu, x) if approximate == "none" else None


def _leaky_relu(x: Recipe[Form], negative_slope: float = 0.01, inplace: bool = False) -> Recipe[Form] | None:
    return _activation("leaky_relu", F.leaky_relu, x) if negative_slope == 0.01 else None


def _drop(hidden: Tensor, dropout: Dropout, ranges: Ranges | None) -> Tensor:
    is_kept = torch.empty(hidden.shape, dtype=torch.uint8, device=hidden.device)
    columns = None if ranges is None else ranges.columns.contiguous()
    _losses.write_dropout_mask(dropout.seed, dropout.probability, columns, is_kept)
    return (hidden * is_kept).mul_(1 / (1 - dropout.probability))


def _dropout(x: Recipe[Form], p: float = 0.5, training: bool = True, inplace: bool = False) -> Recipe[Form] | None:
    form = x.form
    if p == 0 or (0 < p <= 1 and not training):
        return x
    if not (0 < p < 1 and form.is_joined) or form.dropout or form.head:
        return None
    dropout = Dropout(float(p), joiner.draw_seed(form.states.device))
    return Recipe(form._replace(dropout=dropout), x.dtype, _drop, x, dropout, form.ranges)


# The head.


def head_of(weight: object, bias: Tensor | None, states: Tensor, dtype: torch.dtype, width: int) -> Head | None:
    """A copy of a layer, if the kernels can take it. Its input has this `dtype` and `width`."""
    if not can_be_kept(weight, 2, states) or weight.shape[1] != width:
        return None
    if bias is not None and not (can_be_kept(bias, 1, states) and bias.shape[0] == weight.shape[0]):
        return None
    autocast = autocast_type(states)
    if autocast is None and any(own.dtype != dtype for own in (weight, bias) if own is not None):
        return None
    # FSDP frees a weight's memory as soon as its module returns.
    return Head(weight.clone(), None if bias is None else bias.clone(), autocast or dtype)


def _linear(x: Recipe[Form], weight: Tensor, bias: Tensor | None = None) -> Recipe[Form] | None:
    form, states = x.form, x.form.states
    if form.normalised_over or (own := head_of(weight, bias, states, x.dtype, x.shape[3])) is None:
        return None
    head = own
    if (first := form.linear_head) is not None:
        (inner_weight, inner_bias), (outer_weight, outer_bias) = first.in_float32(), own.in_float32()
        with autocast_to(None, states):
            both = outer_weight @ inner_weight, F.linear(inner_bias, outer_weight, outer_bias)
        head = Head(*both, coarser_type(first.dtype, own.dtype), first.is_sum)
    form = form.with_head(head) if form.is_joined else _through_states(form, head)
    return Recipe(form, own.dtype, F.linear, x, own.weight, own.bias).copied_from(weight, bias)


def _scaled(x: Recipe[Any], factor: float, function: Callable[..., Tensor], number: float) -> Recipe[Any] | None:
    if factor == 0 or not math.isfinite(factor) or (head := x.form.linear_head) is None:
        return None
    weight, bias = head.in_float32()
    return Recipe(
        x.form.with_head(head._replace(weight=weight * factor, bias=bias * factor)), x.dtype, function, x, number
    )


def _mul(x: Recipe[Any], other: object) -> Recipe[Any] | None:
    if isinstance(other, int | float):
        return _scaled(x, other, torch.mul, other)
    if not isinstance(other, Recipe) or x.dtype != other.dtype or isinstance(x.form, Frames):
        return None
    # Swish, as most toolkits write it: x * sigmoid(x).
    forms = x.form, other.form
    if {form.activation for form in forms} != {None, "sigmoid"} or any(form.dropout or form.head for form in forms):
        return None
    if not x.form.shares_states(other.form):
        return None
    return Recipe(x.form._replace(activation="silu"), x.dtype, torch.mul, x, other)


def _div(x: Recipe[Any], other: object) -> Recipe[Any] | None:
    return _scaled(x, 1 / other, torch.div, other) if isinstance(other, int | float) and other != 0 else None


def _add(x: Recipe[Form], other: object) -> Recipe[Form] | None:
    if not isinstance(other, Recipe) or x.shape != other.shape:
        return None
    first, second = x.form, other.form
    if first.encoder is None:
        first, second = second, first
    if first.predictor is None and second.encoder is None and first.ranges is second.ranges:
        form = first._replace(predictor=second.predictor)
    elif first.shares_hidden(second) and (left := first.linear_head) and (right := second.linear_head):
        weight, bias = map(torch.add, left.in_float32(), right.in_float32())
        form = first.with_head(Head(weight, bias, coarser_type(left.dtype, right.dtype), is_sum=True))
    else:
        return None
    return Recipe(form, torch.promote_types(x.dtype, other.dtype), torch.add, x, other)


def _empty_like(x: Recipe[Any]) -> Tensor:
    """PyTorch can work out a result's type on this."""
    states: Tensor = x.form.states
    return states.new_empty(0, dtype=x.dtype)


def _log_softmax(x: Recipe[Any], dim: int, dtype: torch.dtype | None = None) -> Recipe[Any] | None:
    axis = x.form.class_axis
    if x.form.head is None or dim not in (axis, axis - len(x.shape)) or dtype not in (None, *KERNEL_TYPES):
        return None
    return Recipe(x.form.normalised(), _empty_like(x).log_softmax(-1, dtype).dtype, Tensor.log_softmax, x, axis, dtype)


def _functional_log_softmax(
    x: Recipe[Any], dim: int, _stacklevel: int, dtype: torch.dtype | None
) -> Recipe[Any] | None:
    return _log_softmax(x, dim, dtype)


# Casts and views.


def _cast(dtype: torch.dtype, x: Recipe[Any]) -> Recipe[Any] | None:
    """The form stays as it is, and so leaves out the rounding."""
    if dtype == x.dtype:
        return x
    return Recipe(x.form, dtype, Tensor.to, x, dtype) if dtype in KERNEL_TYPES else None


def _to(x: Recipe[Any], *arguments: Any, **keywords: Any) -> Recipe[Any] | None:
    if "memory_format" in keywords or any(isinstance(own, Recipe) for own in (*arguments, *keywords.values())):
        return None
    before = _empty_like(x)
    after = before.to(*arguments, **keywords)
    is_only_a_copy = after is not before and after.dtype == before.dtype
    return None if is_only_a_copy or after.device != before.device else _cast(after.dtype, x)


def _view(x: Recipe[Any], form: Any, function: Callable[..., Tensor], *arguments: Any) -> Recipe[Any]:
    return Recipe(form, x.dtype, function, x, *arguments, is_view=True)


def _whole(x: Recipe[Any]) -> Recipe[Any]:
    return _view(x, x.form, Tensor.__getitem__, ...)


def _view_as(x: Recipe[Any], other: object) -> Recipe[Any] | None:
    return _whole(x) if other is x else None


def _contiguous(x: Recipe[Any]) -> Recipe[Any]:
    return _view(x, x.form, Tensor.contiguous)


def _squeeze(x: Recipe[Form], dim: int | None = None) -> Recipe[Form] | None:
    if not (dim is None or dim in range(-4, 4)):
        return None
    return None if 1 in (x.shape if dim is None else (x.shape[dim],)) else _whole(x)


def _narrow(x: Recipe[Form], dim: int, start: int, length: int) -> Recipe[Form] | None:
    start, length = operator.index(start), operator.index(length)
    if dim not in range(-4, 4) or not 0 <= start < start + length <= x.shape[dim]:
        return None
    return _getitem(x, (_ALL,) * (dim % 4) + (slice(start, start + length),))


def _spans(index: object, shape: tuple[int, ...]) -> list[range] | None:
    """What an index takes of each axis, if it is only slices with a step of 1."""
    parts: list[Any] = list(index) if isinstance(index, tuple) else [index]
    if not all(part is ... or isinstance(part, slice) for part in parts):
        return None
    if ... not in parts:
        parts.append(...)
    if parts.count(...) > 1 or len(parts) > 5:
        return None
    place = parts.index(...)
    parts[place : place + 1] = [_ALL] * (5 - len(parts))
    spans = [range(size)[part] for size, part in zip(shape, parts, strict=True)]
    return spans if all(span and span.step == 1 for span in spans) else None


def _getitem(x: Recipe[Form], index: object) -> Recipe[Form] | None:
    form, shape = x.form, x.shape
    spans = _spans(index, shape)
    if spans is None or not form.is_joined:
        return None
    assert form.encoder is not None and form.predictor is not None
    is_cut = [len(span) < size for span, size in zip(spans, shape, strict=True)]
    # The mask depends on a cell's place, so that place must not move.
    moves_the_mask = form.dropout and any(span.start for span in spans[:3])
    if moves_the_mask or (is_cut[2] and form.ranges) or (is_cut[3] and not form.head):
        return None
    n, t, u, v = (slice(span.start, span.stop) for span in spans)
    if any(is_cut[:3]):
        ranges = form.ranges and Ranges(form.ranges.columns[n, t])
        form = form._replace(
            encoder=form.encoder[n, t], predictor=form.predictor[n, _ALL if ranges else u], ranges=ranges
        )
    return _view(x, form._replace(classes=form.classes[v]), Tensor.__getitem__, (n, t, u, v))


def without_log_softmax(x: Recipe[Form]) -> Recipe[Form]:
    """For a loss that normalises its input anyway. Its clamp then limits the gradients of the head's own outputs."""
    return _view(x, x.form._replace(normalised_over=None), Tensor.__getitem__, ...)


_tanh = functools.partial(_activation, "tanh", torch.tanh)
_sigmoid = functools.partial(_activation, "sigmoid", torch.sigmoid)

Table = dict[object, tuple[Rule, bool]]
"""For each function: its rule, and whether it works in place."""


def table_of(*rows: tuple[Rule, list[Any], list[Any]]) -> Table:
    """A row has a rule, the functions that give a new tensor, and those that change their first argument.

    A function that has the argument `inplace` is listed with the first kind.
    """
    return {
        function: (rule, is_in_place)
        for rule, new, in_place in rows
        for functions, is_in_place in ((new, False), (in_place, True))
        for function in functions
    }


SUMS = [torch.add, Tensor.add, Tensor.__add__], [Tensor.add_, Tensor.__iadd__]

OF_ANY_FORM = table_of(
    (_mul, [torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__], [Tensor.mul_, Tensor.__imul__]),
    (_div, [torch.div, Tensor.div, Tensor.__truediv__], [Tensor.div_, Tensor.__itruediv__]),
    (_log_softmax, [torch.log_softmax, Tensor.log_softmax], []),
    (_functional_log_softmax, [F.log_softmax], []),
    (_to, [Tensor.to], []),
    (functools.partial(_cast, torch.float32), [Tensor.float], []),
    (functools.partial(_cast, torch.float16), [Tensor.half], []),
    (functools.partial(_cast, torch.bfloat16), [Tensor.bfloat16], []),
    (_contiguous, [Tensor.contiguous], []),
    (_view_as, [Tensor.view_as], []),
)

RULES = OF_ANY_FORM | table_of(
    (_relu, [F.relu, torch.relu, Tensor.relu], [torch.relu_, Tensor.relu_]),
    (_tanh, [torch.tanh, Tensor.tanh], [torch.tanh_, Tensor.tanh_]),
    (_sigmoid, [torch.sigmoid, Tensor.sigmoid], [torch.sigmoid_, Tensor.sigmoid_]),
    (_silu, [F.silu], []),
    (_gelu, [F.gelu], []),
    (_leaky_relu, [F.leaky_relu], [F.leaky_relu_]),
    (_dropout, [F.dropout], []),
    (_linear, [F.linear], []),
    (_add, *SUMS),
    (_getitem, [Tensor.__getitem__], []),
    (_narrow, [torch.narrow, Tensor.narrow], []),
    (_squeeze, [torch.squeeze, Tensor.squeeze], []),
)
