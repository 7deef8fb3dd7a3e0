"""Every way of differentiating a loss gives the right gradient or a clear refusal.

The table is LOSSES by ROUTES. A new loss adds its lines to LOSSES, and so meets every route.
"""

import contextlib
import functools
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import rnntlab.warp_rnnt
import torch
from batches import (
    assert_close,
    boundary_of,
    concatenated,
    ctc_batch,
    in_ranges,
    joiner_batch,
    packed,
    ranges_of,
    rnnt_batch,
    transducer_batch,
    unfused_loss,
)
from rnntlab import k2
from rnntlab.torch import ctc_loss, joiner_loss, linear_ctc_loss, rnnt_loss, tdt_loss
from rnntlab.torch._calling import inplace as inplace_op
from torch.autograd import forward_ad
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.func import functionalize, grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")


def compact_batch(device):
    logits, labels, frames, counts = rnnt_batch(device)
    return packed(logits, frames, counts), concatenated(labels, counts), frames, counts


def concatenated_batch(device):
    logits, labels, frames, counts = ctc_batch(device)
    return logits, concatenated(labels, counts), frames, counts


def after(activation, loss, **options):
    """Both tanh and log_softmax save their output, which is the very tensor that the loss is given."""
    return lambda x, *rest: loss(activation(x), *rest, reduction="none", **options)


def log_softmax(x):
    return x.log_softmax(-1)


def doubled(x):
    return 2 * x


def batch_major(x):
    return x.transpose(0, 1).contiguous().transpose(0, 1)


def flat_joiner_batch(device):
    """The routes differentiate one tensor, so the joiner's four inputs are its slices."""
    batch = joiner_batch(device)
    return torch.cat([own.flatten() for own in batch[:4]]), *batch[4:]


def joined(**options):
    def loss(x, *rest):
        encoder, predictor, weight, bias = x.split([324, 180, 84, 7])
        inputs = encoder.view(3, 9, 12), predictor.view(3, 5, 12), weight.view(7, 12), bias
        return (unfused_loss if x.dtype == torch.float64 else joiner_loss)(*inputs, *rest, reduction="none", **options)

    return loss


def flat_head_batch(device):
    logits, *transcripts = ctc_batch(device)
    return torch.randn(len(logits) * 3 * 4 + logits.shape[2] * 5, device=device), *transcripts


def with_head(**options):
    classes = ctc_batch("cpu")[0].shape[2]

    def loss(x, *rest):
        hidden, weight, bias = (
            x[: -5 * classes].view(3, -1, 4).transpose(0, 1),
            x[-5 * classes : -classes].view(-1, 4),
            x[-classes:],
        )
        if x.dtype == torch.float64:
            return ctc_loss(hidden @ weight.T + bias, *rest, reduction="none", from_logits=True, **options)
        return linear_ctc_loss(hidden, weight, bias, *rest, reduction="none", **options)

    return loss


def tdt_in_slices(x, *rest):
    return tdt_loss(x[..., :4], *rest, duration_logits=x[..., 4:], blank=0, durations=[1, 0, 2], reduction="none")


def smoothed(x, labels, frames, counts):
    lm, am = x[:, 0], x[:, :, 0]
    return k2.rnnt_loss_smoothed(lm, am, labels, 0, 0.25, 0.1, boundary_of(frames, counts), reduction="none")


def pruned(x, labels, frames, counts):
    ranges = ranges_of(frames, counts)
    return k2.rnnt_loss_pruned(
        in_ranges(x, ranges), labels, ranges, 0, boundary_of(frames, counts), "modified", reduction="none"
    )


LOSSES = {
    "tdt": (transducer_batch, after(doubled, tdt_loss, blank=0, durations=[0, 1, 2], sigma=0.05, inplace=True)),
    "tdt-slices": (transducer_batch, tdt_in_slices),
    "rnnt-big-blanks": (transducer_batch, after(doubled, rnnt_loss, big_blank_durations=[2, 3], delay_penalty=0.1)),
    "smoothed": (transducer_batch, smoothed),
    "pruned": (transducer_batch, pruned),
    "joiner": (flat_joiner_batch, joined(blank=0, activation="tanh")),
    "joiner-unchecked": (flat_joiner_batch, joined(blank=-1, activation="relu", fastemit_lambda=0.5, check=False)),
    "rnnt": (rnnt_batch, after(doubled, rnnt_loss)),
    "rnnt-unchecked": (rnnt_batch, after(doubled, rnnt_loss, check=False, zero_infinity=True)),
    "rnnt-fastemit-clamp": (rnnt_batch, after(doubled, rnnt_loss, fastemit_lambda=0.5, clamp=0.2, blank=0)),
    "rnnt-inplace": (rnnt_batch, after(doubled, rnnt_loss, inplace=True)),
    "rnnt-inplace-tanh": (rnnt_batch, after(torch.tanh, rnnt_loss, inplace=True)),
    "rnnt-inplace-log-probs": (rnnt_batch, after(log_softmax, rnnt_loss, inplace=True, fused_log_softmax=False)),
    "rnnt-compact": (compact_batch, after(doubled, rnnt_loss)),
    "rnnt-compact-bounded": (compact_batch, after(doubled, rnnt_loss, max_target_length=6)),
    "warp-rnnt": (rnnt_batch, after(log_softmax, rnntlab.warp_rnnt.rnnt_loss, average_frames=True)),
    "ctc": (ctc_batch, after(log_softmax, ctc_loss)),
    "ctc-concatenated": (concatenated_batch, after(doubled, ctc_loss, from_logits=True)),
    "linear-ctc": (flat_head_batch, with_head()),
    "ctc-batch-major": (ctc_batch, after(batch_major, ctc_loss, from_logits=True, norm_by_times=True, check=False)),
}


