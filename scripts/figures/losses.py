"""The tables of RNN-T and CTC, whose times are the device's."""

from collections.abc import Callable, Mapping
from typing import Any

from figures.results import Result, by_case, least_in_bold, load, microseconds, seconds, table, timed_among

BASELINE = {"cuda-baseline": "cuda-baseline"}
PEERS = {
    "gather": {"libwarp_rnnt.so": "compat-gather", "warp-rnnt": "warp-rnnt-gather"},
    "log-probs": {**BASELINE, "libwarp_rnnt.so": "compat-dense", "warp-rnnt": "warp-rnnt-dense"},
    "compact": {"libwarp_rnnt.so": "compat-compact", "warp-rnnt": "warp-rnnt-compact"},
    "logits": {**BASELINE, "Apex": "apex", "warp-transducer": "warp-transducer-cuda", "torchaudio": "torchaudio"},
    "ctc": {"PyTorch": "torch-ctc", "warp-ctc": "warp-ctc-cuda"},
}


def shape(case: Mapping[str, Any]) -> str:
    lengths = {None: "", "speech": ", speech"}.get(case.get("lengths"), ", LibriSpeech")
    return f"{case['N']}, {case['T']}, {case['U']}, {case['V']}{lengths}"


def mark(result: Result) -> str:
    """What follows the time of a result that was timed although it missed its error bound."""
    return " (imprecise)" if any(failure.get("imprecise") for failure in result.get("failures", [])) else ""


def floor(result: Result) -> float:
    return float(result["timing"]["bytes"] / result["timing"]["copy_bandwidth"])


def race(results: list[Result], ours: str, others: Mapping[str, str], **wanted: str) -> str:
    backends = [ours, *others.values()]
    rows = []
    for case in by_case(results, **wanted):
        if ours not in case:
            continue
        texts = least_in_bold(timed_among(case, backends))
        row = [shape(case[ours]["case"]), case[ours]["case"]["dtype"], microseconds(floor(case[ours]))]
        for backend in backends:
            if backend in texts:
                row.append(texts[backend] + mark(case[backend]))
            else:
                row.append("wrong" if backend in case else "")
        rows.append(row)
    return table(["N, T, U, V", "type", "floor", ours, *others], rows, 2)


def headline(results: list[Result]) -> str:
    """The smallest and the largest RNN-T case from logits, beside the fastest peer."""
    cases = by_case(results, dtype="f32", op="rnnt", input="logits")
    rows = []
    for case in (cases[0], max(cases, key=lambda own: own["cuda-dense"]["timing"]["live_cells"])):
        peers = {name: case[backend] for name, backend in PEERS["logits"].items() if name not in BASELINE}
        name = min(peers, key=lambda own: seconds(peers[own]))
        pair = case["cuda-dense"], peers[name]
        times = [microseconds(seconds(result)) + mark(result) for result in pair]
        rows.append([shape(pair[0]["case"]), name, *times, *(f"{result['gradient_error']:.0e}" for result in pair)])
    return table(["N, T, U, V", "peer", "our µs", "its µs", "our error", "its error"], rows, 2)


def vocabulary(results: list[Result]) -> str:
    shares = [f"{floor(result) / seconds(result):.0%}" for result in results]
    return table(["V", *(str(result["case"]["V"]) for result in results)], [["of the copy's bandwidth", *shares]])


def phases(results: list[Result]) -> str:
    names = ["read", "sweep", "flow", "write"]
    rows = []
    for result in results:
        if result["backend"] in ("cuda-gather", "cuda-dense", "cuda-ctc") and "timing" in result:
            case = result["case"]
            times = {phase["name"]: microseconds(phase["seconds"]) for phase in result["timing"]["phases"]}
            if case["dtype"] == "f32" and (case["input"] == "logits" or result["backend"] == "cuda-gather"):
                rows.append([result["backend"], shape(case), *(times.get(name, "") for name in names)])
    return table(["backend", "N, T, U, V", *names], sorted(rows, key=lambda row: row[0]), 2)


