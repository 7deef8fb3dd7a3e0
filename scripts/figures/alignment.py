"""The table of CTC alignment."""

from collections.abc import Callable

from figures.results import by_case, empty_step, least_in_bold, load, milliseconds, table

ENTRANTS = {"forced_align": "rnntlab", "StreamingAligner": "rnntlab-streamed", "torchaudio": "torchaudio"}


def times() -> str:
    rows = []
    for entrants in by_case(load("alignment")):
        case, texts = entrants["rnntlab"]["case"], least_in_bold(entrants, text=milliseconds)
        sizes = f"{case['T']:,}", f"{case['L']:,}"
        rows.append([case["name"], *sizes, *(texts.get(entrant, "") for entrant in ENTRANTS.values())])
    return table(["recording", "frames", "labels", *ENTRANTS], rows) + empty_step("alignment")


def tables() -> dict[str, Callable[[], str]]:
    return {"alignment": times}
