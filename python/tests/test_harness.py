import importlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rnntlab
import torch
from rnntlab import adapters
from slipped_losses import ignores_weights

SMALL = {"T": [3, 8], "U": 3, "lengths": "ragged"}


@pytest.mark.parametrize("loss", [adapters.rnntlab_rnnt, adapters.rnntlab_ctc])
def test_our_losses_pass_at_the_strict_grade(device, loss):
    result = rnntlab.verify(loss, device=device, suite="ci", grade="strict")
    assert result.ok, result


def log_softmax_then_ours(scores, *tensors, **options):
    return adapters.rnntlab_rnnt(scores.log_softmax(-1), *tensors, fused_log_softmax=False, **options)


@pytest.mark.parametrize("loss", [adapters.torch_ctc, log_softmax_then_ours])
def test_a_loss_behind_log_softmax_fails_only_on_hostile_padding_and_is_timed(device, loss):
    case = {"device": device, "T": 30, "U": 6, "lengths": "speech"}
    result = rnntlab.verify(loss, **case, padding=["finite", "nan"], shrink_seconds=0)
    assert result.ok, result
    assert [(found.check, found.kind, found.triggers) for found in result.findings] == [
        ("padding-read", "hostile", ("the padding holds NaN",))
    ]
    assert not rnntlab.verify(loss, **case, fail_on="hostile", shrink_seconds=0).ok
    assert [timing["imprecise"] for timing in rnntlab.bench([loss], **case).timings] == [False]


@pytest.mark.parametrize(
    ("grade", "factor", "dtype", "ok"),
    [
        ("float32", 1, torch.half, True),
        ("strict", 1, torch.half, False),
        ("float32", 1.002, torch.half, False),
        ("float32", 1, torch.float, False),
    ],
)
def test_costs_may_come_in_the_type_of_the_scores(device, grade, factor, dtype, ok):
    @rnntlab.declare(op="rnnt", input="logits", dtypes=("f16",))
    def rounded(*tensors, **options):
        costs = adapters.rnntlab_rnnt(*tensors, **options)
        return (costs + (factor - 1) * costs.detach()).half().to(dtype)

    result = rnntlab.verify(rounded, device=device, T=30, U=6, dtype="f16", grade=grade, shrink_seconds=0)
    assert [finding.check for finding in result.findings] == ([] if ok else ["cost"])


def test_finds_a_backward_that_ignores_its_weights(device):
    def unweighted(*tensors, **options):
        return ignores_weights(None)(adapters.rnntlab_rnnt(*tensors, **options))

    result = rnntlab.verify(unweighted, device=device, shrink_seconds=1e6, **SMALL)
    (finding,) = result.findings
    assert not result.ok
    assert (finding.check, finding.cases, finding.shape) == ("gradient", 2, "N=1 T=2 U=2 V=2")
    assert np.load(Path(finding.saved_to, "scores.npy")).shape == (1, 2, 2, 2)
    assert "unweighted fails 'gradient'" in str(result)
    result.save("result.json")
    assert json.loads(Path("result.json").read_text())["findings"][0]["cases"] == 2


def test_a_suite_may_choose_its_own_weights():
    Path("suite.json").write_text('{"sweeps": [{"T": 3, "U": 2, "weights": "ones"}, {"T": 4, "U": 2}]}')
    rnntlab.verify(adapters.rnntlab_rnnt, suite="suite.json").save("result.json")
    results = json.loads(Path("result.json").read_text())["results"]
    assert [result["case"].get("weights", "ones") for result in results] == ["ones", "uneven"]


