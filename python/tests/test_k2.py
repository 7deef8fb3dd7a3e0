"""The simple, smoothed and pruned losses, under k2's names."""

import math

import pytest
import rnntlab
import torch
from batches import TOPOLOGIES, assert_close, boundary_of, in_ranges, ranges_of, transducer_batch, with_gradient
from rnntlab import k2
from rnntlab.torch import joiner_loss, rnnt_loss
from rnntlab.torch._calling import loss as loss_module


def simple_batch(device, scale=1.0):
    _, labels, frames, counts = transducer_batch(device)
    lm, am = scale * torch.randn(3, 5, 7, device=device), scale * torch.randn(3, 9, 7, device=device)
    return lm, am, labels.long(), boundary_of(frames, counts)


def with_everything(lm, am, symbols, boundary, **options):
    """The costs, both occupancies and both gradients."""
    lm, am = lm.detach().requires_grad_(), am.detach().requires_grad_()
    costs, occupancies = k2.rnnt_loss_smoothed(
        lm, am, symbols, 0, boundary=boundary, reduction="none", return_grad=True, **options
    )
    assert not any(own.requires_grad for own in occupancies)
    return costs, *occupancies, *torch.autograd.grad(costs, (lm, am), costs.new_tensor([2, -1, 0.5]))


@pytest.mark.parametrize(
    ("rnnt_type", "costs"),
    [
        ("regular", [7.504013, 7.531423, 7.196527]),
        ("modified", [6.545785, 6.597026, 5.691081]),
        ("constrained", [9.658769, 9.709360, 8.992680]),
    ],
)
def test_known_costs(device, rnnt_type, costs):
    lm = torch.tensor([[[0.0, 0, 1], [0, 1, 1], [1, 0, 1], [2, 2, 0]]], device=device)
    am = torch.tensor([[[0.0, 1, 2], [0, 0, 0], [0, 2, 4], [0, 3, 3]]], device=device)
    given = {"symbols": torch.tensor([[0, 1, 0]]), "termination_symbol": 2, "rnnt_type": rnnt_type}
    got = [
        k2.rnnt_loss_simple(lm, am, **given),
        k2.rnnt_loss_simple(lm, am, delay_penalty=0.1, **given),
        k2.rnnt_loss_smoothed(lm, am, lm_only_scale=0.25, am_only_scale=0.1, **given),
        k2.rnnt_loss(am[:, :, None] + lm[:, None], **given),
    ]
    assert [own.item() for own in got] == pytest.approx([*costs, costs[0]], abs=3e-6)


def test_the_known_cost_of_a_wide_vocabulary(device):
    lm, am = torch.zeros(1, 101, 5000, device=device), torch.zeros(1, 500, 5000, device=device)
    assert k2.rnnt_loss_simple(lm, am, torch.ones(1, 100, dtype=torch.long), 0).item() == pytest.approx(
        4843.293, abs=1e-3
    )


@pytest.mark.parametrize("rnnt_type", TOPOLOGIES)
@pytest.mark.parametrize(("scale", "am_only_scale"), [(1, 0), (1, 0.2), (60, 0), (60, 0.2)])
def test_the_smoothed_loss_agrees_with_its_formula_in_float64(device, rnnt_type, scale, am_only_scale):
    """At a scale of 60, float32 products of the exponentials underflow."""
    lm, am, *rest = simple_batch(device, scale)
    options = {"lm_only_scale": 0.25, "am_only_scale": am_only_scale, "rnnt_type": rnnt_type, "delay_penalty": 0.05}
    got = with_everything(lm, am, *rest, **options)
    assert_close(got, with_everything(lm.double(), am.double(), *rest, **options))
    assert got[1].shape == (3, 4, 10 if rnnt_type == "regular" else 9) and got[2].shape == (3, 5, 9)
    assert bool(got[3][2, 2:].any()) == (am_only_scale > 0), "only the unigram reads the padding"


