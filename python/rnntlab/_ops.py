"""The losses as PyTorch operators, so that autograd and torch.compile can see through them.

Scores of rank 4 are dense RNN-T, of rank 2 compact RNN-T, and of rank 3 CTC as (T, N, V). rnntlab._batch has brought
every tensor to the scores' device.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from rnntlab import _losses
from rnntlab._diagnosis import raise_if_bad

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


def workspace_bytes(scores: Tensor, labels: Tensor, utterances: int, logits: bool, max_labels: int) -> int:
    """No less than the library needs, which checks it.

    A formula of its own because torch.compile must follow it with symbolic sizes: asking C++ would fix them, and
    recompile for every batch.
    """
    slack = 4096 + 256 * utterances
    if scores.dim() == 3:
        frames = scores.shape[0]
        return utterances * (frames + 20) * (16 * (max_labels + 1) + 16) + slack
    cells = scores.numel() // scores.shape[-1]
    return cells * (37 if logits else 29) + 208 * (labels.numel() + utterances) + slack


def _has_separate_rows(scores: Tensor) -> bool:
    """Whether a gradient can have these same strides. Only CTC takes any but the usual ones."""
    return scores.is_contiguous() or (scores.dim() == 3 and scores.transpose(0, 1).is_contiguous())


def _usable(scores: Tensor) -> Tensor:
    return scores if _has_separate_rows(scores) else scores.contiguous()


def _like(scores: Tensor) -> Tensor:
    if scores.is_contiguous() or not _has_separate_rows(scores):
        return scores.new_empty(scores.shape)
    return scores.new_empty(scores.transpose(0, 1).shape).transpose(0, 1)


@contextlib.contextmanager
def _call(
    scores: Tensor, indices: tuple[Tensor, ...], logits: bool, blank: int, max_labels: int
) -> Iterator[_losses.Call]:
    # Held here until the work is queued, since these may be copies.
    tensors = [_usable(scores).detach(), *(index.contiguous() for index in indices)]
    with torch.cuda.device(scores.device) if scores.is_cuda else contextlib.nullcontext():
        stream = torch.cuda.current_stream().cuda_stream if scores.is_cuda else 0
        yield _losses.Call(*map(to_dlpack, tensors), logits, blank, max_labels, stream)  # type: ignore[call-arg]


def _forward_outputs(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    _: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
    *rest: Any,
) -> tuple[Tensor, Tensor]:
    size = workspace_bytes(scores, labels, frame_lengths.shape[0], logits, max_labels)
    return scores.new_empty(frame_lengths.shape, dtype=torch.float32), scores.new_empty(size, dtype=torch.uint8)


def _forward(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
    fastemit_lambda: float,
    clamp: float,
    norm_by_times: bool,
    zero_infinity: bool,
    check: bool,
    for_backward: bool,
    inplace: bool,
) -> tuple[Tensor, Tensor]:
    indices = labels, frame_lengths, label_lengths
    costs, workspace = _forward_outputs(scores, *indices, logits, blank, max_labels)
    statuses = torch.empty_like(costs, dtype=torch.int32)
    with _call(scores, indices, logits, blank, max_labels) as call:
        call.forward(to_dlpack(workspace), to_dlpack(costs), to_dlpack(statuses), zero_infinity, for_backward)
    if check:
        raise_if_bad(statuses, scores.shape, *indices, blank, max_labels)
    return costs, workspace


def _write_gradients(
    gradients: Tensor,
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
    workspace: Tensor,
    weights: Tensor,
    fastemit_lambda: float,
    clamp: float,
    norm_by_times: bool,
) -> None:
    weights = weights.detach().contiguous()
    with _call(scores, (labels, frame_lengths, label_lengths), logits, blank, max_labels) as call:
        call.backward(
            to_dlpack(workspace), to_dlpack(weights), to_dlpack(gradients), fastemit_lambda, clamp, norm_by_times
        )


def _backward(scores: Tensor, *rest: Any) -> Tensor:
    gradients = _like(scores)
    _write_gradients(gradients, scores, *rest)
    return gradients


def _backward_in_place(scores: Tensor, *rest: Any) -> None:
    _write_gradients(scores.detach(), scores, *rest)


def _align_outputs(scores: Tensor, labels: Tensor, frame_lengths: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return scores.new_empty(labels.shape, dtype=torch.int32), scores.new_empty(frame_lengths.shape, dtype=torch.float32)


def _align(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
    check: bool,
) -> tuple[Tensor, Tensor]:
    indices = labels, frame_lengths, label_lengths
    frames, path_scores = _align_outputs(scores, labels, frame_lengths)
    statuses = torch.empty_like(path_scores, dtype=torch.int32)
    with _call(scores, indices, logits, blank, max_labels) as call:
        workspace = scores.new_empty(call.alignment_workspace_bytes(), dtype=torch.uint8)
        call.align(to_dlpack(workspace), to_dlpack(frames), to_dlpack(path_scores), to_dlpack(statuses))
    if check:
        raise_if_bad(statuses, scores.shape, *indices, blank, max_labels)
    return frames, path_scores


def _save_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:4], output[1])
    ctx.batch, ctx.rule, ctx.inplace = inputs[4:7], inputs[7:10], inputs[-1]
    ctx.overwritten = False
    ctx.set_materialize_grads(False)  # Or autograd would make a workspace of zeros.


def _differentiate(ctx: Any, weights: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    others = (None,) * 13
    if weights is None:
        return (None, *others)
    if ctx.overwritten:
        raise RuntimeError(
            "rnntlab: with inplace=True the first backward overwrote the scores, so there can be no second"
        )
    scores, *indices, workspace = ctx.saved_tensors
    arguments = (*indices, *ctx.batch, workspace, weights, *ctx.rule)
    if not (ctx.inplace and _has_separate_rows(scores)):
        return (torch.ops.rnntlab.backward(scores, *arguments), *others)
    gradients = scores.detach()
    torch.ops.rnntlab.backward_(gradients, *arguments)
    ctx.overwritten = True
    # Anything else that saved the scores for its own backward now raises, and does not read the gradient.
    torch.autograd.graph.increment_version(scores)
    return (gradients, *others)


def _refuse_second_derivative(*_: Any) -> None:
    raise NotImplementedError("rnntlab: the losses have no second derivative")


for _name, _real, _fake in (
    ("forward", _forward, _forward_outputs),
    ("backward", _backward, lambda scores, *_: _like(scores)),
    ("backward_", _backward_in_place, lambda *_: None),
    ("align", _align, _align_outputs),
):
    for _key in ("CPU", "CUDA"):
        _library.impl(_name, _real, _key)
    torch.library.register_fake(f"rnntlab::{_name}", _fake, lib=_library)
torch.library.register_autograd("rnntlab::forward", _differentiate, setup_context=_save_for_backward, lib=_library)
torch.library.register_autograd("rnntlab::backward", _refuse_second_derivative, lib=_library)
