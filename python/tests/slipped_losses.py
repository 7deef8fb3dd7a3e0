"""Right losses that declare little, and for each operation wrong ones with one plausible slip.

A slip changes the arguments before the right loss runs, or its costs after. `tests/plugins/` has the slips of RNN-T,
and more of CTC's and the joiner's.
"""

import types

import rnntlab
import torch
from batches import boundary_of
from rnntlab import k2
from rnntlab.torch import ctc_loss, joiner_loss, linear_ctc_loss, tdt_loss
from rnntlab.torch._ops import pruning


def ctc(scores, labels, frames, counts, blank, **_):
    return ctc_loss(scores, labels, frames, counts, blank, "none", from_logits=True, check=False)


def tdt(scores, labels, frames, counts, **options):
    return tdt_loss(scores, labels, frames, counts, reduction="none", check=False, **options)


def pruned(scores, labels, frames, counts, ranges, blank, topology, delay_penalty, **_):
    boundary = boundary_of(frames, counts)
    return k2.rnnt_loss_pruned(scores, labels, ranges, blank, boundary, topology, delay_penalty, "none", check=False)


def simple(am, lm, labels, frames, counts, blank, lm_only_scale, topology, **_):
    boundary = boundary_of(frames, counts)
    return k2.rnnt_loss_smoothed(lm, am, labels, blank, lm_only_scale, 0, boundary, topology, 0, "none", check=False)


def ranges(blanks, emissions, labels, frames, counts, range_width, topology, **_):
    """The occupancy that the ranges leave out."""
    chosen = pruning.choose_ranges(blanks, emissions, frames, counts, range_width, topology)
    t, u = torch.arange(blanks.shape[1])[:, None], torch.arange(blanks.shape[2])
    frames, counts = frames[:, None, None], counts[:, None, None]
    both = blanks.double().where(u <= counts, 0) + torch.nn.functional.pad(emissions, (0, 1)).where(u < counts, 0)
    return both.where(t < frames, 0).scatter(2, chosen, 0).sum((1, 2)).float()


def joiner(encoder, predictor, weight, bias, labels, frames, counts, **options):
    tensors = encoder, predictor, weight, bias, labels, frames, counts
    return joiner_loss(*tensors, reduction="none", check=False, **options)


def linear_ctc(hidden, weight, bias, labels, frames, counts, blank, **_):
    return linear_ctc_loss(hidden, weight, bias, labels, frames, counts, blank, "none", check=False)


_DECLARATIONS = {
    linear_ctc: {"dtypes": ("f32", "f16"), "float32_parameters": True, "optional_inputs": "bias"},
    ctc: {},
    tdt: {"options": ("durations", "sigma")},
    pruned: {"options": ("topology", "delay_penalty"), "fastemit": False},
    simple: {"options": ("lm_only_scale", "topology")},
    ranges: {"options": "topology"},
    joiner: {"options": "activation", "dtypes": ("f32", "f16"), "float32_parameters": True, "optional_inputs": "bias"},
}


def with_slip(right, slip):
    """`slip(call)` may set the call's arguments, by name, and may return a function to apply to the costs."""
    names = right.__code__.co_varnames[: {ctc: 4, tdt: 4, joiner: 7, linear_ctc: 6}.get(right, 5)]

    @rnntlab.declare(op=right.__name__.replace("_", "-"), input="logits", **_DECLARATIONS[right])
    def loss(*tensors, **options):
        call = types.SimpleNamespace(**dict(zip(names, tensors, strict=False)), **options)
        finish = slip(call)
        return (finish or (lambda costs: costs))(right(**vars(call)))

    return loss


def sets(**changes):
    return lambda call: vars(call).update({name: change(call) for name, change in changes.items()})


def backward_through(name, change):
    """The input's values stay, and its gradient is changed."""

    def slip(call):
        if (tensor := getattr(call, name)) is not None and tensor.requires_grad:
            setattr(call, name, tensor * 1)
            getattr(call, name).register_hook(change)

    return slip


def ignores_weights(_call):
    def finish(costs):
        if costs.requires_grad:
            costs.register_hook(torch.ones_like)
        return costs * 1

    return finish


def rounds(name):
    return sets(**{name: lambda call: (own := getattr(call, name)) + (own.bfloat16() - own).detach()})


def past(limit, count_of, slip):
    return lambda call: slip(call) if count_of(call) > limit else None


def off_by(share):
    return lambda _: lambda costs: costs * (1 + share)


def without_last(axis):
    return lambda gradient: gradient.index_fill(axis, torch.tensor(gradient.shape[axis] - 1), 0)


def blank_is_first(call):
    call.labels, call.blank = call.labels.masked_fill(call.labels == 0, call.blank), 0


LENGTHS = {
    "padding frames count": sets(frames=lambda call: call.frames.max().expand_as(call.frames)),
    "the last frame is dropped": sets(frames=lambda call: (call.frames - 1).clamp(min=1)),
    "the last label is dropped": sets(counts=lambda call: (call.counts - 1).clamp(min=0)),
    "frames are kept in a byte": sets(frames=lambda call: call.frames.clamp(max=255)),
    "wrong past 128 utterances": past(128, lambda call: len(call.frames), lambda _: lambda costs: costs.roll(1)),
}
EVERY_LOSS = {**LENGTHS, "the blank is class 0": blank_is_first, "the weights are ignored": ignores_weights}


