"""NeMo's transducer losses, under its names and with its arguments, and a switch that fuses a model with its losses.

As there, FastEmit multiplies the reported cost by 1 + lambda, "sum" and "mean" give a tensor of one element, and any
other reduction gives a cost for each utterance. NeMo's own wrapper sets `reduction` to None around each call.
"""

import inspect
import random
from collections.abc import Sequence
from typing import Any, TypeGuard

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab._losses import InputError
from rnntlab.torch._fusing.extension import Extension, extend, is_active, replace
from rnntlab.torch._fusing.losses import without_log_softmax
from rnntlab.torch._fusing.modules import ModuleT, call_deferring, modules_of, report_of, start_deferring
from rnntlab.torch._private import submodule

__all__ = ["MultiblankRNNTLossNumba", "RNNTLossNumba", "TDTLossNumba", "use_fused_loss"]


class RNNTLossNumba(torch.nn.Module):
    def __init__(
        self, blank: int = 0, reduction: str | None = "mean", fastemit_lambda: float = 0.0, clamp: float = -1
    ) -> None:
        super().__init__()
        self.blank = blank
        self.reduction = reduction
        self.fastemit_lambda = fastemit_lambda
        self.clamp = float(clamp) if clamp > 0 else 0.0

    def _costs(self, acts: Tensor, *transcripts: Tensor, **options: Any) -> Tensor:
        return rnntlab.torch.rnnt_loss(acts, *transcripts, **options)  # type: ignore[arg-type]

    def forward(self, acts: Tensor, labels: Tensor, act_lens: Tensor, label_lens: Tensor) -> Tensor:
        options = {"blank": self.blank, "fastemit_lambda": self.fastemit_lambda, "clamp": self.clamp}
        # On the CPU, NeMo's joint ends with a log_softmax that its loss does not need.
        costs = self._costs(without_log_softmax(acts), labels, act_lens, label_lens, reduction="none", **options)
        if self.fastemit_lambda:
            # The gradient has FastEmit in it already, and must not be scaled again.
            costs = costs + self.fastemit_lambda * costs.detach()
        if self.reduction not in ("sum", "mean"):
            return costs
        return costs.sum(0, keepdim=True) if self.reduction == "sum" else costs.mean(0, keepdim=True)


class MultiblankRNNTLossNumba(RNNTLossNumba):
    def __init__(
        self,
        blank: int,
        big_blank_durations: Sequence[int],
        reduction: str | None = "mean",
        fastemit_lambda: float = 0.0,
        clamp: float = -1,
        sigma: float = 0.0,
    ) -> None:
        super().__init__(blank, reduction, fastemit_lambda, clamp)
        self.big_blank_durations = big_blank_durations
        self.sigma = sigma

    def _costs(self, acts: Tensor, *transcripts: Tensor, **options: Any) -> Tensor:
        return super()._costs(
            acts, *transcripts, big_blank_durations=self.big_blank_durations, sigma=self.sigma, **options
        )


class TDTLossNumba(RNNTLossNumba):
    """`omega` is the probability that a call is plain RNN-T on the tokens' columns. Python's `random` draws it."""

    def __init__(
        self,
        blank: int,
        durations: Sequence[int] | None = None,
        reduction: str | None = "mean",
        fastemit_lambda: float = 0.0,
        clamp: float = -1,
        sigma: float = 0.0,
        omega: float = 0.0,
    ) -> None:
        super().__init__(blank, reduction, fastemit_lambda, clamp)
        self.durations = [] if durations is None else durations
        self.sigma = sigma
        self.omega = omega

    def _costs(self, acts: Tensor, *transcripts: Tensor, **options: Any) -> Tensor:
        if self.omega > 0 and random.random() < self.omega:
            return super()._costs(acts[..., : acts.shape[-1] - len(self.durations)], *transcripts, **options)
        return rnntlab.torch.tdt_loss(acts, *transcripts, durations=self.durations, sigma=self.sigma, **options)


_STAND_INS: dict[str, type[RNNTLossNumba]] = {
    "RNNTLossNumba": RNNTLossNumba,
    "RNNTLossPytorch": RNNTLossNumba,
    "MultiblankRNNTLossNumba": MultiblankRNNTLossNumba,
    "MultiblankRNNTLossPytorch": MultiblankRNNTLossNumba,
    "TDTLossNumba": TDTLossNumba,
    "TDTLossPytorch": TDTLossNumba,
}


