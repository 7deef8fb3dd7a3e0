"""The deferred tensor: it follows the functions that have rules, and is computed for all others.

Once computed, the program's Python object usually *becomes* the real tensor, and nothing of ours is left in its way.
It stays a stand-in that passes calls on to the real one in two cases. One is after a fused loss, so that it can refuse
a hook that would never see that loss's gradient. The other is where an `autograd.Function` may be holding it, since
PyTorch recognises such a function's inputs among its outputs by their identity.
"""

import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from rnntlab.torch import _private
from rnntlab.torch._fusing import frame_rules
from rnntlab.torch._fusing.family import Anchor, Bridge, Family
from rnntlab.torch._fusing.form import Frames
from rnntlab.torch._fusing.recipe import Recipe, replay
from rnntlab.torch._fusing.rules import RULES, Rule, Table

_NO_MEMORY = "rnntlab: deferred logits have no memory. Pass logits.clone() to code that takes their address."

_PROPERTIES = "shape dtype device ndim layout requires_grad is_leaf is_cuda is_cpu is_meta is_sparse is_nested _base"
_METHODS = "size dim ndimension numel nelement __len__ is_floating_point is_complex element_size get_device"
_MAKERS = "new_empty new_zeros new_ones new_full new_tensor"
# The shape, the type and the device answer these.
_QUESTIONS = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in (*_METHODS.split(), *_MAKERS.split())),
    torch.is_floating_point,
    torch.is_complex,
    torch.numel,
}
_HOOKS = {Tensor.register_hook, Tensor.retain_grad}
_HISTORY = Tensor.grad_fn.__get__  # type: ignore[union-attr]
_GRADIENT = Tensor.grad.__get__  # type: ignore[union-attr]

FOREIGN_LOSSES: dict[object, Callable[..., Tensor | None]] = {}
"""PyTorch's own losses, each with a function that fuses it or else returns None. ctc_losses.py fills this in."""

_apply_anchor = _private.bare_apply(Anchor)


class State:
    __slots__ = ("family", "history", "memory", "memory_history", "real", "recipe", "shape")

    def __init__(self, recipe: Recipe[Any], family: Family, memory: object) -> None:
        self.recipe, self.family, self.shape = recipe, family, torch.Size(recipe.shape)
        self.memory = memory
        """Tensors that would be views of each other have the same."""
        self.real: Tensor | None = None
        self.history: object = None
        """The stand-in's grad_fn, if the real tensor has been given that history."""
        self.memory_history: object = None
        """That of the real tensor's memory, as its recipe left it."""


def _from_state(path: str) -> Any:
    """The compiler of PyTorch 2.6 fails on a property whose getter is no Python function."""
    get = attrgetter(f"_deferred.{path}")
    return property(lambda tensor: get(tensor))


