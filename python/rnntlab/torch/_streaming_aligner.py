"""CTC alignment of scores that arrive in chunks. rnntlab.torch exports it."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from rnntlab import _losses
from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import as_integers, as_scores, as_whole, for_alignment
from rnntlab.torch._calling.path_faults import path_fault
from rnntlab.torch._forced_align import TokenSpans, as_wildcard

_LARGEST_ID = torch.iinfo(torch.int32).max


class StreamedAlignment(NamedTuple):
    path: Tensor
    """With `scores`, what `forced_align` gives for the utterance."""
    scores: Tensor
    spans: TokenSpans
    cost: Tensor
    """The CTC cost, over all paths."""


class StreamingAligner:
    """Aligns one utterance whose CTC scores arrive in chunks, which are not kept.

    For each frame it keeps two bits for each target, and a float for each distinct one. With `check`,
    `finish` raises an error if there is no path. The wildcard is that of `forced_align`.
    """

    def __init__(
        self,
        targets: Tensor | Sequence[int],
        max_frames: int,
        *,
        blank: int = 0,
        from_logits: bool = False,
        wildcard: int | None = None,
        wildcard_log_prob: float = 0.0,
        device: torch.device | str = "cpu",
        check: bool = True,
    ) -> None:
        labels = as_integers(targets, "targets", torch.empty(0, device="cpu"))
        if labels.dim() != 1:
            raise InputError(f"targets: expected one utterance's, as (L), got shape {tuple(labels.shape)}")
        on_gpu = torch.device(device).type == "cuda"
        self._labels = labels.tolist()
        for position, label in enumerate(self._labels):
            if not 0 <= label <= _LARGEST_ID:
                raise InputError(f"targets: position {position}: expected a class or the wildcard, got {label}")
        self._check = check
        self._max_frames = as_whole("max_frames", max_frames)
        self._native = _losses.CtcStream(
            self._labels,
            as_whole("blank", blank),
            self._max_frames,
            bool(from_logits),
            on_gpu,
            -1 if wildcard is None else as_wildcard(wildcard),
            float(wildcard_log_prob),
        )
        self._workspace = torch.empty(self._native.workspace_bytes(), dtype=torch.uint8, device=device)
        self._stream = torch.cuda.current_stream(self._workspace.device) if on_gpu else None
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
        if (frames := self._frames + len(scores)) > self._max_frames:
            raise InputError(f"scores: this chunk makes {frames} frames, and max_frames is {self._max_frames}")
        if len(scores):
            scores = as_scores(for_alignment(scores), (2,), "(frames, V)")
            # The library reads memory, which for a lazily negated view does not hold the tensor's values.
            self._accept((scores if _losses.are_plain((scores,)) else scores.clone()).contiguous(), is_final=False)

    def _accept(self, scores: Tensor, is_final: bool) -> None:
        with self._in_order():
            self._native.accept(to_dlpack(scores), self._frames, is_final, torch.get_num_threads())
        self._frames, self._classes, self._has_ended = self._frames + len(scores), scores.shape[1], is_final

    def finish(self) -> StreamedAlignment:
        def empty(size: int, dtype: torch.dtype) -> Tensor:
            return self._workspace.new_empty(size, dtype=dtype)

        if not self._has_ended:
            self._accept(empty(0, torch.float32).view(0, self._classes), is_final=True)
        cost_and_best = empty(2, torch.float32)
        labels = len(self._labels)
        starts, ends, path = (empty(size, torch.int32) for size in (labels, labels, self._frames))
        confidences, scores = empty(labels, torch.float32), empty(self._frames, torch.float32)
        with self._in_order():
            self._native.finish(*map(to_dlpack, (cost_and_best, starts, ends, confidences, path, scores)))
        if self._check and not math.isfinite(best := float(cost_and_best[1])):
            raise InputError(f"the utterance {path_fault('ctc', {}, self._frames, self._labels, best)}")
        return StreamedAlignment(
            path.long(), scores, TokenSpans(starts.long(), ends.long(), confidences), cost_and_best[0]
        )
