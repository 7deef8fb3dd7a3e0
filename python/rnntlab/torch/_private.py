"""The private parts of PyTorch that the package uses. They were checked on PyTorch 2.6 and 2.11."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction as SingleLevelFunction
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["SingleLevelFunction", "enable_single_level_autograd_function", "tree_leaves", "tree_map_only"]

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

is_transformed = torch._C._are_functorch_transforms_active
without_torch_function = torch._C.DisableTorchFunction

# For the bindings. The public forms of these make Python objects, and take longer than a launch does.
is_zero_tensor = Tensor._is_zerotensor
has_storage = torch._C._has_storage
to_dlpack = torch._C._to_dlpack
enter_device = torch.cuda._exchange_device
leave_device = torch.cuda._maybe_exchange_device
# A PyTorch without CUDA lacks these two.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
is_capturing = getattr(torch._C, "_cuda_isCurrentStreamCapturing", None)

_KEYS = torch._C._TorchDispatchModeKey
_TRACING_MODES = (_KEYS.FAKE, _KEYS.PROXY, _KEYS.FUNCTIONAL)


def has_dispatch_mode() -> bool:
    return torch._C._len_torch_dispatch_stack() > 0


def has_tracing_mode() -> bool:
    return has_dispatch_mode() and any(torch._C._get_dispatch_mode(key) is not None for key in _TRACING_MODES)


def is_in_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def with_forward_mode() -> Any:
    return forward_ad._set_fwd_grad_enabled(True)


def call_below_autograd(operator: Any, keys: Any, tensors: tuple[Tensor, ...], options: dict[str, Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *tensors, **options)


def base_of(tensor: Tensor) -> Tensor | None:
    """The tensor that a view was taken of."""
    return tensor._base


def storage_users(tensor: Tensor) -> int:
    storage = tensor.untyped_storage()
    return int(torch._C._storage_Use_Count(storage._cdata))


def is_of_python_function(node: object) -> bool:
    return isinstance(node, torch.autograd.function.BackwardCFunction)


def is_of_compiled_graph(node: object) -> bool:
    return type(node).__name__ == "CompiledFunctionBackward"


def saves_an_output(node_kind: type) -> bool:
    return any(name.startswith(("_raw_saved_result", "_raw_saved_output")) for name in dir(node_kind))


def submodule(module: torch.nn.Module, name: str) -> torch.nn.Module | None:
    """Its own. `getattr` would also find that of a model which it wraps."""
    return module._modules.get(name)


def without_compiling(function: FunctionT) -> FunctionT:
    """`torch.compiler.disable`, which would import the compiler, for a second or more, as soon as it decorates."""
    disabled: FunctionT = torch._disable_dynamo(function)  # type: ignore[attr-defined, assignment]
    return disabled


def may_break_graph() -> bool:
    """While Dynamo traces: whether it is free to run a part of the program as it stands."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    tracer = InstructionTranslator.current_tx()
    return not (tracer.one_graph or tracer.export or getattr(tracer, "error_on_graph_break", False))


# This is what `torch.compiler.assume_constant_result` does, after importing the compiler.
may_break_graph._dynamo_marked_constant = True  # type: ignore[attr-defined]


def tensor_without_memory(
    kind: type[Tensor], shape: tuple[int, ...], device: torch.device, dtype: torch.dtype, why: str
) -> Any:
    """C++ code that asks for its address gets an error that says `why`."""
    tensor = Tensor._make_wrapper_subclass(kind, shape, dtype=dtype, device=device)
    torch._C._set_storage_access_error_msg(tensor, why)
    return tensor


def swap_values(first: Tensor, second: Tensor) -> None:
    """Each Python object takes the other's class, values and history. C++ code keeps the tensor that it held.

    `torch.utils.swap_tensors` does this too, but refuses a tensor that has a weak reference or that autograd has saved.
    """
    first.__class__, second.__class__ = second.__class__, first.__class__
    torch._C._swap_tensor_impl(first, second)


def version_of(tensor: Tensor) -> int | None:
    """It grows with each change in place. A tensor of inference mode has none."""
    return None if tensor.is_inference() else tensor._version


def history_of_memory(tensor: Tensor) -> object:
    """It changes when autograd records a change in place, through any view."""
    return (tensor if tensor._base is None else tensor._base).grad_fn


def function_behind(node: object) -> type | None:
    """The `autograd.Function` that made this node of the graph, if one did."""
    return getattr(node, "_forward_cls", None)


def changes_an_argument(operator: Any) -> bool:
    return bool(operator._schema.is_mutable)


def saved_tensor_hook() -> object:
    """The hook that packs what autograd saves, as checkpointing's does. PyTorch 2.6 cannot tell, and gives None."""
    top = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    hooks = None if top is None else top(True)
    return hooks and hooks[0]


def bare_apply(function: type[torch.autograd.Function]) -> Any:
    """`Function.apply` first spends several microseconds on transforms. The caller must have ruled those out."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc]
