"""`linear_ctc_loss`, against PyTorch's own layer and loss in float64."""

import math

import pytest
import torch
import torch.nn.functional as F
from batches import assert_close, concatenated, ctc_batch, results_of
from rnntlab import _losses
from rnntlab.torch import LinearCTCLoss, linear_ctc_loss
from rnntlab.torch._ops import linear_ctc


def head_batch(device, dtype=torch.float32, hidden_size=5, classes=7, frames=12):
    shapes = (frames, 3, hidden_size), (classes, hidden_size), (classes,)
    floats = [(0.5 * torch.randn(shape, device=device)).to(dtype).requires_grad_() for shape in shapes]
    return floats, ctc_batch(device, frames)[1:]


def plain_loss(hidden, weight, bias, labels, *rest, **options):
    logits = F.linear(hidden.double(), weight.double(), None if bias is None else bias.double())
    return F.ctc_loss(logits.log_softmax(-1), labels.long(), *rest, **options)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize(("hidden_size", "classes"), [(5, 7), (136, 1025)])
def test_it_is_pytorchs_layer_and_loss(device, reduction, hidden_size, classes):
    floats, transcripts = head_batch(device, hidden_size=hidden_size, classes=classes)
    wanted = results_of(plain_loss, floats, *transcripts, blank=6, reduction=reduction)
    assert_close(results_of(linear_ctc_loss, floats, *transcripts, 6, reduction), wanted, 1e-4)
    assert_close(results_of(LinearCTCLoss(6, reduction), floats, *transcripts), wanted, 1e-4)


def test_every_form_of_the_arguments_gives_the_same(device):
    (hidden, weight, bias), (labels, frames, counts) = head_batch(device)
    wanted = results_of(linear_ctc_loss, (hidden, weight, bias), labels, frames, counts)
    for order in ((1, 0, 2), (1, 2, 0), (2, 0, 1)):
        strided = hidden.permute(order).contiguous().permute(torch.tensor(order).argsort().tolist())
        got = results_of(
            linear_ctc_loss,
            (strided, weight.T.contiguous().T, bias),
            concatenated(labels, counts),
            frames.tolist(),
            counts.cpu(),
        )
        assert_close(got, wanted, 1e-6)
    alone = (hidden[:, 0], weight, None), labels[0, :3], frames[0], counts[0]
    assert_close(
        results_of(linear_ctc_loss, *alone, reduction="none"), results_of(plain_loss, *alone, reduction="none")
    )


@pytest.mark.parametrize("frozen", [(0,), (1, 2), (0, 1), (0, 2)])
def test_a_frozen_input_leaves_the_other_gradients_as_they_were(device, frozen):
    floats, transcripts = head_batch(device)
    cost, *gradients = results_of(linear_ctc_loss, floats, *transcripts)
    got = results_of(
        linear_ctc_loss, [own.detach() if i in frozen else own for i, own in enumerate(floats)], *transcripts
    )
    assert_close(got, (cost, *(own for i, own in enumerate(gradients) if i not in frozen)), 0)


def test_under_autocast_float32_parameters_get_float32_gradients(device):
    floats, transcripts = head_batch(device)
    with torch.autocast(device, torch.bfloat16):
        got = results_of(linear_ctc_loss, floats, *transcripts)
    assert {own.dtype for own in got} == {torch.float32}
    rounded = [floats[0].bfloat16().float(), floats[1].bfloat16().float(), floats[2]]
    assert_close(got[0], plain_loss(*rounded, *transcripts))
    assert_close(got, results_of(plain_loss, floats, *transcripts), 2e-2)


def test_a_small_cost_does_not_cancel(device):
    """The normalisers add up to 40,000, where float32 has a step of 0.004."""
    frames, margin = 400, math.log(400 / 6.4e-4)
    floats = torch.ones(frames, 1, 1), torch.tensor([[100.0], [100 - margin]]), None
    floats = [own if own is None else own.to(device) for own in floats]
    cost = linear_ctc_loss(*floats, torch.zeros(1, 0, dtype=torch.int32), [frames], [0], reduction="sum")
    assert float(cost) == pytest.approx(6.4e-4, rel=0.03)


