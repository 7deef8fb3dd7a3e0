"""Chooses how a loss is run: directly where nothing watches the call, and otherwise through its operators."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rnntlab import _losses
from rnntlab._losses import InputError, Pass
from rnntlab.torch import _private
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch
from rnntlab.torch._calling.inplace import may_be_overwritten
from rnntlab.torch._calling.operators import Operators, empty_costs
from rnntlab.torch._calling.tracing import is_traced, needs_operators


def reduce(costs: Tensor, reduction: str, divisors: Tensor | None = None) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise InputError(f"reduction: expected 'none', 'mean' or 'sum', got {reduction!r}")
    costs = costs if divisors is None else costs / divisors
    return costs if reduction == "none" else costs.mean() if reduction == "mean" else costs.sum()


def _is_worth_deferring_for(scores: Tensor) -> bool:
    """A check's answer takes a wait only on a GPU."""
    return scores.is_cuda


class Loss:
    def __init__(
        self,
        calls: Calls,
        optional_sizes: tuple[str, ...] = (),
        variant: dict[str, Any] | None = None,
    ) -> None:
        """`variant` has options under which the workspace follows another formula than by default."""
        self.calls = calls
        self.operators = Operators(calls, optional_sizes, variant or {})

    def costs(
        self,
        batch: Batch,
        check: bool,
        reduction: str = "none",
        inplace: bool = False,
        defers: bool = False,
        divisors: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """The reduced costs, and then any reports.

        With `inplace`, the gradient may be written over the first input. With `defers`, a check that would wait for
        the GPU is left to the backward, if there can be one. A traced graph does neither. Any `divisors` divide the
        costs before they are reduced.
        """
        tensors = tuple(batch.tensors.values())
        first = tensors[0]
        # A caller's flag may be a number or None, and the binding takes only a bool.
        check, inplace = bool(check), bool(inplace)
        # `_Direct` runs only the kernels, which take no float64.
        if needs_operators(*tensors) or first.dtype == torch.float64:
            operator = self.operators.checked_forward if check else self.operators.forward
            costs, *reports, _ = operator(
                *tensors, **batch.options, formula=self.operators.formula if is_traced() else 0
            )
            return reduce(costs, reduction, divisors), *reports
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
            costs, *reports, _ = self.calls.run(Pass.COSTS, batch, check)
            return reduce(costs, reduction, divisors), *reports
        call = self.calls.call(batch.options, first)
        # A parameter must outlive its step.
        overwriting = threading.Lock() if inplace and type(first) is Tensor else None
        step = _Step(self, call, batch.options, check, reduction, divisors, overwriting)
        outputs: tuple[Tensor, ...] = _apply_direct(step, *tensors)
        if call.has_pending_check():
            step.defers = defers and _is_worth_deferring_for(first)
            if not step.defers:
                self.calls.finish_check(batch, call)
        return outputs

    def posteriors(self, batch: Batch) -> Tensor:
        """Minus the costs' gradient in the first input, without autograd. A bad utterance's is 0."""
        formula = self.operators.formula if is_traced() else 0
        costs, *_, workspace = self.operators.forward(*batch.tensors.values(), **batch.options, formula=formula)
        needed = (True, *(False for _ in range(len(batch.tensors) - 1)))
        gradient, *_ = self.operators.gradients(batch, workspace, torch.full_like(costs, -1), needed)
        assert gradient is not None
        return gradient

    def align(self, batch: Batch, check: bool) -> dict[str, Tensor]:
        operator = self.operators.checked_align if check else self.operators.align
        return dict(
            zip(self.calls.description.alignment, operator(*batch.tensors.values(), **batch.options), strict=True)
        )


@dataclass(slots=True)
class _Step:
    """What a forward leaves for its backward, besides tensors."""

    loss: Loss
    call: _losses.Call
    options: dict[str, Any]
    check: bool
    reduction: str
    divisors: Tensor | None
    overwriting: "threading.Lock | None"
    """With `inplace`. One thread must not read the scores while another writes over them."""
    utterances: int = 0
    defers: bool = False
    is_overwritten: bool = False

    def batch(self, saved: tuple[Tensor, ...]) -> Batch:
        return Batch(dict(zip(self.loss.calls.description.inputs, saved[:-1], strict=True)), self.options)


class _Direct(torch.autograd.Function):
    """It includes the reduction, which saves autograd a node."""

    @staticmethod
    def forward(ctx: Any, step: _Step, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.step = step
        costs, *reports, workspace = step.call.run(Pass.FORWARD, tensors, step.check, 0)
        step.utterances = costs.numel()
        ctx.save_for_backward(*tensors, workspace)
        if reports:
            ctx.mark_non_differentiable(*reports)
            ctx.set_materialize_grads(False)  # Or autograd would make zeros as large as each report.
        return reduce(costs, step.reduction, step.divisors), *reports

    @staticmethod
    def backward(ctx: Any, weights: Tensor | None, *_: Tensor | None) -> tuple[Tensor | None, ...]:
        step: _Step = ctx.step
        if step.overwriting is None:
            return None, *_gradients(ctx, step, weights)
        with step.overwriting:
            return None, *_gradients(ctx, step, weights)


def _gradients(ctx: Any, step: _Step, weights: Tensor | None) -> Sequence[Tensor | None]:
    if step.is_overwritten:
        raise RuntimeError(
            "rnntlab: with inplace=True the first backward overwrote the scores, so there can be no second"
        )
    calls, saved, needed = step.loss.calls, ctx.saved_tensors, ctx.needs_input_grad[1:]
    first = saved[0]
    # This waits only until the GPU has reached the start of the forward.
    if step.defers and step.call.finds_fault():
        calls.finish_check(step.batch(saved), step.call)
    if weights is None:
        weights = empty_costs(step.batch(saved)).zero_()
    elif step.reduction == "mean":
        weights = weights / step.utterances
    if step.divisors is not None:
        weights = weights / step.divisors
    # With gradients enabled here, a second derivative may follow, and it is the operator that refuses one.
    if torch.is_grad_enabled() or needs_operators(weights, *saved):
        return step.loss.operators.gradients(step.batch(saved), saved[-1], weights.expand(step.utterances), needed)
    step.is_overwritten = step.overwriting is not None and calls.takes_strides_of(first) and may_be_overwritten(first)
    gradients = step.call.backward(saved, weights, needed, step.is_overwritten)
    if step.is_overwritten:
        # Anything that saved this very tensor for its own backward now raises, and does not read the gradient.
        torch.autograd.graph.increment_version(first)
    return gradients


# `needs_operators` has ruled out transforms.
_apply_direct = _private.bare_apply(_Direct)
