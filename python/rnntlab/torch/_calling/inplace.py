"""Whether a gradient may be written over the scores. When in doubt, it may not."""

import functools

import torch
from torch import Tensor

from rnntlab.torch._private import base_of, is_of_compiled_graph, is_of_python_function, saves_an_output, storage_users


def may_be_overwritten(tensor: Tensor) -> bool:
    """Whether nothing else is known to need this tensor's memory: no other view of it, and not its own backward.

    Autograd's version counters are not enough. Under checkpointing or any saved-tensor hook it does not check them, and
    tanh or log_softmax would then read our gradient as their own saved output.
    """
    owners = [tensor] if (base := base_of(tensor)) is None else [tensor, base]
    # A hook may keep the very tensor that it was given, which adds no user of the storage.
    if not _sees_saved_outputs() or any(_may_keep_its_output(owner.grad_fn) for owner in owners):
        return False
    return storage_users(tensor) == _LONE_USERS + len(owners) - 1


_saves_an_output = functools.cache(saves_an_output)
_LONE_USERS = storage_users(torch.empty(1, device="cpu"))


def _may_keep_its_output(node: object) -> bool:
    # A user's Function can keep anything on its context. That of torch.compile keeps only what it has saved.
    if is_of_python_function(node):
        return not is_of_compiled_graph(node)
    return _saves_an_output(type(node))  # type: ignore[arg-type]


@functools.cache
def _sees_saved_outputs() -> bool:
    """`saves_an_output` reads private names of PyTorch. If they change, tanh no longer seems to save its output."""
    with torch.inference_mode(False), torch.enable_grad():
        return _may_keep_its_output(torch.zeros(1, device="cpu", requires_grad=True).tanh().grad_fn)
