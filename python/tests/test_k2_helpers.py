"""What recipes take from k2 besides its losses."""

import subprocess
import sys

import pytest
import torch
from batches import assert_close
from rnntlab import k2

ROWS = [[1, 2], [], [3, 4, 5]]


def test_a_ragged_tensor_rounds_nothing_on_the_way():
    assert k2.RaggedTensor([[0.1, 1e-60, 1e60]], dtype=torch.float64).tolist() == [[0.1, 1e-60, 1e60]]
    assert k2.RaggedTensor([[1], []], dtype=torch.int64).pad("constant", 2**62 + 1).tolist() == [[1], [2**62 + 1]]


def test_a_ragged_tensor_pads_and_describes_its_rows(device):
    ragged = k2.RaggedTensor(ROWS).to(device)
    assert (ragged.dtype, ragged.device.type, ragged.num_axes, ragged.dim0) == (torch.int32, device, 2, 3)
    assert (ragged.tolist(), ragged.values.tolist(), ragged.tot_size(1)) == (ROWS, [1, 2, 3, 4, 5], 5)
    assert ragged.shape.row_splits(1).tolist() == [0, 2, 2, 5]
    assert ragged.pad(mode="constant", padding_value=-1).tolist() == [[1, 2, -1], [-1, -1, -1], [3, 4, 5]]
    assert ragged.pad(mode="replicate", padding_value=9).tolist() == [[1, 2, 2], [9, 9, 9], [3, 4, 5]]
    assert k2.RaggedTensor([[], []]).pad("constant", 0).shape == (2, 0)
    assert (k2.RaggedTensor([[], []]).dtype, k2.RaggedTensor([[0.5]]).dtype) == (torch.int32, torch.float32)


def test_ragged_tensors_join_along_either_axis(device):
    ragged, starts = k2.RaggedTensor(ROWS, device=device), k2.RaggedTensor(torch.full((3, 1), 7, device=device).int())
    assert k2.ragged.cat([starts, ragged], axis=1).tolist() == [[7, 1, 2], [7], [7, 3, 4, 5]]
    assert k2.ragged.cat([ragged, ragged], axis=0).tolist() == ROWS + ROWS
    with pytest.raises(ValueError, match="the same number of rows"):
        k2.ragged.cat([ragged, k2.RaggedTensor([[1]], device=device)], axis=1)


@pytest.mark.parametrize("data", ["[ [1] ]", [1, 2], [[[1]]], torch.ones(3)])
def test_only_two_axes_are_taken(data):
    with pytest.raises(ValueError, match=r"rnntlab\.k2 takes only"):
        k2.RaggedTensor(data)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("name", "offset", "shift"), [("swoosh_l", 4, 0.035), ("swoosh_r", 1, 0.313261687)])
def test_swoosh(device, dtype, name, offset, shift):
    x = torch.tensor([-1e4, -30, -1, 0, 0.5, 4, 30, 1e4], device=device, dtype=dtype, requires_grad=True)
    wide = x.detach().double().requires_grad_()
    wanted = torch.logaddexp(0 * wide, wide - offset) - 0.08 * wide - shift
    (derivative,) = torch.autograd.grad(wanted.sum(), wide)
    got = getattr(k2, name)(x)
    assert got.dtype == torch.float32
    assert_close([got, getattr(k2, f"{name}_forward")(x)], [wanted, wanted])
    assert_close(getattr(k2, f"{name}_forward_and_deriv")(x), (wanted, derivative))
    assert_close(torch.autograd.grad(got.sum(), x)[0], derivative, 1e-3)
    assert 0.4 < (getattr(k2, name)(x.detach().repeat(200) + 7, dropout_prob=0.5) == 0).float().mean() < 0.6


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: k2.ctc_graph, "k2.ctc_graph"),
        (lambda: k2.ragged.index, "k2.ragged.index"),
        (lambda: k2.RaggedTensor(ROWS).argmax, "k2.RaggedTensor.argmax"),
        (lambda: k2.SymbolTable.from_file, "k2.SymbolTable.from_file"),
        (lambda: k2.Fsa(), "k2.Fsa"),
    ],
)
def test_a_name_that_we_lack_says_so(use, name):
    with pytest.raises((AttributeError, NotImplementedError), match=f"has no {name}.*needs k2 itself"):
        use()


def test_an_installed_stand_in_answers_to_its_originals_name():
    program = """
import sys, types, pytest, rnntlab.k2, rnntlab.warprnnt_pytorch
assert "k2" not in sys.modules and rnntlab.k2.install() is rnntlab.k2.install()
import k2.version
from k2 import SymbolTable
assert k2 is rnntlab.k2 and k2.version.__version__.startswith("rnntlab")
sys.modules["warprnnt_pytorch"] = types.ModuleType("warprnnt_pytorch")
with pytest.raises(ImportError, match="already been imported"):
    rnntlab.warprnnt_pytorch.install()
"""
    subprocess.run([sys.executable, "-c", f"import sys{program}"], check=True)
