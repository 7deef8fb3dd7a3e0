"""What PyTorch's CTC and torchaudio's RNN-T accept, our functions accept."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from batches import assert_close, concatenated, ctc_batch, packed, rnnt_batch, with_gradient
from rnntlab.torch import align, ctc_loss, rnnt_loss
from torch.testing._internal.two_tensor import TwoTensor


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_ctc_utterance_may_have_no_frames(device, dtype):
    log_probs = torch.full((1, 3, 2), -math.log(2), device=device, dtype=dtype)
    rest = torch.ones(3, 1, dtype=torch.long), [1, 0, 0], [1, 1, 0]
    costs, gradient = with_gradient(ctc_loss, log_probs, *rest, reduction="none", zero_infinity=True)
    assert_close(costs, torch.tensor([0.693147, 0, 0]), 1e-6)
    assert gradient[:, 0].any() and not gradient[:, 1:].any()
    assert ctc_loss(log_probs, *rest, reduction="none")[1:].tolist() == [math.inf, 0]
    frames, scores = align(log_probs, *rest, op="ctc", check=False)
    assert (frames.flatten().tolist(), scores[1:].tolist()) == ([0, -1, -1], [-math.inf, 0])


def small_losses(device):
    logits, labels, frames, counts = rnnt_batch(device, torch.float64, frames=7)
    logits = logits[..., :6]
    yield logits, lambda x: rnnt_loss(x, labels, frames, counts, blank=0, reduction="none")
    yield packed(logits, frames, counts), lambda x: rnnt_loss(x, concatenated(labels, counts), frames, counts, blank=0)
    scores, *rest = ctc_batch(device)
    yield scores.double(), lambda x: ctc_loss(x.log_softmax(-1), *rest)


def test_float64_passes_gradcheck_and_hooks_get_tensors(device):
    for scores, loss in small_losses(device):
        scores = scores.clone().requires_grad_()
        seen = []
        scores.register_hook(seen.append)
        assert loss(scores).dtype == torch.float64
        assert torch.autograd.gradcheck(loss, scores, fast_mode=True, atol=1e-8, rtol=1e-6)
        assert seen and all(gradient is not None for gradient in seen)


def test_float64_ctc_agrees_with_pytorch_to_its_last_digits():
    logits, labels, frames, counts = ctc_batch("cpu")
    wanted = with_gradient(
        lambda x: torch.nn.functional.ctc_loss(x.log_softmax(-1), labels, frames, counts), logits.double()
    )
    assert_close(with_gradient(ctc_loss, logits.double(), labels, frames, counts, from_logits=True), wanted, 1e-13)


def test_float64_keeps_the_conventions_for_bad_input():
    logits, labels, frames, counts = rnnt_batch("cpu", torch.float64)
    logits[0, 0, 0, 0], labels[1, 0], logits[2, 3, :, -1] = math.nan, 99, -math.inf
    costs, gradient = with_gradient(rnnt_loss, logits, labels, frames, counts, reduction="none", check=False)
    assert costs[:2].isnan().all() and costs[2] == math.inf
    assert gradient[0, :, :3].isnan().all() and not gradient[1:].any()
    with pytest.raises(ValueError, match="utterance 1, position 0: label 99"):
        rnnt_loss(logits, labels, frames, counts)


def test_ctc_takes_float_targets_columns_of_lengths_and_numbers_as_flags(device):
    logits, labels, frames, counts = ctc_batch(device)
    log_probs = logits.log_softmax(-1)
    wanted = torch.nn.functional.ctc_loss(log_probs.cpu(), labels.cpu(), frames.cpu(), counts.cpu())
    assert_close(ctc_loss(log_probs, labels.float(), frames[:, None], counts[:, None], zero_infinity=1), wanted)
    with pytest.raises(ValueError, match="utterance 0, position 0"):
        ctc_loss(log_probs, labels + 0.5, frames, counts)


def test_rnnt_takes_a_number_as_a_flag(device):
    batch = rnnt_batch(device)
    assert rnnt_loss(*batch, fused_log_softmax=0) == rnnt_loss(*batch, fused_log_softmax=False) != rnnt_loss(*batch)


@pytest.mark.parametrize("flag", [0, 1, None, np.True_])
@pytest.mark.parametrize("name", ["check", "inplace"])
def test_our_own_flags_may_be_anything_with_a_truth_value(device, name, flag):
    logits, *rest = rnnt_batch(device)
    wanted = with_gradient(rnnt_loss, logits, *rest)
    assert_close(with_gradient(lambda x: rnnt_loss(x.clone(), *rest, **{name: flag}), logits), wanted, 0)
    assert rnnt_loss(logits.detach(), *rest, **{name: flag}) == wanted[0]


def test_a_lazily_negated_view_has_its_own_values(device):
    logits, *rest = rnnt_batch(device)
    assert_close(with_gradient(rnnt_loss, torch._neg_view(logits), *rest), with_gradient(rnnt_loss, -logits, *rest), 0)


def test_labels_alone_may_be_of_a_wrapper_subclass():
    logits, labels, frames, counts = rnnt_batch("cpu")
    costs = rnnt_loss(logits, TwoTensor(labels, labels.flip(0)), frames, counts, reduction="none")
    assert_close(costs.b, rnnt_loss(logits, labels.flip(0), frames, counts, reduction="none"), 0)


@pytest.mark.parametrize("caught", [ValueError, RuntimeError])
@pytest.mark.parametrize("frames", [[12, 99, 5], [12, -1, 5], [12, 9], [12.0, 9.0, 5.0]])
def test_bad_input_raises_both_kinds_of_error(caught, frames):
    logits, labels, _, counts = ctc_batch("cpu")
    with pytest.raises(caught):
        ctc_loss(logits, labels, frames, counts)


IN_A_WORKER = """
import os, {first}, torch
from rnntlab.torch import rnnt_loss

batch = torch.zeros(1).expand(4, 60, 21, 50).clone(), torch.ones(4, 20, dtype=torch.int32), [60] * 4, [20] * 4
torch.set_num_threads(1)
threads = len(os.listdir("/proc/self/task"))
cost = float(rnnt_loss(*batch))
assert len(os.listdir("/proc/self/task")) == threads, "torch.set_num_threads was ignored"
torch.set_num_threads(2)
rnnt_loss(*batch)
loader = torch.utils.data.DataLoader([0], num_workers=1, timeout=120, collate_fn=lambda _: float(rnnt_loss(*batch)))
assert list(loader) == [cost]
"""


@pytest.mark.parametrize("first", ["rnntlab", "torch"])
def test_runs_in_a_forked_worker_whichever_is_imported_first(first):
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", IN_A_WORKER.format(first=first)], env=environment, check=True)
