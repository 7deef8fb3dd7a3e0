"""Verify and time transducer and CTC losses. The losses themselves are in rnntlab.torch and the modules beside it."""

from rnntlab import _losses, testing
from rnntlab._cases import save_case
from rnntlab._declaration import declare
from rnntlab._sweeps import Finding, Result, bench, verify

__version__ = _losses.version
__all__ = ["Finding", "Result", "bench", "declare", "save_case", "testing", "verify"]
