"""Where deferring starts: in a module that has been asked to defer, and in `do_rnnt_pruning`."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rnntlab._losses import InputError
from rnntlab.torch import _private
from rnntlab.torch._calling.tracing import is_traced
from rnntlab.torch._fusing import rules
from rnntlab.torch._fusing.extension import Extension, extend, replace, undo
from rnntlab.torch._fusing.family import Family
from rnntlab.torch._fusing.report import Report, forget_notice, is_any_module_deferring
from rnntlab.torch._fusing.tensor import Deferred, defer
from rnntlab.torch._private import is_in_forward_mode

ModuleT = TypeVar("ModuleT", bound=torch.nn.Module)

_REPORT = "_rnntlab_report"
_SUMS = (torch.add, Tensor.add, Tensor.__add__, Tensor.__radd__)


class _WatchForTheSum(TorchFunctionMode):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _SUMS and len(args) == 2 and not kwargs:
            if type(args[0]) is Deferred:
                family = args[0]._deferred.family
                family.report = family.report or self._report
            elif not types and not _private.is_transformed() and (recipe := rules.outer_sum(*args)) is not None:
                forget_notice()
                return defer(recipe, Family(args[0].device, self._report))
        return function(*args, **(kwargs or {}))


def _may_defer() -> bool:
    """A traced graph must hold the program's own calls. `torch.compile` can leave a gap in its graph for ours."""
    if torch.compiler.is_dynamo_compiling():
        return _private.may_break_graph()
    return not (is_traced() or is_in_forward_mode())


def _is_a_decoding_step(arguments: tuple[Any, ...]) -> bool:
    """Watching costs some microseconds for each call to PyTorch. A decoder gives a joiner one frame or one label."""
    return any(
        isinstance(own, Tensor) and own.dim() > 2 and own.numel() == own.shape[0] * own.shape[-1] for own in arguments
    )


@_private.without_compiling
def _watched(report: Report, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    with _WatchForTheSum(report):
        return function(*args, **kwargs)


def report_of(module: object) -> Report | None:
    return getattr(module, "__dict__", {}).get(_REPORT)


def call_deferring(module: object, method: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    report = report_of(module)
    if report is None or _is_a_decoding_step((*args, *kwargs.values())) or not _may_defer():
        return method(*args, **kwargs)
    return _watched(report, method, args, kwargs)


class DefersInCall(Extension):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_deferring(self, super().__call__, args, kwargs)


def start_deferring(module: torch.nn.Module, extension: type[Extension] = DefersInCall) -> None:
    extend(module, extension)
    if report_of(module) is None:
        replace(module, _REPORT, Report())


def modules_of(model: object) -> list[torch.nn.Module]:
    """Wrappers such as PEFT's, DDP's, Lightning's and that of `torch.compile` hold their model as a submodule."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"expected a torch.nn.Module, got a {type(model).__name__}")
    return list(model.modules())


def defer_logits(module: ModuleT) -> ModuleT:
    """Makes a joiner put off its logits, so that a transducer loss of rnntlab's can fuse with it. Returns the module.

    The module's own code still runs. Whatever cannot be fused computes the logits, with the same results.
    """
    if isinstance(modules_of(module)[0], torch.jit.ScriptModule):
        raise InputError("a scripted or traced module runs no Python, so its logits cannot be deferred")
    start_deferring(module)
    return module


def restore(model: ModuleT) -> ModuleT:
    """Undoes `defer_logits` and `use_fused_loss`, in a model and all its submodules. Returns the model."""
    for module in modules_of(model):
        undo(module)
    return model


def count_fused_losses(model: torch.nn.Module) -> int:
    """How many calls of a loss have fused with a joiner in this model, since that joiner began to defer."""
    return sum(report.fused_losses for module in modules_of(model) if (report := report_of(module)) is not None)


@_private.without_compiling
def _deferred_rows(encoder: Tensor, predictor: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor] | None:
    recipes = rules.rows_in_ranges(encoder, predictor, ranges)
    if recipes is None:
        return None
    forget_notice()
    family = Family(encoder.device, None)
    return defer(recipes[0], family), defer(recipes[1], family)


def rows_in_ranges(encoder: Tensor, predictor: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor]:
    """They are deferred if any module defers, since it is not yet known which module they go to."""
    if is_any_module_deferring() and _may_defer() and (rows := _deferred_rows(encoder, predictor, ranges)):
        return rows
    columns = ranges.long()
    return rules.encoder_rows(encoder, columns), rules.predictor_rows(predictor, columns)
