"""The losses under autograd: as operators, which torch.compile and other transforms can see, or called directly."""

from typing import Any, cast

import torch
from torch import Tensor

from rnntlab import _calls

_BATCH = "Tensor labels, Tensor frame_lengths, Tensor label_lengths, bool logits, int blank, SymInt max_labels"
_RULE = "float fastemit_lambda, float clamp, bool norm_by_times"
_BACKWARD = f"{_BATCH}, Tensor workspace, Tensor weights, {_RULE}"

_library = torch.library.Library("rnntlab", "DEF")
_library.define(
    f"forward(Tensor scores, {_BATCH}, {_RULE}, bool zero_infinity, bool check, bool for_backward, bool inplace)"
    " -> (Tensor, Tensor)"
)
_library.define(f"backward(Tensor scores, {_BACKWARD}) -> Tensor")
_library.define(f"backward_(Tensor(a!) scores, {_BACKWARD}) -> ()")
_library.define(f"align(Tensor scores, {_BATCH}, bool check) -> (Tensor, Tensor)")


def _needs_operators(tensor: Tensor) -> bool:
    """Whether something traces or transforms this call. If not, PyTorch's dispatcher would only double its time."""
    return (
        torch.compiler.is_compiling()
        or type(tensor) is not Tensor
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or not torch._C._has_storage(tensor)
        or not (tensor.is_cuda or tensor.is_cpu)
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    )


def _save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:4], output[1])
    ctx.batch, ctx.rule, ctx.inplace = inputs[4:7], inputs[7:10], inputs[-1]
    ctx.overwritten = False
    ctx.set_materialize_grads(False)  # Or autograd would make a workspace of zeros.


def _gradients(ctx: Any, weights: Tensor | None) -> Tensor | None:
    if weights is None:
        return None
    if ctx.overwritten:
        raise RuntimeError(
            "rnntlab: with inplace=True the first backward overwrote the scores, so there can be no second"
        )
    scores, *indices, workspace = ctx.saved_tensors
    arguments = (*indices, *ctx.batch, workspace, weights, *ctx.rule)
    # With gradients enabled here, a second derivative may follow, and it is the operator that refuses one.
    calls: Any = torch.ops.rnntlab if torch.is_grad_enabled() or _needs_operators(weights) else _calls
    if not (ctx.inplace and _calls.has_separate_rows(scores)):
        return cast(Tensor, calls.backward(scores, *arguments))
    gradients: Tensor = scores.detach()
    calls.backward_(gradients, *arguments)
    ctx.overwritten = True
    # Anything else that saved the scores for its own backward now raises, and does not read the gradient.
    torch.autograd.graph.increment_version(scores)
    return gradients


def _differentiate(ctx: Any, weights: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    return (_gradients(ctx, weights), *(None,) * 13)


def _refuse_second_derivative(*_: Any) -> None:
    raise NotImplementedError("rnntlab: the losses have no second derivative")


class _DirectLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, rest: tuple[Any, ...]) -> Tensor:
        output = _calls.forward(scores, *rest)
        _save_for_backward(ctx, (scores, *rest), output)
        return output[0]

    @staticmethod
    def backward(ctx: Any, weights: Tensor | None) -> tuple[Tensor | None, None]:
        return _gradients(ctx, weights), None


def costs(scores: Tensor, *rest: Any) -> Tensor:
    """The arguments are those of the forward operator."""
    if _needs_operators(scores):
        return cast(Tensor, torch.ops.rnntlab.forward(scores, *rest)[0])
    return cast(Tensor, _DirectLoss.apply(scores, rest))  # type: ignore[no-untyped-call]


for _name, _real, _fake in (
    ("forward", _calls.forward, _calls.forward_outputs),
    ("backward", _calls.backward, _calls.backward_output),
    ("backward_", _calls.backward_, lambda *_: None),
    ("align", _calls.align, _calls.align_outputs),
):
    for _key in ("CPU", "CUDA"):
        _library.impl(_name, _real, _key)
    torch.library.register_fake(f"rnntlab::{_name}", _fake, lib=_library)
torch.library.register_autograd("rnntlab::forward", _differentiate, setup_context=_save_for_backward, lib=_library)
torch.library.register_autograd("rnntlab::backward", _refuse_second_derivative, lib=_library)
