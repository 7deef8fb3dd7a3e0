"""CTC's best path frame by frame, and the spans of its tokens. rnntlab.torch exports these."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from rnntlab import _ctc, _losses
from rnntlab._arguments import Lengths, as_integers, as_scores, for_alignment
from rnntlab._losses import InputError


def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths | None = None,
    target_lengths: Lengths | None = None,
    blank: int = 0,
    *,
    from_logits: bool = False,
    check: bool = True,
) -> tuple[Tensor, Tensor]:
    """As torchaudio.functional.forced_align, for a whole batch: each frame's class, and that class's log-prob.

    `log_probs` is (N, T, V) and `targets` (N, L). Both results are (N, T). They hold -1 and NaN in the padding, and
    throughout an utterance that has too few frames for its targets.
    """
    scores = as_scores(for_alignment(log_probs), (3,), "(N, T, V)")
    utterances, frames, _ = scores.shape
    if targets.dim() != 2 or targets.shape[0] != utterances:
        raise InputError(f"targets: expected shape ({utterances}, L), got {tuple(targets.shape)}")
    lengths = [
        scores.new_full((utterances,), whole, dtype=torch.int32) if given is None else given
        for given, whole in ((input_lengths, frames), (target_lengths, targets.shape[1]))
    ]
    batch = _ctc.batch_of(scores.transpose(0, 1), targets, lengths[0], lengths[1], from_logits, blank, check)
    found = _ctc.loss.align(batch, check)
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
    if path.dim() not in (1, 2) or path.shape != scores.shape:
        raise InputError(
            f"path and scores: expected one shape, (N, T) or (T), got {tuple(path.shape)} and {tuple(scores.shape)}"
        )
    if blank < 0:
        raise InputError(f"blank: expected its class, since a path does not show how many there are, got {blank}")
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
    running = torch.nn.functional.pad(torch.where(is_token, scores.double().exp(), 0).cumsum(-1), (1, 0))
    means = (running.gather(-1, ends.clamp(min=0)) - running.gather(-1, starts.clamp(min=0))) / (ends - starts)
    return TokenSpans(starts, ends, means.masked_fill(starts < 0, math.nan).to(scores.dtype))


class StreamedAlignment(NamedTuple):
    path: Tensor
    """With `scores`, what `forced_align` gives for the utterance."""
    scores: Tensor
    spans: TokenSpans
    cost: Tensor
    """The CTC cost, over all paths."""


class StreamingAligner:
    """Aligns one utterance whose CTC scores arrive in chunks, which are not kept.

    For each frame it keeps two bits for each target, and a float for each distinct one.
    """

    def __init__(
        self,
        targets: Tensor | Sequence[int],
        max_frames: int,
        *,
        blank: int = 0,
        from_logits: bool = False,
        device: torch.device | str = "cpu",
    ) -> None:
        labels = as_integers(targets, "targets", torch.empty(0, device="cpu"))
        if labels.dim() != 1:
            raise InputError(f"targets: expected one utterance's, as (L), got shape {tuple(labels.shape)}")
        on_gpu = torch.device(device).type == "cuda"
        self._native = _losses.CtcStream(labels.clamp(-1, 2**30).tolist(), blank, max_frames, bool(from_logits), on_gpu)
        self._workspace = torch.empty(self._native.workspace_bytes(), dtype=torch.uint8, device=device)
        self._stream = torch.cuda.current_stream(self._workspace.device) if on_gpu else None
        self._labels = len(labels)
        self._frames = 0
        self._classes = 0
        self._has_ended = False
        with self._in_order():
            self._native.start(to_dlpack(self._workspace), self._stream.cuda_stream if self._stream else 0)

    @contextlib.contextmanager
    def _in_order(self) -> Iterator[None]:
        """The work goes on the stream that was current at the start, in order with whichever is current now."""
        if self._stream is None:
            yield
            return
        current = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(current)
        with torch.cuda.device(self._stream.device):
            yield
        current.wait_stream(self._stream)

    def accept(self, scores: Tensor) -> None:
        """The next frames, as (frames, V). A chunk that is refused changes nothing."""
        if scores.dim() != 2 or scores.device != self._workspace.device or self._classes not in (0, scores.shape[1]):
            expected = f"(frames, {self._classes or 'V'}) on {self._workspace.device}"
            raise InputError(f"scores: expected shape {expected}, got {tuple(scores.shape)} on {scores.device}")
        if len(scores):
            self._accept(as_scores(for_alignment(scores), (2,), "(frames, V)").contiguous(), is_final=False)

    def _accept(self, scores: Tensor, is_final: bool) -> None:
        with self._in_order():
            self._native.accept(to_dlpack(scores), self._frames, is_final, torch.get_num_threads())
        self._frames, self._classes, self._has_ended = self._frames + len(scores), scores.shape[1], is_final

    def finish(self) -> StreamedAlignment:
        if self._frames == 0:
            raise InputError("finish: expected at least one frame first")

        def empty(size: int, dtype: torch.dtype) -> Tensor:
            return self._workspace.new_empty(size, dtype=dtype)

        if not self._has_ended:
            self._accept(empty(0, torch.float32).view(0, self._classes), is_final=True)
        cost_and_best = empty(2, torch.float32)
        starts, ends, path = (empty(size, torch.int32) for size in (self._labels, self._labels, self._frames))
        confidences, scores = empty(self._labels, torch.float32), empty(self._frames, torch.float32)
        with self._in_order():
            self._native.finish(*map(to_dlpack, (cost_and_best, starts, ends, confidences, path, scores)))
        return StreamedAlignment(
            path.long(), scores, TokenSpans(starts.long(), ends.long(), confidences), cost_and_best[0]
        )
