"""The size of a forward's workspace, as arithmetic that torch.compile can follow with symbolic sizes.

Asking the library about the batch itself would fix its sizes, and recompile for every batch. So the library's formula
is measured once, at a few large sizes. The library still checks each workspace that it is given.
"""

import functools
import itertools
import math
import zlib
from typing import Any

import torch

from rnntlab import _losses
from rnntlab._description import Batch, Description

# The library rounds each of a workspace's arrays up to this many bytes, and a workspace has no more arrays than this.
_ALIGNMENT = 256
_MOST_ARRAYS = 64
# At multiples of this size, none of the library's divisions and roundings has a remainder.
_PROBE = 4096

_TYPE_NAMES = {torch.float16: "f16", torch.bfloat16: "bf16"}


def workspace_bound(description: Description, batch: Batch, model_sizes: tuple[str, ...]) -> int:
    """No fewer bytes than a forward needs. The `model_sizes` are the same for every batch, so they may be fixed."""
    sizes = description.sizes(batch)
    settings = [(name, value) for name, value in batch.options.items() if name in description.defaults]
    settings += [(name, int(sizes.pop(name))) for name in model_sizes]
    first = batch.first
    terms, budget = _terms(
        description.name, first.is_cuda, _TYPE_NAMES.get(first.dtype, "f32"), tuple(sizes), tuple(settings)
    )
    scaled = sum(factor * math.prod(sizes[name] for name in names) for names, factor in terms)
    bound = (scaled // (_PROBE * _ALIGNMENT) + _MOST_ARRAYS) * _ALIGNMENT
    return torch.sym_max(bound, budget) if budget else bound


def formula_digest(description: Description, variant: dict[str, Any]) -> int:
    """A number that changes when the operation's formula does.

    torch.compile keeps compiled graphs on disk, with the workspace's size in them. As an argument of the operator, this
    number keeps a graph from being reused with a release that needs another size.
    """
    layouts = [
        {"layout": layout} | {size: _PROBE for axes in shapes.values() for size, _ in axes if size}
        for layout, shapes in description.shapes.items()
    ]
    needs = [
        _losses.probe_workspace(description.name, on_gpu, options | more, "bf16")
        for on_gpu in (False, True)
        for options in layouts
        for more in ({}, variant)
    ]
    return zlib.crc32(repr((needs, _ALIGNMENT, _MOST_ARRAYS, _PROBE)).encode())


@functools.lru_cache(maxsize=256)
def _terms(
    operation: str, on_gpu: bool, type_name: str, sizes: tuple[str, ...], settings: tuple[tuple[str, Any], ...]
) -> tuple[list[tuple[tuple[str, ...], int]], int]:
    """The formula as a sum of products of sizes, each with its factor times _PROBE; and the kernel's budget.

    Apart from rounding and the budget, the formula is linear in each size. So its values with each size at _PROBE and
    at twice that determine it. With one size x, for example, bytes(x) = (2 * low - high) + x * (high - low) / _PROBE.
    """
    corners = list(itertools.product((1, 2), repeat=len(sizes)))
    measured = []
    for corner in corners:
        options = dict(settings) | {size: _PROBE * at for size, at in zip(sizes, corner, strict=True)}
        needed, budget = _losses.probe_workspace(operation, on_gpu, options, type_name)
        measured.append(needed)
    constant, slope = {1: 2, 2: -1}, {1: -1, 2: 1}
    terms = []
    for rows in itertools.product((constant, slope), repeat=len(sizes)):
        names = tuple(size for size, row in zip(sizes, rows, strict=True) if row is slope)
        total = sum(
            value * math.prod(row[at] for row, at in zip(rows, corner, strict=True))
            for corner, value in zip(corners, measured, strict=True)
        )
        if total > 0:
            terms.append((names, -(-total * _PROBE // _PROBE ** len(names))))
    return terms, budget
