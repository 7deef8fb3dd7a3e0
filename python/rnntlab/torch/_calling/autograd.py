"""Makes an operator differentiate as one of PyTorch's own does, under every transform.

torch.library.register_autograd is not enough. torch.func.grad refuses an operator that uses it, and forward-mode
differentiation passes through one as if its derivative were 0.

PyTorch's own operators do one level of autograd and then call the dispatcher again, which hands the call to any outer
transform. The kernel here does the same, with the class that torch.func itself uses for one level.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from rnntlab.torch import _private
from rnntlab.torch._private import is_in_forward_mode

Differentiate = Callable[[tuple[Tensor, ...], dict[str, Any], Tensor | None, tuple[bool, ...]], list[Tensor | None]]
"""From the saved tensors, the options, the first output's gradient and which inputs need theirs, to those gradients.

The saved tensors are the operator's inputs and then, if it has more than one output, its last output.
"""


def refuse_second_derivative(*_: Any) -> NoReturn:
    raise NotImplementedError("rnntlab: the losses have no second derivative")


def autograd_kernel(operator: Any, differentiate: Differentiate, has_reports: bool) -> Callable[..., Any]:
    """With `has_reports`, the outputs after the first have no gradient."""

    class Loss(_private.SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, call: tuple[Any, dict[str, Any], bool], *tensors: Tensor) -> Any:
            keys, ctx.options, grad_was_enabled = call
            # A Function turns both kinds of autograd off, and an outer transform still needs them.
            with torch.set_grad_enabled(grad_was_enabled), _private.with_forward_mode():
                outputs = _private.call_below_autograd(operator, keys, tensors, ctx.options)
            ctx.save_for_backward(*tensors, *([] if isinstance(outputs, Tensor) else outputs[-1:]))
            if has_reports:
                ctx.mark_non_differentiable(*outputs[1:])
            ctx.set_materialize_grads(False)  # Or autograd would make a workspace of zeros.
            return outputs

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
            return None, *differentiate(ctx.saved_tensors, ctx.options, upstream[0], ctx.needs_input_grad[1:])

        @staticmethod
        def jvp(ctx: Any, *tangents: Tensor | None) -> NoReturn:
            raise NotImplementedError(
                "rnntlab: the losses have no forward-mode derivative and no second derivative; use grad, vjp or jacrev"
            )

    def kernel(keys: Any, *tensors: Tensor, **options: Any) -> Any:
        needs_backward = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if not (needs_backward or is_in_forward_mode()):
            return _private.call_below_autograd(operator, keys, tensors, options)
        with _private.enable_single_level_autograd_function():
            return Loss.apply((keys, options, torch.is_grad_enabled()), *tensors)  # type: ignore[attr-defined]

    return kernel
