"""The tables of a step through PyTorch, by its kernels' time and by the wall clock."""

from collections.abc import Callable, Mapping

from figures.results import (
    Result,
    by_case,
    empty_step,
    least_in_bold,
    load,
    mebibytes,
    microseconds,
    milliseconds,
    seconds,
    table,
)

LATTICES = {"ours": "rnntlab", "k2": "k2", "NeMo": "nemo", "Apex": "apex"}
CTC = {"ours": "rnntlab", "PyTorch": "pytorch", "cuDNN": "cudnn"}
EAGER = {"ours": "rnntlab", "ours, `check=False`": "rnntlab-unchecked", "Apex": "apex", "torchaudio": "torchaudio"}


def times(case: Mapping[str, Result], entrants: Mapping[str, str]) -> list[str]:
    texts = least_in_bold({backend: case[backend] for backend in entrants.values() if backend in case})
    return [texts.get(backend, "") for backend in entrants.values()]


def kernel_times(results: list[Result], sizes: str, entrants: Mapping[str, str], *names: str) -> str:
    rows = []
    for name in names:
        for case in by_case(results, name=name):
            shape = ", ".join(str(case["rnntlab"]["case"][size]) for size in sizes)
            rows.append([f"{shape}, LibriSpeech" if name.startswith("librispeech") else shape, *times(case, entrants)])
    return table([", ".join(sizes), *entrants], rows)


def eager(results: list[Result]) -> str:
    (case,) = by_case(results)
    return table(["`sum`", *EAGER], [[microseconds(seconds(case["sum"])), *times(case, EAGER)]], 0)


def _step(result: Result) -> str:
    return f"{seconds(result) * 1e3:,.0f} ms, {mebibytes(result) / 1024:.1f} GiB"


def training_steps(results: list[Result]) -> str:
    entrants = {"with its own loss": "as-it-comes", "with our loss": "unfused", "fused by one call": "switched"}
    rows = [
        [title, *(_step(case[entrant]) for entrant in entrants.values())]
        for name, title in (("parakeet", "Parakeet TDT 0.6B, in transformers"), ("emformer", "Emformer, in torchaudio"))
        for case in by_case(results, name=name)
    ]
    return table(["", *entrants], rows)


def deferring(results: list[Result]) -> str:
    rows = [
        [title, milliseconds(case["switched"]), milliseconds(case["by-hand"])]
        for name, title in (("parakeet", "Parakeet's whole step"), ("parakeet-joint", "Its joint and loss alone"))
        for case in by_case(results, name=name)
    ]
    return table(["", "by one call, ms", "by hand, ms"], rows)


def tables() -> dict[str, Callable[[], str]]:
    kernels = load("kernels")
    return {
        "lattice-kernels": lambda: kernel_times(kernels, "NTU", LATTICES, "lattice", "librispeech-lattice"),
        "ctc-kernels": lambda: kernel_times(kernels, "NTUV", CTC, "ctc"),
        "training-step": lambda: training_steps(load("training-step")),
        "deferring": lambda: deferring(load("training-step")) + empty_step("training-step"),
        "eager": lambda: eager(load("eager")),
    }
