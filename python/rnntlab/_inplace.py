"""Whether a gradient may be written over the scores. When in doubt, it may not."""

import functools

import torch
from torch import Tensor


def may_be_overwritten(tensor: Tensor) -> bool:
    """Whether nothing else is known to need this tensor's memory: no other view of it, and not its own backward.

    Autograd's version counters are not enough. Under checkpointing or any saved-tensor hook it does not check them, and
    tanh or log_softmax would then read our gradient as their own saved output.
    """
    owners = [tensor] if tensor._base is None else [tensor, tensor._base]
    # A hook may keep the very tensor that it was given, which adds no user of the storage.
    if not _sees_saved_outputs() or any(_may_keep_its_output(owner.grad_fn) for owner in owners):
        return False
    return _storage_users(tensor) == _LONE_USERS + len(owners) - 1


def _storage_users(tensor: Tensor) -> int:
    storage = tensor.untyped_storage()
    return int(torch._C._storage_Use_Count(storage._cdata))


_LONE_USERS = _storage_users(torch.empty(1, device="cpu"))


def _may_keep_its_output(node: object) -> bool:
    # A user's Function can keep anything on its context. That of torch.compile keeps only what it has saved.
    if isinstance(node, torch.autograd.function.BackwardCFunction):
        return type(node).__name__ != "CompiledFunctionBackward"
    return _saves_an_output(type(node))  # type: ignore[arg-type]


@functools.cache
def _saves_an_output(kind: type) -> bool:
    return any(name.startswith(("_raw_saved_result", "_raw_saved_output")) for name in dir(kind))


@functools.cache
def _sees_saved_outputs() -> bool:
    """The names above are private to PyTorch. If they change, tanh no longer seems to save its output."""
    with torch.inference_mode(False), torch.enable_grad():
        return _may_keep_its_output(torch.zeros(1, device="cpu", requires_grad=True).tanh().grad_fn)
