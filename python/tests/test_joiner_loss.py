import pytest
import torch
from batches import (
    assert_close,
    boundary_of,
    in_ranges,
    joiner_batch,
    ranges_of,
    results_of,
    transducer_batch,
    unfused_loss,
)
from rnntlab import k2
from rnntlab.torch import JoinerLoss, joiner_loss, rnnt_loss, tdt_loss
from rnntlab.torch._ops import joiner


def with_gradients(loss, *batch, **options):
    inputs = [own.detach().requires_grad_() for own in batch[:4]]
    return results_of(loss, inputs, *batch[4:], reduction="none", **{"blank": 0, "activation": "tanh", **options})


def in_float64(*batch, **options):
    return with_gradients(unfused_loss, *(own.double() for own in batch[:4]), *batch[4:], **options)


@pytest.mark.parametrize("activation", joiner.ACTIVATIONS)
def test_agrees_with_the_unfused_loss(device, activation):
    batch = joiner_batch(device)
    options = {"activation": activation, "blank": -1, "fastemit_lambda": 0.3, "clamp": 0.4}
    assert_close(with_gradients(joiner_loss, *batch, **options), in_float64(*batch, **options))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 4e-3), (torch.bfloat16, 3e-2)])
def test_half_precision(device, dtype, tolerance):
    batch = joiner_batch(device, dtype)
    costs, *gradients = with_gradients(joiner_loss, *batch)
    assert costs.dtype == torch.float32 and {own.dtype for own in gradients} == {dtype}
    assert_close((costs, *gradients), in_float64(*batch), tolerance)


def test_under_autocast_float32_parameters_get_float32_gradients(device):
    batch = joiner_batch(device)
    with torch.autocast(device, torch.bfloat16):
        got = with_gradients(joiner_loss, *batch)
    assert_close(got, in_float64(*batch), 5e-2)
    assert not got[0].equal(with_gradients(joiner_loss, *batch)[0])
    assert all(not own.equal(own.bfloat16().float()) for own in got[3:])


def test_takes_no_bias_and_frozen_inputs(device):
    encoder, predictor, weight, bias, *rest = joiner_batch(device)
    wanted = in_float64(encoder, predictor, weight, 0 * bias, *rest)

    def loss(predictor):
        return joiner_loss(encoder, predictor, weight, None, *rest, blank=0, activation="tanh", reduction="none")

    weights = torch.linspace(-1, 2, 3, device=device)
    assert_close(torch.func.vjp(loss, predictor)[1](weights)[0], wanted[2])
    assert_close(torch.autograd.grad(loss(predictor.requires_grad_()), predictor, weights)[0], wanted[2])


def test_a_peaked_model_needs_few_cells_and_no_tolerance_needs_all(device):
    frames, labels = 120, torch.arange(30, device=device)[None] % 5 + 1
    # Each fourth frame says the next label, and the predictor lets through only the label that is due.
    said = torch.zeros(1, frames, dtype=torch.long, device=device)
    said[:, ::4] = labels
    one_hot = torch.eye(6, device=device)
    predictor = one_hot[torch.nn.functional.pad(labels, (0, 1))] - 1
    predictor[..., 0] = 0.5
    batch = one_hot[said], predictor, 20 * one_hot, torch.zeros(6, device=device), labels, [frames], [30]
    counts = torch.zeros(2, 3, dtype=torch.long, device=device)
    bounded = with_gradients(joiner_loss, *batch, activation="relu", tolerance=1e-4, cell_counts=counts[0])
    whole = with_gradients(joiner_loss, *batch, activation="relu", tolerance=0, cell_counts=counts[1])
    assert counts[1].tolist() == [frames * 31] * 3
    assert counts[0, 0] == frames * 31 and 0 < counts[0, 2] <= counts[0, 1] < frames * 31 / 3
    assert_close(bounded, whole, 5e-3)
    assert -1e-6 <= whole[0] - bounded[0] <= 1e-4


def test_dropout_follows_the_seed_and_the_modules_mode(device):
    batch = joiner_batch(device)
    module = JoinerLoss(blank=0, activation="tanh", dropout=0.5)
    torch.manual_seed(1)
    first, second = module(*batch), module(*batch)
    torch.manual_seed(1)
    assert module(*batch) == first != second
    assert module.eval()(*batch) == joiner_loss(*batch, blank=0, activation="tanh")


def test_checkpointing_draws_the_same_dropout_again(device):
    def checkpointed(*batch, **options):
        return torch.utils.checkpoint.checkpoint(joiner_loss, *batch, use_reentrant=False, **options)

    batch = joiner_batch(device)
    results = []
    for loss in (joiner_loss, checkpointed):
        torch.manual_seed(1)
        results.append(with_gradients(loss, *batch, dropout=0.3))
    assert_close(*results, 0)


