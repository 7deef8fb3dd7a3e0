"""The joiner loss's arguments."""

from typing import Any

import torch
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import (
    Lengths,
    as_blank,
    as_integers,
    as_lengths,
    as_padded_labels,
    as_ranges,
    as_type,
    common_type,
    require_within_limits,
)
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.loss import Loss

ACTIVATIONS = ("relu", "tanh", "sigmoid", "gelu", "silu", "leaky_relu", "identity")


def allows_tf32() -> bool:
    """PyTorch 2.9 added fp32_precision, and refuses to read the older flag once that one has been set."""
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if _HAS_FP32_PRECISION else matmul.allow_tf32)


_HAS_FP32_PRECISION = hasattr(torch.backends, "fp32_precision")

loss = Loss(
    Calls(Description.of("joiner"), settings=lambda: {"allow_tf32": allows_tf32()}),
    variant={"topology": "modified"},
)


def _require_shape(name: str, tensor: Tensor, axes: str, wanted: tuple[int | None, ...], device: torch.device) -> None:
    """Only the first size and the last may be known."""
    shape, first, last = tensor.shape, wanted[0], wanted[-1]
    fits = len(shape) == len(wanted) and tensor.numel() > 0
    if not (fits and (first is None or shape[0] == first) and (last is None or shape[-1] == last)):
        known = [f"{axis} = {size}" for axis, size in zip(axes, wanted, strict=True) if size is not None]
        expected = f"({', '.join(axes)}) with {', '.join(known) or 'no empty axis'}"
        raise InputError(f"{name}: expected shape {expected}, got {tuple(tensor.shape)}")
    require_within_limits(name, tensor)
    if not tensor.is_floating_point():
        raise InputError(f"{name}: expected floats, got {tensor.dtype}")
    if tensor.device != device:
        raise InputError(f"{name}: expected it on {device}, where the encoder's states are, got {tensor.device}")


def _in_one_type(
    encoder: Tensor, predictor: Tensor, weight: Tensor, bias: Tensor, wanted: torch.dtype | None
) -> dict[str, Tensor]:
    """Float32 parameters stay as they are. The kernels round them, and so their gradients keep their precision."""
    device = encoder.device.type
    dtype = common_type(encoder, predictor)
    # Autocast leaves float64 alone.
    if wanted is None and device != "meta" and torch.is_autocast_enabled(device) and dtype != torch.float64:
        wanted = torch.get_autocast_dtype(device)
    if wanted is not None:
        dtype = wanted
        weight = weight if weight.dtype in (torch.float32, torch.float64) else as_type(weight, dtype)
    if dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise InputError(f"encoder and predictor: expected float32, float16 or bfloat16, got {dtype}")
    if weight.dtype not in (dtype, torch.float32):
        raise InputError(f"weight: expected float32, or {dtype} as the states are, got {weight.dtype}")
    return {
        "encoder": as_type(encoder, dtype),
        "predictor": as_type(predictor, dtype),
        "weight": weight,
        "bias": as_type(bias, weight.dtype),
    }


def _as_fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise InputError(f"{name}: expected at least 0 and less than 1, got {value}")
    return float(value)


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
    _require_shape("encoder", encoder, "NTH", (None, None, None), device)
    utterances, _, hidden_size = encoder.shape
    _require_shape("predictor", predictor, "NUH", (utterances, None, hidden_size), device)
    _require_shape("weight", weight, "VH", (None, hidden_size), device)
    classes = weight.shape[0]
    bias = weight.new_zeros(classes) if bias is None else bias
    _require_shape("bias", bias, "V", (classes,), device)
    if activation not in ACTIVATIONS:
        raise InputError(f"activation: expected one of {', '.join(ACTIVATIONS)}, got {activation!r}")
    tokens = classes - len(options.get("durations", ()))
    if tokens < 1:
        raise InputError(
            f"weight: expected rows for the tokens and then {classes - tokens} durations, got {classes} rows"
        )
    options.update(blank=as_blank(blank, tokens), activation=activation, dropout=_as_fraction("dropout", dropout))
    if tolerance is not None:
        options["tolerance"] = _as_fraction("tolerance", tolerance)

    tensors = _in_one_type(encoder, predictor, weight, bias, dtype)
    tensors["labels"] = as_padded_labels(as_integers(labels, "labels", encoder), utterances, predictor.shape[1] - 1)
    tensors["frame_lengths"] = as_lengths(frame_lengths, "frame lengths", encoder, utterances)
    tensors["label_lengths"] = as_lengths(label_lengths, "label lengths", encoder, utterances)
    if seed is None:
        seed = draw_seed(device) if dropout > 0 else encoder.new_empty(1, dtype=torch.int64)
    tensors["seed"] = seed
    tensors["ranges"] = (
        encoder.new_empty(*encoder.shape[:2], 0, dtype=torch.int64) if ranges is None else as_ranges(ranges, encoder)
    )
    return Batch(tensors, options)
