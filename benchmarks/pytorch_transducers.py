"""Times TDT and the steps of pruned RNN-T through PyTorch, beside Hugging Face, NeMo and k2. Needs an 80 GB GPU.

    python benchmarks/pytorch_transducers.py librispeech.csv parakeet h100-transducers.json

A peer that is not installed is left out. docs/performance.md describes the inputs and the method.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import rnntlab.k2
import torch
from joiner_batches import DEVICE, Batch, Inputs, activate_in_place, trained, untrained
from rnntlab import adapters
from rnntlab.torch import joiner_loss, tdt_loss
from torch import Tensor
from torch.nn.functional import linear, pad
from wall_clock import Record, Report, Step, parse_arguments, timing_of

DURATIONS = [0, 1, 2, 3, 4]
TDT_TOKENS = 1025
RANGE_WIDTH = 5
LM_ONLY_SCALE = 0.25
SIMPLE_LOSS_WEIGHT = 0.5


Entrants = dict[str, Callable[[], Step]]


def random_scores(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, device=DEVICE, dtype=dtype, requires_grad=True)


def tdt_from_logits(inputs: Inputs, dtype: torch.dtype) -> Entrants:
    batch = untrained([(frames // 2, labels) for frames, labels in inputs.first_lengths(30)], 1, TDT_TOKENS)
    (utterances, frames, _), columns = batch.floats[0].shape, batch.floats[1].shape[1]
    logits = random_scores(utterances, frames, columns, TDT_TOKENS + len(DURATIONS), dtype=dtype)
    transcripts = batch.labels, batch.frame_lengths, batch.label_lengths
    options: Record = {"blank": batch.blank, "durations": DURATIONS, "sigma": 0.0}

    def ours(tokens: Tensor, durations: Tensor | None = None) -> Tensor:
        return tdt_loss(tokens, *transcripts, duration_logits=durations, reduction="none", **options)

    def hugging_face(tokens: Tensor, durations: Tensor) -> Tensor:
        from tdt_loss import tdt_loss as their_loss

        costs: Tensor = their_loss(tokens, durations, *transcripts, batch.blank, DURATIONS, reduction="none")
        return costs

    def two_tensors(loss: Callable[[Tensor, Tensor], Tensor]) -> Step:
        parts = tuple(part.contiguous().requires_grad_() for part in logits.detach().split(TDT_TOKENS, -1))
        return Step(partial(loss, *parts), parts)

    def slices(loss: Callable[[Tensor, Tensor], Tensor]) -> Step:
        return Step(lambda: loss(logits[..., :TDT_TOKENS], logits[..., TDT_TOKENS:]), (logits,))

    def peer(adapter: Callable[..., Tensor]) -> Step:
        return Step(partial(adapter, logits, *transcripts, None, **options), (logits,))

    entrants: Entrants = {
        "rnntlab": lambda: Step(partial(ours, logits), (logits,)),
        "rnntlab-two-tensors": partial(two_tensors, ours),
        "rnntlab-slices": partial(slices, ours),
        "hugging-face-two-tensors": partial(two_tensors, hugging_face),
        "hugging-face-slices": partial(slices, hugging_face),
    }
    if dtype == torch.float32:
        entrants |= {"nemo": partial(peer, adapters.nemo_tdt), "transformers": partial(peer, adapters.transformers_tdt)}
    return entrants


def tdt_joiner(inputs: Inputs, utterances: list[int]) -> Entrants:
    batch = trained(inputs, utterances, durations=len(DURATIONS))
    encoder, predictor, weight, bias = batch.floats
    transcripts = batch.labels, batch.frame_lengths, batch.label_lengths
    options: Record = {"blank": -1, "durations": DURATIONS, "reduction": "none"}

    def fused() -> Tensor:
        return joiner_loss(encoder, predictor, weight, bias, *transcripts, activation=batch.activation, **options)

    def plain() -> Tensor:
        logits = linear(activate_in_place(encoder[:, :, None] + predictor[:, None], batch.activation), weight, bias)
        return tdt_loss(logits, *transcripts, inplace=True, **options)

    return {"rnntlab": partial(Step, fused, batch.floats), "plain": partial(Step, plain, batch.floats)}


class Icefall:
    """icefall's training step and its parts, with `k2` either k2 itself or our stand-in."""

    def __init__(self, batch: Batch, k2: Any) -> None:
        torch.manual_seed(0)
        self.k2, self.batch = k2, batch
        self.am, self.lm = (random_scores(*states.shape[:2], batch.blank + 1) for states in batch.floats[:2])
        self.boundary = pad(torch.stack([batch.label_lengths, batch.frame_lengths], 1).long(), (2, 0))
        self.transcripts: Record = {
            "symbols": batch.labels.long(),
            "termination_symbol": batch.blank,
            "boundary": self.boundary,
            "reduction": "sum",
        }

    def smoothed(self) -> Step:
        return Step(lambda: self._smoothed_loss()[0], (self.am, self.lm))

    def ranges(self) -> Step:
        return Step(partial(self._ranges, self._smoothed_loss()[1]))

    def pruned(self) -> Step:
        ranges = self._ranges(self._smoothed_loss()[1])
        logits = random_scores(*ranges.shape, self.batch.blank + 1, dtype=torch.bfloat16)
        # k2 has no bfloat16.
        cast: Callable[[], Tensor] = (lambda: logits) if self.k2 is rnntlab.k2 else logits.float
        return Step(lambda: self.k2.rnnt_loss_pruned(logits=cast(), ranges=ranges, **self.transcripts), (logits,))

    def modified(self) -> Step:
        logits = random_scores(*self.am.shape[:2], *self.lm.shape[1:])
        return Step(partial(self.k2.rnnt_loss, logits=logits, rnnt_type="modified", **self.transcripts), (logits,))

    def whole(self, is_fused: bool = False) -> Step:
        def forward() -> Tensor:
            simple_loss, occupancies = self._smoothed_loss()
            pruned_loss = (self._fused_loss if is_fused else self._pruned_loss)(self._ranges(occupancies))
            return SIMPLE_LOSS_WEIGHT * simple_loss + pruned_loss

        return Step(forward, (self.am, self.lm, *self.batch.floats))

    def _smoothed_loss(self) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        loss, occupancies = self.k2.rnnt_loss_smoothed(
            lm=self.lm, am=self.am, lm_only_scale=LM_ONLY_SCALE, am_only_scale=0.0, return_grad=True, **self.transcripts
        )
        return loss, occupancies

    def _ranges(self, occupancies: tuple[Tensor, Tensor]) -> Tensor:
        ranges: Tensor = self.k2.get_rnnt_prune_ranges(*occupancies, self.boundary, RANGE_WIDTH)
        return ranges

    def _pruned_loss(self, ranges: Tensor) -> Tensor:
        encoder, predictor, weight, bias = self.batch.floats
        encoder, predictor = self.k2.do_rnnt_pruning(encoder, predictor, ranges)
        logits = linear(torch.tanh(encoder + predictor), weight, bias)
        loss: Tensor = self.k2.rnnt_loss_pruned(logits=logits.float(), ranges=ranges, **self.transcripts)
        return loss

    def _fused_loss(self, ranges: Tensor) -> Tensor:
        batch = self.batch
        encoder, predictor, weight, bias = batch.floats
        transcripts = batch.labels, batch.frame_lengths, batch.label_lengths
        options: Record = {"blank": batch.blank, "activation": batch.activation, "reduction": "sum"}
        return joiner_loss(encoder, predictor, weight, bias, *transcripts, ranges=ranges, **options)


