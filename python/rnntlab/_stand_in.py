"""Lets a stand-in answer to its original's name, for a toolkit that imports that name in many files."""

import sys
from types import ModuleType


def install_as(name: str, module: ModuleType, submodules: tuple[str, ...] = ()) -> ModuleType:
    if sys.modules.get(name) not in (None, module):
        raise ImportError(f"{name} has already been imported, so call {module.__name__}.install() before that import")
    sys.modules[name] = module
    sys.modules.update({f"{name}.{own}": getattr(module, own) for own in submodules})
    return module
