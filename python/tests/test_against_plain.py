"""Seeded random batches, options, types and extreme values: each loss against plain float64 PyTorch."""

import math
import random

import plain
import pytest
import torch
from batches import TOPOLOGIES, boundary_of, concatenated, in_ranges, packed, ranges_of
from rnntlab import k2
from rnntlab.torch import StreamingAligner, ctc_loss, joiner_loss, rnnt_loss, tdt_loss
from rnntlab.torch._ops.joiner import ACTIVATIONS

ROUNDING = {torch.float64: 1e-9, torch.float32: 3e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}


class Case:
    """The classes 0 and 1 are never labels, and the blank is the last of them."""

    def __init__(self, seed, device, types=tuple(ROUNDING)):
        torch.manual_seed(seed)
        self.draw, self.device = random.Random(seed), device
        self.dtype = self.draw.choice(types)
        self.T, self.U, self.V = self.draw.randint(1, 6), self.draw.randint(1, 4), self.draw.choice([3, 4, 9])
        self.frames, self.counts = torch.randint(1, self.T + 1, (3,)), torch.randint(self.U, (3,))
        self.labels = torch.randint(2, self.V, (3, self.U - 1))
        self.transcripts = self.labels, self.frames, self.counts
        self.weights = torch.tensor([1, -2, 0.5])

    def options(self, **choices):
        return {name: self.draw.choice(values) for name, values in choices.items()}

    def scores(self, *shape, may_mask=True):
        scores = torch.randn(shape) * self.draw.choice([0, 1, 1, 8, 40]) + self.draw.choice([0, 0, 300, -300])
        if may_mask and self.draw.random() < 0.4:
            scores[torch.rand(shape) < 0.15] = -math.inf
            scores[torch.rand(shape[:-1]) < 0.03] = -math.inf
        return scores.to(self.dtype)

    def spoil_padding(self, scores, frame_axis=None, column_axis=None):
        value = self.draw.choice([math.nan, math.inf, -math.inf, 1])
        for axis, lengths in [(frame_axis, self.frames), (column_axis, self.counts + 1)]:
            for own, length in zip(scores, lengths, strict=True) if axis else []:
                own.movedim(axis - 1, 0)[length:] = value
        return scores

    def results(self, loss, inputs):
        inputs = [own.detach().requires_grad_() for own in inputs]
        costs = loss(*inputs)
        # An utterance with no path has a gradient of 0.
        total = (costs * self.weights.to(costs))[costs.isfinite() | (inputs[0].dtype == self.dtype != torch.float64)]
        total = total.sum() + sum(own[:0].sum() for own in inputs)
        return [own.detach().double().cpu() for own in (costs, *torch.autograd.grad(total, inputs))]

    def compare(self, ours, theirs, *inputs, rounding=None):
        costs, *gradients = self.results(ours, [own.to(self.device) for own in inputs])
        wanted, *wanted_gradients = self.results(theirs, [own.double() for own in inputs])
        of_costs = rounding or min(ROUNDING[self.dtype], 3e-6)
        torch.testing.assert_close(costs, wanted, rtol=of_costs, atol=of_costs)
        for got, exact in zip(gradients, wanted_gradients, strict=True):
            bound = (rounding or ROUNDING[self.dtype]) * max(float(exact.abs().max()), 1)
            torch.testing.assert_close(got, exact, rtol=0, atol=bound)


@pytest.fixture(params=range(60))
def seed(request):
    return request.param


def test_rnnt(device, seed):
    case = Case(seed, device)
    options = case.options(sigma=[0, 0, 0.25], delay_penalty=[0, 0, 0.5], fastemit_lambda=[0, 0.5])
    more = [{}, {"topology": "modified"}, {"topology": "constrained"}, {"big_blank_durations": [3]}, {"hat": True}]
    options |= case.draw.choice(more)
    from_logits, is_compact = "hat" in options or case.draw.random() < 0.6, case.draw.random() < 0.3

    def ours(x):
        labels, *lengths = case.transcripts
        batch = (packed(x, *lengths), concatenated(labels, case.counts)) if is_compact else (x, labels)
        return rnnt_loss(*batch, *lengths, 1, reduction="none", fused_log_softmax=from_logits, **options)

    scores = case.spoil_padding(case.scores(3, case.T, case.U, case.V), 1, 2)
    case.compare(ours, lambda x: plain.transducer_loss(x, *case.transcripts, 1, from_logits, **options), scores)


