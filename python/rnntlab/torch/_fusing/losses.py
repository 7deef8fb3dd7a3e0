"""Runs a transducer loss as `joiner_loss`, if its scores are deferred and the joiner has its options."""

from typing import Any

import torch
from torch import Tensor

from rnntlab.torch import _private
from rnntlab.torch._calling.arguments import changed
from rnntlab.torch._calling.description import Batch
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._fusing import rules
from rnntlab.torch._fusing.form import Form, Head, coarser_type
from rnntlab.torch._fusing.recipe import hooks_of
from rnntlab.torch._fusing.report import give_notice_for
from rnntlab.torch._fusing.tensor import Deferred, computed, follow, is_intact
from rnntlab.torch._ops import joiner
from rnntlab.torch._ops.head import allows_tf32

NOT_INTACT = "an autograd.Function or a computed tensor before the loss"
NOT_NORMALISED = "a loss of log-probs that are not a log_softmax of the logits"


def costs(
    loss: Loss, batch: Batch, check: bool, reduction: str, inplace: bool = False, defers_check: bool = False
) -> Tensor:
    """`loss.costs`, for RNN-T, TDT and the pruned loss."""
    if any(type(tensor) is Deferred for tensor in batch.tensors.values()):
        return _costs_of_deferred(loss, batch, check, reduction, defers_check)
    if not torch.compiler.is_compiling():
        give_notice_for(batch.first)
    return loss.costs(batch, check, reduction, inplace, defers_check)[0]


@_private.without_compiling
def _costs_of_deferred(loss: Loss, batch: Batch, check: bool, reduction: str, defers_check: bool) -> Tensor:
    with _private.without_torch_function():
        parts = [own for name in ("scores", "duration_scores") if (own := batch.tensors.get(name)) is not None]
        parts = [part for part in parts if part.numel()]
        options = changed({**loss.calls.description.defaults, "input": batch.options.get("input")}, **batch.options)
        obstacle = _obstacle(batch, parts, options)
        if obstacle is None:
            return _fused(batch, parts, options, check, reduction, defers_check)
    tensors = {name: computed(tensor, obstacle) for name, tensor in batch.tensors.items()}
    return costs(loss, Batch(tensors, batch.options), check, reduction, False, defers_check)


def _obstacle(batch: Batch, parts: list[Any], options: dict[str, Any]) -> str | None:
    """Why the loss cannot fuse, as the words after "because of". `parts` has the tokens' scores, and any durations'."""
    if not all(type(part) is Deferred and is_intact(part) for part in parts):
        return NOT_INTACT
    forms: list[Form] = [part._deferred.recipe.form for part in parts]
    form = forms[0]
    if any(own.head is None or not own.shares_hidden(form) for own in forms):
        return "a loss whose scores are not the outputs of linear layers on one hidden layer"
    if lacking := sorted(options.keys() - joiner.loss.calls.description.defaults.keys()):
        return f"a loss with the option {lacking[0]}"
    if batch.options.get("input") == "log-probs":
        has_both_kinds = len(forms) == 1 and "durations" in options
        if has_both_kinds or any(own.normalised_over != own.classes for own in forms):
            return NOT_NORMALISED
    if "clamp" in options and form.normalised_over:
        return "a loss with a clamp, after a log_softmax"
    if not _has_same_cells(form, batch):
        return "a loss whose ranges are not the joiner's"
    if form.dropout and _needs_remainder(_head_of(forms)):
        return "a loss after dropout and a sum of linear layers, such as LoRA's, in low precision"
    return None


def _has_same_cells(form: Form, batch: Batch) -> bool:
    ranges = batch.tensors.get("ranges")
    if ranges is None or form.ranges is None:
        return ranges is None and form.ranges is None
    assert form.predictor is not None
    columns, original, version = form.ranges
    is_unchanged = ranges is original and version is not None and version == _private.version_of(ranges)
    has_same_width = batch.tensors["labels"].shape[1] + 1 == form.predictor.shape[1]
    return has_same_width and (is_unchanged or torch.equal(ranges, columns))


def _head_of(forms: list[Form]) -> Head:
    first, last = forms[0], forms[-1]
    assert first.head is not None and last.head is not None
    if len(forms) == 1 or (first.head is last.head and first.classes.stop == last.classes.start):
        return first.head.rows(range(first.classes.start, last.classes.stop))
    tokens, durations = first.head.rows(first.classes), last.head.rows(last.classes)
    weight, bias = map(torch.cat, zip(tokens.in_float32(), durations.in_float32(), strict=True))
    return Head(weight, bias, coarser_type(tokens.dtype, durations.dtype), tokens.is_sum or durations.is_sum)


def _needs_remainder(head: Head) -> bool:
    """Whether the kernels' rounding of the weight would lose a part of it that the program multiplies by itself."""
    return head.is_sum and (head.dtype != torch.float32 or (head.weight.is_cuda and allows_tf32()))


def _with_remainder(encoder: Tensor, predictor: Tensor, head: Head) -> tuple[Tensor, Tensor, Tensor]:
    """Rounding W + BA to bfloat16 loses 77% of an adapter BA that is a thousandth of W.

    So the hidden layer is repeated, and its second half is multiplied by what the rounding left out. The weight's
    gradient is that of the first half.
    """
    weight = head.weight
    remainder = (weight - weight.to(torch.float16 if head.dtype == torch.float16 else torch.bfloat16)).detach()
    return encoder.repeat(1, 1, 2), predictor.repeat(1, 1, 2), torch.cat([weight - remainder, remainder], 1)


def _fused(
    batch: Batch, parts: list[Any], options: dict[str, Any], check: bool, reduction: str, defers_check: bool
) -> Tensor:
    recipes = [part._deferred.recipe for part in parts]
    form, head = recipes[0].form, _head_of([recipe.form for recipe in recipes])
    encoder, predictor, weight = form.encoder, form.predictor, head.weight
    if _needs_remainder(head):
        encoder, predictor, weight = _with_remainder(encoder, predictor, head)
    joined = joiner.batch_of(
        encoder,
        predictor,
        weight,
        head.bias,
        batch.tensors["labels"],
        batch.tensors["frame_lengths"],
        batch.tensors["label_lengths"],
        blank=batch.options["blank"],
        activation=form.activation or "identity",
        dropout=form.dropout.probability if form.dropout else 0.0,
        ranges=form.ranges and form.ranges.columns,
        dtype=head.dtype,
        seed=form.dropout and form.dropout.seed,
        **{name: value for name, value in options.items() if name != "blank"},
    )
    result = joiner.loss.costs(joined, check, reduction, defers=defers_check)[0]
    return note_fused(result, parts)


def note_fused(result: Tensor, parts: list[Any]) -> Tensor:
    """`parts` are the deferred tensors that the loss took."""
    family = parts[0]._deferred.family
    if family.has_hooks and result.requires_grad:
        for hook in hooks_of(*(part._deferred.recipe for part in parts)):
            result.register_hook(hook)
    family.is_fused = True
    family.report.fused_losses += 1
    return result


def without_log_softmax(scores: Tensor) -> Tensor:
    return _without_log_softmax(scores) if type(scores) is Deferred else scores


@_private.without_compiling
def _without_log_softmax(scores: Tensor) -> Tensor:
    with _private.without_torch_function():
        result = follow(rules.without_log_softmax, False, (scores,), {})
    return scores if result is None else result
