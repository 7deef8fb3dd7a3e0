"""From the spans of tokens to those of words, and on to Kaldi's CTM. rnntlab.torch exports these."""

import math
from collections.abc import Sequence

import torch

from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import Labels, as_integers
from rnntlab.torch._forced_align import TokenSpans


def word_spans(spans: TokenSpans, word_ids: Labels) -> TokenSpans:
    """A span for each word, from its first token's start to its last token's end.

    `word_ids` is shaped like the targets. It gives each token's word, counted from 0 in each utterance, or -1 for a
    token that is in no word. A word's confidence is the mean probability over its tokens' frames. The size of the
    result waits for the GPU.
    """
    starts, ends, confidences = spans
    words = as_integers(word_ids, "word_ids", starts).long()
    # `token_spans` is only as wide as the longest transcript, and the targets may be padded further.
    if words.dim() != starts.dim() or words.shape[:-1] != starts.shape[:-1] or words.shape[-1] < starts.shape[-1]:
        raise InputError(f"word_ids: expected one for each token, as {tuple(starts.shape)}, got {tuple(words.shape)}")
    words = words[..., : starts.shape[-1]].where(starts >= 0, -1)
    if (words < -1).any() or (words >= starts.shape[-1]).any():
        raise InputError(f"word_ids: expected -1, or a word from 0 to {starts.shape[-1] - 1}")
    count = int(words.max()) + 1 if words.numel() else 0
    places = words.where(words >= 0, count)

    def over_words(values: torch.Tensor, reduction: str, padding: float) -> torch.Tensor:
        """The tokens of no word all go to one spare place."""
        result = values.new_full((*values.shape[:-1], count + 1), padding)
        return result.scatter_reduce(-1, places, values, reduction, include_self=False)[..., :count]

    frames = (ends - starts).double()
    means = over_words(confidences * frames, "sum", math.nan) / over_words(frames, "sum", 1)
    return TokenSpans(over_words(starts, "amin", -1), over_words(ends, "amax", -1), means.to(confidences.dtype))


def format_ctm(
    recording: str, words: Sequence[str], spans: TokenSpans, frame_seconds: float, channel: str | int = 1
) -> str:
    """One utterance's words or tokens in Kaldi's CTM format.

    Each has a line of the recording, the channel, its start and its duration in seconds, its text and its confidence.
    """
    if spans.starts.dim() != 1:
        raise InputError(f"spans: expected one utterance's, got shape {tuple(spans.starts.shape)}")
    if not 0 < frame_seconds < math.inf:
        raise InputError(f"frame_seconds: expected a positive number, got {frame_seconds}")
    rows = list(zip(*(own.tolist() for own in spans), strict=True))
    if [start >= 0 for start, _, _ in rows] != [i < len(words) for i in range(max(len(rows), len(words)))]:
        raise InputError(
            f"words: expected one for each of the {int((spans.starts >= 0).sum())} spans, got {len(words)}"
        )
    for field in map(str, (recording, channel, *words)):
        if field.split() != [field]:
            raise InputError(f"a CTM's fields are split at spaces, so none may be empty or hold one; got {field!r}")
    if str(recording).startswith(";;"):
        raise InputError(f"recording: a CTM's line that starts with ;; is a comment; got {recording!r}")
    return "".join(
        f"{recording} {channel} {start * frame_seconds:.3f} "
        f"{(end - start) * frame_seconds:.3f} {word} {confidence:.3f}\n"
        for word, (start, end, confidence) in zip(words, rows, strict=False)
    )
