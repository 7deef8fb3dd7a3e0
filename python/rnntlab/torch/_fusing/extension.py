"""Changes a module's behaviour without replacing its code, in a way that can be undone.

The module gets a new class, a subclass of its own. Hooks would not do: `torch.jit.script` would try to compile them,
and a KeyboardInterrupt would skip the one that tidies up. Nor would an attribute `forward`, which is bound to one
module, and so would make a copy or a replica run the original's weights.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from rnntlab.torch._private import submodule

_REPLACED = "_rnntlab_replaced"
_ABSENT = "absent"


class Extension(torch.nn.Module):
    """A base for the classes that go in front of a module's own.

    FSDP may put a class of its own in front of ours, and ours can then not be taken out. So an extension must do
    nothing unless `is_active`.
    """

    @staticmethod
    def methods_over(own: Any) -> dict[str, Callable[..., Any]]:
        """Methods that depend on the module's own class."""
        return {}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """pickle finds a class by its name, which belongs to the module's own class."""
        extensions = []
        own: Any = type(self)
        while _is_extended(own):
            extension, own = own.__bases__
            extensions.append(extension)
        return _new, (own, *reversed(extensions)), self.__getstate__()  # type: ignore[no-untyped-call]


def _is_extended(kind: type) -> bool:
    return "_rnntlab_extension" in vars(kind)


def _subclass(own: Any, extension: type[Extension]) -> Any:
    # Toolkits save a model's class name, and choose its loss by it.
    names = {name: getattr(own, name) for name in ("__module__", "__qualname__", "__doc__")}
    methods = extension.methods_over(own)
    return type(own)(own.__name__, (extension, own), {**names, **methods, "_rnntlab_extension": extension})


_extended: Callable[[Any, Any], Any] = functools.cache(_subclass)


def _new(own: Any, *extensions: type[Extension]) -> Any:
    kind: Any = functools.reduce(_extended, extensions, own)
    return kind.__new__(kind)


def extend(module: torch.nn.Module, extension: type[Extension]) -> None:
    if not isinstance(module, extension):
        module.__class__ = _extended(type(module), extension)
    vars(module).setdefault(_REPLACED, {})


def is_active(module: torch.nn.Module) -> bool:
    return _REPLACED in vars(module)


def replace(module: torch.nn.Module, name: str, value: object) -> None:
    """Sets an attribute, and keeps what `undo` needs."""
    replaced, child = vars(module).setdefault(_REPLACED, {}), submodule(module, name)
    replaced.setdefault(name, vars(module).get(name, _ABSENT) if child is None else child)
    setattr(module, name, value)


def undo(module: torch.nn.Module) -> None:
    for name, original in vars(module).pop(_REPLACED, {}).items():
        if isinstance(original, str) and original == _ABSENT:
            delattr(module, name)
        else:
            setattr(module, name, original)
    while _is_extended(type(module)):
        module.__class__ = type(module).__bases__[1]
