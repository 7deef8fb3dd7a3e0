"""Word spans, and Kaldi's CTM."""

import math

import pytest
import torch
from rnntlab.torch import TokenSpans, format_ctm, word_spans


def test_a_word_spans_its_tokens_and_weighs_them_by_their_frames(device):
    starts, ends = [[1, 4, 5, 9], [0, 2, -1, -1]], [[4, 5, 7, 10], [2, 3, -1, -1]]
    confidences = [[1, 0.2, 0.9, 0.5], [0.3, 0.6, math.nan, math.nan]]
    spans = TokenSpans(*(torch.tensor(own, device=device) for own in (starts, ends, confidences)))
    words = word_spans(spans, [[0, 0, -1, 1, 0], [-1, 0, 0, 0, 0]])
    assert (words.starts.tolist(), words.ends.tolist()) == ([[1, 9], [2, -1]], [[5, 10], [3, -1]])
    assert words.confidences.flatten().tolist() == pytest.approx([0.8, 0.5, 0.6, math.nan], nan_ok=True)
    first, second = (TokenSpans(*own) for own in zip(*words, strict=True))
    assert format_ctm("a", ["héllo", "w"], first, 0.02) == "a 1 0.020 0.080 héllo 0.800\na 1 0.180 0.020 w 0.500\n"
    assert format_ctm("b", ["x"], second, 0.04, channel="A") == "b A 0.080 0.040 x 0.600\n"
    assert format_ctm("b", ["x"], second, 0.04, channel=2) == "b 2 0.080 0.040 x 0.600\n"


def test_what_a_ctm_cannot_hold_is_refused():
    spans = TokenSpans(torch.tensor([0, 3]), torch.tensor([2, 4]), torch.ones(2))
    for words, recording in (
        (["a"], "r"),
        (["a", "b", "c"], "r"),
        (["a", "b c"], "r"),
        (["a", "b\n"], "r"),
        (["a", "b"], "my file"),
        (["a", "b"], ";;r"),
    ):
        with pytest.raises(ValueError, match=r"words: expected one for each of the 2 spans|CTM's"):
            format_ctm(recording, words, spans, 0.02)
    for word_ids in ([0], [[0, 1]], [0, 2], [0, -2]):
        with pytest.raises(ValueError, match="word_ids: expected"):
            word_spans(spans, word_ids)
