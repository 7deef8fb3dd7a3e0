"""CTC's best path frame by frame, and the spans of its tokens. rnntlab.torch exports these."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from rnntlab._losses import MAX_EXTENT, InputError
from rnntlab.torch._calling.arguments import Labels, Lengths, as_scores, as_tensor, as_whole, for_alignment
from rnntlab.torch._ops import ctc


def as_wildcard(wildcard: int) -> int:
    """The library checks it against the classes, but takes -1 for none."""
    if not 0 <= (label := as_whole("wildcard", wildcard)) <= MAX_EXTENT:
        raise InputError(f"wildcard: expected a label from the number of classes to {MAX_EXTENT}, got {wildcard}")
    return label


def forced_align(
    log_probs: Tensor,
    targets: Labels,
    input_lengths: Lengths | None = None,
    target_lengths: Lengths | None = None,
    blank: int = 0,
    *,
    from_logits: bool = False,
    wildcard: int | None = None,
    wildcard_log_prob: float = 0.0,
    check: bool = True,
) -> tuple[Tensor, Tensor]:
    """As torchaudio.functional.forced_align, for a whole batch: each frame's class, and that class's log-prob.

    `log_probs` is (N, T, V) and `targets` (N, L). Both results are (N, T). They hold -1 and NaN in the padding. An
    utterance that has no path raises an error or, without `check`, holds them throughout.

    `wildcard` is a label of V or more. It matches any frame with `wildcard_log_prob`, as one more column would.
    """
    scores = as_scores(for_alignment(log_probs), (3,), "(N, T, V)")
    utterances, frames, _ = scores.shape
    targets = as_tensor(targets)
    if targets.dim() != 2 or targets.shape[0] != utterances:
        hint = "; log_probs is (N, T, V), so is it transposed?" if targets.shape[:-1] == (frames,) else ""
        raise InputError(f"targets: expected shape ({utterances}, L), got {tuple(targets.shape)}{hint}")
    lengths = [
        scores.new_full((utterances,), whole, dtype=torch.int32) if given is None else given
        for given, whole in ((input_lengths, frames), (target_lengths, targets.shape[1]))
    ]
    options = (
        {} if wildcard is None else {"wildcard": as_wildcard(wildcard), "wildcard_log_prob": float(wildcard_log_prob)}
    )
    batch = ctc.batch_of(scores.transpose(0, 1), targets, lengths[0], lengths[1], from_logits, blank, check, **options)
    found = ctc.loss.align(batch, check)
    return found["path"].to(batch.tensors["labels"].dtype), found["frame_scores"]


class TokenSpans(NamedTuple):
    starts: Tensor
    """Each token's first frame, and -1 in the padding."""
    ends: Tensor
    """The frame after its last, likewise."""
    confidences: Tensor
    """Its mean probability over its frames, and NaN in the padding."""


def token_spans(path: Tensor, scores: Tensor, blank: int = 0) -> TokenSpans:
    """From what `forced_align` gives to the spans of torchaudio.functional.merge_tokens, each (N, most tokens).

    The scores are log-probs. One utterance may also be given alone, as (T). The size of the result waits for the GPU.
    """
    path, scores, blank = as_tensor(path), as_tensor(scores), as_whole("blank", blank)
    scores = scores if scores.is_floating_point() else scores.float()
    if path.dim() not in (1, 2) or path.shape != scores.shape:
        raise InputError(
            f"path and scores: expected one shape, (N, T) or (T), got {tuple(path.shape)} and {tuple(scores.shape)}"
        )
    if blank < 0:
        raise InputError(f"blank: expected its class, since a path does not show how many there are, got {blank}")
    _require_log_probs(scores[path >= 0])
    is_token = (path != blank) & (path >= 0)
    changes = torch.nn.functional.pad(path[..., 1:] != path[..., :-1], (1, 1), value=True)
    begins, finishes = is_token & changes[..., :-1], is_token & changes[..., 1:]
    most = int(begins.sum(-1).max()) if path.numel() else 0
    ordinals = begins.cumsum(-1) - 1
    frames = torch.arange(path.shape[-1], device=path.device).expand(path.shape)

    def at_each_token(is_chosen: Tensor, values: Tensor) -> Tensor:
        """The other frames all go to one spare place."""
        return values.new_full((*path.shape[:-1], most + 1), -1).scatter(
            -1, torch.where(is_chosen, ordinals, most), values
        )[..., :most]

    starts, ends = at_each_token(begins, frames), at_each_token(finishes, frames + 1)
    confidences = scores.new_full(starts.shape, math.nan)
    if most > 0:
        # Each token is summed by itself. A running sum would lose a small one, and pass NaN on to all the later ones.
        probabilities = scores[is_token].double().clamp(max=0).exp()
        means = torch.segment_reduce(probabilities, "mean", lengths=(ends - starts)[starts >= 0], unsafe=True)
        confidences[starts >= 0] = means.to(scores.dtype)
    return TokenSpans(starts, ends, confidences)


def _require_log_probs(scores: Tensor) -> None:
    rounding = 1e-4
    if scores.numel() and ((scores > rounding).any() | (scores > 0).all()):
        raise InputError(
            f"scores: token_spans takes log-probs, and one is {float(scores[scores > 0].max()):.3g}, which is above 0; "
            "give it the scores of forced_align as they are, with no exp()"
        )
