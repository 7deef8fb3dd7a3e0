"""What fuses and what does not. Either way, the values and the gradients are those of the model as it was."""

import contextlib
import copy
import random

import pytest
import rnntlab.nemo
import rnntlab.warp_rnnt
import rnntlab.warprnnt_pytorch
import torch
import torch.nn.functional as F
from batches import assert_close, boundary_of, ranges_of
from joiners import CLASSES, HIDDEN, Joiner, assert_same, plain_loss, results_of, transcripts
from rnntlab import k2
from rnntlab.torch import count_fused_losses, defer_logits, rnnt_loss, tdt_loss
from torch.nn import LayerNorm, Linear


def layers():
    return {
        "square": Linear(HIDDEN, HIDDEN),
        "down": Linear(HIDDEN, 2, bias=False),
        "up": Linear(2, CLASSES, bias=False),
        "after": Linear(CLASSES, CLASSES),
        "norm": LayerNorm(HIDDEN),
    }


def after_ignoring(change):
    def body(x):
        change(x)
        return x

    return body


def with_adapter(joiner, hidden):
    logits = joiner.head(hidden)
    logits += joiner.up(joiner.down(hidden)) * 0.5
    return logits


ACTIVATIONS = [
    *(torch.relu, torch.tanh, torch.sigmoid, F.gelu, F.silu, F.leaky_relu, torch.nn.ReLU(inplace=True)),
    *(lambda x: x, lambda x: x * x.sigmoid(), lambda x: F.leaky_relu(x, 0.01, inplace=True)),
    after_ignoring(torch.Tensor.relu_),
    after_ignoring(torch.tanh_),
]
OTHER_ACTIVATIONS = [
    *(lambda x: F.leaky_relu(x, 0.2), lambda x: F.gelu(x, approximate="tanh"), F.hardtanh, lambda x: x.relu().tanh()),
    *(lambda x: x * x.tanh(), lambda x: x + x, lambda x: x.double().tanh().float(), lambda x: (2 * x).relu()),
    after_ignoring(lambda x: x[..., :3].relu_()),
    after_ignoring(lambda x: x[:, 1:].mul_(2)),
]
ON_LOGITS = [
    *(lambda x: x / 2, lambda x: 1.5 * x, lambda x: x.mul(-1), lambda x: x.float().contiguous().squeeze(1)),
    *(lambda x: x.log_softmax(-1), lambda x: F.log_softmax(x / 3, dim=3), lambda x: x + x, lambda x: x.to(x.device)),
    *(lambda x: x[:], lambda x: x.narrow(dim=1, start=0, length=torch.tensor(9)), lambda x: F.dropout(x, 0.5, False)),
    after_ignoring(lambda x: x.div_(2)),
]
OTHERS_ON_LOGITS = [
    *(lambda x: x.log_softmax(2), lambda x: x.log_softmax(-1) * 2, lambda x: x.clamp(-1, 1), lambda x: x.flip(3)),
    *(lambda x: torch.add(x, x, alpha=2), lambda x: x.div(2, rounding_mode="trunc") + x, lambda x: x[[1, 0, 2]]),
    *(lambda x: x + x.log_softmax(-1), lambda x: x.to(copy=True), lambda x: x * x, lambda x: x.detach() + x),
    after_ignoring(lambda x: x[..., 0].sub_(1)),
    after_ignoring(lambda x: x.__setitem__((..., 5), -3)),
]


@pytest.mark.parametrize("activation", [*ACTIVATIONS, *OTHER_ACTIVATIONS])
def test_an_activation(device, activation):
    assert_same(Joiner(lambda own, x: own.head(activation(x))).to(device), fuses=activation in ACTIVATIONS)


@pytest.mark.parametrize("change", [*ON_LOGITS, *OTHERS_ON_LOGITS])
def test_a_change_to_the_logits(device, change):
    assert_same(Joiner(lambda own, x: change(own.head(x.tanh()))).to(device), fuses=change in ON_LOGITS)


