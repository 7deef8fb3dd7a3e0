"""Verify and time transducer and CTC losses. The losses themselves are in rnntlab.torch and the modules beside it."""

from rnntlab import _losses, testing
from rnntlab._judging.cases import save_case
from rnntlab._judging.declaration import declare
from rnntlab._judging.sweeps import Finding, Result, bench, verify

__version__ = _losses.version
__all__ = ["Finding", "Result", "bench", "declare", "save_case", "testing", "verify"]