def weighted(loss):
    """A scalar in which each utterance has a weight of its own."""
    return lambda x, *rest: (loss(x, *rest) * torch.arange(1, 4, device=x.device)).sum()


def backward(f, x, *rest):
    x = x.detach().requires_grad_()
    f(x, *rest).sum().backward()
    return x.grad


class AsModule(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f = f

    def forward(self, x, labels, frames, counts):
        return self.f(x, labels, frames, counts)


def example(x, labels, frames, counts):
    """Other values than the real call's, none of which needs a gradient."""
    return torch.zeros_like(x), labels, frames, counts


def traced_and_stored(f, *batch):
    traced = torch.jit.trace(f, example(*batch))
    if not hasattr(torch.jit, "save"):  # PyTorch 2.16 has none.
        return traced
    stored = io.BytesIO()
    torch.jit.save(traced, stored)
    return torch.jit.load(io.BytesIO(stored.getvalue()))


def exported(f, *batch, strict=False):
    return torch.export.export(AsModule(f), example(*batch), strict=strict)


def hooked(unpack):
    def route(f, *batch):
        with saved_tensors_hooks(lambda tensor: tensor.detach(), unpack):
            return backward(f, *batch)

    return route


def misaligned(tensor):
    return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def offloaded(f, *batch):
    with save_on_cpu():
        return backward(f, *batch)


def checkpointed(**options):
    return lambda f, *batch: backward(lambda *given: checkpoint(f, *given, **options), *batch)


def selectively(policy):
    contexts = functools.partial(create_selective_checkpoint_contexts, lambda *_, **__: policy)
    return checkpointed(use_reentrant=False, context_fn=contexts)


def counted_in(counts_forward):
    """The forward and its recomputation then take different routes to the library."""

    def route(f, x, *rest):
        x = x.detach().requires_grad_()
        with FlopCounterMode(display=False) if counts_forward else contextlib.nullcontext():
            value = checkpoint(f, x, *rest, use_reentrant=False)
        with contextlib.nullcontext() if counts_forward else FlopCounterMode(display=False):
            value.backward()
        return x.grad

    return route


def mapped(f):
    return vmap(f, (0, None, None, None))


def pair(x):
    return torch.stack([x.flip(-1), x])


def with_graph(f, x, *rest):
    return torch.autograd.grad(f(x.requires_grad_(), *rest), x, create_graph=True)[0]


# Each takes a scalar function and its arguments, and returns the gradient for the first.
ROUTES = {
    "backward": backward,
    "create-graph": with_graph,
    "vmap-then-backward": lambda f, x, *rest: backward(mapped(f), pair(x), *rest)[1],
    "vmap-over-everything": lambda f, *batch: backward(vmap(f), *(torch.stack([own, own]) for own in batch))[1],
    "vmap-over-last-axis": lambda f, x, *rest: backward(vmap(f, (-1, None, None, None)), strided_pair(x), *rest)[
        ..., 1
    ],
    "grad": lambda f, *batch: grad(f)(*batch),
    "grad-and-value": lambda f, *batch: grad_and_value(f)(*batch)[0],
    "vjp": lambda f, x, *rest: vjp(lambda own: f(own, *rest), x)[1](x.new_ones(()))[0],
    "jacrev": lambda f, *batch: jacrev(f)(*batch),
    "vmap-of-grad": lambda f, x, *rest: mapped(grad(f))(pair(x), *rest)[1],
    "grad-of-vmap": lambda f, x, *rest: grad(lambda own: mapped(f)(own, *rest).sum())(pair(x))[1],
    "vmap-of-vmap-of-jacrev": lambda f, x, *rest: mapped(mapped(jacrev(f)))(pair(x)[None], *rest)[0, 1],
    "backward-of-grads-value": lambda f, *batch: backward(lambda *given: grad_and_value(f)(*given)[1], *batch),
    "grad-of-functionalize": lambda f, *batch: grad(functionalize(f))(*batch),
    "vectorized-jacobian": lambda f, x, *rest: torch.autograd.functional.jacobian(
        lambda own: f(own, *rest), x, vectorize=True
    ),
    "jit-trace": lambda f, *batch: backward(traced_and_stored(f, *batch), *batch),
    "make-fx": lambda f, *batch: backward(make_fx(AsModule(f))(*example(*batch)), *batch),
    "export": lambda f, *batch: backward(exported(f, *batch).module(), *batch),
    "grad-of-export": lambda f, *batch: grad(exported(f, *batch).module())(*batch),
    "checkpoint": checkpointed(use_reentrant=False),
    "checkpoint-reentrant": checkpointed(use_reentrant=True),
    "checkpoint-saving-all": selectively(CheckpointPolicy.MUST_SAVE),
    "checkpoint-saving-none": selectively(CheckpointPolicy.MUST_RECOMPUTE),
    "checkpoint-counting-the-forward": counted_in(True),
    "checkpoint-counting-the-backward": counted_in(False),
    "hooks-that-negate-lazily": hooked(lambda own: torch._neg_view(-own) if own.is_floating_point() else own),
    "hooks": hooked(lambda tensor: tensor),
    "hooks-that-misalign": hooked(misaligned),
    "hooks-that-stride": hooked(strided),
    "save-on-cpu": offloaded,
}


def strided_pair(x):
    return pair(x).movedim(0, -1).contiguous()


def compiled(transform=None, **options):
    def route(f, *batch):
        torch.compiler.reset()
        if transform is not None:
            return torch.compile(transform(f), fullgraph=True, **options)(*batch)
        function = torch.compile(f, fullgraph=True, **options)
        # A CUDA graph is warmed up by the first call, recorded by the second and replayed by the third.
        return [backward(function, *batch).clone() for _ in range(3)][-1]

    return route


# These take seconds for each loss, so each meets one function that sums a few losses of every layout.
COMPILED_LOSSES = [
    "tdt-slices",
    "smoothed",
    "pruned",
    "joiner",
    "rnnt-fastemit-clamp",
    "rnnt-inplace-log-probs",
    "rnnt-compact",
    "ctc-concatenated",
    "ctc-batch-major",
]
SLOW_ROUTES = {
    "compile": compiled(),
    "compile-dynamic": compiled(dynamic=True, backend="aot_eager"),
    "compile-eager-backend": compiled(backend="eager"),
    "compile-reduce-overhead": compiled(mode="reduce-overhead"),
    "compile-max-autotune": compiled(mode="max-autotune"),
    "compile-max-autotune-no-cudagraphs": compiled(mode="max-autotune-no-cudagraphs"),
    "compile-of-grad": compiled(grad, backend="aot_eager"),
    "export-strict": lambda f, *batch: backward(exported(f, *batch, strict=True).module(), *batch),
    "export-decomposed": lambda f, *batch: backward(exported(f, *batch).run_decompositions().module(), *batch),
}


def dual(f, x, *rest):
    with forward_ad.dual_level():
        return f(forward_ad.make_dual(x, torch.ones_like(x)), *rest)


def tangent(f, x, *rest):
    return jvp(lambda own: f(own, *rest), (x,), (torch.ones_like(x),))


REFUSED_ROUTES = {
    "jvp": tangent,
    "jacfwd": lambda f, *batch: jacfwd(f)(*batch),
    "dual-tensors": dual,
    "jvp-of-vmap": lambda f, x, *rest: tangent(mapped(f), pair(x), *rest),
    "jvp-of-export": lambda f, *batch: tangent(exported(f, *batch).module(), *batch),
    "hessian": lambda f, *batch: hessian(f)(*batch),
    "grad-of-grad": lambda f, *batch: grad(lambda *given: grad(f)(*given).sum())(*batch),
    "backward-of-backward": lambda f, *batch: with_graph(f, *batch).sum().backward(),
}


def in_float64(f, x, *rest):
    """The reference computes this one, on a copy that nothing else saves."""
    return backward(f, x.double(), *rest)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", LOSSES)
def test_gives_the_right_gradient(device, name, route):
    make, loss = LOSSES[name]
    batch = make(device)
    wanted = in_float64(weighted(loss), *batch)
    assert wanted.abs().max() > 0.1
    assert_close(ROUTES[route](weighted(loss), *batch), wanted)


@pytest.mark.parametrize("route", SLOW_ROUTES)
def test_gives_the_right_gradient_when_compiled(device, route):
    batches = [LOSSES[name][0](device) for name in COMPILED_LOSSES]
    losses = [weighted(LOSSES[name][1]) for name in COMPILED_LOSSES]
    shapes = [batch[0].shape for batch in batches]
    sizes = [shape.numel() for shape in shapes]

    def together(x, labels, frames, counts):
        parts = zip(losses, x.split(sizes), shapes, labels, frames, counts, strict=True)
        return sum(loss(own.view(shape), *rest) for loss, own, shape, *rest in parts)

    scores, *rest = zip(*batches, strict=True)
    batch = torch.cat([own.flatten() for own in scores]), *rest
    assert_close(SLOW_ROUTES[route](together, *batch), in_float64(together, *batch))


@pytest.mark.parametrize("route", REFUSED_ROUTES)
@pytest.mark.parametrize("name", ["rnnt-inplace", "rnnt-compact", "ctc", "joiner", "tdt-slices", "smoothed"])
def test_refuses_forward_mode_and_second_derivatives(device, name, route):
    make, loss = LOSSES[name]
    with pytest.raises(NotImplementedError, match="rnntlab: the losses have no"):
        REFUSED_ROUTES[route](weighted(loss), *make(device))


@pytest.mark.parametrize("trace", [traced_and_stored, lambda f, *batch: make_fx(AsModule(f))(*batch)])
@pytest.mark.parametrize("name", ["rnnt-compact", "ctc-concatenated"])
def test_a_trace_does_not_keep_its_examples_lengths(name, trace):
    make, loss = LOSSES[name]
    x, labels, frames, counts = make("cpu")
    shorter = torch.tensor([3, 2, 2], dtype=torch.int32)
    # Both sets of lengths fill the same 61 packed rows.
    example_frames = torch.tensor([10, 3, 4], dtype=torch.int32)
    assert_close(
        trace(loss, x, labels, example_frames, shorter)(x, labels, frames, counts), loss(x, labels, frames, counts)
    )


def test_in_place_spares_an_output_that_only_its_own_hooks_saved(device):
    def hooked_tanh(x):
        with saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor):
            return x.tanh()

    batch = rnnt_batch(device)
    got = backward(after(hooked_tanh, rnnt_loss, inplace=True), *batch)
    assert_close(got, backward(after(torch.tanh, rnnt_loss), *batch), 0)