@pytest.mark.parametrize(
    ("body", "fuses"),
    [
        (lambda own, x: own.head(own.square(x).tanh()), True),
        (lambda own, x: own.after(own.head(x.relu())), True),
        (lambda own, x: own.after(own.head(x.relu()).flip(3)), False),
        (lambda own, x: own.up(own.head(x.relu())[..., 3:5]), True),
        (lambda own, x: with_adapter(own, x.tanh()), True),
        (lambda own, x: own.head(x.tanh()) + own.up(own.down(x.relu())), False),
        (lambda own, x: own.head(own.square(x.tanh()).tanh()), False),
        (lambda own, x: own.head(own.norm(x)), False),
        (lambda own, x: x.tanh(), False),
    ],
)
def test_layers(device, body, fuses):
    assert_same(Joiner(body, **layers()).to(device), fuses=fuses)


def random_program(seed):
    """Any tensor made so far may be used again, so that views and changes in place meet each other."""
    draw = random.Random(seed)
    is_tame = seed % 2

    def body(joiner, sums):
        pick = random.Random(seed).choice
        hidden = [sums]
        for _ in range(pick([0, 1, 1, 1, 2, 3])):
            hidden.append(pick([*ACTIVATIONS, joiner.square, *([] if is_tame else OTHER_ACTIVATIONS)])(pick(hidden)))
        made = [pick([joiner.head, lambda x: with_adapter(joiner, x)])(hidden[-1])]
        for _ in range(pick(range(5))):
            changes = [*ON_LOGITS, joiner.after, lambda x: x + pick(made), *([] if is_tame else OTHERS_ON_LOGITS)]
            made.append(pick(changes)(pick(made)))
        return made[-1], pick(made), pick(hidden)

    reads_first, reads_after = draw.random() < 0.2, draw.random() < 0.5

    def program(joiner):
        logits, *others = joiner()
        early = others[0].square().mean() if reads_first else 0
        loss = plain_loss(joiner, logits) + early
        return (loss + others[1].mean(), logits, *others) if reads_after else loss

    return body, program


@pytest.mark.filterwarnings("ignore:rnntlab")
def test_random_chains_of_functions(device):
    fused = compared = 0
    for seed in range(400):
        body, program = random_program(seed)
        joiner = Joiner(body, **layers()).to(device)
        try:
            wanted = results_of(program, copy.deepcopy(joiner))
        except RuntimeError as error:
            assert "inplace operation" in str(error)  # Autograd itself refuses this program.
            continue
        got = results_of(program, defer_logits(joiner))
        torch.testing.assert_close(got, wanted, atol=5e-4, rtol=5e-4, msg=lambda text, seed=seed: f"{seed}: {text}")
        fused, compared = fused + count_fused_losses(joiner), compared + 1
    assert 100 < fused < compared - 100


def tdt_apart(logits, *rest, normalise=lambda x: x, **options):
    tokens, durations = normalise(logits[..., :5]), normalise(logits[..., 5:].float())
    return tdt_loss(tokens, *rest, blank=4, durations=[0, 1, 2], duration_logits=durations, **options)


def k2_exact(logits, labels, frames, counts, **options):
    return k2.rnnt_loss(logits, labels, 0, boundary_of(frames, counts), **options)


def log_probs(x):
    return x.log_softmax(-1)


