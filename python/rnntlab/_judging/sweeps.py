"""verify and bench for Python callables: the command line's sweeps, run in this process."""

import contextlib
import json
import os
import statistics
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnntlab._judging.cases import save_case, save_lengths
from rnntlab._judging.declaration import Loss, declaration_of
from rnntlab._judging.installation import require_harness


@dataclass(frozen=True)
class Finding:
    """Failures of one loss that look alike, shown by the smallest case that has one."""

    backend: str
    check: str
    symptom: str
    message: str
    cases: int
    shape: str
    command: str
    saved_to: str | None
    kind: str = "ordinary"  # The kind of input that shows it: "ordinary", "corner" or "hostile".
    imprecise: bool = False  # Past its bound, but only by a few times.
    triggers: tuple[str, ...] = ()  # What is not ordinary about that input, such as "the scores hold -inf".


class Result:
    """What `verify` or `bench` found. Print it for the tables."""

    def __init__(self, arguments: list[str], losses: Mapping[str, Loss], settings: tuple[str, str, str]) -> None:
        require_harness()
        from rnntlab import _harness
        from rnntlab._judging.kernel import Kernel

        op, input, device = settings
        kind, _, index = device.partition(":")
        flags = ["--in-process", "--python=given", f"--op={op}", f"--input={input}"]
        if index:
            flags.append(f"--device={index}")
        kernels = [Kernel(name, loss, op, input, kind, int(index) if index else None) for name, loss in losses.items()]
        self._run = _harness.run_sweep(["rnntlab", *arguments, *flags], lambda *_: kernels)
        if not self._run.complete:
            raise KeyboardInterrupt

    @property
    def ok(self) -> bool:
        """Whether something ran, and nothing failed that counts under `fail_on`."""
        return self._run.ok()

    def __bool__(self) -> bool:
        return self.ok

    @property
    def findings(self) -> list[Finding]:
        return [
            Finding(
                backend=found["backend"],
                cases=found["cases"],
                shape=found["shape"],
                command=found["command"],
                saved_to=found.get("saved_to"),
                **found["failure"] | {"triggers": tuple(found["failure"].get("triggers", ()))},
            )
            for found in json.loads(self._run.findings_json())
        ]

    @property
    def timings(self) -> list[dict[str, object]]:
        """For each timed case: its `backend`, `case`, median `seconds`, `memory_bytes` and `imprecise` mark."""
        return [
            {
                "backend": result["backend"],
                "case": result["case"],
                "seconds": statistics.median(result["timing"]["samples"]),
                "memory_bytes": result["timing"]["memory_bytes"],
                "imprecise": "failures" in result,
            }
            for result in json.loads(self._run.results_json())
            if "timing" in result
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a result file (.json), or a report (.html, .md, .csv or .svg)."""
        self._run.save(os.fspath(path))

    def __repr__(self) -> str:
        return self._run.text().rstrip()


def _settings(losses: Iterable[Loss], op: str | None, input: str | None, device: object) -> tuple[str, str, str]:
    declared = [declaration_of(loss) for loss in losses]
    return (
        op or next((d.op for d in declared if d.op), "rnnt"),
        input or next((d.input for d in declared if d.input), "logits"),
        str(device or next((d.device for d in declared if d.device), "cpu")),
    )


_SWITCHES = ("forward_only", "wall_clock")


def _flags(options: Mapping[str, object]) -> list[str]:
    flags = []
    for key, value in options.items():
        if value is None:
            continue
        values = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
        text = ",".join(map(str, values))
        name = key if key.startswith("benchmark_") else key.replace("_", "-")
        if key in _SWITCHES:
            flags += [f"--{name}"] * bool(value)
            continue
        flags += [f"-{key}", text] if len(key) == 1 else [f"--{name}={text}"]
    return flags


@contextlib.contextmanager
def _with_files(options: dict[str, Any], op: str, input: str) -> Iterator[list[str]]:
    """The flags. A batch and a list of lengths reach the harness as files, which last for the run."""
    with tempfile.TemporaryDirectory() as folder:
        options |= {key: list(value) for key, value in options.items() if isinstance(value, Iterator)}
        if (batch := options.pop("batch", None)) is not None:
            if options.get("case") is not None:
                raise ValueError("pass either batch or case, and not both")
            options["case"] = save_case(Path(folder, "batch"), batch, op=op, input=input)
        lengths = options.get("lengths")
        if isinstance(lengths, Collection) and not all(isinstance(own, str | os.PathLike) for own in lengths):
            pairs = list(lengths)
            options["lengths"] = save_lengths(Path(folder, "lengths.csv"), pairs)
            options.setdefault("N", len(pairs))
        yield _flags(options)


def _name_of(loss: Loss) -> str:
    return getattr(loss, "__name__", type(loss).__name__).strip("<>")


def verify(
    fn: Loss,
    op: str | None = None,
    input: str | None = None,
    device: object = None,
    suite: str | os.PathLike[str] | None = None,
    **options: object,
) -> Result:
    """Runs the harness's cases, checks and shrinking on a differentiable loss.

    `fn(scores, labels, frame_lengths, label_lengths, *, blank, fastemit_lambda)` returns one cost for each utterance.
    `op`, `input` and `device` default to what it declares, and then to "rnnt", "logits" and "cpu". `suite` defaults to
    "ci". Any other flag of `rnntlab verify` is a keyword: `N=[1, 16]`, `dtype="f16"`, `fail_on="hostile"`.
    `batch` takes the tensors of a training step, as `save_case` does, and `lengths` a list of (frames, labels).
    """
    settings = _settings([fn], op, input, device)
    with _with_files({"suite": suite, **options}, settings[0], settings[1]) as flags:
        return Result(["verify", *flags], {_name_of(fn): fn}, settings)


def bench(
    fns: Mapping[str, Loss] | Sequence[Loss],
    op: str | None = None,
    input: str | None = None,
    device: object = None,
    suite: str | os.PathLike[str] | None = None,
    baseline: str | None = None,
    **options: object,
) -> Result:
    """Times forward plus backward of several losses side by side, with their peak memory, and checks what they give.

    The arguments are as for `verify`; `suite` defaults to "quick". `backend="cuda-dense"` adds a built-in backend.
    """
    losses = dict(fns) if isinstance(fns, Mapping) else {_name_of(fn): fn for fn in fns}
    if len(losses) < len(fns):
        raise ValueError("two of the losses have the same name; pass a dict of names to losses")
    settings = _settings(losses.values(), op, input, device)
    with _with_files({"suite": suite, "baseline": baseline, **options}, settings[0], settings[1]) as flags:
        return Result(["bench", *(f"--backend={name}" for name in losses), *flags], losses, settings)
