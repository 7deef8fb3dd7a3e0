"""The first release's operators, which graphs that were traced or exported with it still call."""

from typing import Any, cast

from torch import Tensor

from rnntlab import _ctc, _rnnt
from rnntlab._arguments import as_input
from rnntlab._operators import library

_BATCH = (
    "Tensor scores, Tensor labels, Tensor frame_lengths, Tensor label_lengths, "
    "bool logits, int blank, SymInt max_labels"
)


def _call(
    name: str, tensors: tuple[Tensor, ...], logits: bool, blank: int, max_labels: int, check: bool, **options: Any
) -> tuple[Tensor, Tensor]:
    """The rank of the scores told the operations and layouts apart."""
    rank = tensors[0].dim()
    options.pop("fastemit_lambda" if rank == 3 else "norm_by_times", None)
    if rank == 2:
        options.update(layout="compact", U=max_labels + 1)
    operators = (_ctc if rank == 3 else _rnnt).loss.operators
    options["formula"] = operators.formula
    operator = getattr(operators, f"checked_{name}" if check else name)
    return cast(tuple[Tensor, Tensor], operator(*tensors, input=as_input(logits), blank=blank, **options)[:2])


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    *tensors, logits, blank, max_labels, fastemit, clamp, norm_by_times, zero_infinity, check, _, _ = arguments
    options = {
        "fastemit_lambda": fastemit,
        "clamp": clamp,
        "norm_by_times": norm_by_times,
        "zero_infinity": zero_infinity,
    }
    return _call("forward", tuple(tensors), logits, blank, max_labels, check, **options)


def _align(*arguments: Any) -> tuple[Tensor, Tensor]:
    *tensors, logits, blank, max_labels, check = arguments
    return _call("align", tuple(tensors), logits, blank, max_labels, check)


def register() -> None:
    library.define(
        f"forward({_BATCH}, float fastemit_lambda, float clamp, bool norm_by_times, bool zero_infinity, bool check,"
        " bool for_backward, bool inplace) -> (Tensor, Tensor)"
    )
    library.define(f"align({_BATCH}, bool check) -> (Tensor, Tensor)")
    library.impl("forward", _forward, "CompositeImplicitAutograd")
    library.impl("align", _align, "CompositeImplicitAutograd")