def test_tdt(device, seed):
    case = Case(seed, device)
    options = case.options(
        sigma=[0, 0.25], delay_penalty=[0, 0.5], fastemit_lambda=[0, 0.5], durations=[[0, 1], [2, 0, 1], [1, 3], [2]]
    )
    from_logits, is_split = case.draw.random() < 0.6, case.draw.random() < 0.5

    def ours(x):
        scores = {"logits": x[..., : case.V], "duration_logits": x[..., case.V :]} if is_split else {"logits": x}
        names = dict(zip(("targets", "frame_lengths", "target_lengths"), case.transcripts, strict=True))
        return tdt_loss(**scores, **names, blank=1, reduction="none", fused_log_softmax=from_logits, **options)

    scores = case.spoil_padding(case.scores(3, case.T, case.U, case.V + len(options["durations"])), 1, 2)
    case.compare(ours, lambda x: plain.transducer_loss(x, *case.transcripts, 1, from_logits, **options), scores)


def test_ctc(device, seed):
    case = Case(seed, device)
    from_logits, labels = (
        case.draw.choice([False, True]),
        case.draw.choice([case.labels, concatenated(case.labels, case.counts)]),
    )
    case.compare(
        lambda x: ctc_loss(x.transpose(0, 1), labels, case.frames, case.counts, 1, "none", from_logits=from_logits),
        lambda x: plain.ctc_loss(x.transpose(0, 1), *case.transcripts, 1, from_logits),
        case.spoil_padding(case.scores(3, case.T, case.V), 1),
    )


def test_pruned(device, seed):
    case = Case(seed, device)
    topology, penalty, hat = case.options(a=TOPOLOGIES, b=[0, 0.5], c=[False, True]).values()
    ranges = ranges_of(case.frames, case.counts, case.T, case.draw.randint(1, case.U), case.U)
    rest = case.labels, ranges, 1, boundary_of(case.frames, case.counts), topology, penalty, "none", hat
    case.compare(
        lambda x: k2.rnnt_loss_pruned(in_ranges(x, ranges.to(device)), *rest),
        lambda x: plain.transducer_loss(
            x, *case.transcripts, 1, True, hat, ranges, topology=topology, delay_penalty=penalty
        ),
        case.spoil_padding(case.scores(3, case.T, case.U, case.V), 1, 2),
    )


def test_smoothed(device, seed):
    case = Case(seed, device)
    scales = case.draw.choice([(0, 0), (0.25, 0), (1, 0), (0.25, 0.125), (0.5, 0.5)])
    topology, penalty = case.draw.choice(TOPOLOGIES), case.draw.choice([0, 0.5])
    lm, am = case.scores(3, case.U, case.V), case.spoil_padding(case.scores(3, case.T, case.V), 1)
    if case.draw.random() < 0.3:
        lm[..., 0] = -math.inf
    boundary = boundary_of(case.frames, case.counts)
    case.compare(
        lambda *x: k2.rnnt_loss_smoothed(*x, case.labels, 1, *scales, boundary, topology, penalty, "none"),
        lambda *x: plain.smoothed_loss(*x, *case.transcripts, 1, *scales, topology=topology, delay_penalty=penalty),
        lm if scales[1] else case.spoil_padding(lm, None, 1),
        am,
    )


