"""The deferred tensors that come from one sum, and their place in autograd's graph.

They are computed all at once. A function that we do not know may change its argument in place, and a tensor that was
replayed after that would see a change that the program made after it.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from rnntlab.torch import _private
from rnntlab.torch._fusing.recipe import Recipe, has_changed_parameter, hooks_of, replay
from rnntlab.torch._fusing.report import Notice, Report


class Family:
    def __init__(self, device: torch.device, report: Report | None) -> None:
        self.device = device
        self.report = report
        """None for the outputs of `do_rnnt_pruning`, until a deferring module takes them."""
        self.members: list[weakref.ref[Any]] = []
        self.lock = threading.RLock()
        self.has_gradient = torch.is_grad_enabled()
        self.is_computed = False
        self.is_fused = False
        self.has_hooks = False
        self.may_be_anchored = False
        """Whether an `autograd.Function` may have taken a member. Its gradient then comes through an anchor."""
        self.anchor_fault: str | None = None
        """Why an anchor would now give a wrong result."""
        self.notice: Notice | None = None
        self._is_inference = torch.is_inference_mode_enabled()
        self._saved_tensor_hook = _private.saved_tensor_hook()

    def live_members(self) -> list[Any]:
        return [member for reference in self.members if (member := reference()) is not None]

    @contextlib.contextmanager
    def _as_recorded(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(self._is_inference))
            stack.enter_context(torch.set_grad_enabled(self.has_gradient))
            # A checkpoint that began after the sum does not repeat these calls, and so must not count what they save.
            if _private.saved_tensor_hook() not in (None, self._saved_tensor_hook):
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved))
            yield

    def note_cause(self, cause: str, recipe: Recipe[Any]) -> None:
        if self.report is not None and not self.is_fused:
            self.notice = Notice(self.report, cause, recipe.shape)

    def compute(self, recipes: list[Recipe[Any]], cause: str) -> list[Tensor]:
        if has_changed_parameter(recipes):
            raise RuntimeError(
                f"rnntlab: {cause} reads deferred logits, but a parameter of theirs has changed since the forward. "
                "Read them before the optimizer's step."
            )
        self.note_cause(cause, recipes[0])

        def attach_hooks(recipe: Recipe[Any], value: Tensor) -> None:
            if value.requires_grad:
                for hook in recipe.hooks:
                    value.register_hook(hook)
                # This tells of a loss that is not ours.
                if self.notice is not None and not recipe.is_view:
                    value.register_hook(self.notice.give)

        with self._as_recorded():
            values = replay(recipes, visit=attach_hooks)
        self.is_computed = True
        return values


class Anchor(torch.autograd.Function):
    """Gives a deferred tensor its history.

    An `autograd.Function` does not ask a tensor before it takes it as an input, and later sends a gradient to that
    tensor's history. So the history must be right, though a fused loss never uses it.
    """

    @staticmethod
    def forward(ctx: Any, make: Callable[[], Tensor], recipe: Recipe[Any], family: Family, *_leaves: Tensor) -> Tensor:
        ctx.recipe, ctx.family = recipe, family
        return make()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        recipe: Recipe[Any] = ctx.recipe
        family: Family = ctx.family
        if family.anchor_fault is not None:
            raise RuntimeError(
                f"rnntlab: an autograd.Function took deferred logits, and {family.anchor_fault}. "
                "Pass it logits.clone(), or undo the deferring with rnntlab.torch.restore."
            )
        if family.notice is not None:
            family.notice.give()
        for hook in hooks_of(recipe):
            hook(gradient)
        # The gradient must stop at the leaves, since the backward that called this one goes on from there.
        leaves = {key: leaf.detach().requires_grad_() for key, leaf in recipe.leaves.items()}
        with torch.enable_grad():
            (value,) = replay([recipe], leaves)
        return None, None, None, *torch.autograd.grad(value, list(leaves.values()), gradient)


class Bridge(torch.autograd.Function):
    """Real values with a deferred tensor's history, for when an `autograd.Function` has given it a new one."""

    @staticmethod
    def forward(ctx: Any, _deferred: Tensor, values: Callable[[], Tensor]) -> Tensor:
        return values()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None
