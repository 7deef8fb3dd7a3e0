"""Float64 scores go to the reference, on the CPU and one utterance at a time. That is slow, and meant for gradcheck."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from rnntlab.torch._calling.description import Batch
from rnntlab.torch._calling.utterances import Utterance, has_ranges

# This file and `Reference.rows` apply these. The reference refuses any other option that it does not know.
_OPTIONS_APPLIED_HERE = ("layout", "U", "clamp", "zero_infinity", "norm_by_times")


def has_bonus(options: dict[str, Any], frames: Any, labels: Any) -> Any:
    """Whether a delay penalty can bring a cost below 0, where otherwise only rounding could. It takes tensors too."""
    return (frames > 1) & (labels > 0) & (options.get("delay_penalty", 0) > 0)


def _joined_scores(batch: Batch) -> Tensor:
    """The reference takes TDT's durations as the last columns of the scores."""
    parts = [batch.tensors[name] for name in ("scores", "duration_scores") if name in batch.tensors]
    return torch.cat(parts, -1).detach().cpu()


class Reference(NamedTuple):
    solve: Callable[[object, list[int], dict[str, Any], object, int], float]
    rows: Callable[[Tensor, int, Utterance], Tensor]
    """A view of utterance n in the scores or their gradient, as (frames, rows for each frame, V)."""

    def _cost(self, batch: Batch, scores: Tensor, n: int, utterance: Utterance, gradient: Tensor | None) -> float:
        if utterance.frames == 0:
            return math.inf if utterance.labels else 0.0
        starts = (
            {"range_starts": batch.tensors["ranges"][n, : utterance.frames, 0].tolist()} if has_ranges(batch) else {}
        )
        return self.solve(
            to_dlpack(self.rows(scores, n, utterance).contiguous()),
            utterance.labels,
            {name: value for name, value in batch.options.items() if name not in _OPTIONS_APPLIED_HERE} | starts,
            None if gradient is None else to_dlpack(gradient),
            torch.get_num_threads(),
        )

    def costs(self, batch: Batch, utterances: list[Utterance]) -> Tensor:
        scores = _joined_scores(batch)
        costs = [math.nan if own.fault else self._cost(batch, scores, n, own, None) for n, own in enumerate(utterances)]
        if batch.options.get("input", "logits") == "logits":
            costs = [
                0.0 if cost <= 0 and not has_bonus(batch.options, own.frames, len(own.labels)) else cost
                for cost, own in zip(costs, utterances, strict=True)
            ]
        if batch.options.get("zero_infinity"):
            costs = [0.0 if cost == math.inf else cost for cost in costs]
        return batch.first.new_tensor(costs)

    def gradients(self, batch: Batch, utterances: list[Utterance], weights: Tensor) -> dict[str, Tensor]:
        scores = _joined_scores(batch)
        whole = scores.new_zeros(scores.shape)
        limit = batch.options.get("clamp") or math.inf
        tokens = scores.shape[-1] - len(batch.options.get("durations", ()))
        for n, (own, weight) in enumerate(zip(utterances, weights.tolist(), strict=True)):
            if own.fault or own.frames == 0:
                continue
            rows = self.rows(whole, n, own)
            gradient = rows.new_empty(rows.shape)
            if math.isnan(self._cost(batch, scores, n, own, gradient)):
                gradient.fill_(math.nan)
            gradient[..., :tokens].clamp_(-limit, limit)
            rows.copy_(gradient * (weight / own.frames if batch.options.get("norm_by_times") else weight))
        width = batch.first.shape[-1]
        return {"scores": whole[..., :width], "duration_scores": whole[..., width:]}
