"""The joiner's tables."""

from collections.abc import Callable

from figures.results import (
    Result,
    by_case,
    empty_step,
    least_in_bold,
    load,
    mebibytes,
    milliseconds,
    seconds,
    table,
    timed_among,
)

JOINERS = {
    "joiner_loss": "rnntlab",
    "plain": "plain",
    "Flash RNN-T, tiled": "flash-tiled",
    "Flash RNN-T, untiled": "flash-untiled",
    "Apex": "apex",
}


def joiner_cases(results: list[Result]) -> str:
    rows = []
    for case in by_case(results):
        sizes, shares = case["rnntlab"]["case"], case["rnntlab"]["share_of_cells"]
        row = [sizes["name"], ", ".join(str(sizes[axis]) for axis in "NTUHV"), sizes["activation"]]
        rows.append([*row, f"{sizes['live_cells']:,}", f"{shares['forward']:.1%}", f"{shares['backward']:.1%}"])
    return table(["case", "N, T, U, H, V", "activation", "live cells", "our forward", "our backward"], rows, 3)


def joiner_race(results: list[Result], value: Callable[[Result], float], text: Callable[[Result], str]) -> str:
    rows = []
    for case in by_case(results):
        outcomes = {backend: result["outcome"] for backend, result in case.items()}
        texts = outcomes | least_in_bold(timed_among(case, JOINERS.values()), value, text)
        rows.append([case["rnntlab"]["case"]["name"], *(texts.get(backend, "") for backend in JOINERS.values())])
    return table(["case", *JOINERS], rows)


def joiner_settings(results: list[Result]) -> str:
    settings = {
        "`check=False`": "rnntlab-unchecked",
        "`dropout=0.2`": "rnntlab-dropout",
        "`tolerance=0`": "rnntlab-every-cell",
    }
    rows = []
    for case in by_case(results):
        ratios = [seconds(case[backend]) / seconds(case["rnntlab"]) for backend in settings.values()]
        rows.append([case["rnntlab"]["case"]["name"], *(f"{ratio:.2f}" for ratio in ratios)])
    return table(["case", *settings], rows)


def joiner_errors(results: list[Result]) -> str:
    outputs = ["encoder", "predictor", "weight", "bias", "cost"]
    rows = [
        [case[backend]["case"]["name"], name, *(f"{case[backend]['errors'][output]:.1e}" for output in outputs)]
        for case in by_case(results)
        if "errors" in case["rnntlab"]
        for name, backend in JOINERS.items()
    ]
    return table(["case", "", *outputs], rows, 2)


def tables() -> dict[str, Callable[[], str]]:
    joiner = load("joiner")
    return {
        "joiner-cases": lambda: joiner_cases(joiner),
        "joiner": lambda: joiner_race(joiner, seconds, milliseconds) + empty_step("joiner"),
        "joiner-memory": lambda: joiner_race(joiner, mebibytes, lambda result: f"{mebibytes(result):,.0f}"),
        "joiner-settings": lambda: joiner_settings(joiner),
        "joiner-errors": lambda: joiner_errors(joiner),
    }
