import pytest
import torch
import torchaudio
from batches import assert_close, concatenated, ctc_batch, with_gradient
from rnntlab.torch import CTCLoss, align, ctc_loss
from signatures import defaults


def through_log_softmax(loss):
    return lambda logits, *rest, **options: loss(logits.log_softmax(-1), *rest, **options)


pytorchs = through_log_softmax(torch.nn.functional.ctc_loss)


def test_has_pytorchs_arguments():
    assert defaults(ctc_loss) == defaults(torch.nn.functional.ctc_loss)
    assert defaults(CTCLoss) == defaults(torch.nn.CTCLoss)


@pytest.mark.parametrize("options", [{}, {"reduction": "none", "blank": 6}, {"reduction": "sum"}])
def test_agrees_with_pytorch(device, options):
    logits, labels, frames, counts = ctc_batch(device)
    wanted = with_gradient(pytorchs, logits.double().cpu(), labels.cpu().long(), frames.cpu(), counts.cpu(), **options)
    assert_close(with_gradient(through_log_softmax(ctc_loss), logits, labels, frames, counts, **options), wanted)
    module = CTCLoss(from_logits=True, **options)
    assert_close(
        with_gradient(module, logits, concatenated(labels, counts), frames.tolist(), tuple(counts.tolist())), wanted
    )
    assert_close(
        with_gradient(
            CTCLoss(from_logits=True, check=False, **options), logits, concatenated(labels, counts), frames, counts
        ),
        wanted,
    )


def test_unbatched_input(device):
    logits, labels, frames, counts = ctc_batch(device)
    one = logits[:, 1], labels[1], frames[1], counts[1]
    assert_close(
        with_gradient(ctc_loss, *one, reduction="none", from_logits=True),
        with_gradient(pytorchs, *(own.cpu() for own in one), reduction="none"),
    )


def test_batch_major_scores_get_a_batch_major_gradient(device):
    logits, *rest = ctc_batch(device)
    transposed = logits.transpose(0, 1).contiguous().transpose(0, 1)
    cost, gradient = with_gradient(ctc_loss, transposed, *rest, from_logits=True)
    assert gradient.stride() == transposed.stride()
    assert_close((cost, gradient), with_gradient(ctc_loss, logits, *rest, from_logits=True), 1e-6)


def test_norm_by_times_divides_the_gradient_alone(device):
    batch = ctc_batch(device)
    cost, gradient = with_gradient(ctc_loss, *batch, from_logits=True)
    assert_close(
        with_gradient(ctc_loss, *batch, from_logits=True, norm_by_times=True), (cost, gradient / batch[2][:, None])
    )


def test_more_labels_than_frames_have_no_path(device):
    logits = torch.randn(2, 2, 4, device=device)
    labels, counts = torch.tensor([1, 2, 1, 2, 1, 3], device=device), torch.tensor([5, 1], device=device)
    for check in (True, False):
        assert ctc_loss(logits, labels, [2, 2], counts, reduction="none", check=check).isinf().tolist() == [True, False]
    assert ctc_loss(logits, labels, [2, 2], counts, reduction="none", zero_infinity=True)[0] == 0


def test_bad_targets_are_named(device):
    logits, labels, frames, counts = ctc_batch(device)
    with pytest.raises(ValueError, match="utterance 0, position 2: label 2 is the blank"):
        ctc_loss(logits, labels, frames, counts, blank=2)
    with pytest.raises(ValueError, match="there are 6 labels, but the label lengths add up to 7"):
        ctc_loss(logits, concatenated(labels, counts)[1:], frames, counts)


def test_align_agrees_with_torchaudio(device):
    logits, labels, frames, counts = ctc_batch(device)
    found, scores = align(logits, labels, frames, counts, op="ctc")
    path, log_probs = torchaudio.functional.forced_align(logits[None, :9, 1].log_softmax(-1).cpu(), labels[1:2].cpu())
    assert found[1].tolist() == [span.start for span in torchaudio.functional.merge_tokens(path[0], log_probs[0])]
    assert_close(scores[1], log_probs.sum())
    assert found[2].tolist() == [-1] * 4
    assert align(logits, concatenated(labels, counts), frames, counts, op="ctc").frames.equal(
        concatenated(found, counts)
    )
    assert align(logits[:, 1], labels[1], 9, 4, op="ctc").frames.equal(found[1])


def test_names_transposed_scores():
    logits, *rest = ctc_batch("cpu")
    with pytest.raises(ValueError, match=r"\(T, N, V\) with N = 3, got \(3, 12, 7\); is it transposed"):
        ctc_loss(logits.transpose(0, 1), *rest)
