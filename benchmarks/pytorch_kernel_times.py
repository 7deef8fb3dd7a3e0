"""Times RNN-T's lattice and CTC by their kernels alone, beside the fastest peers. Needs a GPU.

    python benchmarks/pytorch_kernel_times.py librispeech.csv h100-kernels.json

Some peers wait for the host in the middle of a call. These times leave such waits out. Each entrant gets its input in
its own layout. A peer that is not installed is left out. docs/performance.md describes the method.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from joiner_batches import DEVICE, first_lengths
from rnntlab.torch import ctc_loss, rnnt_loss
from torch import Tensor
from torch.nn.functional import pad
from torch.profiler import ProfilerActivity, profile
from wall_clock import Record, Report, Step

SAMPLES = 5
LATTICES = [(32, 150, 40), (32, 150, 20), (1, 1500, 300), (32, 1500, 300)]
CTC_SHAPES = [(32, 150, 41, 28), (32, 150, 21, 5000), (32, 437, 102, 500), (32, 1500, 301, 50)]


def leaf(tensor: Tensor) -> Tensor:
    return tensor.contiguous().detach().requires_grad_()


class Lattice:
    """Each cell has two log-probs: the blank's, and then the label's."""

    def __init__(self, lengths: list[tuple[int, int]]) -> None:
        self.frames, self.counts = torch.tensor(lengths, dtype=torch.int32, device=DEVICE).T.contiguous()
        shape = len(lengths), int(self.frames.max()), int(self.counts.max()) + 1
        self.log_probs = torch.randn(*shape, 2, device=DEVICE).log_softmax(-1)
        self.labels = self.counts.new_ones(shape[0], shape[2] - 1)
        self.sizes = dict(zip("NTU", shape, strict=True))

    def rnntlab(self) -> Step:
        scores = leaf(self.log_probs)
        tensors = scores, self.labels, self.frames, self.counts
        return Step(partial(rnnt_loss, *tensors, 0, reduction="none", fused_log_softmax=False, check=False), (scores,))

    def k2(self) -> Step:
        from k2 import mutual_information_recursion

        labels = pad(self.log_probs[:, :, :-1, 1].mT, (0, 1))
        labels.scatter_(2, self.frames.long()[:, None, None].expand(-1, labels.shape[1], 1), -torch.inf)
        leaves = leaf(labels), leaf(self.log_probs[..., 0].mT)
        boundary = pad(torch.stack([self.counts, self.frames], 1).long(), (2, 0))
        return Step(partial(mutual_information_recursion, *leaves, boundary), leaves)

    def nemo(self) -> Step:
        from nemo.collections.asr.parts.triton.rnnt_loss import rnnt_loss_triton

        leaves = leaf(self.log_probs[:, :, :-1, 1]), leaf(self.log_probs[..., 0])
        return Step(partial(rnnt_loss_triton, *leaves, self.frames, self.counts), leaves)

    def apex(self) -> Step:
        """Only alpha and beta. Its gradient is part of a kernel over whole rows of logits."""
        from transducer_loss_cuda import forward

        tensors = self.log_probs, self.labels, self.frames, self.counts, torch.empty(0)
        return Step(lambda: forward(*tensors, self.sizes["T"], 0, 1, False)[2])


class Ctc:
    def __init__(self, utterances: int, frames: int, columns: int, classes: int) -> None:
        self.logits = torch.randn(frames, utterances, classes, device=DEVICE, requires_grad=True)
        self.labels = torch.randint(1, classes, (utterances, columns - 1), device=DEVICE)
        self.lengths = [torch.full((utterances,), own, dtype=torch.int32) for own in (frames, columns - 1)]
        self.sizes = {"N": utterances, "T": frames, "U": columns, "V": classes}

    def rnntlab(self) -> Step:
        frames, counts = (own.to(DEVICE) for own in self.lengths)
        loss = partial(ctc_loss, reduction="none", from_logits=True, check=False)
        return Step(partial(loss, self.logits, self.labels, frames, counts), (self.logits,))

    def pytorch(self) -> Step:
        return self._pytorch_with(self.labels)

    def cudnn(self) -> Step:
        """PyTorch hands the call to cuDNN if the labels are int32, concatenated and on the CPU, and are few enough."""
        step = self._pytorch_with(self.labels.flatten().int().cpu())
        if "Cudnn" not in type(step.forward().grad_fn).__name__:
            raise NotImplementedError("cuDNN does not take this case")
        return step

    def _pytorch_with(self, labels: Tensor) -> Step:
        frames, counts = self.lengths
        return Step(
            lambda: torch.nn.functional.ctc_loss(self.logits.log_softmax(-1), labels, frames, counts, reduction="none"),
            (self.logits,),
        )


def busy_seconds(step: Step) -> float:
    """The time in which any kernel runs. Kernels that overlap count once, and copies from or to the host not at all."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        step.run()
    spans = sorted(
        (event.time_range.start, event.time_range.end)
        for event in trace.events()
        if event.device_type.name == "CUDA" and "HtoD" not in event.name and "DtoH" not in event.name
    )
    busy, reached = 0.0, spans[0][0]
    for start, end in spans:
        busy += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return busy * 1e-6


def measure(prepare: Callable[[], Step]) -> Record:
    """The total shows whether the entrants computed the same thing. k2 gives minus the costs."""
    step = prepare()
    total = abs(float(step.run().double().sum()))
    return {"total_cost": total, "timing": {"samples": [busy_seconds(step) for _ in range(SAMPLES)]}}


def main(lengths: str, out: str) -> int:
    torch.manual_seed(0)
    report = Report("kernels", Path(out))
    batches = [("lattice", [(frames, columns - 1)] * utterances) for utterances, frames, columns in LATTICES]
    for name, own_lengths in [*batches, ("librispeech-lattice", first_lengths(Path(lengths), 30))]:
        lattice = Lattice(own_lengths)
        for prepare in (lattice.rnntlab, lattice.k2, lattice.nemo, lattice.apex):
            report.add({"name": name, **lattice.sizes}, prepare.__name__, partial(measure, prepare))
    for shape in CTC_SHAPES:
        ctc = Ctc(*shape)
        for prepare in (ctc.rnntlab, ctc.pytorch, ctc.cudnn):
            report.add({"name": "ctc", **ctc.sizes}, prepare.__name__, partial(measure, prepare))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
