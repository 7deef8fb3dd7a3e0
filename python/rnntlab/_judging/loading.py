"""Imports the losses that `--python` names."""

import functools
import importlib
import sys
from pathlib import Path
from types import ModuleType

import torch

from rnntlab._judging.declaration import declaration_of
from rnntlab._judging.kernel import READY_MADE, Kernel, files_of, import_package_of


def _imported(module: str) -> ModuleType:
    """A file is imported as Python runs a script, so that it finds the modules beside it."""
    if not module.endswith(".py"):
        return importlib.import_module(module)
    file = Path(module).resolve(strict=True)
    sys.path.insert(0, str(file.parent))
    imported = importlib.import_module(file.stem)
    if Path(imported.__file__ or "").resolve() != file:
        raise ValueError(f"{module}: another module is already called {file.stem}, so rename the file")
    return imported


def _only(values: list[str], flag: str, default: str) -> str:
    distinct = set(values) or {default}
    if len(distinct) > 1 or "," in next(iter(distinct)):
        raise ValueError(f"{flag} says what an undeclared function takes, so it needs one value")
    return distinct.pop()


def import_kernels(
    functions: list[str], ops: list[str], inputs: list[str], device: str, device_index: int
) -> list[Kernel]:
    """From each "[NAME=]MODULE:FUNCTION", where MODULE may be a file, or the name of a ready-made adapter."""
    kernels = []
    for argument in functions:
        name, _, target = argument.rpartition("=")
        module, colon, path = target.partition(":")
        imported_before = set(sys.modules)
        if target in READY_MADE:
            loss = READY_MADE[target]
        elif colon:
            loss = functools.reduce(getattr, path.split("."), _imported(module))  # type: ignore[assignment]
        else:
            raise ValueError(f"expected MODULE:FUNCTION, or one of {', '.join(READY_MADE)}; got '{target}'")
        import_package_of(loss)
        if not callable(loss):
            raise ValueError(f"{target} is not callable")
        declared = declaration_of(loss)
        kernel = Kernel(
            name or path or target,
            loss,
            declared.op or _only(ops, "--op", "rnnt"),
            declared.input or _only(inputs, "--input", "logits"),
            device or declared.device or ("cuda" if torch.cuda.is_available() else "cpu"),
            device_index,
        )
        kernel.imported_as = target
        kernel.code_files += files_of(set(sys.modules) - imported_before)
        kernels.append(kernel)
    return kernels
