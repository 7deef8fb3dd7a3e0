"""The size of a forward's workspace, which the library gives exactly or as a formula.

A compiler needs the formula. Asking about the batch itself would fix its sizes, and recompile for every batch.
"""

import functools
import math
import zlib
from typing import Any

import torch

from rnntlab import _losses
from rnntlab.torch._calling.description import Batch, Description

_TYPE_NAMES = {torch.float16: "f16", torch.bfloat16: "bf16"}
# The formula follows these. Any other size, such as V, belongs to the model and may be fixed.
_BATCH_SIZES = ("N", "T", "U", "packed_cells", "packed_labels")
# Symbolic sizes take whole factors, so the formula's are multiplied by this and rounded up.
_DENOMINATOR = 256


def exact_bytes(description: Description, batch: Batch) -> int:
    sizes = {name: int(size) for name, size in description.sizes(batch).items()}
    return _losses.WorkspaceNeeds(
        description.name, batch.first.is_cuda, batch.options | sizes, _type_name(batch)
    ).bytes()


def bounded_bytes(description: Description, batch: Batch) -> int:
    """No fewer than `exact_bytes`, by arithmetic that can be followed with symbolic sizes."""
    sizes = description.sizes(batch)
    settings = [(name, value) for name, value in batch.options.items() if name in description.defaults]
    settings += [(name, 1 if name in _BATCH_SIZES else int(size)) for name, size in sizes.items()]
    terms, budget = _formula(description.name, batch.first.is_cuda, _type_name(batch), tuple(settings))
    bound = sum(factor * math.prod(sizes[name] for name in names) for names, factor in terms) // _DENOMINATOR + 1
    return torch.sym_max(bound, budget) if budget else bound


def formula_digest(description: Description, variant: dict[str, Any]) -> int:
    """A number other than 0 that changes when the operation's formula does.

    torch.compile keeps compiled graphs on disk, with the workspace's size in them. As an argument of the operator, this
    number keeps a graph from being reused with a release that needs another size.
    """
    layouts = [
        {"layout": layout} | {size: 1 for axes in shapes.values() for size, _ in axes if size}
        for layout, shapes in description.shapes.items()
    ]
    formulas = [
        _formula(description.name, on_gpu, "bf16", tuple((options | more).items()))
        for on_gpu in (False, True)
        for options in layouts
        for more in ({}, variant)
    ]
    return zlib.crc32(repr((formulas, _DENOMINATOR)).encode()) + 1


def _type_name(batch: Batch) -> str:
    return _TYPE_NAMES.get(batch.first.dtype, "f32")


@functools.lru_cache(maxsize=256)
def _formula(
    operation: str, on_gpu: bool, type_name: str, settings: tuple[tuple[str, Any], ...]
) -> tuple[list[tuple[list[str], int]], int]:
    """Products of sizes, each with its factor; and the least that the kernel must be given."""
    needs = _losses.WorkspaceNeeds(operation, on_gpu, dict(settings), type_name)
    return [(names, math.ceil(factor * _DENOMINATOR)) for names, factor in needs.terms() if factor], needs.budget()
