"""What is watching the running code, and so what that code may do."""

import torch
from torch import Tensor

from rnntlab import _losses
from rnntlab.torch import _private


def is_traced() -> bool:
    """Whether something traces or transforms the running code. It must then not read a tensor's values.

    A mode that only looks on, such as FlopCounterMode, does not count. Checkpointing may run a forward once under
    such a mode and again without it, and both runs must save tensors of the same shapes.
    """
    return (
        torch.compiler.is_compiling()
        or _private.is_transformed()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or _private.has_tracing_mode()
    )


def needs_operators(*tensors: Tensor) -> bool:
    """If not, PyTorch's dispatcher would only double the call's time."""
    return (
        is_traced() or _private.has_dispatch_mode() or _private.is_in_forward_mode() or not _losses.are_plain(tensors)
    )


def is_capturing(tensor: Tensor) -> bool:
    """Whether work on this tensor goes into a CUDA graph, which cannot wait for it."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()
