"""Times the forward and the backward of whole models: as they come, with our loss, and switched. Needs a GPU.

    python benchmarks/pytorch_training_step.py h100-training-step.json

The weights are random. docs/performance.md describes the method.
"""

import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import rnntlab.torch
import rnntlab.transformers
import torch
import torchaudio
import transformers
from joiner_batches import DEVICE
from torch import Tensor
from wall_clock import Record, Report

UTTERANCES, FEATURE_FRAMES, LABELS = 8, 1600, 60  # 16 seconds each
ROUNDS, ENOUGH_SECONDS = 200, 8.0
TOKENS, DURATIONS = 8193, [0, 1, 2, 3, 4]


class Contest(NamedTuple):
    model: torch.nn.Module
    switch: Callable[[], object]
    """It is called before each step of the entrant named "switched". Other entrants get the model as it was."""
    entrants: dict[str, Callable[[], Tensor]]
    """Each gives the loss."""


def lengths(value: int) -> Tensor:
    return torch.full((UTTERANCES,), value, device=DEVICE, dtype=torch.int32)


def labels_below(classes: int) -> Tensor:
    return torch.randint(3, classes, (UTTERANCES, LABELS), device=DEVICE)


def parakeet_model() -> Any:
    """The defaults are the shape of Parakeet TDT 0.6B. Dropping layers would make each step's work differ."""
    config = transformers.ParakeetTDTConfig(encoder_config={"num_mel_bins": 128, "layerdrop": 0.0})
    with torch.device(DEVICE):
        return transformers.ParakeetForTDT(config).train()


def parakeet() -> Contest:
    model, labels = parakeet_model(), labels_below(TOKENS - 1)
    inputs = {
        "input_features": torch.randn(UTTERANCES, FEATURE_FRAMES, 128, device=DEVICE),
        "attention_mask": torch.ones(UTTERANCES, FEATURE_FRAMES, device=DEVICE, dtype=torch.bool),
        "decoder_input_ids": torch.nn.functional.pad(labels, (1, 0), value=TOKENS - 1),
    }

    def with_our_loss() -> Tensor:
        logits = model(**inputs).logits
        transcripts = labels, lengths(logits.shape[1]), lengths(LABELS)
        return rnntlab.torch.tdt_loss(logits, *transcripts, blank=TOKENS - 1, durations=DURATIONS) / LABELS

    def by_hand() -> Tensor:
        encoded = model.get_audio_features(inputs["input_features"], inputs["attention_mask"])
        states = encoded.pooler_output, model.decoder(inputs["decoder_input_ids"])
        return fused_by_hand(model.joint.head, *states, labels) / LABELS

    entrants = {
        "as-it-comes": lambda: model(**inputs, labels=labels).loss,
        "unfused": with_our_loss,
        "switched": lambda: model(**inputs, labels=labels).loss,
        "by-hand": by_hand,
    }
    return Contest(model, partial(rnntlab.transformers.use_fused_loss, model), entrants)


def fused_by_hand(head: Any, encoder: Tensor, predictor: Tensor, labels: Tensor) -> Tensor:
    transcripts = labels, lengths(encoder.shape[1]), lengths(LABELS)
    options: Any = {"blank": TOKENS - 1, "activation": "relu", "durations": DURATIONS}
    return rnntlab.torch.joiner_loss(encoder, predictor, head.weight, head.bias, *transcripts, **options)


def parakeet_joint() -> Contest:
    """The joint alone shows what deferring costs, which the noise of a whole step hides."""
    joint, labels = parakeet_model().joint, labels_below(TOKENS - 1)
    encoder, predictor = (
        torch.randn(UTTERANCES, length, 640, device=DEVICE, dtype=torch.bfloat16, requires_grad=True)
        for length in (FEATURE_FRAMES // 8, LABELS + 1)
    )

    def deferred() -> Tensor:
        logits = joint(decoder_hidden_states=predictor[:, None], encoder_hidden_states=encoder[:, :, None])
        transcripts = labels, lengths(encoder.shape[1]), lengths(LABELS)
        options: Any = {"blank": TOKENS - 1, "durations": DURATIONS, "duration_logits": logits[..., TOKENS:]}
        return rnntlab.torch.tdt_loss(logits[..., :TOKENS], *transcripts, **options)

    by_hand = partial(fused_by_hand, joint.head, encoder, predictor, labels)
    return Contest(joint, partial(rnntlab.torch.defer_logits, joint), {"switched": deferred, "by-hand": by_hand})


def emformer() -> Contest:
    classes = 4097
    model, labels = torchaudio.models.emformer_rnnt_base(classes).to(DEVICE).train(), labels_below(classes - 1).int()
    features = torch.randn(UTTERANCES, FEATURE_FRAMES, 80, device=DEVICE)
    predicted = torch.nn.functional.pad(labels, (1, 0), value=classes - 1)

    def loss_of(loss: Callable[..., Tensor], widen: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
        logits, *_ = model(features, lengths(FEATURE_FRAMES), predicted, lengths(LABELS + 1))
        return loss(widen(logits), labels, lengths(logits.shape[1]), lengths(LABELS))

    entrants: dict[str, Callable[[], Tensor]] = {
        "as-it-comes": partial(loss_of, torchaudio.functional.rnnt_loss, Tensor.float),  # It takes no bfloat16.
        **dict.fromkeys(("unfused", "switched"), partial(loss_of, rnntlab.torch.rnnt_loss)),
    }
    return Contest(model, partial(rnntlab.torch.defer_logits, model.joiner), entrants)


CASES = {"parakeet": parakeet, "parakeet-joint": parakeet_joint, "emformer": emformer}


def step(contest: Contest, entrant: str) -> tuple[float, int, float]:
    """The seconds, the peak of memory with the model's own, and the loss."""
    rnntlab.torch.restore(contest.model).zero_grad()
    if entrant == "switched":
        contest.switch()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.synchronize()
    start = time.perf_counter()
    with torch.autocast(DEVICE, torch.bfloat16):
        loss = contest.entrants[entrant]()
    loss.backward()
    torch.cuda.synchronize()
    return time.perf_counter() - start, torch.cuda.max_memory_allocated(), loss.item()


def race(contest: Contest) -> dict[str, Record]:
    """The entrants take turns in random orders, because the host sets the pace of much of a step, and it drifts."""
    names = list(contest.entrants)
    steps: dict[str, list[tuple[float, int, float]]] = {name: [] for name in names}
    for name in 2 * names:
        step(contest, name)
    for _ in range(ROUNDS):
        for name in random.sample(names, len(names)):
            if sum(seconds for seconds, _, _ in steps[name]) < ENOUGH_SECONDS:
                steps[name].append(step(contest, name))
    columns = {name: list(zip(*own, strict=True)) for name, own in steps.items()}
    return {
        name: {"timing": {"samples": seconds, "memory_bytes": max(peaks)}, "loss": statistics.median(losses)}
        for name, (seconds, peaks, losses) in columns.items()
    }


def main(out: str) -> int:
    report = Report("pytorch-training-step", Path(out))
    report.add_empty_step()
    for name, build in CASES.items():
        torch.manual_seed(0)
        case = {"name": name, "transformers": transformers.__version__, "torchaudio": torchaudio.__version__}
        for entrant, record in race(build()).items():
            report.add(case, entrant, record.copy)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
