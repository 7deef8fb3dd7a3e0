"""The calls that made a deferred tensor, and how to make them again."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from rnntlab.torch import _private
from rnntlab.torch._fusing.form import Form, Frames

Hook = Callable[[Tensor], object]


FormT = TypeVar("FormT", Form, Frames)


class Recipe(Generic[FormT]):
    """`function(*arguments)`, where an argument may be another recipe. It changes none of them in place.

    The tensors among the arguments are copies, as those of a form are.
    """

    def __init__(
        self, form: FormT, dtype: torch.dtype, function: Callable[..., Tensor], *arguments: Any, is_view: bool = False
    ) -> None:
        self.form: FormT = form
        self.dtype, self.function, self.arguments = dtype, function, arguments
        self.shape, self.is_view = form.shape, is_view
        """A view is a result that may share memory with the first argument."""
        self.autocast = autocast_type(form.states)
        self.hooks: list[Hook] = []
        """FSDP's, which must run before any gradient passes through the result. They ignore that gradient."""
        self.parameters: list[tuple[Tensor, int | None]] = []
        """The parameters that were copied for this call, each with its version."""
        self.leaves: dict[int, Tensor] = {}
        """The tensors that need a gradient, in this call and in all before it, by `id`."""
        for argument in arguments:
            if isinstance(argument, Recipe):
                self.leaves.update(argument.leaves)
            elif isinstance(argument, Tensor) and argument.requires_grad:
                self.leaves[id(argument)] = argument

    def copied_from(self, *originals: Tensor | None) -> "Recipe[FormT]":
        self.parameters = [(own, _private.version_of(own)) for own in originals if isinstance(own, torch.nn.Parameter)]
        return self

    @property
    def parents(self) -> list["Recipe[Any]"]:
        return [argument for argument in self.arguments if isinstance(argument, Recipe)]


def autocast_type(beside: Tensor) -> torch.dtype | None:
    device = "cuda" if beside.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def autocast_to(dtype: torch.dtype | None, beside: Tensor) -> torch.autocast:
    return torch.autocast(beside.device.type, dtype, enabled=dtype is not None, cache_enabled=False)


def _add_after_parents(recipes: Iterable[Recipe[Any]], found: dict[Recipe[Any], None]) -> None:
    """A nested function that called itself would keep the recipes, and their copies, until a garbage collection."""
    for recipe in recipes:
        if recipe not in found:
            _add_after_parents(recipe.parents, found)
            found[recipe] = None


def in_order(recipes: Iterable[Recipe[Any]]) -> list[Recipe[Any]]:
    """These and all that they need, each after its parents."""
    found: dict[Recipe[Any], None] = {}
    _add_after_parents(recipes, found)
    return list(found)


def hooks_of(*recipes: Recipe[Any]) -> list[Hook]:
    """In the order in which a backward would meet them."""
    return [hook for recipe in reversed(in_order(recipes)) for hook in recipe.hooks]


def has_changed_parameter(recipes: Iterable[Recipe[Any]]) -> bool:
    copied = (pair for recipe in in_order(recipes) for pair in recipe.parameters)
    return any(_private.version_of(parameter) != version for parameter, version in copied)


def replay(
    wanted: Sequence[Recipe[Any]],
    substitutes: dict[int, Tensor] | None = None,
    visit: Callable[[Recipe[Any], Tensor], None] | None = None,
) -> list[Tensor]:
    """The values. `substitutes` take the place of leaves, by `id`, and `visit` is shown each call's result."""
    order = in_order(wanted)
    last_user = {parent: recipe for recipe in order for parent in recipe.parents}
    values: dict[Recipe[Any], Tensor] = {}

    def value_of(argument: Any) -> Any:
        return values[argument] if isinstance(argument, Recipe) else (substitutes or {}).get(id(argument), argument)

    for recipe in order:
        is_as_recorded = recipe.autocast == autocast_type(recipe.form.states)
        with contextlib.nullcontext() if is_as_recorded else autocast_to(recipe.autocast, recipe.form.states):
            values[recipe] = recipe.function(*map(value_of, recipe.arguments))
        if visit is not None:
            visit(recipe, values[recipe])
        # Each of these is as large as the logits, and the program would have let go of it by now.
        for parent in recipe.parents:
            if last_user[parent] is recipe and parent not in wanted:
                values.pop(parent, None)
    return [values[recipe] for recipe in wanted]