def cells(call):
    return int((call.frames * (call.counts + 1)).sum())


def normalises_over_the_labels_alone(call):
    is_used = torch.zeros(len(call.weight), dtype=torch.bool)
    is_used[call.labels.long().clamp(0, len(is_used) - 1)] = is_used[call.blank] = True
    call.bias = (call.weight[:, 0] * 0 if call.bias is None else call.bias).masked_fill(~is_used, -torch.inf)


def flushed_as_if_unscaled(call):
    """As if the gradient were made in float16 for a small weight, before the true one arrived."""
    return backward_through("hidden", lambda own: ((own.float() / 2**16).half().float() * 2**16).to(own.dtype))(call)


SLIPS = {
    linear_ctc: {
        **EVERY_LOSS,
        "the other classes are not in the normaliser": normalises_over_the_labels_alone,
        "the last class has no weight gradient": backward_through("weight", without_last(0)),
        "the last class has no bias gradient": backward_through("bias", without_last(0)),
        "the last hidden unit has no gradient": backward_through("hidden", without_last(2)),
        "the states are rounded to bfloat16": rounds("hidden"),
        "the weight's gradient is summed in bfloat16": backward_through(
            "weight", lambda own: own.bfloat16().to(own.dtype)
        ),
        "float16 flushes the gradient": past(
            0, lambda call: call.hidden.dtype == torch.float16, flushed_as_if_unscaled
        ),
        "wrong with frozen states": past(
            0, lambda call: not call.hidden.requires_grad, backward_through("weight", torch.neg)
        ),
        "wrong with no bias": sets(bias=lambda call: call.weight[:, 0] if call.bias is None else call.bias),
        "wrong past 16,384 classes": past(16384, lambda call: len(call.weight), off_by(0.01)),
    },
    ctc: {
        **EVERY_LOSS,
        "the last class has no gradient": backward_through("scores", without_last(2)),
        "the scores are rounded to bfloat16": rounds("scores"),
        "wrong past 640 labels": past(640, lambda call: call.counts.max(), off_by(0.01)),
    },
    tdt: {
        **EVERY_LOSS,
        "sigma is ignored": sets(sigma=lambda _: 0),
        "durations are taken to be in order": sets(durations=lambda call: sorted(call.durations)),
        "FastEmit is ignored": sets(fastemit_lambda=lambda _: 0),
        "the last duration has no gradient": backward_through("scores", without_last(3)),
        "wrong past 1,024 classes": past(1024, lambda call: call.scores.shape[3], off_by(0.01)),
    },
    pruned: {
        **EVERY_LOSS,
        "the delay penalty is ignored": sets(delay_penalty=lambda _: 0),
        "constrained is taken for modified": sets(
            topology=lambda call: call.topology.replace("constrained", "modified")
        ),
        "the ranges are a frame late": sets(
            ranges=lambda call: torch.cat([call.ranges[:, :1], call.ranges[:, :-1]], 1)
        ),
        "the scores are rounded to bfloat16": rounds("scores"),
    },
    simple: {
        **EVERY_LOSS,
        "lm_only_scale is ignored": sets(lm_only_scale=lambda _: 0),
        "the lm's last row has no gradient": backward_through("lm", without_last(1)),
        "the am is rounded to bfloat16": rounds("am"),
        "wrong with a frozen am": lambda call: (
            None if call.am.requires_grad else backward_through("lm", torch.neg)(call)
        ),
    },
    ranges: {
        **LENGTHS,
        "the topology is ignored": sets(topology=lambda _: "regular"),
        "the ranges are one too narrow": sets(range_width=lambda call: max(call.range_width - 1, 1)),
        "the width is at most 4": sets(range_width=lambda call: min(call.range_width, 4)),
        "the labels' occupancies are left out": sets(emissions=lambda call: 0 * call.emissions),
        "the occupancies are rounded to bfloat16": rounds("blanks"),
    },
    joiner: {
        "the blank is class 0": blank_is_first,
        "FastEmit is ignored": sets(fastemit_lambda=lambda _: 0),
        "GELU is taken for ReLU": sets(activation=lambda call: call.activation.replace("gelu", "relu")),
        "wrong past 4,096 cells": past(4096, cells, backward_through("weight", lambda gradient: 1.05 * gradient)),
        "wrong with a frozen encoder": lambda call: (
            None if call.encoder.requires_grad else backward_through("weight", torch.neg)(call)
        ),
        "the weight's gradient is summed in bfloat16": backward_through(
            "weight", lambda own: own.bfloat16().to(own.dtype)
        ),
        "wrong with no bias": sets(bias=lambda call: call.weight[:, 0] if call.bias is None else call.bias),
        "wrong with float32 weights": lambda call: (
            off_by(0.1)(call) if call.weight.dtype != call.encoder.dtype else None
        ),
        "wrong past a hidden size of 512": past(512, lambda call: call.weight.shape[1], off_by(0.01)),
        "the weights are ignored": ignores_weights,
    },
}
