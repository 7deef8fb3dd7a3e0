"""The joiner loss's arguments."""

from typing import Any

import torch
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import (
    Lengths,
    as_blank,
    as_fraction,
    as_ranges,
    common_type,
    padded_transcripts,
)
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._ops import head

loss = Loss(
    Calls(Description.of("joiner"), settings=head.settings),
    variant={"topology": "modified"},
)
ACTIVATIONS = tuple(loss.calls.description.choices["activation"])


def draw_seed(device: torch.device) -> Tensor:
    """On the device, so that torch.manual_seed, checkpointing and CUDA graphs treat it as they treat any dropout."""
    return torch.randint(2**62, (1,), device=device)


def batch_of(
    encoder: Tensor,
    predictor: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    blank: int,
    activation: str,
    dropout: float,
    tolerance: float | None = None,
    ranges: Tensor | None = None,
    dtype: torch.dtype | None = None,
    seed: Tensor | None = None,
    **options: Any,
) -> Batch:
    """`dtype` is that of the products, which otherwise follows the states and autocast."""
    device = encoder.device
    head.require_shape("encoder", encoder, "NTH", (None, None, None), device)
    utterances, _, hidden_size = encoder.shape
    head.require_shape("predictor", predictor, "NUH", (utterances, None, hidden_size), device)
    bias, classes = head.checked_bias(weight, bias, encoder), weight.shape[0]
    if activation not in ACTIVATIONS:
        raise InputError(f"activation: expected one of {', '.join(ACTIVATIONS)}, got {activation!r}")
    tokens = classes - len(options.get("durations", ()))
    if tokens < 1:
        raise InputError(
            f"weight: expected rows for the tokens and then {classes - tokens} durations, got {classes} rows"
        )
    options.update(blank=as_blank(blank, tokens), activation=activation, dropout=as_fraction("dropout", dropout))
    if tolerance is not None:
        options["tolerance"] = as_fraction("tolerance", tolerance)

    states = {"encoder": encoder, "predictor": predictor}
    tensors = head.in_one_type(states, common_type(encoder, predictor), weight, bias, dtype)
    tensors.update(padded_transcripts(labels, frame_lengths, label_lengths, encoder, predictor.shape[1] - 1))
    if seed is None:
        seed = draw_seed(device) if dropout > 0 else encoder.new_empty(1, dtype=torch.int64)
    tensors["seed"] = seed
    tensors["ranges"] = (
        encoder.new_empty(*encoder.shape[:2], 0, dtype=torch.int64) if ranges is None else as_ranges(ranges, encoder)
    )
    return Batch(tensors, options)
