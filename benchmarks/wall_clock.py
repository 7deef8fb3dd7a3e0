"""Times steps through PyTorch by the wall clock, and keeps the results in a file."""

import argparse
import contextlib
import functools
import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

import rnntlab
import torch
from torch import Tensor

WARM_UP_SECONDS = 0.05
FEWEST_STEPS, MOST_STEPS, ENOUGH_SECONDS = 3, 7, 0.3

Record = dict[str, Any]


class Step(NamedTuple):
    forward: Callable[[], Tensor]
    leaves: tuple[Tensor, ...] = ()

    def run(self) -> Tensor:
        output = self.forward()
        if self.leaves:
            torch.autograd.grad(output, self.leaves, torch.ones_like(output))
        torch.cuda.synchronize()
        return output.detach()


@functools.cache
def _allocate_cublas_workspaces() -> None:
    """They stay once made, and no entrant is charged for them. The backward's thread has one of its own."""
    square = torch.ones(8, 8, device="cuda", requires_grad=True)
    torch.nn.functional.linear(square, square, square[0]).sum().backward()


def timing_of(step: Callable[[], object]) -> Record:
    """The step must wait for the GPU before it returns."""
    _allocate_cublas_workspaces()
    held = torch.cuda.memory_allocated()
    step()  # This one may compile and tune, so the warm-up comes after it.
    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        step()
    torch.cuda.reset_peak_memory_stats()
    samples: list[float] = []
    while len(samples) < (MOST_STEPS if sum(samples) < ENOUGH_SECONDS else FEWEST_STEPS):
        start = time.perf_counter()
        step()
        samples.append(time.perf_counter() - start)
    return {"samples": samples, "memory_bytes": torch.cuda.max_memory_allocated() - held}


def commit() -> str:
    """A copy of the source without its history can be told its commit, as a build can."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(Path(__file__).parent), "rev-parse", "--short=10", "HEAD"]
        return os.environ.get("RNNTLAB_COMMIT") or subprocess.check_output(command, text=True).strip()
    return "unknown"


def machine() -> Record:
    about = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return {
        "cpu": next((line.split(": ")[1] for line in about if line.startswith("model name")), platform.processor()),
        "threads": os.cpu_count(),
        "gpu": torch.cuda.get_device_name(),
        "cuda": torch.version.cuda,
        "torch": torch.__version__,
    }


def parse_arguments(description: str, cases: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lengths", type=Path, help="a CSV file with the columns frames and labels")
    parser.add_argument("model", type=Path, help="a folder of a trained joiner's inputs")
    parser.add_argument("out", type=Path, help="the JSON file to write")
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases))
    return parser.parse_args()


class Report:
    """The file is written again after each result, so a run that is cut short keeps what it has."""

    def __init__(self, kind: str, path: Path) -> None:
        self._path = path
        self._results: list[Record] = []
        self._header = {
            "format_version": 1,
            "kind": kind,
            "version": rnntlab.__version__,
            "commit": commit(),
            "date": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "machine": machine(),
        }

    def add(self, case: Record, entrant: str, measure: Callable[[], Record]) -> None:
        result: Record = {"case": case, "backend": entrant}
        try:
            result.update(measure(), outcome="timed")
            summary = f"{statistics.median(result['timing']['samples']) * 1e3:8.3f} ms"
            if "memory_bytes" in result["timing"]:
                summary += f" {result['timing']['memory_bytes'] / 2**20:7,.0f} MiB"
        except Exception as error:
            summary = f"{type(error).__name__}: {error}".splitlines()[0]
            is_skipped = isinstance(error, ModuleNotFoundError | NotImplementedError | torch.OutOfMemoryError)
            result.update(outcome="skipped" if is_skipped else "crashed", reason=summary)
        print(f"{case['name']:19} {entrant:19} {summary}", flush=True)
        self._results.append(result)
        self._write(complete=False)

    def add_empty_step(self) -> None:
        """It shows what any step costs on this host, and so how much of a short one's time is the host's."""
        leaf = torch.zeros(1, device="cuda", requires_grad=True)
        self.add({"name": "an empty step"}, "empty", lambda: {"timing": timing_of(Step(leaf.sum, (leaf,)).run)})

    def finish(self) -> int:
        """Returns the exit status."""
        self._write(complete=True)
        return int(any(result["outcome"] == "crashed" for result in self._results))

    def _write(self, complete: bool) -> None:
        whole = self._header | {"complete": complete, "results": self._results}
        self._path.write_text(json.dumps(whole, separators=(",", ":")) + "\n", encoding="utf-8")