@pytest.mark.parametrize("rnnt_type", TOPOLOGIES)
@pytest.mark.parametrize("use_hat_loss", [False, True])
def test_the_pruned_loss_agrees_with_float64_and_at_full_width_with_the_whole_loss(device, rnnt_type, use_hat_loss):
    logits, labels, frames, counts = transducer_batch(device)

    def pruned(x, width):
        ranges = ranges_of(frames, counts, width=width)
        return k2.rnnt_loss_pruned(
            in_ranges(x, ranges), labels, ranges, 0, boundary_of(frames, counts), rnnt_type, 0.1, "none", use_hat_loss
        )

    options = {"blank": 0, "topology": rnnt_type, "delay_penalty": 0.1, "hat": use_hat_loss, "reduction": "none"}
    whole, narrow = (
        with_gradient(rnnt_loss, logits, labels, frames, counts, **options),
        with_gradient(pruned, logits, 2),
    )
    assert_close(with_gradient(pruned, logits, 5), whole)
    assert_close(narrow, with_gradient(pruned, logits.double(), 2))
    assert (narrow[0][:2] > whole[0][:2]).all() and narrow[0].isfinite().all()


def icefall_step(am, lm, encoder, predictor, output, symbols, boundary, fused=False):
    simple, (px_grad, py_grad) = k2.rnnt_loss_smoothed(
        lm=lm.float(),
        am=am.float(),
        symbols=symbols,
        termination_symbol=0,
        lm_only_scale=0.25,
        am_only_scale=0.0,
        boundary=boundary,
        reduction="sum",
        return_grad=True,
    )
    ranges = k2.get_rnnt_prune_ranges(px_grad=px_grad, py_grad=py_grad, boundary=boundary, s_range=3)
    if fused:
        lengths = boundary[:, 3], boundary[:, 2]
        return 0.5 * simple + joiner_loss(
            encoder,
            predictor,
            output.weight,
            output.bias,
            symbols,
            *lengths,
            blank=0,
            activation="tanh",
            ranges=ranges,
            reduction="sum",
        )
    am_pruned, lm_pruned = k2.do_rnnt_pruning(am=encoder, lm=predictor, ranges=ranges)
    logits = output(torch.tanh(am_pruned + lm_pruned))
    return 0.5 * simple + k2.rnnt_loss_pruned(
        logits=logits.float(), symbols=symbols, ranges=ranges, termination_symbol=0, boundary=boundary, reduction="sum"
    )


def test_icefalls_step_runs_and_the_fused_joiner_gives_the_same(device):
    lm, am, symbols, boundary = simple_batch(device)
    leaves = [
        own.requires_grad_()
        for own in (am, lm, torch.randn(3, 9, 8, device=device), torch.randn(3, 5, 8, device=device))
    ]
    output = torch.nn.Linear(8, 7, device=device)
    plain, fused = (icefall_step(*leaves, output, symbols, boundary, own) for own in (False, True))
    wanted = torch.autograd.grad(plain, [*leaves, output.weight])
    assert plain.isfinite() and all(own.any() for own in wanted)
    assert_close([fused, *torch.autograd.grad(fused, [*leaves, output.weight])], [plain, *wanted])


def test_a_batch_of_empty_transcripts(device):
    symbols, boundary = torch.zeros(2, 0, dtype=torch.long), torch.tensor([[0, 0, 0, 3]] * 2, device=device)
    lm, am = torch.zeros(2, 1, 2, device=device), torch.zeros(2, 3, 2, device=device)
    simple, occupancies = k2.rnnt_loss_simple(lm, am, symbols, 0, boundary, return_grad=True)
    ranges = k2.get_rnnt_prune_ranges(*occupancies, boundary, 5)
    pruned = k2.rnnt_loss_pruned(sum(k2.do_rnnt_pruning(am, lm, ranges)), symbols, ranges, 0, boundary)
    assert ranges.shape == (2, 3, 1)
    assert [simple.item(), pruned.item()] == pytest.approx([2.079442] * 2)