class Deferred(Tensor):
    _deferred: State

    # A loss asks these many times, and __torch_function__ would take microseconds for each.
    shape = _from_state("shape")
    dtype = _from_state("recipe.dtype")
    device = _from_state("family.device")
    dim = _from_state("shape.__len__")
    numel = _from_state("shape.numel")

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _call(function, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _call_from_cpp(function, args, kwargs or {})


def defer(recipe: Recipe[Any], family: Family, memory: object = None) -> Deferred:
    def make() -> Any:
        return _private.tensor_without_memory(Deferred, recipe.shape, family.device, recipe.dtype, _NO_MEMORY)

    tensor: Deferred = _apply_anchor(make, recipe, family, *recipe.leaves.values()) if recipe.leaves else make()
    tensor._deferred = State(recipe, family, memory or object())
    family.members.append(weakref.ref(tensor))
    return tensor


def _is_fsdps(code: object) -> bool:
    """FSDP only asks to be told when a backward begins and ends. It catches up by itself with an end that it missed."""
    return getattr(getattr(code, "func", code), "__module__", "").startswith("torch.distributed.fsdp")


def _has_own_history(tensor: Deferred) -> bool:
    """If not, its recipe still gives its values, but no longer its gradient."""
    history = tensor.grad_fn
    if history is None:
        return not tensor._deferred.recipe.leaves
    function = _private.function_behind(history)
    return function is Anchor or _is_fsdps(function)


def is_intact(tensor: Deferred) -> bool:
    """Whether its form still stands for it."""
    return not tensor._deferred.family.is_computed and _has_own_history(tensor)


def _become(tensor: Deferred, other: Tensor) -> None:
    """`other` takes what `tensor` was, for any C++ code that holds that. The program's own attributes stay."""
    state = vars(tensor).pop("_deferred")
    if isinstance(other, Deferred):
        tensor._deferred = other._deferred
    else:
        state.real = tensor
    vars(other)["_deferred"] = state
    _private.swap_values(tensor, other)


def _rules_for(tensor: Deferred) -> Table:
    return frame_rules.RULES if isinstance(tensor._deferred.recipe.form, Frames) else RULES


def follow(rule: Rule, is_in_place: bool, args: Any, kwargs: dict[str, Any]) -> Tensor | None:
    """The result of a known function, or None if it has to be computed."""
    if not args or type(tensor := args[0]) is not Deferred or _private.is_transformed():
        return None
    state, family = tensor._deferred, tensor._deferred.family
    for own in args:
        if type(own) is Deferred and not (
            own._deferred.family is family and is_intact(own) and own.dtype.is_floating_point
        ):
            return None
    if torch.is_grad_enabled() != family.has_gradient:
        # An autograd.Function that returns its input makes this call, and then gives the result a history.
        if rule is not RULES[Tensor.view_as][0] or not family.has_gradient:
            return None
        family.may_be_anchored = True
    if is_in_place and sum(own._deferred.memory is state.memory for own in family.live_members()) > 1:
        return None
    try:
        recipe = rule(*(own._deferred.recipe if type(own) is Deferred else own for own in args), **kwargs)
    except TypeError:
        return None
    if recipe is state.recipe:
        return tensor
    if (
        recipe is None
        or (recipe.form.is_joined and family.report is None)
        or (is_in_place and recipe.dtype != tensor.dtype)
    ):
        return None
    result = defer(recipe, family, state.memory if recipe.is_view else None)
    if not is_in_place:
        return result
    _become(tensor, result)
    return tensor


def _compute(family: Family, cause: str) -> None:
    members = family.live_members()
    values = family.compute([member._deferred.recipe for member in members], cause)
    family.may_be_anchored |= family.has_gradient and not torch.is_grad_enabled()
    for member, value in zip(members, values, strict=True):
        member._deferred.real, member._deferred.memory_history = value, _private.history_of_memory(value)
    if family.is_fused or family.may_be_anchored:
        return
    # `contiguous` may return its argument. Two Python objects cannot be one tensor, so the later stays a stand-in.
    taken: dict[int, Tensor] = {}
    for member, value in zip(members, values, strict=True):
        if not _has_own_history(member):
            continue
        if id(value) not in taken:
            taken[id(value)] = member
            _become(member, value)
    for member in members:
        if type(member) is Deferred:
            member._deferred.real = taken.get(id(member._deferred.real), member._deferred.real)


@_private.without_compiling
def _real(tensor: Deferred, cause: str) -> Tensor:
    state = tensor._deferred
    family = state.family
    with _private.without_torch_function(), family.lock:
        if not family.is_computed:
            _compute(family, cause)
        if type(tensor) is not Deferred:
            return tensor
        if state.real is None:  # The program has dropped it, and only autograd has kept it.
            (state.real,) = family.compute([state.recipe], cause)
        if not _has_own_history(tensor):
            if state.history is None or state.history is not tensor.grad_fn:
                with torch.enable_grad():
                    state.real = Bridge.apply(tensor, state.real.detach)  # type: ignore[no-untyped-call]
                state.history = tensor.grad_fn
        elif not torch.is_grad_enabled() and state.memory_history not in (None, _private.history_of_memory(state.real)):
            family.anchor_fault = "they were changed in place"
        return state.real


def computed(tensor: Tensor, cause: str) -> Tensor:
    return _real(tensor, cause) if type(tensor) is Deferred else tensor


def _name_of(function: Any) -> str:
    """The getter of a property has that property as its `__self__`."""
    name = getattr(function, "__name__", str(function))
    return str(function.__self__.__name__ if name in ("__get__", "__set__") else name)


def _note_watchers(function: Any, args: Any) -> None:
    """The gradient of a fused loss, and one that comes through an anchor, do not pass through the real tensor."""
    watched = args[1:] if function is torch.autograd.grad else args[:1] if function in (*_HOOKS, _GRADIENT) else ()
    for tensor in _private.tree_leaves(watched):
        if type(tensor) is Deferred:
            if tensor._deferred.family.is_fused:
                raise RuntimeError(
                    f"rnntlab: {_name_of(function)} needs the gradient of deferred logits, which a fused loss never "
                    "makes. Call register_hook or retain_grad before the loss, which is then not fused."
                )
            if function != _GRADIENT:
                tensor._deferred.family.anchor_fault = f"{_name_of(function)} would miss the gradient from it"


@_private.without_compiling
def _call(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    with _private.without_torch_function():
        first = args[0] if args and type(args[0]) is Deferred else None
        if first is not None and first._deferred.real is None:
            if function in _QUESTIONS:
                return _answer(first, function, args, kwargs)
            if function is Tensor.register_hook and _is_fsdps(args[1]) and is_intact(first):
                first._deferred.family.has_hooks = True
                return first._deferred.recipe.hooks.append(args[1])
        if first is not None and function == _HISTORY and not _has_own_history(first):
            return first.grad_fn
        if first is not None and function in (table := _rules_for(first)):
            rule, is_in_place = table[function]
            result = follow(rule, is_in_place or bool(kwargs.get("inplace")), args, kwargs)
            if result is not None:
                return result
        if function in FOREIGN_LOSSES and (result := FOREIGN_LOSSES[function](*args, **kwargs)) is not None:
            return result
        _note_watchers(function, args)
        cause = f"{_name_of(function)}()"
        stand_ins = [own for own in _private.tree_leaves((args, kwargs)) if type(own) is Deferred]
        if not stand_ins:  # It is inside something that only C++ can open.
            return function(*args, **kwargs)
        reals = {id(own): computed(own, cause) for own in stand_ins}
        args, kwargs = _private.tree_map_only(Deferred, lambda own: reals[id(own)], (args, kwargs))
    result = function(*args, **kwargs)
    for own in stand_ins:
        if type(own) is Deferred:
            own._deferred.shape = reals[id(own)].shape
    return next((own for own in stand_ins if reals[id(own)] is result), result)


def _answer(tensor: Deferred, question: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if question.__name__.startswith("new_"):
        return question(tensor._deferred.recipe.form.states.new_empty(0, dtype=tensor.dtype), *args[1:], **kwargs)
    return question(*args, **kwargs)


@_private.without_compiling
def _call_from_cpp(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Autograd has already recorded this call, on the anchor. What is computed here has no history, and is not kept."""
    if _private.changes_an_argument(operator) and any(type(own) is Deferred for own in (args[0], kwargs.get("out"))):
        raise RuntimeError(_NO_MEMORY)

    def values_of(tensor: Deferred) -> Tensor:
        state = tensor._deferred
        if state.real is not None:
            return state.real
        state.family.note_cause(f"{operator}, in C++ code", state.recipe)
        return replay([state.recipe])[0]

    args, kwargs = _private.tree_map_only(Deferred, values_of, (args, kwargs))
    return operator(*args, **kwargs)
