"""CTC's best path with its spans, against torchaudio's."""

import pytest
import torch
import torchaudio
from batches import assert_close, ctc_batch
from rnntlab.torch import StreamingAligner, align, ctc_loss, forced_align, tdt_align, token_spans


def batch_major(device):
    logits, *rest = ctc_batch(device)
    return (3 * logits).log_softmax(-1).transpose(0, 1), *rest


def test_paths_scores_and_spans_equal_torchaudios(device):
    log_probs, labels, frames, counts = batch = batch_major(device)
    path, scores = forced_align(*batch)
    spans = token_spans(path, scores)
    for n in range(2):
        length, count = frames[n], counts[n]
        own_path, own_scores = torchaudio.functional.forced_align(
            log_probs[n, None, :length].contiguous().cpu(), labels[n, None, :count].cpu()
        )
        assert_close((path[n, :length], scores[n, :length]), (own_path[0], own_scores[0]), 0)
        wanted = torchaudio.functional.merge_tokens(own_path[0], own_scores[0].exp())
        assert list(zip(spans.starts[n].tolist(), spans.ends[n].tolist(), strict=True))[:count] == [
            (own.start, own.end) for own in wanted
        ]
        assert spans.confidences[n, :count].tolist() == pytest.approx([own.score for own in wanted], rel=1e-5)
    assert path.dtype == labels.dtype and path[2].tolist() == [0] * 5 + [-1] * 7 and scores[2, 5:].isnan().all()
    assert spans.ends[2].tolist() == [-1] * 4 and spans.confidences[0, 3].isnan()
    aligned = align(log_probs.transpose(0, 1), *batch[1:], op="ctc", from_logits=False)
    assert len(aligned) == 2 and torch.equal(aligned.frames.long(), spans.starts)


def test_lengths_may_be_left_out_and_logits_given(device):
    logits, targets = torch.randn(2, 9, 5, device=device), torch.tensor([[1, 1, 2], [4, 3, 2]])
    assert_close(
        forced_align(logits, targets, from_logits=True),
        forced_align(logits.log_softmax(-1), targets, [9, 9], [3, 3]),
        1e-6,
    )


def test_without_the_check_an_utterance_with_no_path_is_all_padding(device):
    path, scores = forced_align(torch.zeros(1, 2, 3, device=device), torch.tensor([[1, 1]]), check=False)
    assert path.tolist() == [[-1, -1]] and scores.isnan().all()
    assert token_spans(path, scores).starts.shape == (1, 0)


def streamed(scores, targets, **options):
    aligner = StreamingAligner(targets[1], len(scores[1]), device=scores.device, **options)
    aligner.accept(scores[1])
    return aligner.finish()


def in_cells(scores):
    return scores[:, :, None].expand(-1, -1, 4, -1)


# Each aligns (2, T, 4) log-probs to three labels, and needs this many frames for [1, 1, 1].
ALIGNERS = {
    "forced": (forced_align, 5),
    "streamed": (streamed, 5),
    "ctc": (lambda x, y: align(x.transpose(0, 1), y, [x.shape[1]] * 2, [3, 3], op="ctc", from_logits=False), 5),
    "modified": (lambda x, y: align(in_cells(x), y, [x.shape[1]] * 2, [0, 3], blank=0, topology="modified"), 3),
    "tdt": (lambda x, y: tdt_align(in_cells(x), y, [x.shape[1]] * 2, [0, 3], blank=0, durations=[1]), 4),
}


@pytest.mark.parametrize("name", ALIGNERS)
def test_an_utterance_with_no_path_is_named_with_the_reason(device, name):
    aligner, needed = ALIGNERS[name]
    targets, scores = [[1, 2, 1], [1, 1, 1]], torch.full((2, needed, 4), -1.0, device=device)
    aligner(scores, targets)
    with pytest.raises(ValueError, match=f"utterance (1 )?has no path: its labels need {needed} frames, and it has"):
        aligner(scores[:, 1:], targets)
    for score, reason in [(-1e9, "crosses a mask"), (-torch.inf, "crosses a mask"), (torch.nan, "is NaN")]:
        scores[1, :, 1] = score
        with pytest.raises(ValueError, match=f"utterance (1 )?has no .*{reason}"):
            aligner(scores, targets)


def test_a_transducers_alignment_asks_for_its_blank():
    with pytest.raises(ValueError, match="blank: give align the blank that you trained with"):
        align(torch.zeros(1, 2, 2, 3), [[1]], [2], [1])


