"""Says why an utterance has no alignment."""

import itertools
import math
from collections.abc import Sequence
from typing import Any


def path_fault(operation: str, options: dict[str, Any], frames: int, labels: Sequence[int], score: float) -> str:
    """Words to follow the utterance's name. `score` is its best path's, which is NaN or -inf."""
    if math.isnan(score):
        return "has no alignment, because it uses a score that is NaN, +inf or a log-prob above 1e6"
    durations = options.get("durations", ())
    if operation == "ctc":
        needed = len(labels) + sum(first == second for first, second in itertools.pairwise(labels))
    elif durations:
        needed = len(labels) * min(durations) + min(own for own in durations if own > 0)
    else:
        needed = 1 if options.get("topology", "regular") == "regular" else len(labels)
    if frames < needed:
        return f"has no path: its labels need {needed} frame{'s' * (needed > 1)}, and it has {frames}"
    reason = "every path crosses a mask, which is a log-prob below -1e6"
    if durations and not {0, 1} <= set(durations):
        reason += f", or the durations {list(durations)} cannot add up to its frames"
    return f"has no path: it has {frames} frames and needs {needed}, but {reason}"
