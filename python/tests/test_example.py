import runpy
from pathlib import Path

import pytest

train = runpy.run_path(str(Path(__file__).parents[1] / "examples/train_transducer.py"))["train"]


def test_the_example_learns_to_decode_and_fastemit_makes_it_earlier():
    plain, hurried = train(0.0), train(0.1)
    assert min(plain.accuracy, hurried.accuracy) > 0.8
    assert hurried.mean_emission_frame < plain.mean_emission_frame - 0.2


def test_the_fused_loss_curve_matches_the_unfused_one():
    fused, unfused = (train(0.0, steps=60, fused=own).losses for own in (True, False))
    assert fused[-1] < fused[0] / 4
    assert fused == pytest.approx(unfused, rel=1e-3)


def test_the_joiner_example_finds_its_bug_and_then_passes(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/verify_joiner.py"))["main"]()
    printed = capsys.readouterr().out
    assert "--activation gelu" in printed and "bench: 2 passed" in printed
