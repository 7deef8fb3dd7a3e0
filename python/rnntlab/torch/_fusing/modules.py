"""Where deferring starts: in a module that has been asked to defer, and in `do_rnnt_pruning`."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rnntlab._losses import InputError
from rnntlab.torch import _private
from rnntlab.torch._calling.tracing import is_traced
from rnntlab.torch._fusing import frame_rules, rules
from rnntlab.torch._fusing.extension import Extension, extend, replace, undo
from rnntlab.torch._fusing.family import Family
from rnntlab.torch._fusing.report import Report, forget_notice, is_any_module_deferring, note_if_never_deferred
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


class _WatchForTheHead(TorchFunctionMode):
    """`classes` is the number of the head's outputs, if it is known. The module's other layers then run as usual."""

    def __init__(self, report: Report, classes: int | None) -> None:
        super().__init__()
        self._report, self._classes = report, classes
        self._family: Family | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_layer = function in frame_rules.STARTS and len(args) > 1 and not types and rules.can_be_kept(args[0], 3)
        may_start = is_layer and torch.is_grad_enabled() and not _private.is_transformed()
        if (
            may_start
            and self._classes in (None, len(args[1]))
            and (recipe := frame_rules.STARTS[function](*args, **kwargs))
        ):
            # Layers side by side share a family, so that they can be added. One that was read was no head after all.
            if self._family is None or self._family.is_computed:
                if self._family is not None and self._family.notice is not None:
                    self._family.notice.withdraw()
                forget_notice()
                self._family = Family(args[0].device, self._report)
            return defer(recipe, self._family)
        return function(*args, **kwargs)


def _classes_of(module: torch.nn.Module) -> int | None:
    for own in reversed(list(module.modules())):
        if isinstance(own, torch.nn.Linear | torch.nn.Conv1d):
            return own.out_features if isinstance(own, torch.nn.Linear) else own.out_channels
    return None


def _takes_one_sequence(arguments: tuple[Any, ...]) -> bool:
    """A head does. A joiner takes two."""
    return [
        own.dim() for own in arguments if isinstance(own, Tensor) and own.is_floating_point() and own.dim() > 2
    ] == [3]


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
def _watched(module: Any, is_head: bool, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    report = vars(module)[_REPORT]
    with _WatchForTheHead(report, _classes_of(module)) if is_head else _WatchForTheSum(report):
        output = function(*args, **kwargs)
    if torch.is_grad_enabled() and not _private.is_transformed():
        note_if_never_deferred(report, output)
    return output


def report_of(module: object) -> Report | None:
    return getattr(module, "__dict__", {}).get(_REPORT)


def call_deferring(module: object, method: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    arguments = *args, *kwargs.values()
    if report_of(module) is None or _is_a_decoding_step(arguments) or not _may_defer():
        return method(*args, **kwargs)
    is_head = _takes_one_sequence(arguments)
    # Without gradients, a head's logits are wanted for decoding.
    if is_head and not torch.is_grad_enabled():
        return method(*args, **kwargs)
    return _watched(module, is_head, method, args, kwargs)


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
    """Makes a joiner or a CTC head put off its logits, so that a loss can fuse with it. Returns the module.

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
    """How many calls of a loss have fused with a joiner or a head in this model, since that module began to defer."""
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
