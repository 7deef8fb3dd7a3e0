"""The RNN-Transducer loss's arguments."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

from rnntlab import _losses
from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import (
    Lengths,
    as_blank,
    as_durations,
    as_input,
    as_integers,
    as_lengths,
    as_padded_labels,
    as_scores,
    as_whole,
    changed,
    longest_if_free,
)
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.float64 import Reference
from rnntlab.torch._calling.loss import Loss
from rnntlab.torch._calling.tracing import is_traced
from rnntlab.torch._calling.utterances import Utterance


def rows_of(tensor: Tensor, n: int, utterance: Utterance) -> Tensor:
    columns = len(utterance.labels) + 1
    if tensor.dim() == 4:
        return tensor[n, : utterance.frames, :columns]
    return tensor.narrow(0, utterance.first_cell, utterance.frames * columns).view(utterance.frames, columns, -1)


loss = Loss(
    Calls(Description.of("rnnt"), reference=Reference(_losses.solve_transducer, rows_of)),
    optional_sizes=("U",),
    variant={"topology": "modified"},
)


def batch_of(
    scores: Tensor,
    labels: Tensor,
    frame_lengths: Lengths,
    label_lengths: Lengths,
    from_logits: bool,
    blank: int,
    max_labels: int | None = None,
    **options: Any,
) -> Batch:
    scores = as_scores(scores, (2, 4), "(N, T, U, V) or (cells, V)")
    labels = as_integers(labels, "labels", scores)
    frames = as_lengths(frame_lengths, "frame lengths", scores, scores.shape[0] if scores.dim() == 4 else None)
    counts = as_lengths(label_lengths, "label lengths", scores, frames.shape[0])
    options.update(input=as_input(from_logits), blank=as_blank(blank, scores.shape[-1]))
    if scores.dim() == 4:
        labels = as_padded_labels(labels, scores.shape[0], scores.shape[2] - 1)
    else:
        if labels.dim() != 1:
            raise InputError(f"labels: compact scores need them concatenated, got shape {tuple(labels.shape)}")
        options["layout"] = "compact"
        bound = longest_if_free(label_lengths) if max_labels is None else as_whole("max_target_length", max_labels)
        if bound is not None:
            options["U"] = (bound if is_traced() else min(bound, labels.shape[0])) + 1
    return Batch({"scores": scores, "labels": labels, "frame_lengths": frames, "label_lengths": counts}, options)


def variant_of(
    topology: str, delay_penalty: float, hat: bool, big_blank_durations: Iterable[int] | None, sigma: float
) -> dict[str, Any]:
    return changed(
        loss.calls.description.defaults,
        topology=topology,
        delay_penalty=float(delay_penalty),
        hat=bool(hat),
        big_blank_durations=as_durations("big_blank_durations", big_blank_durations),
        sigma=float(sigma),
    )
