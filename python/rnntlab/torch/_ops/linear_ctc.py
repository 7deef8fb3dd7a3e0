"""The CTC head's arguments."""

from typing import Any

import torch
from torch import Tensor

from rnntlab.torch._calling.arguments import as_blank
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._ops import head

loss = Loss(Calls(Description.of("linear-ctc"), takes_transposed=True, settings=head.settings))


def batch_of(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    transcripts: dict[str, Tensor],
    blank: int,
    dtype: torch.dtype | None = None,
    **options: Any,
) -> Batch:
    """`dtype` is that of the products, which otherwise follows the states and autocast."""
    bias = head.checked_bias(weight, bias, hidden)
    tensors = head.in_one_type({"hidden": hidden}, hidden.dtype, weight, bias, dtype)
    return Batch({**tensors, **transcripts}, {"blank": as_blank(blank, weight.shape[0]), **options})
