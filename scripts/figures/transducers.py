"""The tables of TDT and of pruned RNN-T."""

from collections.abc import Callable, Mapping

from figures.results import Result, empty_step, load, mebibytes, milliseconds, table

Results = Mapping[tuple[str, str], Result]
Row = tuple[str, str, str, str]
"""Its title, its case, our entrant and the other one."""

TDT: list[Row] = [
    ("float32, one tensor, beside NeMo", "tdt-f32", "rnntlab", "nemo"),
    ("float32, two tensors, beside Hugging Face", "tdt-f32", "rnntlab-two-tensors", "hugging-face-two-tensors"),
    ("float32, two slices, beside Hugging Face", "tdt-f32", "rnntlab-slices", "hugging-face-slices"),
    ("bfloat16, two tensors, beside Hugging Face", "tdt-bf16", "rnntlab-two-tensors", "hugging-face-two-tensors"),
    ("bfloat16, two slices, beside Hugging Face", "tdt-bf16", "rnntlab-slices", "hugging-face-slices"),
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
PEER_NAMES = {
    "nemo": "NeMo",
    "hugging-face-two-tensors": "Hugging Face",
    "hugging-face-slices": "Hugging Face",
    "k2": "k2",
}


def race(results: Results, rows: list[Row], other_name: str) -> str:
    lines = []
    for title, case, *entrants in rows:
        pair = [results[case, entrant] for entrant in entrants]
        lines.append([title, *map(milliseconds, pair), *(f"{mebibytes(result):,.0f}" for result in pair)])
    return table(["", "our ms", f"{other_name} ms", "our MiB", f"{other_name} MiB"], lines)


def results_by_name() -> Results:
    return {(result["case"]["name"], result["backend"]): result for result in load("transducers")}


def tables() -> dict[str, Callable[[], str]]:
    results = results_by_name()
    return {
        "tdt": lambda: race(results, TDT, "its"),
        "tdt-joiner": lambda: race(results, TDT_JOINER, "plain"),
        "pruned": lambda: race(results, PRUNED, "k2's") + empty_step("transducers"),
    }
