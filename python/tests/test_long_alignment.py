"""What long recordings need: lattices that are cut among SMs or threads, and wildcards."""

import math

import numpy
import pytest
import torch
from batches import assert_close
from rnntlab.torch import StreamingAligner, ctc_loss, forced_align, token_spans


def plain_path(log_probs, targets):
    """Viterbi over the 2L + 1 states. A tie goes to the state that is further on, which has emitted earlier."""
    classes = [*torch.stack([torch.zeros_like(targets), targets], 1).flatten().tolist(), 0]
    may_skip = numpy.array([s > 1 and classes[s] != classes[s - 2] for s in range(len(classes))])
    best, moves = numpy.full(len(classes) + 2, -math.inf), []
    best[2] = 0
    for row in log_probs.double().numpy()[:, classes]:
        choices = numpy.stack([best[2:], best[1:-1], numpy.where(may_skip, best[:-2], -math.inf)])
        moves.append(choices.argmax(0))
        best[2:] = choices.max(0) + row
    state, path = len(classes) - (1 if best[-1] >= best[-2] else 2), []
    for move in reversed(moves):
        path.append(classes[state])
        state -= move[state]
    return torch.tensor(path[::-1])


def streamed(scores, targets, chunk, **options):
    aligner = StreamingAligner(targets, len(scores), device=scores.device, **options)
    for rows in scores.split(chunk):
        aligner.accept(rows)
    return aligner.finish()


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("labels", [511, 512, 768, 1700])
def test_a_wide_lattice_has_the_plain_path_in_any_chunks(device, threads, labels, has_ties):
    scores = torch.randn(labels + labels // 3 + 50, 9).log_softmax(-1)
    scores, targets = scores.round() if has_ties else scores, torch.randint(1, 9, (labels,))
    wanted, scores = plain_path(scores, targets), scores.to(device)
    assert_close(forced_align(scores[None], targets[None])[0][0], wanted, 0)
    results = [streamed(scores, targets, chunk) for chunk in (13, 300, len(scores))]
    assert_close([own.path for own in results], [wanted] * 3, 0)
    assert results[0].cost == results[1].cost == results[2].cost
    assert_close(results[0].cost, ctc_loss(scores.double(), targets, len(scores), labels, reduction="sum"), 1e-6)


def test_each_utterance_of_a_wide_batch_has_its_own_path(device):
    scores, targets = torch.randn(3, 1500, 30).log_softmax(-1), torch.randint(1, 30, (3, 1100))
    frames, counts = [1500, 131, 777], [1100, 20, 600]
    paths, _ = forced_align(scores.to(device), targets, frames, counts)
    for n, path in enumerate(paths):
        assert_close(path[: frames[n]], plain_path(scores[n, : frames[n]], targets[n, : counts[n]]), 0)


@pytest.mark.parametrize("log_prob", [0.0, -1.75])
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_wildcard_is_an_added_column(device, from_logits, log_prob):
    logits, targets = 2 * torch.randn(2, 90, 6, device=device), torch.tensor([[6, 1, 2, 6, 6, 3], [4, 4, 6, 5, 1, 6]])
    log_probs = logits.log_softmax(-1)
    added = torch.nn.functional.pad(log_probs, (0, 1), value=log_prob)
    scores, options = logits if from_logits else log_probs, {"from_logits": from_logits, "wildcard_log_prob": log_prob}
    got = forced_align(scores, targets, wildcard=6, **options)
    assert_close(got, forced_align(added, targets))
    assert_close(token_spans(*got), token_spans(*forced_align(added, targets)))
    far = streamed(scores[0], targets[0].where(targets[0] != 6, 1000), 17, wildcard=1000, **options)
    assert_close(far._replace(path=far.path.clamp(max=6)), streamed(added[0], targets[0], 90), 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wildcard": 5}, "wildcard: expected a label that is no class, from 6"),
        ({"wildcard": -1}, "wildcard: expected a label from the number of classes"),
        ({"wildcard": 6, "wildcard_log_prob": 0.5}, "wildcard_log_prob: expected a finite number, 0 or less"),
        ({"wildcard": 6, "wildcard_log_prob": math.nan}, "wildcard_log_prob: expected a finite number"),
        ({"wildcard": 6}, "label 7 is not a class|the utterance has id 7"),
    ],
)
def test_a_bad_wildcard_is_refused(options, message):
    scores, targets = torch.randn(20, 6), [1, 6, 7]
    with pytest.raises(ValueError, match=message):
        forced_align(scores[None], [targets], **options)
    with pytest.raises(ValueError, match=message):
        streamed(scores, targets, 20, **options)


@pytest.mark.parametrize("chunk", [[], ["--chunk", "7"]])
def test_the_command_takes_a_wildcard(command, tmp_path, chunk):
    log_probs, targets = torch.randn(40, 1, 5).log_softmax(-1), torch.tensor([[2, 5, 3]])
    for name, own in {"scores": log_probs, "labels": targets, "frame_lengths": [40], "label_lengths": [3]}.items():
        numpy.save(tmp_path / f"{name}.npy", numpy.asarray(own))
    arguments = "align", "--case", str(tmp_path), "--op", "ctc", "--input", "log-probs", "--out", "found", *chunk
    assert "label 5 is not a class" in command(*arguments).stderr
    finished = command(*arguments, "--wildcard", "5", "--wildcard-log-prob", "-1.5")
    assert finished.returncode == 0, finished.stderr
    wanted, _ = forced_align(log_probs.transpose(0, 1), targets, wildcard=5, wildcard_log_prob=-1.5)
    assert numpy.load("found/path.npy").tolist() == wanted.tolist()
    numpy.save(tmp_path / "labels.npy", [[2, 4, 3]])
    assert "no class, from 5" in command(*arguments, "--wildcard", "4").stderr


@pytest.mark.parametrize("label", [-7, 2**40])
def test_a_stream_names_the_label_that_it_was_given(label):
    with pytest.raises(ValueError, match=f"position 1: .* got {label}$"):
        StreamingAligner([1, label], 10)
