"""The tables of the CTC head."""

from collections.abc import Callable

from figures.results import Result, by_case, least_in_bold, load, mebibytes, milliseconds, seconds, table

ENTRANTS = {
    "linear_ctc_loss": "rnntlab",
    "the same, uneven": "rnntlab-uneven",
    "ctc_loss": "unfused",
    "ctc_loss, padded": "unfused-padded",
    "PyTorch": "pytorch",
    "PyTorch, padded": "pytorch-padded",
}


def _cases() -> list[dict[str, Result]]:
    return [case for case in by_case(load("linear-ctc")) if "rnntlab" in case]


def _empty_step() -> str:
    (case,) = by_case(load("linear-ctc"), name="an empty step")
    return (
        f"A step that only sums one value and takes its gradient took {milliseconds(case['empty'])} ms on this host.\n"
    )


def _table(value: Callable[[Result], float], text: Callable[[Result], str]) -> str:
    rows = []
    for case in _cases():
        texts = least_in_bold(case, value, text)
        rows.append([case["rnntlab"]["case"]["name"], *(texts[entrant] for entrant in ENTRANTS.values())])
    return table(["N, T, labels, H, V", *ENTRANTS], rows)


def headline() -> str:
    rows = [
        [
            case["rnntlab"]["case"]["name"],
            *(
                f"{milliseconds(own)} ms, {mebibytes(own):,.0f} MiB"
                for own in (case["rnntlab"], case["pytorch"], case["pytorch-padded"])
            ),
        ]
        for case in _cases()[2:3]
    ]
    return table(["N, T, labels, H, V", "ours", "PyTorch", "PyTorch, with V padded"], rows)


def tables() -> dict[str, Callable[[], str]]:
    return {
        "linear-ctc": lambda: _table(seconds, milliseconds),
        "linear-ctc-memory": lambda: _table(mebibytes, lambda result: f"{mebibytes(result):,.0f}"),
        "linear-ctc-empty-step": _empty_step,
        "linear-ctc-headline": headline,
    }