@pytest.mark.parametrize(
    ("small", "shapes"), [(9, ["N=1 T=1 U=1 V=2", "N=65540 T=1 U=1 V=2"]), (65535, ["N=1 T=1 U=1 V=2"])]
)
def test_a_fault_past_a_grids_limit_is_not_hidden_by_one_that_looks_like_it(small, shapes):
    def loss(scores, *tensors, **options):
        wrong = not small < len(scores) <= 65535
        return adapters.rnntlab_rnnt(scores, *tensors, **options) + wrong

    result = rnntlab.verify(loss, N=[2, 65540], T=1, U=1, V=2, shrink_seconds=1e6)
    assert [finding.shape for finding in result.findings] == shapes
    result.save("report.md")
    assert Path("report.md").read_text().count("input: loss fails") == len(shapes)


def test_a_peer_that_is_not_installed_is_skipped_and_not_called_wrong(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio", None)
    result = rnntlab.bench({"ours": adapters.rnntlab_rnnt, "theirs": adapters.torchaudio_rnnt}, **SMALL)
    assert result.ok and not result.findings
    assert {timing["backend"] for timing in result.timings} == {"ours"}
    assert "import of torchaudio halted" in str(result)
    assert "Loaded, but judged on no case: theirs." in str(result)


def test_an_exception_is_a_finding_and_a_refusal_a_skip():
    def picky(scores, *tensors, **options):
        if scores.shape[1] == 8:
            raise NotImplementedError("too long")
        raise ZeroDivisionError("oops")

    result = rnntlab.verify(picky, **SMALL)
    line = picky.__code__.co_firstlineno + 3
    assert [finding.message for finding in result.findings] == [f"{__file__}:{line}: ZeroDivisionError: oops"]
    assert "NotImplementedError: too long" in str(result)
    reduced = rnntlab.verify(lambda scores, *_, **__: scores.sum(), **SMALL)
    assert "expected one cost for each utterance" in reduced.findings[0].message


def test_two_exceptions_keep_their_own_lines_and_kinds_through_shrinking():
    def loss(scores, labels, frame_lengths, label_lengths, **options):
        if (label_lengths == 0).any():
            raise ValueError("bad labels")
        if ((labels < 0) | (labels >= scores.shape[-1])).any():
            raise ValueError("bad labels")
        return adapters.rnntlab_rnnt(scores, labels, frame_lengths, label_lengths, **options)

    result = rnntlab.verify(loss, T=9, U=[1, 9], lengths="speech", padding=["finite", "wild-labels"])
    empty, wild = result.findings
    assert (empty.kind, empty.triggers) == ("corner", ("a transcript is empty",))
    assert (wild.kind, wild.triggers) == ("hostile", ("the padding holds wild labels",))
    assert f"test_harness.py:{loss.__code__.co_firstlineno + 2}: ValueError" in empty.message
    assert f"test_harness.py:{loss.__code__.co_firstlineno + 4}: ValueError" in wild.message


@pytest.mark.parametrize(
    ("option", "case"),
    [
        ("clamp", {"clamp": 0.1}),
        ("zero_infinity", {"zero_infinity": "true", "scores": "no-path"}),
        ("norm_by_times", {"norm_by_times": "true", "op": "ctc"}),
    ],
)
def test_a_declared_option_is_passed_and_checked(option, case):
    ours = adapters.rnntlab_ctc if "op" in case else adapters.rnntlab_rnnt
    case = {"T": 8, "U": 3, "shrink_seconds": 0, **case}

    def passing_on(*tensors, **options):
        return ours(*tensors, **options)

    @rnntlab.declare(**{option: True})
    def ignoring(*tensors, blank, fastemit_lambda, **options):
        return ours(*tensors, blank=blank, fastemit_lambda=fastemit_lambda)

    assert f"does not take {option}" in str(rnntlab.verify(passing_on, **case))
    assert rnntlab.verify(rnntlab.declare(**{option: True})(passing_on), **case).ok
    assert {finding.check for finding in rnntlab.verify(ignoring, **case).findings} - {"runs"}


def test_declared_forms_of_input_reach_the_loss():
    seen = set()

    @rnntlab.declare(op="ctc", int64_indices=True, unaligned_scores=True, batch_major=True, grade="strict")
    def loss(scores, labels, *lengths, **options):
        seen.add((labels.dtype, scores.data_ptr() % 16, scores.stride()))
        return adapters.rnntlab_ctc(scores, labels, *lengths, **options)

    result = rnntlab.verify(loss, N=2, T=8, U=3, V=5, index_type="int64", misalign="scores", batch_major="true")
    assert result.ok, result
    assert (torch.int64, 4, (5, 40, 1)) in seen
    result.save("result.json")
    assert json.loads(Path("result.json").read_text())["backends"][0]["grade"] == "strict"


@pytest.mark.parametrize(("bad_label", "checks"), [(4, []), (0, ["status"])])
def test_a_loss_that_checks_its_inputs_returns_statuses(bad_label, checks):
    @rnntlab.declare(checks_inputs=True)
    def loss(scores, labels, *lengths, **options):
        costs = adapters.rnntlab_rnnt(scores, labels, *lengths, **options)
        is_illegal = ((labels <= 0) | (labels >= scores.shape[-1])).any(dim=1)
        return costs, torch.where(is_illegal, bad_label, 2 * costs.isnan())

    assert [finding.check for finding in rnntlab.verify(loss, T=4, U=3, damage="labels").findings] == checks


def test_declarations_decide_what_is_run_and_expected():
    def scaled(*tensors, blank, fastemit_lambda):
        costs = adapters.rnntlab_rnnt(*tensors, blank=blank, fastemit_lambda=fastemit_lambda)
        return costs + fastemit_lambda * costs.detach()

    options = {**SMALL, "fastemit_lambda": [0, 0.5], "shrink_seconds": 0}
    assert not rnntlab.verify(scaled, **options).ok
    assert rnntlab.verify(rnntlab.declare(fastemit_scales_cost=True)(scaled), **options).ok
    assert "does not take fastemit_lambda" in str(rnntlab.verify(rnntlab.declare(fastemit=False)(scaled), **options))
    compact = rnntlab.declare(layout="compact")(lambda *tensors, **own: adapters.rnntlab_rnnt(*tensors, **own))
    assert rnntlab.verify(compact, **options).ok


def test_bad_arguments_raise():
    with pytest.raises(ValueError, match="T: expected a whole number"):
        rnntlab.verify(adapters.rnntlab_rnnt, T=0)
    with pytest.raises(ValueError, match="--wat"):
        rnntlab.verify(adapters.rnntlab_rnnt, wat=1)


def test_bench_times_side_by_side_with_memory(device):
    losses = {"ours": adapters.rnntlab_rnnt, "theirs": adapters.torchaudio_rnnt}
    result = rnntlab.bench(losses, device=device, N=2, T=20, U=5, V=50, baseline="theirs", benchmark_repetitions=3)
    assert result.ok, result
    assert [timing["backend"] for timing in result.timings] == ["ours", "theirs"]
    assert all(timing["memory_bytes"] >= 2 * 4 * 2 * 20 * 5 * 50 for timing in result.timings)
    assert "speed-up" in str(result)


def test_the_command_survives_a_python_function_that_crashes(command):
    Path("mine.py").write_text(
        "import os\nfrom rnntlab.adapters import rnntlab_rnnt\n"
        "def loss(scores, *tensors, **options):\n"
        "    return os.abort() if scores.shape[1] == 3 else rnntlab_rnnt(scores, *tensors, **options)\n"
    )
    done = command(
        "verify",
        "--python",
        "mine:loss",
        "-T",
        "3,4",
        "--input",
        "logits",
        "--shrink-seconds",
        "0",
        "--out",
        "run.json",
    )
    assert done.returncode == 1, done.stderr
    assert [result["outcome"] for result in json.loads(Path("run.json").read_text())["results"]] == [
        "crashed",
        "passed",
    ]


def test_the_command_has_ready_adapters_and_names_a_missing_module(command):
    assert (
        command("verify", "--python", "torchaudio", "--python", "torch-ctc", "--op", "rnnt,ctc", "-T", "30").returncode
        == 0
    )
    done = command("verify", "--python", "absent:loss")
    assert done.returncode == 2 and "No module named 'absent'" in done.stderr


def test_a_case_folder_from_numpy_in_any_of_its_forms(command):
    logits = torch.randn(2, 5, 3, 4, requires_grad=True)
    labels, frames, counts = torch.tensor([[1, 2], [3, 0]]), torch.tensor([5, 2]), torch.tensor([2, 1])
    costs = adapters.rnntlab_rnnt(logits, labels, frames, counts, blank=0, fastemit_lambda=0)
    costs.sum().backward()
    Path("case").mkdir()
    np.save("case/scores.npy", np.asfortranarray(logits.detach().numpy().astype(">f8")))
    np.save("case/labels.npy", labels.numpy().astype("u1"))
    np.save("case/frame_lengths.npy", frames.numpy().astype(">i2"))
    np.save("case/label_lengths.npy", counts.numpy().astype("f2"))
    assert command("loss", "--case", "case", "--out", "out").returncode == 0
    np.testing.assert_allclose(np.load("out/costs.npy"), costs.detach(), rtol=1e-6)
    np.testing.assert_allclose(np.load("out/grads.npy"), logits.grad, atol=1e-6)


def test_a_fault_on_other_scores_is_not_taken_for_a_cache():
    def wrong_on_low_blanks(scores, *tensors, **options):
        return adapters.rnntlab_rnnt(scores, *tensors, **options) + (scores[0, 0, 0, 0] < scores[0, 0, 0, 1])

    (finding,) = rnntlab.verify(wrong_on_low_blanks, N=1, T=2, U=2, scores="flat", shrink_seconds=0).findings
    assert finding.check == "cost" and "every value lower by up to 1" in finding.message


def test_a_finding_in_a_script_is_repeated_by_its_command_and_by_its_folder(command):
    Path("script.py").write_text(
        "import rnntlab, rnntlab.adapters\n"
        "def high(*tensors, **options):\n"
        "    return rnntlab.adapters.rnntlab_rnnt(*tensors, **options) + 1\n"
        "if __name__ == '__main__':\n"
        "    (finding,) = rnntlab.verify(high, T=2, U=2).findings\n"
        "    assert rnntlab.verify(high, case=finding.saved_to).findings[0].check == 'cost'\n"
        "    print(finding.command)\n"
    )
    printed = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout
    done = command(*shlex.split(printed)[1:])
    assert done.returncode == 1 and "high fails 'cost'" in done.stdout


def test_passes_a_declared_option_by_name():
    seen = set()

    @rnntlab.declare(options=["clamp"])
    def loss(*tensors, clamp, **options):
        seen.add(clamp)
        return adapters.rnntlab_rnnt(*tensors, clamp=clamp, **options)

    assert rnntlab.verify(loss, N=2, T=4, U=3, clamp=0.25).ok
    assert seen == {0.25}
    with pytest.raises(ValueError, match="rnnt has no option called 'sharpness'"):
        rnntlab.verify(rnntlab.declare(options=["sharpness"])(loss), T=4)


def test_an_installation_without_the_harness_says_what_it_lacks(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rnntlab._harness", None)
    with pytest.raises(ImportError, match=r"its losses alone.*Google Benchmark"):
        rnntlab.verify(adapters.rnntlab_rnnt, device="cpu")
    assert importlib.import_module("rnntlab.__main__").main() == 2
    assert "its losses alone" in capsys.readouterr().err


def test_a_loss_from_log_probs_passes_a_suite_that_has_cases_for_logits_alone():
    @rnntlab.declare(op="rnnt", input="log-probs")
    def mine(*tensors, **options):
        return adapters.rnntlab_rnnt(*tensors, fused_log_softmax=False, **options)

    assert rnntlab.verify(mine, suite="smoke")
