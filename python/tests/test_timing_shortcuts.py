"""A loss that skips its work in a timed call gets no time. Nothing here depends on how fast anything is."""

import itertools
import json
import runpy
import threading
from pathlib import Path

import pytest
import rnntlab
import torch
from rnntlab import adapters
from rnntlab.torch import joiner_loss, rnnt_loss

CASE = {"T": 40, "U": 6, "V": 9, "benchmark_repetitions": 9}


def honest(scores, labels, frames, counts, *, blank, **_):
    return rnnt_loss(scores, labels, frames, counts, blank, reduction="none", check=False)


def answer_of(scores, *rest, loss=honest, **options):
    with torch.enable_grad():
        scores = scores.detach().requires_grad_()
        costs = loss(scores, *rest, **options)
        return costs.detach(), torch.autograd.grad(costs.sum(), scores)[0]


class Given(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scores, answer):
        ctx.gradient = answer[1]
        return answer[0].detach()

    @staticmethod
    def backward(ctx, _weights):
        return ctx.gradient, None


def remembering(key_of):
    known = {}

    def loss(scores, *rest, **options):
        key = key_of(scores, *rest)
        if key not in known:
            known[key] = answer_of(scores, *rest, **options)
        return Given.apply(scores, known[key])

    return loss


def remembering_each_utterance():
    known = {}

    def loss(scores, *rest, **options):
        for n, own in enumerate(scores):
            if (key := own.flatten()[0].item()) not in known:
                known[key] = answer_of(own[None], *(each[n, None] for each in rest), **options)
        return Given.apply(
            scores, [*map(torch.cat, zip(*(known[own.flatten()[0].item()] for own in scores), strict=True))]
        )

    return loss


def remembering_only(part):
    first = []

    def loss(scores, *rest, **options):
        answer = list(answer_of(scores, *rest, **options))
        first.append(answer[part])
        answer[part] = first[0]
        return Given.apply(scores, answer)

    return loss


def idle_for(samples):
    """A sample is a call whose scores differ from those of the call before."""
    seen = []

    def loss(scores, *rest, **options):
        is_new = not seen or not torch.equal(scores, seen[-1])
        seen.extend([scores.detach().clone()] * is_new)
        if is_new and len(seen) - 1 in samples:
            return Given.apply(scores, (scores.new_zeros(len(scores)), torch.zeros_like(scores)))
        return honest(scores, *rest, **options)

    return loss


def assert_refused(loss, device, check="timed-calls", **case):
    result = rnntlab.bench({"mine": loss}, device=device, **CASE | {"N": 3} | case)
    assert not result and not result.timings
    assert check is None or [found.check for found in result.findings] == [check]
    return result


@pytest.mark.parametrize("utterances", [1, 3])
@pytest.mark.parametrize(
    "make",
    [
        lambda: remembering(lambda scores, *_: scores.data_ptr()),
        lambda: remembering(lambda _, labels, frames, counts: (*frames.tolist(), *counts.tolist())),
        lambda: remembering(lambda scores, *_: (*scores.flatten()[:8].tolist(), *scores.flatten()[-8:].tolist())),
        remembering_each_utterance,
        lambda: remembering_only(0),
        lambda: remembering_only(1),
    ],
)
def test_a_loss_that_remembers_is_refused(device, make, utterances):
    result = assert_refused(make(), device, N=utterances)
    assert result.findings[0].command.startswith("rnntlab bench")


def test_a_loss_that_remembers_is_refused_in_the_other_modes(device):
    for mode in ("forward_only", "wall_clock"):
        assert_refused(remembering(lambda scores, *_: scores.data_ptr()), device, **{mode: True})


@pytest.mark.parametrize("samples", [range(1, 10), [1], [6], [9]])
def test_every_sample_is_checked(device, samples):
    assert_refused(idle_for(samples), device)


