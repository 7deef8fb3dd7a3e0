"""A gate for a kernel's own tests."""

from typing import Any

from rnntlab._judging.declaration import Loss
from rnntlab._judging.sweeps import Result, verify

__all__ = ["assert_correct"]


def assert_correct(loss: Loss, **options: Any) -> Result:
    """Runs `rnntlab.verify` with these options, and raises an AssertionError with the findings unless it passes."""
    __tracebackhide__ = True  # pytest then shows the caller's line.
    result = verify(loss, **options)
    if not result.ok:
        raise AssertionError(f"rnntlab.verify did not pass:\n\n{result}")
    return result
