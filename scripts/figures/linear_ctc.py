"""The tables of the CTC head."""

from collections.abc import Callable

from figures.results import Result, by_case, empty_step, least_in_bold, load, mebibytes, milliseconds, seconds, table

ENTRANTS = {
    "linear_ctc_loss": "rnntlab",
    "the same, uneven": "rnntlab-uneven",
    "ctc_loss": "unfused",
    "ctc_loss, padded": "unfused-padded",
    "PyTorch": "pytorch",
    "PyTorch, padded": "pytorch-padded",
}


def _table(value: Callable[[Result], float], text: Callable[[Result], str]) -> str:
    rows = []
    for case in by_case(load("linear-ctc")):
        texts = least_in_bold(case, value, text)
        rows.append([case["rnntlab"]["case"]["name"], *(texts[entrant] for entrant in ENTRANTS.values())])
    return table(["N, T, labels, H, V", *ENTRANTS], rows)


def tables() -> dict[str, Callable[[], str]]:
    return {
        "linear-ctc": lambda: _table(seconds, milliseconds) + empty_step("linear-ctc"),
        "linear-ctc-memory": lambda: _table(mebibytes, lambda result: f"{mebibytes(result):,.0f}"),
    }