def with_each_k2(inputs: Inputs, part: Callable[[Icefall], Step]) -> Entrants:
    batch = untrained(inputs.first_lengths(30), 512, 500, "tanh")
    entrants: Entrants = {
        "rnntlab": lambda: part(Icefall(batch, rnntlab.k2)),
        "k2": lambda: part(Icefall(batch, importlib.import_module("k2"))),
    }
    if part is Icefall.whole:
        entrants["rnntlab-fused"] = lambda: Icefall(batch, rnntlab.k2).whole(is_fused=True)
    return entrants


CASES: dict[str, Callable[[Inputs], Entrants]] = {
    "smoothed": partial(with_each_k2, part=Icefall.smoothed),
    "ranges": partial(with_each_k2, part=Icefall.ranges),
    "pruned": partial(with_each_k2, part=Icefall.pruned),
    "icefall-step": partial(with_each_k2, part=Icefall.whole),
    "modified": partial(with_each_k2, part=Icefall.modified),
    "parakeet": partial(tdt_joiner, utterances=[5] * 16),
    "parakeet-short": partial(tdt_joiner, utterances=[0, 1, 2, 3, 4] * 8),
    "tdt-bf16": partial(tdt_from_logits, dtype=torch.bfloat16),
    "tdt-f32": partial(tdt_from_logits, dtype=torch.float32),
}


def measure(prepare: Callable[[], Step]) -> Record:
    """The total shows whether the entrants computed the same thing."""
    step = prepare()
    # The timing is first, since autograd's thread can still hold a step's gradients when the memory is read.
    return {"timing": timing_of(step.run), "total_cost": float(step.run().double().sum())}


def main() -> int:
    arguments = parse_arguments(__doc__, CASES)
    report = Report("transducers", arguments.out)
    report.add_empty_step()
    for case in arguments.cases:
        for name, prepare in CASES[case](Inputs(arguments.lengths, arguments.model)).items():
            report.add({"name": case}, name, partial(measure, prepare))
            torch.cuda.empty_cache()
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