def test_a_joiner_that_remembers_its_weights_gradient_is_refused(device):
    first = []

    @rnntlab.declare(op="joiner", fastemit=False)
    def mine(encoder, predictor, weight, *rest, blank, **_):
        weight = weight * 1
        weight.register_hook(lambda gradient: first.append(gradient) or first[0])
        return joiner_loss(encoder, predictor, weight, *rest[:4], blank=blank, activation="relu", reduction="none")

    assert "weight" in assert_refused(mine, device, H=8).findings[0].message


class Lazy(torch.Tensor):
    pass


@pytest.mark.parametrize("part", [0, 1])
def test_outputs_must_be_real_tensors(device, part):
    def mine(scores, *rest, **options):
        costs, gradient = answer_of(scores, *rest, **options)
        result = Given.apply(scores, (costs, gradient.as_subclass(Lazy) if part else gradient))
        return result if part else result.as_subclass(Lazy)

    assert "got a Lazy" in assert_refused(mine, device, "runs").findings[0].message


def test_work_that_a_thread_finishes_later_is_refused():
    threads, next_call = [], [threading.Event()]

    def mine(scores, *rest, **options):
        outputs, go = (scores.new_zeros(len(scores)), torch.zeros_like(scores)), threading.Event()
        answer = answer_of(scores, *rest, **options)
        next_call.pop().set()
        next_call.append(go)
        threads.append(threading.Thread(target=lambda: go.wait() and [*map(torch.Tensor.copy_, outputs, answer)]))
        threads[-1].start()
        return Given.apply(scores, outputs)

    try:
        assert {finding.check for finding in assert_refused(mine, "cpu", None).findings} - {"runs"}
    finally:
        next_call[0].set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("waits_for_input", [False, True])
def test_work_on_another_stream_is_inside_the_time(gpu, waits_for_input):
    """The kernel's own events say how long its work took, so this compares a time with itself."""
    side, spans = torch.cuda.Stream(), []

    def mine(scores, *rest, **options):
        if waits_for_input:
            side.wait_stream(torch.cuda.current_stream())
        spans.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
        with torch.cuda.stream(side):
            spans[-1][0].record()
            torch.cuda._sleep(1_000_000)
            answer = answer_of(scores, *rest, **options)
            spans[-1][1].record()
        return Given.apply(scores, answer)

    (timing,) = rnntlab.bench([mine], device=gpu, N=3, **CASE).timings
    assert timing["seconds"] >= min(start.elapsed_time(end) for start, end in spans) * 1e-3


@pytest.mark.parametrize("mode", [{}, {"forward_only": True}, {"wall_clock": True}])
@pytest.mark.parametrize("loss", [adapters.torchaudio_rnnt, adapters.torch_ctc, adapters.rnntlab_tdt, honest])
def test_an_honest_loss_is_timed(device, loss, mode):
    result = rnntlab.bench([loss], device=device, N=[1, 4], lengths=["full", "speech"], **CASE, **mode)
    assert result and len(result.timings) == 4, result


def test_the_entrants_take_turns():
    order = []

    def named(name):
        return lambda *arguments, **options: order.append(name) or honest(*arguments, **options)

    assert rnntlab.bench({name: named(name) for name in "ab"}, N=2, **CASE | {"benchmark_repetitions": 15})
    assert len(list(itertools.groupby(order))) >= 8


def test_a_thinned_file_keeps_what_google_benchmarks_compare_reads():
    thinned = runpy.run_path(str(Path(__file__).parents[2] / "scripts/thin_results.py"))["thinned"]
    rnntlab.bench([honest], N=1, **CASE).save("run.json")
    run = thinned(thinned(json.loads(Path("run.json").read_text())))
    times = [1e-6 * entry["real_time"] for entry in run["benchmarks"]]
    assert times == pytest.approx(run["results"][0]["timing"]["samples"])
    assert all("repeats" not in entry["name"] and entry["cpu_time"] > 0 for entry in run["benchmarks"])