def scaling(results: list[Result]) -> str:
    rows = [
        [
            result["backend"],
            shape(result["case"]),
            microseconds(seconds(result)) + mark(result),
            f"{seconds(result) * 1e12 / result['timing']['live_cells']:.0f}",
            f"{result['timing']['memory_bytes'] / result['timing']['live_cells']:.1f}",
        ]
        for result in sorted(results, key=lambda own: own["backend"])
        if "timing" in result
    ]
    return table(["backend", "N, T, U, V", "µs", "ps a cell", "bytes a cell"], rows, 2)


def memory(results: list[Result]) -> str:
    names = ["rnntlab", "apex", "torchaudio"]
    rows = [
        [shape(case[names[0]]["case"]), *(f"{case[name]['timing']['memory_bytes'] / 1e6:,.0f}" for name in names)]
        for case in by_case(results, dtype="f32")
    ]
    return table(["N, T, U, V", "rnntlab.torch", "Apex", "torchaudio"], rows)


def errors(results: list[Result], backends: Mapping[str, str], **wanted: str) -> str:
    rows = []
    for case in by_case(results, **wanted):
        ours = case[next(iter(backends.values()))]
        worst = [f"{case[name]['gradient_error']:.1e}" if name in case else "" for name in backends.values()]
        rows.append(
            [shape(ours["case"]), ours["case"].get("scores", "random"), f"{ours.get('cost_error', 0):.1e}", *worst]
        )
    return table(["N, T, U, V", "scores", "our cost error", *backends], rows, 2)


def tables() -> dict[str, Callable[[], str]]:
    timed = load("headline", "librispeech")
    ragged = [result for result in timed if "lengths" in result["case"]]
    accuracy = load("accuracy")
    python = load("python")
    rnnt_log_probs = {"op": "rnnt", "input": "log-probs"}
    rnnt_logits = {"op": "rnnt", "input": "logits"}
    ctc_logits = {"op": "ctc", "input": "logits"}
    dense, ctc = {"cuda-dense": "cuda-dense"}, {"cuda-ctc": "cuda-ctc"}
    return {
        "headline": lambda: headline(load("headline")),
        "gather": lambda: race(timed, "cuda-gather", PEERS["gather"], **rnnt_log_probs),
        "log-probs": lambda: race(timed, "cuda-dense", PEERS["log-probs"], **rnnt_log_probs),
        "compact": lambda: race(ragged, "cuda-compact", PEERS["compact"], **rnnt_log_probs),
        "compact-logits": lambda: race(ragged, "cuda-compact", {}, **rnnt_logits),
        "logits": lambda: race(timed, "cuda-dense", PEERS["logits"], **rnnt_logits),
        "ctc": lambda: race(timed, "cuda-ctc", PEERS["ctc"], **ctc_logits),
        "python": lambda: race(
            python, "cuda-dense", {"rnntlab.torch": "rnntlab", "Apex": "apex", "torchaudio": "torchaudio"}
        ),
        "python-compact": lambda: race(
            [result for result in python if "lengths" in result["case"]],
            "cuda-compact",
            {"rnntlab.torch": "rnntlab-compact"},
        ),
        "memory": lambda: memory(python),
        "cpu": lambda: race(load("cpu"), "cpu-dense", {}),
        "vocabulary": lambda: vocabulary(load("vocabulary")),
        "phases": lambda: phases(load("headline")),
        "scaling": lambda: scaling(load("scaling")),
        "errors-log-probs": lambda: errors(
            accuracy, {"cuda-gather": "cuda-gather", "warp-rnnt": "warp-rnnt-gather"}, **rnnt_log_probs
        ),
        "errors-logits": lambda: errors(accuracy, {**dense, **PEERS["logits"]}, **rnnt_logits),
        "errors-ctc": lambda: errors(accuracy, {**ctc, **PEERS["ctc"]}, **ctc_logits),
        "timed-errors-logits": lambda: errors(timed, {**dense, **PEERS["logits"]}, dtype="f32", **rnnt_logits),
        "timed-errors-ctc": lambda: errors(timed, {**ctc, **PEERS["ctc"]}, dtype="f32", **ctc_logits),
    }
