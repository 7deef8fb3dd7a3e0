"""The tables of TDT and of pruned RNN-T."""

from collections.abc import Callable, Mapping

from figures.results import Result, load, mebibytes, milliseconds, table

Results = Mapping[tuple[str, str], Result]
Row = tuple[str, str, str, str | None]
"""Its title, its case, our entrant and the other one."""

TDT: list[Row] = [
    ("float32 logits", "tdt-f32", "rnntlab", "nemo"),
    ("The same, as two tensors", "tdt-f32", "rnntlab-two-tensors", None),
    ("The same, as two slices of one tensor", "tdt-f32", "rnntlab-slices", None),
    ("bfloat16 logits", "tdt-bf16", "rnntlab", None),
]
TDT_JOINER: list[Row] = [(case, case, "rnntlab", "plain") for case in ("parakeet", "parakeet-short")]
PRUNED: list[Row] = [
    ("The smoothed loss, with occupancies", "smoothed", "rnntlab", "k2"),
    ("The ranges", "ranges", "rnntlab", "k2"),
    ("The pruned loss", "pruned", "rnntlab", "k2"),
    ("icefall's step, with only the import changed", "icefall-step", "rnntlab", "k2"),
    ("icefall's step, with `joiner_loss`", "icefall-step", "rnntlab-fused", "k2"),
    ("The modified loss, not pruned", "modified", "rnntlab", "k2"),
]


def race(results: Results, rows: list[Row], other_name: str) -> str:
    lines = []
    for title, case, *entrants in rows:
        pair = [results[case, entrant] if entrant else None for entrant in entrants]
        times = [milliseconds(result) if result else "" for result in pair]
        lines.append([title, *times, *(f"{mebibytes(result):,.0f}" if result else "" for result in pair)])
    return table(["", "our ms", f"{other_name} ms", "our MiB", f"{other_name} MiB"], lines)


def headline(results: Results) -> str:
    """TDT is left out, because its fastest peer has not been timed beside ours."""
    times = [milliseconds(results["icefall-step", entrant]) for entrant in ("rnntlab", "k2")]
    return table(["", "our ms", "k2's ms"], [["icefall's pruned step, with only the import changed", *times]])


def tables() -> dict[str, Callable[[], str]]:
    results = {(result["case"]["name"], result["backend"]): result for result in load("transducers")}
    return {
        "tdt": lambda: race(results, TDT, "NeMo's"),
        "tdt-joiner": lambda: race(results, TDT_JOINER, "plain"),
        "pruned": lambda: race(results, PRUNED, "k2's"),
        "transducers-headline": lambda: headline(results),
    }
