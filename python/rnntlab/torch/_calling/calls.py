"""From a batch to the C++ library and back, with no thought for autograd.

Every tensor of a batch is already on one device. A small batch spends more time on the host than on the GPU, so what
every call needs is done in native/call.cpp.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rnntlab import _losses
from rnntlab._losses import InputError, Pass
from rnntlab.torch._calling.description import Batch, Description
from rnntlab.torch._calling.float64 import Reference
from rnntlab.torch._calling.path_faults import path_fault
from rnntlab.torch._calling.utterances import Utterance, raise_if_bad, utterances


@dataclass(frozen=True)
class Calls:
    """One operation's passes."""

    description: Description
    reference: Reference | None = None
    """Without one, the operation takes no float64."""
    takes_transposed: bool = False
    settings: Callable[[], dict[str, Any]] | None = None
    """Options of float32 calls that follow PyTorch's settings. A backward follows its forward's."""

    def takes_strides_of(self, tensor: Tensor) -> bool:
        """Whether the kernels read this input where it lies, and so can write its gradient with the same strides."""
        return tensor.is_contiguous() or (
            self.takes_transposed and tensor.dim() == 3 and tensor.transpose(0, 1).is_contiguous()
        )

    def empty_gradient(self, tensor: Tensor) -> Tensor:
        return torch.empty_like(tensor) if self.takes_strides_of(tensor) else tensor.new_empty(tensor.shape)

    def call(self, options: dict[str, Any], first: Tensor) -> _losses.Call:
        if self.settings and first.dtype == torch.float32:
            options = options | self.settings()
        return _losses.Call(self.description.name, options, self.takes_strides_of)

    def run(self, which: Pass, batch: Batch, check: bool, workspace_bytes: int = 0) -> tuple[Tensor, ...]:
        """The pass's outputs, and last its workspace. Only that of a forward is of use to a backward."""
        inputs = tuple(batch.tensors.values())
        if self.reference and inputs[0].dtype == torch.float64:
            _losses.check_options(self.description.name, self.description.sizes(batch) | batch.options)
            found = self._utterances(batch)
            if check:
                self._raise_if_bad(batch, any(own.fault for own in found))
            return self.reference.costs(batch, found), inputs[0].new_empty(workspace_bytes, dtype=torch.uint8)
        call = self.call(batch.options, inputs[0])
        results = call.run(which, inputs, check, workspace_bytes)
        if call.has_pending_check():
            self.finish_check(batch, call)
        return results

    def finish_check(self, batch: Batch, call: _losses.Call) -> None:
        is_bad = call.finds_fault()
        if is_bad or batch.options.get("layout") == "compact":
            self._raise_if_bad(batch, is_bad)

    def backward(
        self, batch: Batch, workspace: Tensor, weights: Tensor, needed: tuple[bool, ...]
    ) -> tuple[Tensor | None, ...]:
        """A gradient for each input, or None where it is not `needed`."""
        if self.reference and batch.first.dtype == torch.float64:
            found = self.reference.gradients(batch, self._utterances(batch), weights)
            return tuple(
                self.empty_gradient(tensor).copy_(found[name]) if is_needed else None
                for (name, tensor), is_needed in zip(batch.tensors.items(), needed, strict=True)
            )
        call = self.call(batch.options, batch.first)
        return call.backward((*batch.tensors.values(), workspace), weights, needed, False)

    def require_paths(self, batch: Batch, path_scores: Tensor) -> None:
        """For a batch whose lengths and labels are good. It waits for the device."""
        for n, score in enumerate(path_scores.tolist()):
            if not math.isfinite(score):
                own = self._utterances(batch)[n]
                fault = path_fault(self.description.name, batch.options, own.frames, own.labels, score)
                raise InputError(f"utterance {n} {fault}")

    def _utterances(self, batch: Batch) -> list[Utterance]:
        return list(utterances(batch, self.description.sizes(batch), self.description.fewest_frames))

    def _raise_if_bad(self, batch: Batch, is_bad: bool) -> None:
        raise_if_bad(batch, self.description.sizes(batch), self.description.fewest_frames, is_bad)
