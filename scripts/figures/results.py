"""Reads the published results, and holds what every table needs."""

import json
import statistics
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
Result = dict[str, Any]


def _results_of(name: str) -> list[Result]:
    results: list[Result] = json.loads((ROOT / f"reports/results/h100-{name}.json").read_text())["results"]
    return results


def load(*names: str) -> list[Result]:
    return [result for name in names for result in _results_of(name) if result["backend"] != "empty"]


def empty_step(name: str) -> str:
    (result,) = (own for own in _results_of(name) if own["backend"] == "empty")
    return f"\nAn empty step took {milliseconds(result)} ms on this host.\n"


def seconds(result: Result) -> float:
    return float(statistics.median(result["timing"]["samples"]))


def milliseconds(result: Result) -> str:
    return f"{seconds(result) * 1e3:,.{2 if seconds(result) < 0.01 else 1}f}"


def microseconds(value: float) -> str:
    return f"{value * 1e6:,.{1 if value < 1e-4 else 0}f}"


def mebibytes(result: Result) -> float:
    return float(result["timing"]["memory_bytes"] / 2**20)


def timed_among(case: Mapping[str, Result], backends: Iterable[str]) -> dict[str, Result]:
    """The results of those backends that have a time. One that crashed or was wrong has none."""
    return {backend: case[backend] for backend in backends if "timing" in case.get(backend, {})}


def least_in_bold(
    entrants: Mapping[str, Result],
    value: Callable[[Result], float] = seconds,
    text: Callable[[Result], str] = lambda result: microseconds(seconds(result)),
) -> dict[str, str]:
    """Each entrant's text. The least value is bold, whoever's it is."""
    least = min(map(value, entrants.values()))
    return {name: f"**{text(own)}**" if value(own) == least else text(own) for name, own in entrants.items()}


def table(headings: Iterable[str], rows: Iterable[Iterable[str]], text_columns: int = 1) -> str:
    first = list(headings)
    rule = ["---" if i < text_columns else "--:" for i in range(len(first))]
    return "".join(f"| {' | '.join(row)} |\n" for row in [first, rule, *rows])


def by_case(results: Iterable[Result], **wanted: str) -> list[dict[str, Result]]:
    cases: dict[str, dict[str, Result]] = {}
    for result in results:
        if result["outcome"] != "skipped" and wanted.items() <= result["case"].items():
            cases.setdefault(json.dumps(result["case"], sort_keys=True), {})[result["backend"]] = result
    return list(cases.values())
