"""Verify and time RNN-Transducer and CTC losses. The losses themselves are in rnntlab.torch and rnntlab.warp_rnnt."""

from rnntlab import _losses
from rnntlab._declaration import declare
from rnntlab._sweeps import Finding, Result, bench, verify

__version__ = _losses.version
__all__ = ["Finding", "Result", "bench", "declare", "verify"]
