"""Tells the user what fused, and what did not."""

import inspect
import threading
import warnings
import weakref
from typing import Any

from torch import Tensor

_LIBRARIES = ("torch", "rnntlab")


class Report:
    """One for each deferring module. DataParallel's replicas share it, and a copy starts a new one."""

    def __init__(self) -> None:
        self.fused_losses = 0
        self.has_warned = False
        self.fuses_in: set[object] = set()
        """The situations in which the last batch fused, for a toolkit that sizes its calls by that."""
        _reports.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, ()


_reports: "weakref.WeakSet[Report]" = weakref.WeakSet()


def is_any_module_deferring() -> bool:
    return bool(_reports)


def _cells_of(shape: tuple[int, ...]) -> list[int]:
    """A head's output is usually transposed on its way to the loss."""
    return list(shape[:3]) if len(shape) == 4 else sorted(shape)


class Notice:
    """Says why a deferred tensor was computed. It is given only if a loss follows, since decoding also reads logits."""

    def __init__(self, report: Report, cause: str, shape: tuple[int, ...]) -> None:
        self._report, self._cause, self.cells = report, cause, _cells_of(shape)
        self._layer = "joiner" if len(shape) == 4 else "head"
        self._is_withdrawn = False
        frame = inspect.currentframe()
        while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
            frame = frame.f_back
        self._place = (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
        _latest.notice = self

    def withdraw(self) -> None:
        self._is_withdrawn = True

    def give(self, *_: object) -> None:
        file, line = self._place
        if not (self._report.has_warned or self._is_withdrawn):
            self._report.has_warned = True
            message = (
                f"rnntlab: the {self._layer} is not fused with its loss, because of {self._cause}, "
                f"called at {file}:{line}. The result is the same, but the logits take their memory and their time."
            )
            warnings.warn_explicit(message, UserWarning, file, line)


class _Latest(threading.local):
    notice: Notice | None = None


_latest = _Latest()


def forget_notice() -> None:
    _latest.notice = None


def note_if_never_deferred(report: Report, output: object) -> None:
    """Leaves a notice if a deferring module has returned a joiner's real logits, and no notice yet says why."""
    logits = output[0] if isinstance(output, tuple) and output else getattr(output, "logits", output)
    if type(logits) is not Tensor or logits.dim() != 4:
        return
    if _latest.notice is None or _latest.notice.cells != _cells_of(logits.shape):
        cause = "a module that is not itself a joiner that adds an (N, T, 1, H) tensor to an (N, 1, U, H) one"
        Notice(report, cause, logits.shape)


def give_notice_for(scores: Tensor) -> None:
    """A loss has been handed real scores. If they have the cells of the last tensor computed, they came from it."""
    notice = _latest.notice
    if notice is not None and notice.cells == _cells_of(scores.shape):
        forget_notice()
        notice.give()
