"""The part of k2 that trains transducers, under its names and with its arguments: `import rnntlab.k2 as k2`.

It has the RNN-T losses, ragged tensors of two axes and the Swoosh activations. It has no finite-state machines.
"""

import sys
from types import ModuleType
from typing import Any, NoReturn

from rnntlab._stand_in import install_as
from rnntlab.k2 import ragged, version
from rnntlab.k2._missing import placeholder, refuse
from rnntlab.k2._swoosh import (
    swoosh_l,
    swoosh_l_forward,
    swoosh_l_forward_and_deriv,
    swoosh_r,
    swoosh_r_forward,
    swoosh_r_forward_and_deriv,
)
from rnntlab.k2._transducer import (
    do_rnnt_pruning,
    get_rnnt_prune_ranges,
    rnnt_loss,
    rnnt_loss_pruned,
    rnnt_loss_simple,
    rnnt_loss_smoothed,
)
from rnntlab.k2.ragged import RaggedShape, RaggedTensor

__all__ = [
    "RaggedShape",
    "RaggedTensor",
    "do_rnnt_pruning",
    "get_rnnt_prune_ranges",
    "install",
    "ragged",
    "rnnt_loss",
    "rnnt_loss_pruned",
    "rnnt_loss_simple",
    "rnnt_loss_smoothed",
    "swoosh_l",
    "swoosh_l_forward",
    "swoosh_l_forward_and_deriv",
    "swoosh_r",
    "swoosh_r_forward",
    "swoosh_r_forward_and_deriv",
    "version",
]

# icefall names these in type annotations, which Python evaluates as it imports them.
DenseFsaVec: Any = placeholder("DenseFsaVec")
Fsa: Any = placeholder("Fsa")
SymbolTable: Any = placeholder("SymbolTable")

with_cuda = version.with_cuda


def install() -> ModuleType:
    """Makes every later `import k2` in this process give this module, and returns it."""
    return install_as("k2", sys.modules[__name__], ("ragged", "version"))


def __getattr__(name: str) -> NoReturn:
    refuse(f"k2.{name}")
