"""The joiner at the two ends of training: states that overflow, and a model that is nearly certain."""

import math

import plain
import pytest
import torch
from batches import joiner_batch
from rnntlab.torch import joiner_loss
from rnntlab.torch._ops.joiner import ACTIVATIONS

TYPES = [torch.float32, torch.float16, torch.bfloat16]


def with_gradients(loss, floats, *rest, scale=1, **options):
    floats = [own.detach().requires_grad_() for own in floats]
    costs = loss(*floats, *rest, blank=0, **options)
    return costs.detach(), [own.double() / scale for own in torch.autograd.grad(costs.sum() * scale, floats)]


def ours(*arguments, **options):
    return joiner_loss(*arguments, reduction="none", **options)


def spoken_model(device, dtype, margin, frames=24, labels=5):
    """Every fourth frame says a label, and the frame after it says it half as clearly. The last unit means nothing."""
    targets = torch.arange(1, labels + 1)[None]
    units = torch.eye(labels + 2)
    encoder = torch.zeros(1, frames, labels + 2)
    encoder[0, 1 : 4 * labels : 4], encoder[0, 2 : 4 * labels : 4] = units[1:-1], units[1:-1] / 2
    predictor = units[torch.nn.functional.pad(targets, (0, 1))] - 1
    encoder[..., -1], predictor[..., -1] = 0.25, 0.25
    weight, bias = 2 * margin * units, -margin * (1 - units[0])
    weight[:, -1], weight[-1, -1] = -0.5, 0.5
    return [own.to(device, dtype) for own in (encoder, predictor, weight, bias)], targets, [frames], [labels]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_overflow_gives_nan_wherever_the_plain_joiner_does(device, dtype, activation):
    outcomes = set()
    for tensor, row in [(0, 0), (0, 13), (1, 2), (1, 5), (2, 6)]:
        for value in (math.inf, -math.inf, math.nan):
            floats, *rest = spoken_model(device, dtype, 8)
            floats[tensor][..., row, -1] = value
            wanted = plain.joiner_loss(*(own.double().cpu() for own in floats), *rest, blank=0, activation=activation)
            costs, gradients = with_gradients(ours, floats, *rest, activation=activation, zero_infinity=True)
            outcomes.add(bool(wanted.isnan()))
            assert costs.isnan().item() == wanted.isnan().item(), (tensor, row, value)
            assert not wanted.isnan() or all(own.isnan().any() for own in gradients)
    assert True in outcomes and (False in outcomes or activation not in ("relu", "tanh", "sigmoid"))


@pytest.mark.parametrize("weights", [[-1, -1, 1], [-1] * 3, [-1] * 128])
def test_an_infinite_hidden_value_is_no_mask(device, weights):
    weight = torch.tensor(weights, device=device).float()[:, None]
    floats = torch.zeros(1, 1, 1), torch.tensor([[[0], [math.inf]]]), weight, torch.zeros(len(weights))
    costs, gradients = with_gradients(ours, [own.to(device) for own in floats], [[1]], [1], [1], activation="relu")
    assert costs.isnan() and all(own.isnan().any() for own in gradients)


def test_a_sum_that_overflows_float16_in_one_unlikely_cell_is_seen(device):
    floats, *rest = spoken_model(device, torch.float16, 8)
    floats[2][:, -1] *= 1e-4
    floats[0][0, 22, -1] = floats[1][0, 0, -1] = 40000
    assert ours(*floats, *rest, blank=0, activation="relu").isnan()


def test_a_rival_path_below_the_tolerance_keeps_its_gradient(device):
    floats = [[[0.0], [-10.5]]], [[[10.5], [-10.5]]], [[0.0], [1.0]], [0.0, 0.0]
    floats = [torch.tensor(own, device=device).bfloat16() for own in floats]
    _, (by_encoder, *_) = with_gradients(ours, floats, [[1]], [2], [1], activation="identity")
    assert by_encoder[0, 1].item() == pytest.approx(-6.88e-6, rel=0.01)


@pytest.mark.parametrize(("dtype", "error"), list(zip(TYPES, [2e-5, 2e-3, 2e-2], strict=True)))
@pytest.mark.parametrize("margin", [6, 11, 14])
@pytest.mark.parametrize("options", [{}, {"sigma": 0.5}, {"delay_penalty": 0.2}, {"topology": "modified"}])
def test_gradients_stay_relatively_accurate_as_the_cost_falls(device, dtype, error, margin, options):
    floats, *rest = spoken_model(device, dtype, margin)
    counts = torch.zeros(3, device=device)
    _, got = with_gradients(ours, floats, *rest, scale=1024, activation="relu", cell_counts=counts, **options)
    _, wanted = with_gradients(
        plain.joiner_loss, [own.double().cpu() for own in floats], *rest, activation="relu", **options
    )
    for own, exact in zip(got, wanted, strict=True):
        assert (own.cpu() - exact).norm() < error * exact.norm()
    assert counts[2] < counts[0] or margin == 6


@pytest.mark.parametrize(("first", "second"), [(30, 16), (30, 5), (1000, 984), (-20, -38)])
@pytest.mark.parametrize("classes", [2, 300])
def test_a_class_that_is_nearly_certain_keeps_its_gradient(device, first, second, classes):
    bias = torch.tensor([first, second] + [-math.inf] * (classes - 2), device=device).float()
    zeros = torch.zeros(1, 1, 1, device=device)
    floats = zeros, zeros, torch.zeros(classes, 1, device=device), bias
    _, (*_, by_bias) = with_gradients(ours, floats, [[]], [1], [0], activation="relu")
    doubt = 1 / (1 + math.exp(first - second))
    assert by_bias[:2].tolist() == pytest.approx([-doubt, doubt], rel=3e-4, abs=0)


def test_the_backward_follows_the_forwards_tf32_setting(gpu, request):
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    *floats, labels, frames, counts = joiner_batch(gpu)
    floats = [own.requires_grad_() for own in floats]

    def gradients(in_forward, in_backward, loss=joiner_loss):
        torch.backends.cuda.matmul.allow_tf32 = in_forward
        cost = loss(*floats, labels, frames, counts, blank=0, activation="tanh")
        torch.backends.cuda.matmul.allow_tf32 = in_backward
        return torch.cat([own.flatten() for own in torch.autograd.grad(cost, floats)])

    assert not gradients(True, True).equal(gradients(False, False))
    for loss in (joiner_loss, torch.compile(joiner_loss, backend="aot_eager")):
        assert gradients(True, False, loss).equal(gradients(True, True, loss))
        assert gradients(False, True, loss).equal(gradients(False, False, loss))
