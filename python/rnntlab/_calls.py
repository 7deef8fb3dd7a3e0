"""From tensors to the C++ library and back, with no thought for autograd.

Scores of rank 4 are dense RNN-T, of rank 2 compact RNN-T, and of rank 3 CTC as (T, N, V). rnntlab._batch has brought
every tensor to the scores' device. A small batch spends more time here than on the GPU, so each line counts.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from rnntlab import _losses
from rnntlab._diagnosis import raise_if_bad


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


def has_separate_rows(scores: Tensor) -> bool:
    """Whether a gradient can have these same strides. Only CTC takes any but the usual ones."""
    return scores.is_contiguous() or (scores.dim() == 3 and scores.transpose(0, 1).is_contiguous())


def _call(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
) -> _losses.Call:
    # Naming the device saves PyTorch a search for it, which costs more than the rest of this function.
    stream = torch.cuda.current_stream(scores.get_device()).cuda_stream if scores.is_cuda else 0
    return _losses.Call(
        to_dlpack(scores if has_separate_rows(scores) else scores.contiguous()),
        to_dlpack(labels.contiguous()),
        to_dlpack(frame_lengths.contiguous()),
        to_dlpack(label_lengths.contiguous()),
        logits,
        blank,
        max_labels,
        stream,
    )


def _on_device_of(scores: Tensor) -> torch.cuda.device:
    """Does nothing for the CPU, whose index is -1."""
    return torch.cuda.device(scores.get_device())


def forward_outputs(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    _: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
    *rest: Any,
) -> tuple[Tensor, Tensor]:
    utterances = frame_lengths.shape[0]
    size = workspace_bytes(scores, labels, utterances, logits, max_labels)
    return scores.new_empty(utterances, dtype=torch.float32), scores.new_empty(size, dtype=torch.uint8)


def forward(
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
    """The costs, and the workspace that a backward needs."""
    batch = scores, labels, frame_lengths, label_lengths, logits, blank, max_labels
    costs, workspace = forward_outputs(*batch)
    statuses = torch.empty_like(costs, dtype=torch.int32) if check else None
    wanted = None if statuses is None else to_dlpack(statuses)
    with _on_device_of(scores):
        _call(*batch).forward(to_dlpack(workspace), to_dlpack(costs), wanted, zero_infinity, for_backward)
    if statuses is not None:
        raise_if_bad(statuses, scores.shape, labels, frame_lengths, label_lengths, blank, max_labels)
    return costs, workspace


def backward_output(scores: Tensor, *rest: Any) -> Tensor:
    return torch.empty_like(scores) if has_separate_rows(scores) else scores.new_empty(scores.shape)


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
    outputs = to_dlpack(workspace), to_dlpack(weights.contiguous()), to_dlpack(gradients)
    with _on_device_of(scores):
        call = _call(scores, labels, frame_lengths, label_lengths, logits, blank, max_labels)
        call.backward(*outputs, fastemit_lambda, clamp, norm_by_times)


def backward(scores: Tensor, *rest: Any) -> Tensor:
    gradients = backward_output(scores)
    _write_gradients(gradients, scores, *rest)
    return gradients


def backward_(scores: Tensor, *rest: Any) -> None:
    _write_gradients(scores, scores, *rest)


def align_outputs(scores: Tensor, labels: Tensor, frame_lengths: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return scores.new_empty(labels.shape, dtype=torch.int32), scores.new_empty(frame_lengths.shape, dtype=torch.float32)


def align(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Tensor,
    label_lengths: Tensor,
    logits: bool,
    blank: int,
    max_labels: int,
    check: bool,
) -> tuple[Tensor, Tensor]:
    frames, path_scores = align_outputs(scores, labels, frame_lengths)
    statuses = torch.empty_like(path_scores, dtype=torch.int32)
    with _on_device_of(scores):
        call = _call(scores, labels, frame_lengths, label_lengths, logits, blank, max_labels)
        workspace = scores.new_empty(call.alignment_workspace_bytes(), dtype=torch.uint8)
        call.align(to_dlpack(workspace), to_dlpack(frames), to_dlpack(path_scores), to_dlpack(statuses))
    if check:
        raise_if_bad(statuses, scores.shape, labels, frame_lengths, label_lengths, blank, max_labels)
    return frames, path_scores