@pytest.mark.parametrize(
    ("loss", "fuses"),
    [
        (lambda x, *rest: rnnt_loss(x, *rest, clamp=0.05, fastemit_lambda=0.3, reduction="none", inplace=True), True),
        (lambda x, *rest: rnnt_loss(x, *rest, topology="constrained", delay_penalty=0.1, sigma=0.05), True),
        (lambda x, *rest: rnnt_loss(x[:2, 1:, 1:, :6], rest[0][:2, 1:], [8, 5], [2, 3]), True),
        (lambda x, *rest: rnnt_loss(log_probs(x)[..., :6], *rest), True),
        (lambda x, *rest: rnnt_loss(log_probs(x)[..., :6], *rest, fused_log_softmax=False), False),
        (lambda x, *rest: rnnt_loss(x, *rest, fused_log_softmax=False), False),
        (lambda x, *rest: rnnt_loss(log_probs(x), *rest, clamp=0.05, fused_log_softmax=False), False),
        (lambda x, *rest: rnnt_loss(x, *rest, hat=True), False),
        (lambda x, *rest: rnnt_loss(x, *rest, big_blank_durations=[2]), False),
        (lambda x, *rest: rnnt_loss(x.double(), *rest), False),
        (lambda x, *rest: tdt_loss(x, *rest, blank=4, durations=[0, 1, 2], sigma=0.05, clamp=0.05), True),
        (lambda x, *rest: tdt_loss(log_probs(x), *rest, blank=4, durations=[0, 1, 2], fused_log_softmax=False), False),
        (lambda x, *rest: tdt_loss(x[..., 3:], *rest, blank=4, durations=[1, 2], duration_logits=x[..., :2] / 2), True),
        (lambda x, *rest: tdt_loss(x[..., 3:], *rest, blank=4, durations=[1], duration_logits=x[..., :1].abs()), False),
        (tdt_apart, True),
        (lambda x, *rest: tdt_apart(x, *rest, normalise=log_probs, fused_log_softmax=False), True),
        (lambda x, *rest: k2_exact(x, *rest, rnnt_type="modified", delay_penalty=0.1), True),
        (lambda x, *rest: k2_exact(x, *rest, return_grad=True)[0], False),
        (lambda x, *rest: rnntlab.warp_rnnt.rnnt_loss(log_probs(x), *rest, fastemit_lambda=0.2), True),
        (rnntlab.warprnnt_pytorch.RNNTLoss(), True),
        (rnntlab.nemo.TDTLossNumba(4, [0, 1, 2], omega=1.0), True),
    ],
)
def test_a_loss_fuses_if_the_joiner_has_its_options(device, loss, fuses):
    assert_same(Joiner().to(device), lambda joiner: loss(joiner(), *transcripts(device)), fuses=fuses)


def test_nemos_clamp_limits_the_heads_outputs_on_either_device(device):
    joiner, loss = Joiner().to(device), rnntlab.nemo.RNNTLossNumba(clamp=0.05)
    wanted = results_of(lambda own: loss(own(), *transcripts(device)), copy.deepcopy(joiner))
    assert_close(
        results_of(lambda own: loss(log_probs(own()), *transcripts(device)), defer_logits(joiner)), wanted, 1e-4
    )
    assert count_fused_losses(joiner) == 1


def pruned_loss(joiner, project=lambda x: x, for_loss=lambda ranges: ranges, with_logits=False):
    labels, frames, counts = transcripts(joiner.encoder.device)
    ranges = ranges_of(frames, counts)
    logits = joiner(*map(project, k2.do_rnnt_pruning(joiner.encoder, joiner.predictor, ranges)))
    loss = k2.rnnt_loss_pruned(
        logits.float(), labels, for_loss(ranges), 0, boundary_of(frames, counts), reduction="sum"
    )
    return (loss, logits) if with_logits else loss


@pytest.mark.parametrize(
    ("program", "fuses"),
    [
        (pruned_loss, True),
        (lambda own: pruned_loss(own, project=own.square), True),
        (lambda own: pruned_loss(own, for_loss=torch.Tensor.int), True),
        (lambda own: pruned_loss(own, for_loss=lambda ranges: ranges.copy_(ranges.roll(-1, 1).cummax(1)[0])), False),
    ],
)
def test_the_pruned_loss(device, program, fuses):
    assert_same(Joiner(**layers()).to(device), program, fuses=fuses)