def test_in_place_spares_an_output_that_a_function_of_the_users_keeps(device):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.output = x.tanh()
            return ctx.output

        @staticmethod
        def backward(ctx, gradient):
            return gradient * (1 - ctx.output**2)

    batch = rnnt_batch(device)
    got = backward(after(Tanh.apply, rnnt_loss, inplace=True), *batch)
    assert_close(got, backward(after(torch.tanh, rnnt_loss), *batch))


def test_in_place_spares_the_scores_if_pytorch_renames_its_saved_outputs(monkeypatch):
    monkeypatch.setattr(inplace_op, "_saves_an_output", lambda _: False)
    monkeypatch.setattr(inplace_op, "_sees_saved_outputs", inplace_op._sees_saved_outputs.__wrapped__)
    logits, *rest = rnnt_batch("cpu")
    scores = 2 * logits.requires_grad_()
    rnnt_loss(scores, *rest, inplace=True).backward()
    assert scores.equal(2 * logits)


@pytest.mark.parametrize("name", ["joiner", "smoothed"])
def test_threads_may_run_backwards_of_one_graph(name):
    encoder, predictor = torch.randn(4, 60, 32, requires_grad=True), torch.randn(4, 20, 32)
    labels = torch.randint(1, 32, (4, 19))
    if name == "joiner":
        inputs = encoder, predictor, torch.randn(32, 32), None, labels, [60] * 4, [19] * 4
        costs = joiner_loss(*inputs, blank=0, activation="tanh", reduction="none")
    else:
        costs = k2.rnnt_loss_smoothed(predictor, encoder, labels, 0, reduction="none")

    def gradient(weights):
        return torch.autograd.grad(costs, encoder, weights, retain_graph=True)[0]

    weights = torch.randn(40, 4)
    with ThreadPoolExecutor(4) as pool:
        assert torch.stack(list(pool.map(gradient, weights))).equal(torch.stack(list(map(gradient, weights))))


def test_refuses_a_workspace_that_a_hook_has_converted(device):
    with pytest.raises(RuntimeError, match="a saved-tensor hook gave the loss's workspace back as"):
        hooked(lambda own: own.half() if own.dtype == torch.uint8 else own)(rnnt_loss, *rnnt_batch(device))
