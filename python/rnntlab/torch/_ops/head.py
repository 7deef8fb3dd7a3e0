"""The arguments of a linear layer that is fused with its loss."""

import torch
from torch import Tensor

from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import KERNEL_TYPES, as_type, require_within_limits


def allows_tf32() -> bool:
    """PyTorch 2.9 added fp32_precision, and refuses to read the older flag once that one has been set."""
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if _HAS_FP32_PRECISION else matmul.allow_tf32)


_HAS_FP32_PRECISION = hasattr(torch.backends, "fp32_precision")


def settings() -> dict[str, bool]:
    return {"allow_tf32": allows_tf32()}


def require_shape(name: str, tensor: Tensor, axes: str, wanted: tuple[int | None, ...], device: torch.device) -> None:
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
        raise InputError(f"{name}: expected it on {device}, where the states are, got {tensor.device}")


def checked_bias(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    """Checks both parameters against the states. A missing bias becomes zeros."""
    require_shape("weight", weight, "VH", (None, states.shape[-1]), states.device)
    bias = weight.new_zeros(weight.shape[0]) if bias is None else bias
    require_shape("bias", bias, "V", (weight.shape[0],), states.device)
    return bias


def in_one_type(
    states: dict[str, Tensor], dtype: torch.dtype, weight: Tensor, bias: Tensor, wanted: torch.dtype | None
) -> dict[str, Tensor]:
    """`dtype` is that of the states, and `wanted` that of the products, if it does not follow the states and autocast.

    Float32 parameters stay as they are. The kernels round them, and so their gradients keep their precision.
    """
    device = weight.device.type
    # Autocast leaves float64 alone.
    if wanted is None and device != "meta" and torch.is_autocast_enabled(device) and dtype != torch.float64:
        wanted = torch.get_autocast_dtype(device)
    if wanted is not None:
        dtype = wanted
        weight = weight if weight.dtype in (torch.float32, torch.float64) else as_type(weight, dtype)
    if dtype not in KERNEL_TYPES:
        raise InputError(f"{' and '.join(states)}: expected float32, float16 or bfloat16, got {dtype}")
    if weight.dtype not in (dtype, torch.float32):
        raise InputError(f"weight: expected float32, or {dtype} as the states are, got {weight.dtype}")
    tensors = {name: as_type(own, dtype) for name, own in states.items()}
    return {**tensors, "weight": weight, "bias": as_type(bias, weight.dtype)}
