"""k2's `boundary`, which has the row (0, 0, labels, frames) for each utterance."""

import warnings

from torch import Tensor

from rnntlab import _losses
from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import as_integers, as_tensor
from rnntlab.torch._calling.tracing import needs_operators
from rnntlab.torch._calling.utterances import other_start_fault


def lengths_of(boundary: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The frames and the labels, beside the scores. A row that starts elsewhere gets frames that the kernels refuse."""
    utterances = scores.shape[0]
    boundary = as_integers(boundary, "boundary", scores)
    if boundary.shape != (utterances, 4):
        raise InputError(f"boundary: expected shape ({utterances}, 4), got {tuple(boundary.shape)}")
    if needs_operators(boundary):
        boundary = boundary.long()
        return boundary[:, 3].masked_fill(boundary[:, :2].any(1), _losses.OTHER_START), boundary[:, 2].contiguous()
    return _losses.split_boundary(boundary)


def width_for_paths(boundary: Tensor, width: int, most_frames: int, most_labels: int) -> int:
    """A regular path needs ranges that can take all its labels in its frames. This waits for the GPU."""
    least = width
    for n, (first_label, first_frame, labels, frames) in enumerate(as_tensor(boundary).tolist()):
        if first_label or first_frame:
            raise InputError(other_start_fault(n))
        if not (0 <= labels <= most_labels and 1 <= frames <= most_frames):
            allowed = f"the tensors allow 0 to {most_labels} and 1 to {most_frames}"
            raise InputError(f"boundary: utterance {n} has {labels} labels and {frames} frames; {allowed}")
        if labels > (least - 1) * frames or least < 2:
            least = max(least, int((labels - 1) / frames) + 2)
    if least > width:
        warnings.warn(f"s_range={width} would leave an utterance with no path, so {least} is used", stacklevel=3)
    return least
