"""A deferred CTC head. Whether it fuses or not, the values and the gradients are those of the model as it was."""

import contextlib
import copy
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from batches import assert_close, ctc_batch
from rnntlab.torch import count_fused_losses, ctc_loss, defer_logits, restore
from torch.nn import Conv1d, Dropout, LayerNorm, Linear, LogSoftmax, ReLU, Sequential
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error:rnntlab")

HIDDEN, CLASSES = 6, 7


class Convolution(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.layer = Conv1d(HIDDEN, CLASSES, **{"kernel_size": 1} | options)

    def forward(self, x):
        return self.layer(x.transpose(1, 2)).transpose(1, 2)


class WithAdapter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.base, self.down, self.up = Linear(HIDDEN, CLASSES), Linear(HIDDEN, 2, False), Linear(2, CLASSES, False)

    def forward(self, x):
        return self.base(x) + self.up(self.down(F.dropout(x, 0.3))) * 0.5


HEADS = {
    "linear": lambda: Linear(HIDDEN, CLASSES),
    "no-bias": lambda: Linear(HIDDEN, CLASSES, bias=False),
    "dropout": lambda: Sequential(Dropout(0.3), Linear(HIDDEN, CLASSES), LogSoftmax(-1)),
    "two-layers": lambda: Sequential(Linear(HIDDEN, CLASSES), ReLU(), Linear(CLASSES, CLASSES)),
    "weight-norm": lambda: torch.nn.utils.parametrizations.weight_norm(Linear(HIDDEN, CLASSES)),
    "convolution": Convolution,
    "adapter": WithAdapter,
}
LOSSES = {
    "pytorch": lambda x, *rest: F.ctc_loss(x.transpose(0, 1).log_softmax(2), *rest),
    "module": lambda x, *rest: torch.nn.CTCLoss(reduction="none", zero_infinity=True)(
        F.log_softmax(x, dim=-1, dtype=torch.float32).permute(1, 0, 2), *rest
    ),
    "ours": lambda x, *rest: ctc_loss(x.log_softmax(-1).transpose(1, 0), *rest, reduction="sum"),
    "from-logits": lambda x, *rest: ctc_loss(x.transpose(0, 1), *rest, from_logits=True),
}
KNOWN = [
    *(lambda x: x / 2, lambda x: 1.5 * x, lambda x: x.float().contiguous(), lambda x: x.log_softmax(2)),
    *(lambda x: x.transpose(1, 2).log_softmax(-2).permute((0, 2, 1)), lambda x: (x.argmax(-1), x)[1]),
]
UNKNOWN = [
    *(lambda x: x.log_softmax(1), torch.tanh, lambda x: x * x, lambda x: x + 1, lambda x: x + x.argmax(2)[..., None]),
    *(lambda x: (x.transpose(0, 1).mul_(2), x)[1], lambda x: x[:, :, :], lambda x: x * x.argmax(1).float().mean()),
    *(lambda x: x.double().float(), lambda x: x + x.argmax(-1).transpose(0, 1).sum()),
]


def results_of(head, loss, device="cpu"):
    torch.manual_seed(1)
    states = torch.randn(3, 12, HIDDEN).to(device).requires_grad_()
    value = loss(head(states), *ctc_batch(device)[1:])
    return value.detach(), *torch.autograd.grad(value.sum(), [states, *head.parameters()])


def assert_same(head, loss, fused, device="cpu", tolerance=1e-4):
    deferring = defer_logits(copy.deepcopy(head))
    got = results_of(deferring, loss, device)
    assert_close(got, results_of(head, loss, device), tolerance)
    assert fused is None or count_fused_losses(deferring) == fused
    return deferring


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("head", HEADS)
def test_a_head_fuses_with_either_loss(device, head, loss):
    assert_same(HEADS[head]().to(device), LOSSES[loss], 1, device, 2e-3 if head == "convolution" else 1e-4)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_chain_changes_nothing(seed):
    draw = random.Random(seed)
    chain = draw.choices(KNOWN + UNKNOWN * (seed % 2), k=3)
    head, loss = HEADS[draw.choice(list(HEADS))](), draw.choice(list(LOSSES.values()))

    def loss_after_chain(x, *rest):
        for function in chain:
            x = function(x)
        return loss(x, *rest)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "rnntlab")
        assert_same(head, loss_after_chain, None, tolerance=1e-3)