def stand_in_for(loss: object, package: str = "nemo") -> RNNTLossNumba | None:
    """With the same settings. It is None for a loss that we lack, and for a user's subclass of one that we have."""
    kind = _STAND_INS.get(type(loss).__name__)
    if kind is None or type(loss).__module__.partition(".")[0] != package:
        return None
    return kind(**{name: getattr(loss, name) for name in inspect.signature(kind).parameters if hasattr(loss, name)})


class _FusingJoint(Extension):
    """NeMo's joint runs its loss itself, on slices of `fused_batch_size` utterances, to keep the logits small.

    Fused logits take no memory, and each slice would cost a call and several waits for the GPU. So once every slice
    of a batch has fused, the next batch is one slice. A model that does not fuse keeps its slices and its memory.
    """

    def joint(self, *args: Any, **kwargs: Any) -> Any:
        return call_deferring(self, super().joint, args, kwargs)  # type: ignore[misc]

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        call, report, slice_size = super().__call__, report_of(self), self._fused_batch_size
        lengths = kwargs.get("encoder_lengths")
        if report is None or not (self._fuse_loss_wer and slice_size) or lengths is None:
            return call(*args, **kwargs)
        # Whether a model fuses can depend on these, as through dropout. Its error rate is a mean over the slices.
        situation = self.training, torch.is_autocast_enabled(lengths.device.type)
        is_whole = situation in report.fuses_in and not kwargs.get("compute_wer")
        used, before = len(lengths) if is_whole else slice_size, report.fused_losses
        self._fused_batch_size = used
        try:
            result = call(*args, **kwargs)
        finally:
            self._fused_batch_size = slice_size
        if kwargs.get("decoder_outputs") is not None:
            has_fused = (report.fused_losses - before) * used >= len(lengths)
            (report.fuses_in.add if has_fused else report.fuses_in.discard)(situation)
        return result


class _StaysSwitched(Extension):
    """`change_vocabulary` builds a new joint or CTC decoder, and a new loss."""

    def __setattr__(self: Any, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("joint", "loss", "decoder", "ctc_decoder", "ctc_loss") and is_active(self):
            _switch(self)


def _switch(model: Any) -> None:
    if _is_joint(joint := getattr(model, "joint", None)):
        start_deferring(joint, _FusingJoint)
    if (head := _ctc_head(model)) is not None:
        start_deferring(head)
    wrapper: Any = getattr(model, "loss", None)
    if (ours := stand_in_for(getattr(wrapper, "_loss", None))) is not None:
        replace(wrapper, "_loss", ours)


def _is_joint(module: object) -> TypeGuard[torch.nn.Module]:
    return isinstance(module, torch.nn.Module) and hasattr(module, "joint_after_projection")


def _ctc_head(model: torch.nn.Module) -> torch.nn.Module | None:
    """That of a CTC or a hybrid model."""
    for decoder, loss in (("decoder", "loss"), ("ctc_decoder", "ctc_loss")):
        if isinstance(submodule(model, loss), torch.nn.CTCLoss):
            return submodule(model, decoder)
    return None


def use_fused_loss(model: ModuleT) -> ModuleT:
    """Fuses the joint and the CTC head of a NeMo RNN-T, TDT, CTC or hybrid model with their losses. Returns the model.

    It lasts through `change_vocabulary`. Saved files do not change, and `rnntlab.torch.restore` undoes it.
    """
    found: list[Any] = [
        own for own in modules_of(model) if _is_joint(submodule(own, "joint")) and submodule(own, "loss") is not None
    ]
    with_heads = [own for own in modules_of(model) if _ctc_head(own) is not None]
    if not (found or with_heads):
        raise InputError(f"found no NeMo transducer or CTC model in this {type(model).__name__}")
    for transducer in found:
        loss = getattr(transducer.loss, "_loss", transducer.loss)
        if not isinstance(loss, RNNTLossNumba) and stand_in_for(loss) is None:
            raise InputError(f"the model's loss is a {type(loss).__name__}, for which rnntlab has no stand-in")
    for own in found + with_heads:
        _switch(own)
        extend(own, _StaysSwitched)
    return model
