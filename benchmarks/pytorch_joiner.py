"""Times a joiner and its RNN-T loss through PyTorch: ours, a plain one, Flash RNN-T and Apex. Needs an 80 GB GPU.

    python benchmarks/pytorch_joiner.py librispeech.csv parakeet h100-joiner.json

A peer that is not installed is left out. docs/performance.md describes the inputs and the method.
"""

import contextlib
import importlib
import multiprocessing
import random
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from joiner_batches import DEVICE, GRADIENTS, Batch, Inputs, activate_in_place, trained, untrained
from rnntlab.torch import joiner_loss, rnnt_loss
from torch import Tensor
from torch.nn.functional import dropout, linear, pad
from wall_clock import Record, Report, parse_arguments, timing_of

CASES_WITH_ERRORS = ("icefall", "parakeet")

Forward = Callable[[], Tensor]
Entrant = Callable[[Batch], Forward]


def nemo_lengths(inputs: Inputs) -> list[tuple[int, int]]:
    return [((frames + 1) // 2, labels * 5 // 6) for frames, labels in inputs.first_lengths(128)]


def wide_lengths(inputs: Inputs) -> list[tuple[int, int]]:
    return [((frames + 1) // 2, labels // 2) for frames, labels in inputs.first_lengths(32)]


def flash_case(frames: tuple[int, int], labels: tuple[int, int]) -> Batch:
    """The settings of Flash RNN-T's own benchmark, with lengths drawn evenly between the bounds."""
    draw = random.Random(0).randint
    lengths = [(draw(*frames), draw(*labels)) for _ in range(128)]
    return replace(untrained(lengths, 640, 1024).to(torch.float16), dropout=0.1)


CASES: dict[str, Callable[[Inputs], Batch]] = {
    "icefall": lambda inputs: untrained(inputs.first_lengths(30), 512, 500, "tanh"),
    "nemo": lambda inputs: untrained(nemo_lengths(inputs), 640, 1025),
    "nemo-even": lambda inputs: untrained(nemo_lengths(inputs), 640, 1024),
    "long": lambda inputs: untrained([(1500, 300)] * 8, 640, 1024),
    "wide": lambda inputs: untrained(wide_lengths(inputs), 640, 8192),
    "short": lambda _: flash_case((47, 69), (29, 50)),
    "medium": lambda _: flash_case((227, 244), (40, 96)),
    "very-long": lambda _: flash_case((851, 885), (325, 458)),
    "parakeet": lambda inputs: trained(inputs, [5] * 16),
    "parakeet-short": lambda inputs: trained(inputs, [0, 1, 2, 3, 4] * 8),
    "parakeet-even": lambda inputs: trained(inputs, [5] * 16, tokens=8191),
}


def ours(batch: Batch, **options: Any) -> Forward:
    tensors = *batch.floats, batch.labels, batch.frame_lengths, batch.label_lengths
    options.setdefault("dropout", batch.dropout)
    return partial(joiner_loss, *tensors, blank=batch.blank, activation=batch.activation, reduction="none", **options)


def plain(batch: Batch) -> Forward:
    encoder, predictor, weight, bias = batch.floats
    integers = batch.labels, batch.frame_lengths, batch.label_lengths

    def forward() -> Tensor:
        hidden = activate_in_place(encoder[:, :, None] + predictor[:, None], batch.activation)
        logits = linear(dropout(hidden, batch.dropout), weight, bias)
        return rnnt_loss(logits, *integers, batch.blank, reduction="none", inplace=True)

    return forward


def flash(batch: Batch, **options: int) -> Forward:
    from nemo.collections.asr.losses.flash_rnnt import FlashRNNTLoss

    encoder, predictor, weight, bias = batch.floats
    # What the loss reads of NeMo's RNNTJoint. Every entrant starts from states that are already projected.
    joint = SimpleNamespace(
        project_encoder=lambda states: states,
        project_prednet=lambda states: states,
        joint_net=[SimpleNamespace(weight=weight, bias=bias, out_features=len(weight))],
        activation=batch.activation,
        num_classes_with_blank=len(weight),
        num_extra_outputs=0,
        is_adapter_available=lambda: False,
        log_softmax=False,
        temperature=1.0,
        dropout=batch.dropout,
        masking_prob=-1.0,
        training=True,
    )
    loss = FlashRNNTLoss(batch.blank, **options)
    return partial(loss, joint, encoder, predictor, batch.labels, batch.frame_lengths, batch.label_lengths)


def apex(batch: Batch) -> Forward:
    """Its offsets and sizes are worked out beforehand, as a data loader could."""
    from apex.contrib.transducer import TransducerJoint, TransducerLoss

    encoder, predictor, weight, bias = batch.floats
    joint = TransducerJoint(
        pack_output=True, relu=batch.activation == "relu", dropout=batch.dropout > 0, dropout_prob=batch.dropout
    )
    loss = TransducerLoss(packed_input=True)
    columns = batch.label_lengths + 1
    offsets = torch.cumsum(batch.frame_lengths * columns, 0)
    cells, frames = int(offsets[-1]), encoder.shape[1]

    def forward() -> Tensor:
        hidden = joint(encoder, predictor, batch.frame_lengths, columns, offsets, cells)
        logits = linear(hidden if joint.relu else activate_in_place(hidden, batch.activation), weight, bias)
        costs: Tensor = loss(
            logits, batch.labels, batch.frame_lengths, batch.label_lengths, batch.blank, offsets, frames
        )
        return costs

    return forward


OUR_OPTIONS: dict[str, Record] = {
    "rnntlab": {},
    "rnntlab-unchecked": {"check": False},
    "rnntlab-dropout": {"dropout": 0.2},
    "rnntlab-every-cell": {"tolerance": 0.0},
}
ENTRANTS: dict[str, Entrant] = {
    **{name: partial(ours, **options) for name, options in OUR_OPTIONS.items()},
    "plain": plain,
    "flash-tiled": flash,
    "apex": apex,
    # Last, because it can fault the GPU on a large case, and nothing more can then run in that process.
    "flash-untiled": partial(flash, max_joint_rows=2**31 - 1),
}


def step(forward: Forward, batch: Batch) -> tuple[Tensor, ...]:
    """The costs, and then the gradients of their sum."""
    costs = forward()
    gradients = torch.autograd.grad(costs, batch.floats, torch.ones_like(costs))
    torch.cuda.synchronize()
    return costs.detach(), *gradients


def float64_step(batch: Batch) -> tuple[Tensor, ...]:
    """As `step`, with nothing rounded but the inputs. The lattice is solved by the float64 reference."""
    encoder, predictor, weight, bias = floats = batch.to(torch.float64).floats
    costs = []
    for n, (frames, count) in enumerate(zip(batch.frame_lengths.tolist(), batch.label_lengths.tolist(), strict=True)):
        hidden = activate_in_place(encoder[n, :frames, None] + predictor[n, None, : count + 1], batch.activation)
        labels = pad(batch.labels[n, :count].long(), (0, 1))
        arcs = torch.stack([torch.full_like(labels, batch.blank), labels], 1).expand(frames, -1, -1)
        log_probs = linear(hidden, weight, bias).log_softmax(2).gather(2, arcs).cpu()
        ones = torch.ones(1, count, dtype=torch.int32)
        cost = rnnt_loss(log_probs[None], ones, [frames], [count], blank=0, fused_log_softmax=False)
        cost.backward()
        costs.append(cost.detach())
    return torch.stack(costs).to(DEVICE), *(x.grad for x in floats if x.grad is not None)


def errors_of(got: tuple[Tensor, ...], wanted: tuple[Tensor, ...]) -> Record:
    errors = {"cost": float((got[0].double() - wanted[0]).abs().max())}
    for name, gradient, exact in zip(GRADIENTS, got[1:], wanted[1:], strict=True):
        errors[name] = float((gradient.double() - exact).norm() / exact.norm())
    return errors


class Worker:
    """Each case has a process, so that Triton compiles for all at once and tunes Flash RNN-T for each by itself."""

    batch: Batch
    exact: tuple[Tensor, ...] | None = None

    @classmethod
    def prepare(cls, case: str, inputs: Inputs) -> Record:
        torch.set_num_threads(1)
        cls.batch = batch = CASES[case](inputs)
        if case in CASES_WITH_ERRORS:
            cls.exact = float64_step(batch)
            torch.cuda.empty_cache()
        # A failure here comes again, and is recorded, when Flash RNN-T is timed.
        with contextlib.suppress(Exception):
            step(flash(batch), batch)
            # That tuning shared the GPU with the other processes. Reloading forgets it, and keeps what was compiled.
            importlib.reload(sys.modules["nemo.collections.asr.parts.triton.rnnt_joint"])
        torch.cuda.empty_cache()
        (utterances, frames, hidden_size), columns = batch.floats[0].shape, batch.floats[1].shape[1]
        sizes = {"N": utterances, "T": frames, "U": columns, "H": hidden_size, "V": batch.blank + 1}
        live_cells = int((batch.frame_lengths * (batch.label_lengths + 1)).sum())
        settings = {"activation": batch.activation, "dropout": batch.dropout, "dtype": str(batch.floats[0].dtype)}
        return {"name": case, **sizes, **settings, "live_cells": live_cells}

    @classmethod
    def measure(cls, name: str) -> Record:
        # Apex's loss has no bfloat16.
        batch = cls.batch.to(torch.float16) if name == "apex" else cls.batch
        try:
            forward = ENTRANTS[name](batch)
            record: Record = {"timing": timing_of(partial(step, forward, batch))}
            outputs = step(forward, batch)
            record["total_cost"] = float(outputs[0].double().sum())
            record["gradient_norms"] = [float(gradient.double().norm()) for gradient in outputs[1:]]
            if cls.exact is not None and "dropout" not in OUR_OPTIONS.get(name, {}):
                record["errors"] = errors_of(outputs, cls.exact)
            if name in OUR_OPTIONS:
                counts = torch.zeros(3, dtype=torch.int64, device=DEVICE)
                ours(batch, cell_counts=counts, **OUR_OPTIONS[name])()
                live, forward_cells, backward_cells = counts.tolist()
                record["share_of_cells"] = {"forward": forward_cells / live, "backward": backward_cells / live}
            return record
        finally:
            torch.cuda.empty_cache()


def main() -> int:
    arguments = parse_arguments(__doc__, CASES)
    inputs = Inputs(arguments.lengths, arguments.model)
    report = Report("joiner", arguments.out)
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {case: stack.enter_context(ProcessPoolExecutor(1, spawn)) for case in arguments.cases}
        preparing = [process.submit(Worker.prepare, case, inputs) for case, process in processes.items()]
        cases = [future.result() for future in preparing]
        # From here on only one process works at a time, and none exits until all have finished.
        report.add_empty_step()
        for case in cases:
            for name in ENTRANTS:
                report.add(case, name, processes[case["name"]].submit(Worker.measure, name).result)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