def test_each_confidence_depends_on_its_own_frames_alone(device):
    path = torch.tensor([1, 0, 2, 3, 3], device=device)
    confidences = token_spans(path, torch.tensor([0, 0, -40.0, 0, -50], device=device)).confidences
    assert confidences.tolist() == pytest.approx([1, 4.248354e-18, 0.5], rel=1e-6, abs=0)
    confidences = token_spans(path, torch.tensor([torch.nan, torch.nan, -1, 0, 0], device=device)).confidences
    assert confidences.isnan().tolist() == [True, False, False]


@pytest.mark.parametrize("scores", [[0.9, 0.0, 0.5], [1e-6, 1e-7, 1e-9], [-2.0, -1.0, 3.0]])
def test_spans_refuse_probabilities_and_logits(scores):
    with pytest.raises(ValueError, match="token_spans takes log-probs"):
        token_spans([1, 0, 2], scores)


def test_a_stream_takes_the_values_that_a_lazy_view_stands_for(device):
    scores, targets = torch.randn(2, 9, 4, device=device), [[], [1, 3]]
    assert_close(streamed(torch._neg_view(-scores), targets), streamed(scores, targets), 0)


@pytest.mark.parametrize("max_frames", [0, 3])
def test_a_stream_with_no_frames_has_only_the_empty_path(device, max_frames):
    found = StreamingAligner([], max_frames, device=device).finish()
    assert (found.cost.item(), found.path.tolist(), found.spans.starts.tolist()) == (0, [], [])
    assert StreamingAligner([1], max_frames, device=device, check=False).finish().cost == torch.inf
    with pytest.raises(ValueError, match="need 1 frame, and it has 0"):
        StreamingAligner([1], max_frames, device=device).finish()


def test_spans_of_one_utterance_with_another_blank():
    spans = token_spans(torch.tensor([0, 0, 2, 0, 1, 1]), torch.tensor([0.5, 0.25, 1, 0.1, 0.2, 0.6]).log(), blank=2)
    assert (spans.starts.tolist(), spans.ends.tolist()) == ([0, 3, 4], [2, 4, 6])
    assert spans.confidences.tolist() == pytest.approx([0.375, 0.1, 0.4])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_stream_gives_what_the_whole_gives(device, dtype, from_logits):
    scores, targets = (torch.randn(70, 6, device=device) - 6).to(dtype), torch.tensor([1, 4, 4, 2, 1, 1, 3])
    aligner = StreamingAligner(targets, max_frames=100, blank=5, from_logits=from_logits, device=device)
    for chunk in scores.split([1, 0, 30, 39]):
        aligner.accept(chunk)
    got = aligner.finish()
    path, frame_scores = (own[0] for own in forced_align(scores[None], targets[None], blank=5, from_logits=from_logits))
    cost = ctc_loss(scores, targets, 70, 7, blank=5, reduction="sum", from_logits=from_logits)
    assert_close(
        (got.path, got.scores, got.spans, got.cost), (path, frame_scores, token_spans(path, frame_scores, 5), cost)
    )


def test_a_stream_refuses_a_bad_chunk_and_goes_on():
    aligner = StreamingAligner([1, 2], max_frames=4)
    with pytest.raises(ValueError, match="the utterance has id 2"):
        aligner.accept(torch.zeros(2, 2))
    aligner.accept(torch.zeros(2, 3))
    with pytest.raises(ValueError, match=r"scores: expected shape \(frames, 3\)"):
        aligner.accept(torch.zeros(1, 4))
    with pytest.raises(ValueError, match="makes 5 frames, and max_frames is 4"):
        aligner.accept(torch.zeros(3, 3))
    assert aligner.finish().path.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"labels\[0\]: expected an id other than the blank"):
        StreamingAligner([0], max_frames=4)


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda scores: forced_align(scores, [[1], [2]]), "is it transposed"),
        (lambda scores: align(scores, [[1], [2]], [5, 5], [1, 1]), 'pass op="ctc"'),
        (lambda scores: forced_align(scores.transpose(0, 1), [[1, 2], [2]]), "padded to one length"),
        (lambda scores: align(scores[None], [[1, 2]], [5], [2], blank=0), "labels plus one"),
    ],
)
def test_a_natural_mistake_is_named(call, hint):
    with pytest.raises(ValueError, match=hint):
        call(torch.randn(5, 2, 3).log_softmax(-1))