def test_joiner(device, seed):
    case = Case(seed, device, [torch.float32, torch.float32, torch.float16, torch.bfloat16])
    options = case.options(activation=ACTIVATIONS, sigma=[0, 0.25], delay_penalty=[0, 0.5], fastemit_lambda=[0, 0.5])
    ranges = ranges_of(case.frames, case.counts, case.T, min(2, case.U), case.U)
    options |= case.draw.choice(
        [{"topology": own} for own in TOPOLOGIES] + [{"durations": [0, 1, 2]}, {"ranges": ranges}]
    )
    classes, width = case.V + len(options.get("durations", ())), case.draw.choice([1, 8, 13])
    encoder, predictor = (torch.randn(3, size, width).to(case.dtype) / 2 for size in (case.T, case.U))
    sharpness = case.draw.choice([1, 10]) if case.dtype == torch.float32 else 1
    bias = torch.randn(classes) + case.draw.choice([0, 30])
    bias[case.draw.choice([0, 0, 2])] = case.draw.choice([0, -math.inf])
    case.compare(
        lambda *x: joiner_loss(*x, *case.transcripts, blank=1, reduction="none", **options),
        lambda *x: plain.joiner_loss(*x, *case.transcripts, blank=1, **options),
        case.spoil_padding(encoder, 1),
        case.spoil_padding(predictor, None, 1),
        (sharpness * torch.randn(classes, width) / width**0.5).to(case.dtype),
        bias.to(case.dtype),
        rounding=3 * ROUNDING[case.dtype],
    )


def streamed_cost(x, labels):
    aligner = StreamingAligner(labels[0], x.shape[1], from_logits=True, device=x.device)
    aligner.accept(x[0, :, 0])
    return aligner.finish().cost


# Each is given logits under which every path spells the transcript, though no one path is certain.
CERTAIN_LOSSES = {
    "rnnt": lambda x, *rest: rnnt_loss(x, *rest, 0, reduction="none"),
    "modified": lambda x, *rest: rnnt_loss(x, *rest, 0, reduction="none", topology="modified"),
    "hat": lambda x, *rest: rnnt_loss(x, *rest, 0, reduction="none", hat=True),
    "tdt": lambda x, *rest: tdt_loss(x, *rest, blank=0, durations=[1], duration_logits=x[..., :1], reduction="none"),
    "ctc": lambda x, *rest: ctc_loss(x[:, :, 0].transpose(0, 1), *rest, reduction="none", from_logits=True),
    "stream": lambda x, labels, *_: torch.stack([streamed_cost(own[None], labels) for own in x]),
    "simple": lambda x, labels, *_: k2.rnnt_loss_simple(x[:, 2] - x[:, 2, :1], x[:, :, 0], labels, 0, reduction="none"),
    "joiner": lambda x, *rest: joiner_loss(
        x[:, :, 0].float(),
        (x[:, 2] - x[:, 2, :1]).float(),
        torch.eye(2, device=x.device),
        None,
        *rest,
        blank=0,
        activation="identity",
        reduction="none",
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", CERTAIN_LOSSES)
def test_a_cost_from_logits_is_never_below_0(device, name, dtype):
    logits = torch.randn(200, 3, 2, 2, dtype=dtype, device=device)
    logits[:, 1, 0, 1] += 60
    logits[:, 2, 0, 1] -= 60
    logits[:, :, 1, 1] -= 200
    if name == "hat":
        logits[..., 0], logits[..., 1] = logits[..., 0] - logits[..., 1], 0
    costs = CERTAIN_LOSSES[name](logits, torch.ones(200, 1, dtype=torch.long), [3] * 200, [1] * 200)
    assert 0 <= costs.min() <= costs.max() < 1e-5 and not costs.signbit().any()


def test_a_delay_penalty_and_unnormalised_log_probs_may_give_a_cost_below_0(device):
    logits = torch.tensor([[[[0, 50], [50, 0]]] * 3], device=device).float()
    assert rnnt_loss(logits, [[1]], [3], [1], 0, delay_penalty=2).item() == pytest.approx(-2)
    assert rnnt_loss(logits, [[1]], [1], [1], 0, fused_log_softmax=False).item() == pytest.approx(-100)