def test_nan_in_a_used_input_reaches_the_cost_and_in_padding_does_not(device):
    encoder, *rest = joiner_batch(device)
    encoder[0, 3, 1] = encoder[1, 8] = torch.nan
    costs = joiner_loss(encoder, *rest, blank=0, activation="relu", reduction="none")
    assert costs.isnan().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, lambda own: own[0], r"encoder: expected shape \(N, T, H\)"),
        (1, lambda own: own[..., 1:], r"predictor: expected shape \(N, U, H\) with N = 3, H = 12, got \(3, 5, 11\)"),
        (2, lambda own: own.T, r"weight: expected shape \(V, H\) with H = 12"),
        (2, lambda own: own.half(), "weight: expected float32"),
        (3, lambda own: own[1:], r"bias: expected shape \(V\) with V = 7"),
        (4, lambda own: own + 7, "utterance 0, position 0: label"),
        (5, lambda own: own + 1, "utterance 0 has 10 frames"),
    ],
)
def test_an_argument_that_does_not_fit_is_named(device, index, change, message):
    batch = list(joiner_batch(device))
    batch[index] = change(batch[index])
    with pytest.raises(ValueError, match=message):
        joiner_loss(*batch, blank=0, activation="relu")


@pytest.mark.parametrize("options", [{"activation": "swish"}, {"dropout": 1}, {"tolerance": -1}, {"blank": 7}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        joiner_loss(*joiner_batch("cpu"), **{"blank": 0, "activation": "relu", **options})


@pytest.mark.parametrize(("classes", "activation"), [(100, "relu"), (200, "tanh"), (700, "relu")])
def test_a_batch_too_large_for_its_hidden_rows_gives_each_utterance_its_own_bits(gpu, classes, activation):
    """A GPU's forward then keeps those rows in rings."""
    torch.manual_seed(0)
    utterances, frames, columns, hidden_size = 24, 300, 80, 512
    shapes = (utterances, frames, hidden_size), (utterances, columns, hidden_size), (classes, hidden_size)
    encoder, predictor, weight = (torch.randn(shape, device=gpu, dtype=torch.bfloat16) / 4 for shape in shapes)
    labels = torch.randint(1, classes, (utterances, columns - 1), device=gpu)
    lengths = frames - torch.arange(utterances), columns - 1 - torch.arange(utterances) % 5

    def costs(part):
        rest = labels[part], lengths[0][part], lengths[1][part]
        options = {"blank": 0, "activation": activation, "tolerance": 0, "reduction": "none"}
        return joiner_loss(encoder[part], predictor[part], weight, None, *rest, **options)

    assert torch.equal(costs(slice(None)), torch.cat([costs(slice(n, n + 1)) for n in range(utterances)]))


@pytest.mark.parametrize("name", ["tdt", "constrained", "ranges"])
@pytest.mark.parametrize("sharpness", [1, 8])
def test_the_joiner_gives_what_its_logits_would(device, name, sharpness):
    encoder, predictor, weight, bias, *_ = joiner_batch(device)
    _, *rest = transducer_batch(device)
    floats = [own.requires_grad_() for own in (encoder, predictor, sharpness * weight, bias)]
    logits = torch.nn.functional.linear(
        (encoder[:, :, None] + predictor[:, None]).tanh().double(), *(own.double() for own in floats[2:])
    )
    ranges = ranges_of(*rest[1:]) if name == "ranges" else None
    options = {
        "tdt": {"durations": [2, 0, 1], "sigma": 0.05},
        "constrained": {"topology": "constrained", "delay_penalty": 0.1},
    }.get(name, {})
    if ranges is None:
        wanted = (tdt_loss if name == "tdt" else rnnt_loss)(logits, *rest, blank=0, **options)
    else:
        wanted = k2.rnnt_loss_pruned(in_ranges(logits, ranges), rest[0], ranges, 0, boundary_of(*rest[1:]))
    counts = torch.zeros(3, device=device)
    got = JoinerLoss(blank=0, activation="tanh", **options)(*floats, *rest, ranges=ranges, cell_counts=counts)
    assert_close([got, *torch.autograd.grad(got, floats)], [wanted, *torch.autograd.grad(wanted, floats)], 2e-4)
    assert ranges is None or counts[1] <= 3 * rest[1].sum() < counts[0]


def test_the_joiner_names_a_bad_range(device):
    *floats, labels, frames, counts = joiner_batch(device)
    ranges = ranges_of(frames, counts)
    ranges[2, 1, 2] += 1
    call = (*floats, labels, frames, counts)
    with pytest.raises(ValueError, match=r"ranges: utterance 2, frame 1: \[0, 1, 3\] is not consecutive"):
        joiner_loss(*call, blank=0, activation="relu", ranges=ranges)
    costs = joiner_loss(*call, blank=0, activation="relu", ranges=ranges, check=False, reduction="none")
    assert costs.isnan().tolist() == [False, False, True]