@pytest.mark.parametrize("function", KNOWN)
def test_a_known_function_keeps_the_head_fused(function):
    assert_same(HEADS["linear"](), lambda x, *rest: LOSSES["pytorch"](function(x), *rest), 1)


@pytest.mark.parametrize(
    ("head", "loss", "cause"),
    [
        (lambda: Sequential(Linear(HIDDEN, CLASSES), LayerNorm(CLASSES)), LOSSES["ours"], "layer_norm"),
        (HEADS["linear"], lambda x, *rest: F.ctc_loss(x.transpose(0, 1), *rest), "ctc_loss"),
        (HEADS["linear"], lambda x, *rest: ctc_loss(x.transpose(0, 1), *rest), "not a log_softmax"),
        (HEADS["dropout"], lambda x, *rest: ctc_loss(x.transpose(0, 1), *rest, norm_by_times=True), "norm_by_times"),
        (HEADS["dropout"], lambda x, *rest: F.ctc_loss(x.transpose(0, 1), *rest, blank=1), "ctc_loss"),
    ],
)
def test_what_does_not_fuse_is_named_once(head, loss, cause):
    with pytest.warns(UserWarning, match=f"the head is not fused with its loss, because of .*{cause}") as given:
        results_of(assert_same(head(), loss, 0), loss)
    assert len(given) == 1


def test_a_wider_convolution_is_left_alone():
    assert_same(Convolution(kernel_size=3, padding=1), LOSSES["pytorch"], 0)


def test_autocast_fuses_in_its_type(device):
    with torch.autocast(device, torch.bfloat16):
        assert_same(WithAdapter().to(device), LOSSES["module"], 1, device, 0.1)


def test_the_logits_and_their_best_classes_can_be_read_after_the_loss():
    head, states = Linear(HIDDEN, CLASSES), torch.randn(3, 12, HIDDEN)
    wanted = head(states)
    logits = defer_logits(head)(states)
    best = logits.argmax(-1)
    states.zero_()
    LOSSES["pytorch"](logits, *ctc_batch("cpu")[1:]).backward()
    assert count_fused_losses(head) == 1 and (best.shape, best.dtype, best.requires_grad) == (
        (3, 12),
        torch.int64,
        False,
    )
    assert torch.equal(best, wanted.argmax(-1)) and torch.equal(logits, wanted)


@pytest.mark.parametrize("scope", [torch.no_grad, torch.inference_mode, contextlib.nullcontext])
def test_decoding_and_a_restored_head_get_real_logits(scope):
    head = defer_logits(Linear(HIDDEN, CLASSES))
    with scope():
        assert (
            type((restore(head) if scope is contextlib.nullcontext else head)(torch.randn(3, 12, HIDDEN)))
            is torch.Tensor
        )


@pytest.mark.parametrize(
    "wrap", [lambda f: torch.compile(f, backend="aot_eager"), lambda f: lambda x: checkpoint(f, x, use_reentrant=False)]
)
def test_compiling_and_checkpointing_change_nothing(wrap):
    head, states = Linear(HIDDEN, CLASSES), torch.randn(3, 12, HIDDEN, requires_grad=True)

    def gradients_through(wrapper):
        transcripts = ctc_batch("cpu")[1:]
        return torch.autograd.grad(
            wrapper(lambda x: LOSSES["pytorch"](head(x), *transcripts))(states), [states, head.weight]
        )

    wanted = gradients_through(lambda f: f)
    defer_logits(head)
    assert_close(gradients_through(wrap), wanted, 1e-4)
    assert count_fused_losses(head) > 0
