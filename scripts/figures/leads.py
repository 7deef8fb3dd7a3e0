"""The README's table of our lead over the fastest peer. It covers every published case in which a peer was timed."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from figures import joiner, losses, steps, transducers
from figures.results import Result, by_case, load, milliseconds, seconds, table, timed_among

Title = Callable[[Result], str]


class Lead(NamedTuple):
    ratio: float
    case: str
    peer: str
    our_time: str
    its_time: str


def _lead(case: str, ours: Result, peers: Mapping[str, Result]) -> Lead:
    peer = min(peers, key=lambda name: seconds(peers[name]))
    return Lead(seconds(peers[peer]) / seconds(ours), case, peer, milliseconds(ours), milliseconds(peers[peer]))


def _leads(results: list[Result], ours: str, peers: Mapping[str, str], title: Title) -> Iterator[Lead]:
    """`peers` may name backends of our own, which are left out."""
    names = {own: name for name, own in peers.items() if not own.startswith(("rnntlab", "cuda-", "compat-"))}
    for case in by_case(results):
        rivals = {names[backend]: result for backend, result in timed_among(case, names).items()}
        if ours in case and rivals:
            yield _lead(title(case[ours]["case"]), case[ours], rivals)


def _sizes(case: Result) -> str:
    return ", ".join(f"{size} = {case[size]}" for size in "NTUHV" if size in case)


def _scores(case: Result) -> str:
    return f"{_sizes(case)}, {case['dtype']} {case['input']}"


def _paired(rows: list[transducers.Row]) -> Iterator[Lead]:
    results = transducers.results_by_name()
    for title, case, ours, peer in rows:
        name = transducers.PEER_NAMES[peer]
        yield _lead(title.split(", beside")[0].lower(), results[case, ours], {name: results[case, peer]})


def _by_loss() -> dict[str, list[Lead]]:
    timed, kernels = load("headline", "librispeech"), load("kernels")
    return {
        "[The joiner](docs/performance.md#the-joiner)": [
            *_leads(load("joiner"), "rnntlab", joiner.JOINERS, _sizes),
        ],
        "[The CTC head](docs/performance.md#the-ctc-head)": [
            *_leads(load("linear-ctc"), "rnntlab", {"PyTorch": "pytorch", "PyTorch, padded": "pytorch-padded"}, _sizes),
        ],
        "[RNN-T](docs/performance.md#rnn-t)": [
            *_leads(timed, "cuda-dense", losses.PEERS["logits"] | losses.PEERS["log-probs"], _scores),
            *_leads(timed, "cuda-compact", losses.PEERS["compact"], _scores),
            *_leads(timed, "cuda-gather", losses.PEERS["gather"], _scores),
            *_leads(kernels, "rnntlab", steps.LATTICES, _sizes),
        ],
        "[RNN-T, with the host's time](docs/performance.md#eager-steps)": [
            *_leads(load("eager"), "rnntlab", steps.EAGER, _sizes),
        ],
        "[CTC](docs/performance.md#ctc-from-logits)": [
            *_leads(timed, "cuda-ctc", losses.PEERS["ctc"], _scores),
            *_leads(kernels, "rnntlab", steps.CTC, _sizes),
        ],
        "[TDT](docs/performance.md#tdt-and-pruned-rnn-t)": [*_paired(transducers.TDT)],
        "[Pruned RNN-T](docs/performance.md#tdt-and-pruned-rnn-t)": [*_paired(transducers.PRUNED)],
        "[CTC alignment](docs/performance.md#alignment)": [
            *_leads(load("alignment"), "rnntlab", {"torchaudio": "torchaudio"}, lambda case: str(case["name"])),
        ],
    }


def _times(ratio: float) -> str:
    return f"{ratio:.{1 if ratio < 10 else 0}f}"


def leads() -> str:
    rows = []
    for loss, own in sorted(_by_loss().items(), key=lambda item: min(item[1])):
        least, most = min(own), max(own)
        span = _times(least.ratio) if len(own) == 1 else f"{_times(least.ratio)} to {_times(most.ratio)}"
        rows.append([loss, span, *least[1:]])
    return table(["loss", "our lead", "where it is smallest", "peer", "our ms", "its ms"], rows, 4)


def tables() -> dict[str, Callable[[], str]]:
    return {"leads": leads}