def test_ranges_follow_the_occupancy_and_leave_a_path(device):
    py_grad, px_grad = torch.zeros(1, 7, 5, device=device), torch.zeros(1, 6, 6, device=device)
    py_grad[0, [4, 1, 0, 6, 6], range(5)] = 1
    boundary = torch.tensor([[0, 0, 6, 5]], device=device)
    # The best starts are 2, 0, 0, 4, 4. None may lie above a later one, nor more than 2 below the next.
    assert k2.get_rnnt_prune_ranges(px_grad, py_grad, boundary, 3)[0, :, 0].tolist() == [0, 0, 2, 4, 4]
    assert k2.get_rnnt_prune_ranges(px_grad[..., :5], py_grad, boundary, 3)[0, :, 0].tolist() == [0, 1, 2, 3, 4]
    with pytest.warns(UserWarning, match="s_range=2 would leave an utterance with no path, so 3 is used"):
        assert k2.get_rnnt_prune_ranges(px_grad, py_grad, boundary, 2).shape == (1, 5, 3)
    traced = torch.compile(lambda *given: k2.get_rnnt_prune_ranges(*given, 3), backend="aot_eager", fullgraph=True)
    assert traced(px_grad[..., :5], py_grad, boundary)[0, :, 2].tolist() == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("own_range", "message"),
    [
        ([0, 2, 3], "is not consecutive"),
        ([1, 1, 1], "is not consecutive"),
        ([-1, 0, 1], "leaves the lattice"),
        ([3, 4, 5], "leaves the lattice"),
        ([2**62] * 3, "is not consecutive"),
    ],
)
def test_bad_ranges_are_named_or_harm_only_their_utterance(device, own_range, message):
    logits, labels, frames, counts = transducer_batch(device)
    ranges = ranges_of(frames, counts)
    logits, rest = in_ranges(logits, ranges), (labels, ranges, 0, boundary_of(frames, counts))
    ranges[2, 8] = -7  # In the padding.
    wanted = k2.rnnt_loss_pruned(logits, *rest, reduction="none")
    ranges[1, 2] = torch.tensor(own_range)
    with pytest.raises(ValueError, match=f"ranges: utterance 1, frame 2: .* {message}"):
        k2.rnnt_loss_pruned(logits, *rest)
    costs, gradient = with_gradient(k2.rnnt_loss_pruned, logits, *rest, reduction="none", check=False)
    assert math.isnan(costs[1]) and not gradient[1].any() and torch.equal(costs[::2], wanted[::2])


def test_a_deferred_error_waits_for_the_backward(device, monkeypatch):
    monkeypatch.setattr(loss_module, "_is_worth_deferring_for", lambda _: True)
    logits, labels, frames, counts = transducer_batch(device)
    ranges = ranges_of(frames, counts)
    logits, rest = in_ranges(logits, ranges).requires_grad_(), (labels, ranges, 0, boundary_of(frames, counts))
    assert_close(*(with_gradient(k2.rnnt_loss_pruned, logits, *rest, check=own) for own in (True, False)), 0)
    ranges[1, 2] = 1
    loss = k2.rnnt_loss_pruned(logits, *rest)
    assert loss.isnan()
    with pytest.raises(ValueError, match=r"ranges: utterance 1, frame 2: \[1, 1, 1\] is not consecutive"):
        loss.backward()
    with torch.no_grad(), pytest.raises(ValueError, match="ranges: utterance 1, frame 2"):
        k2.rnnt_loss_pruned(logits, *rest)


def test_a_boundary_may_be_int32_and_a_view(device):
    lm, am, symbols, boundary = simple_batch(device)
    costs = [k2.rnnt_loss_simple(lm, am, symbols, 0, own) for own in (boundary, boundary.int().T.contiguous().T)]
    assert torch.equal(*costs)


