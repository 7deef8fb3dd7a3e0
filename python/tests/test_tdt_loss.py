"""TDT and the other transducer lattices through PyTorch."""

import math

import pytest
import rnntlab
import torch
from batches import (
    assert_close,
    concatenated,
    packed,
    transducer_batch,
    with_gradient,
)
from rnntlab import adapters
from rnntlab.torch import RNNTLoss, TDTLoss, align, rnnt_loss, tdt_align, tdt_loss

TDT = {"blank": -1, "durations": (2, 0, 1), "reduction": "none"}
VARIANTS = [
    {"topology": "modified"},
    {"topology": "constrained", "delay_penalty": 0.1},
    {"hat": True},
    {"big_blank_durations": [3, 2], "sigma": 0.05},
]


@pytest.mark.parametrize(
    ("frames", "tokens", "durations", "sigma", "cost"),
    [
        (3, 4, [0, 1, 2], 0.05, 4.155739),
        (3, 2, [1, 2], 0, 1.856298),
        (2, 2, [0, 1, 2], 0, 2.736221),
        (2, 2, [0, 1, 2], 0.05, 2.843213),
    ],
)
def test_known_costs(device, frames, tokens, durations, sigma, cost):
    logits = torch.zeros(1, frames, 2, tokens + len(durations), device=device)
    loss = TDTLoss(blank=-1, durations=durations, sigma=sigma)
    assert loss(logits, torch.tensor([[0]]), [frames], [1]).item() == pytest.approx(cost, abs=2e-6)


def test_the_known_cost_of_big_blanks(device):
    loss = RNNTLoss(blank=5, big_blank_durations=[2, 4], sigma=0.05)
    assert loss(torch.zeros(1, 4, 2, 6, device=device), torch.tensor([[0]]), [4], [1]).item() == pytest.approx(
        3.239330, abs=2e-6
    )


def test_float64_passes_gradcheck():
    logits, *rest = transducer_batch("cpu", classes=8)
    logits = logits.double().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x: tdt_loss(x[..., :5], *rest, duration_logits=2 * x[..., 5:], **TDT), logits, fast_mode=True
    )
    for options in VARIANTS:
        assert torch.autograd.gradcheck(lambda x, own=options: rnnt_loss(x, *rest, **own), logits, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_one_tensor_its_slices_and_two_tensors_agree(device, dtype):
    logits, *rest = transducer_batch(device, classes=8)
    options = TDT | {"fastemit_lambda": 0.5, "clamp": 0.2, "sigma": 0.05}

    def in_parts(prepare):
        return lambda x: tdt_loss(prepare(x[..., :5]), *rest, duration_logits=prepare(x[..., 5:]), **options)

    whole = with_gradient(tdt_loss, logits.to(dtype), *rest, **options)
    assert_close(
        whole,
        with_gradient(tdt_loss, logits.to(dtype).double(), *rest, **options),
        2e-5 if dtype == torch.float32 else 1e-2,
    )
    assert_close(with_gradient(in_parts(lambda own: own), logits.to(dtype)), whole, 0)
    assert_close(
        with_gradient(in_parts(torch.clone), logits.to(dtype)), whole, 1e-5 if dtype == torch.float32 else 1e-2
    )


def test_slices_are_not_copied_and_keep_their_place_in_the_graph(device):
    logits, *rest = transducer_batch(device, classes=8)
    tokens, durations = (own.requires_grad_() for own in logits.split([5, 3], -1))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda own: saved.append(own) or own, lambda own: own):
        costs = tdt_loss(tokens, *rest, duration_logits=durations, **TDT)
    assert saved[0].data_ptr() == logits.data_ptr()
    costs.sum().backward()
    wanted = torch.autograd.grad(tdt_loss(logits.requires_grad_(), *rest, **TDT).sum(), logits)[0]
    assert_close(torch.cat([tokens.grad, durations.grad], -1), wanted, 0)