def test_a_loss_scale_keeps_what_float16_would_flush(device):
    hidden, weight = (
        torch.ones(4, 1, 8, device=device).half(),
        torch.zeros(300, 8, device=device).half().requires_grad_(),
    )
    bias = torch.zeros(300, device=device).index_fill(0, torch.tensor(0, device=device), 20).half()
    arguments = hidden, weight, bias, torch.zeros(1, 0, dtype=torch.int32), [4], [0]
    (gradient,) = torch.autograd.grad(2**16 * linear_ctc_loss(*arguments), weight)
    assert_close(gradient[1:] / (2**16 * 4 * math.exp(-20)), torch.ones(299, 8), 1e-2)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_an_utterance_with_no_path_has_no_gradient(device, zero_infinity):
    floats, (labels, frames, counts) = head_batch(device)
    frames[1] = 3
    with torch.no_grad():
        floats[2] += 100
    got = results_of(linear_ctc_loss, floats, labels, frames, counts, reduction="none", zero_infinity=zero_infinity)
    assert got[0][1] == (0 if zero_infinity else math.inf)
    assert_close(
        got[1:], results_of(plain_loss, floats, labels, frames, counts, reduction="none", zero_infinity=True)[1:], 1e-4
    )


def test_an_overflow_shows_and_padding_does_not(device):
    floats, transcripts = head_batch(device, torch.float16)
    wanted = results_of(linear_ctc_loss, floats, *transcripts, reduction="none")
    with torch.no_grad():
        floats[0][5:, 2] = math.nan
    assert_close(results_of(linear_ctc_loss, floats, *transcripts, reduction="none"), wanted, 0)
    with torch.no_grad():
        floats[0][1, 1, 0] = math.inf
    costs, hidden, weight, bias = results_of(
        linear_ctc_loss, floats, *transcripts, reduction="none", zero_infinity=True
    )
    assert costs.isnan().tolist() == [False, True, False]
    assert hidden[:, 0].isfinite().all() and hidden[:9, 1].isnan().all() and weight.isnan().all() and bias.isnan().all()


@pytest.mark.parametrize("logits_mib", [0.0, 0.3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_second_backward_has_the_same_bits(device, dtype, logits_mib):
    """The first one overwrites what the forward kept."""
    floats, (labels, frames, counts) = head_batch(device, dtype, classes=900, frames=300)
    transcripts = {"labels": labels, "frame_lengths": frames, "label_lengths": counts}
    (costs,) = linear_ctc.loss.costs(linear_ctc.batch_of(*floats, transcripts, 0, logits_mib=logits_mib), True)
    first, second = (torch.autograd.grad(costs.sum(), floats, retain_graph=True) for _ in range(2))
    assert_close(first, second, 0)
    assert_close(costs, linear_ctc_loss(*floats, labels, frames, counts, reduction="none"), 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden": torch.zeros(3, 12, 5)}, r"hidden: expected shape \(T, N, H\) with N = 3.*transposed"),
        ({"hidden": torch.zeros(12, 3, 5, 1)}, r"hidden: expected shape \(T, N, H\)"),
        ({"hidden": torch.zeros(12, 3, 5).double()}, "hidden: expected float32, float16 or bfloat16"),
        ({"weight": torch.zeros(5, 7)}, r"weight: expected shape \(V, H\) with H = 5"),
        ({"weight": torch.zeros(7, 5).half()}, "weight: expected float32"),
        ({"bias": torch.zeros(6)}, r"bias: expected shape \(V\) with V = 7"),
        ({"blank": 7}, "blank: expected a class from 0 to 6"),
        ({"blank": 1}, "utterance 0"),
        ({"input_lengths": [13, 9, 5]}, "utterance 0"),
        ({"reduction": "average"}, "reduction"),
    ],
)
def test_bad_arguments_are_named(change, message):
    floats, transcripts = head_batch("cpu")
    names = "hidden", "weight", "bias", "targets", "input_lengths", "target_lengths"
    with pytest.raises(_losses.InputError, match=message):
        linear_ctc_loss(**dict(zip(names, (*floats, *transcripts), strict=True)) | change)