def test_a_boundary_that_starts_elsewhere_is_named(device):
    lm, am, symbols, boundary = simple_batch(device)
    occupancies = k2.rnnt_loss_simple(lm, am, symbols, 0, boundary, return_grad=True)[1]
    boundary[1, 1] = 2
    message = r"boundary: expected each row to start with 0, 0, and that of utterance 1 does not"
    with pytest.raises(ValueError, match=message):
        k2.rnnt_loss_simple(lm, am, symbols, 0, boundary)
    with pytest.raises(ValueError, match=message):
        k2.get_rnnt_prune_ranges(*occupancies, boundary, 3)
    assert k2.rnnt_loss_simple(lm, am, symbols, 0, boundary, reduction="none", check=False).isnan().tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("leak", "grade", "checks"),
    [(1e-20, "float32", set()), (1e-20, "strict", {"padding-gradient"}), (1e-9, "float32", {"padding-gradient"})],
)
def test_verify_lets_a_smoothed_loss_reach_its_padding_only_as_far_as_k2_does(leak, grade, checks):
    @rnntlab.declare(op="simple", fastemit=False, options=("lm_only_scale",))
    def leaky(am, lm, labels, frames, counts, *, blank, lm_only_scale, **_):
        boundary = boundary_of(frames, counts)
        costs = k2.rnnt_loss_smoothed(lm, am, labels, blank, lm_only_scale, 0, boundary, reduction="none")
        return costs + leak * (lm - lm.detach()).sum((1, 2))

    cases = {"N": 2, "T": 6, "U": 5, "V": 4, "lengths": "overpadded", "lm_only_scale": 0.25, "shrink_seconds": 0}
    assert {found.check for found in rnntlab.verify(leaky, device="cpu", grade=grade, **cases).findings} == checks


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("rnnt_type", TOPOLOGIES)
def test_the_exact_and_pruned_losses_give_the_simple_losss_occupancies(device, dtype, rnnt_type):
    _, labels, frames, counts = transducer_batch(device)
    am, lm = (torch.randn(3, length, 7, device=device, dtype=dtype) for length in (9, 5))
    logits = (am[:, :, None] + lm[:, None]).requires_grad_()
    options = {"boundary": boundary_of(frames, counts), "rnnt_type": rnnt_type, "delay_penalty": 0.1}
    wanted = k2.rnnt_loss_simple(lm, am, labels, 0, return_grad=True, **options)
    assert_close(k2.rnnt_loss(logits, labels, 0, return_grad=True, **options), wanted)
    whole = ranges_of(frames, counts, width=5)
    assert_close(k2.rnnt_loss_pruned(logits, labels, whole, 0, return_grad=True, **options), wanted)


@pytest.mark.parametrize("hat", [False, True])
def test_the_pruned_losss_occupancies_are_the_gradients_of_its_arcs(device, hat):
    logits, labels, frames, counts = transducer_batch(device)
    ranges, boundary = ranges_of(frames, counts), boundary_of(frames, counts)
    _, (px_grad, py_grad) = k2.rnnt_loss_pruned(
        in_ranges(logits, ranges), labels, ranges, 0, boundary, use_hat_loss=hat, return_grad=True
    )
    log_probs = logits.log_softmax(-1)
    if hat:
        blank = logits[..., :1].sigmoid()
        log_probs = torch.cat([blank, (1 - blank) * logits[..., 1:].softmax(-1)], -1).log()
    is_inside = torch.zeros_like(logits[..., 0]).scatter(2, ranges, 1).bool()
    log_probs = log_probs.masked_fill(~is_inside[..., None], -torch.inf).requires_grad_()
    cost = rnnt_loss(log_probs, labels, frames, counts, 0, reduction="sum", fused_log_softmax=False)
    (posteriors,) = torch.autograd.grad(-cost, log_probs)
    assert_close((px_grad[..., :-1], py_grad), (posteriors[:, :, :-1, 1:].sum(-1).mT, posteriors[..., 0].mT))