def test_pruned_rows_are_real_for_a_joiner_that_does_not_defer(device):
    joiner = Joiner().to(device)
    wanted = results_of(pruned_loss, copy.deepcopy(joiner))
    another = defer_logits(Joiner())
    assert_close(results_of(pruned_loss, joiner), wanted, 1e-6)
    assert count_fused_losses(another) == 0


@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_loss_and_the_logits_have_one_dropout_mask(device, is_pruned):
    joiner = defer_logits(Joiner(lambda own, x: own.head(F.dropout(x.relu(), 0.4))[:, :9]).to(device))
    labels, frames, counts = transcripts(device)
    if is_pruned:
        fused, logits = pruned_loss(joiner, with_logits=True)
        read = k2.rnnt_loss_pruned(
            logits + 0, labels, ranges_of(frames, counts), 0, boundary_of(frames, counts), reduction="sum"
        )
    else:
        logits = joiner()
        fused, read = plain_loss(joiner, logits), plain_loss(joiner, logits + 0)
    assert count_fused_losses(joiner) == 1
    assert_close(
        *([own, *torch.autograd.grad(own, joiner.parameters(), retain_graph=True)] for own in (fused, read)), 2e-4
    )


def test_dropout_drops_its_share_and_differs_between_calls(device):
    joiner = defer_logits(Joiner(lambda _, x: F.dropout(x.sigmoid(), 0.25)).to(device))
    first, second = joiner(), joiner()
    assert 0.2 < (first == 0).float().mean() < 0.3
    assert_close(
        first[first != 0], ((joiner.encoder[:, :, None] + joiner.predictor[:, None]).sigmoid() / 0.75)[first != 0]
    )
    assert not torch.equal(first, second)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_gives_the_same_types_and_fuses(device, dtype):
    def program(joiner):
        with torch.autocast(device, dtype):
            logits = joiner()
            types.append((logits.dtype, logits.log_softmax(-1).dtype, (logits / 2).dtype))
        return plain_loss(joiner, logits.float()), logits

    types = []
    assert_same(Joiner().to(device), program, fuses=True, tolerance=0.05)
    assert types[0] == types[1]


@pytest.mark.parametrize("dropout", [0, 1e-9])
def test_a_small_adapter_keeps_its_effect_in_16_bits(device, dropout):
    def body(own, x):
        hidden = F.dropout(x.relu(), dropout)
        return own.head(hidden).float() + own.adapter(hidden).float() * own.scale

    joiner = defer_logits(Joiner(body, adapter=Linear(HIDDEN, CLASSES, bias=False)).bfloat16().to(device))
    exact = rnntlab.torch.restore(copy.deepcopy(joiner)).float()

    def effect(model):
        costs = []
        for model.scale in (1e-3, 1e-9):
            costs.append(plain_loss(model, reduction="none"))
        return costs[0] - costs[1]

    with pytest.warns(UserWarning, match="LoRA") if dropout else contextlib.nullcontext():
        got, wanted = effect(joiner), effect(exact)
    assert (got - wanted).norm() < 0.05 * wanted.norm()
    assert count_fused_losses(joiner) == (0 if dropout else 2)


@pytest.mark.parametrize("combine", [torch.mul, lambda *states: sum(torch.broadcast_tensors(*states))])
def test_a_module_that_defers_nothing_gets_the_warning_too(combine):
    class Other(Linear):
        def forward(self, encoder, predictor):
            return super().forward(combine(encoder[:, :, None], predictor[:, None]).tanh()), None

    joiner = defer_logits(Other(4, 5))
    logits, _ = joiner(torch.randn(2, 6, 4), torch.randn(2, 3, 4))
    with pytest.warns(UserWarning, match="the joiner is not fused with its loss, because of a module that is not"):
        rnnt_loss(logits, [[1, 2], [3, 1]], [6, 5], [2, 1], blank=0)
    assert count_fused_losses(joiner) == 0