def test_frozen_tokens_still_give_the_durations_a_gradient(device):
    logits, *rest = transducer_batch(device, classes=8)
    _, got = with_gradient(
        lambda x: tdt_loss(logits[..., :5].clone(), *rest, duration_logits=x, **TDT), logits[..., 5:].clone()
    )
    assert_close(got, with_gradient(tdt_loss, logits, *rest, **TDT)[1][..., 5:])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": [0, 1, 1]}, "durations: expected each one once, got 1 more than once"),
        ({"durations": [0, 1, -2]}, "durations: expected 0 to .*, got -2"),
        ({"durations": [0, 1.5]}, "durations: expected a list of whole numbers"),
        ({"durations": []}, "durations: expected a list"),
        ({"durations": range(8)}, "logits: expected the tokens and then 8 durations"),
        ({"durations": range(5), "blank": 0}, "label 3 is not a class from 0 to 2"),
        ({"blank": 5}, "blank: expected a class from 0 to 4"),
        ({"sigma": -1}, "sigma: expected a finite number"),
        ({"duration_logits": torch.zeros(3, 9, 5, 2)}, r"duration_logits: expected shape \(3, 9, 5, 3\)"),
    ],
)
def test_bad_arguments_are_named(dtype, options, message):
    logits, labels, *lengths = transducer_batch("cpu", classes=8)
    with pytest.raises(ValueError, match=message):
        tdt_loss(logits.to(dtype), labels.fill_(3), *lengths, **TDT | options)


def test_a_big_blank_is_no_label():
    logits, labels, *lengths = transducer_batch("cpu")
    with pytest.raises(ValueError, match="utterance 0, position 0: label 5 is a big blank"):
        rnnt_loss(logits, labels.fill_(5), *lengths, big_blank_durations=[2])


@pytest.mark.parametrize("options", VARIANTS)
def test_each_variant_agrees_with_float64_and_across_layouts(device, options):
    logits, labels, frames, counts = batch = transducer_batch(device)
    costs, gradient = with_gradient(rnnt_loss, *batch, reduction="none", **options)
    assert_close((costs, gradient), with_gradient(rnnt_loss, logits.double(), *batch[1:], reduction="none", **options))
    compact = packed(logits, frames, counts), concatenated(labels, counts), frames, counts
    assert_close(
        with_gradient(rnnt_loss, *compact, reduction="none", **options), (costs, packed(gradient, frames, counts)), 1e-6
    )
    assert (align(*batch, blank=-1, **options).path_scores <= -costs + 1e-5).all()


def test_an_utterance_without_a_path_does_not_fail_its_batch(device):
    logits, labels, frames, counts = transducer_batch(device)
    frames[1] = 3
    costs, gradient = with_gradient(rnnt_loss, logits, labels, frames, counts, topology="modified", reduction="none")
    assert costs.isfinite().tolist() == [True, False, True] and costs[1] == math.inf
    assert not gradient[1].any() and gradient[0].any()


def test_alignment_gives_each_tokens_frame_and_duration(device):
    logits = torch.zeros(1, 8, 3, 6, device=device)
    # A blank of 2 frames, label 0 for 3, label 1 for 0, and a blank of 3. The blank is class 2.
    for t, u, token, duration in [(0, 0, 2, 2), (2, 0, 0, 3), (5, 1, 1, 0), (5, 2, 2, 3)]:
        logits[0, t, u, [token, 3 + [3, 0, 2].index(duration)]] = 20
    found = tdt_align(logits, torch.tensor([[0, 1, 9]]), [8], [2], blank=2, durations=[3, 0, 2])
    assert (found.frames.tolist(), found.durations.tolist()) == ([[2, 5, -1]], [[3, 0, -1]])
    assert found.path_scores.item() == pytest.approx(0, abs=1e-5)


CASES = {"N": 2, "T": 9, "U": 4, "V": 9, "lengths": "speech", "dtype": "f32", "shrink_seconds": 0}


def test_our_function_passes_verify_at_the_strict_grade(device):
    result = rnntlab.verify(
        adapters.rnntlab_tdt, device=device, grade="strict", split_durations=[False, True], durations=[2, 0, 1], **CASES
    )
    assert result.ok, result


def test_verify_finds_that_transformers_gives_nan_without_duration_0(command):
    assert rnntlab.verify(adapters.transformers_tdt, device="cpu", durations=[0, 1, 2], **CASES).ok
    findings = rnntlab.verify(
        adapters.transformers_tdt, device="cpu", durations=[1, 2, 3], **CASES | {"shrink_seconds": 2}
    ).findings
    assert ("gradient", "NaN", "ordinary") in {(own.check, own.symptom, own.kind) for own in findings}
    assert command("verify", "--case", findings[0].saved_to, "--backend", "cpu-tdt").returncode == 0
