"""For transformers' speech models: its `tdt_loss`, and a switch to the fused losses."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab._losses import InputError
from rnntlab.torch._calling.arguments import as_tensor
from rnntlab.torch._calling.loss import reduce
from rnntlab.torch._fusing.extension import Extension, extend, is_active, replace
from rnntlab.torch._fusing.modules import ModuleT, modules_of, start_deferring
from rnntlab.torch._fusing.tensor import Deferred, computed
from rnntlab.torch._private import submodule

__all__ = ["tdt_loss", "use_fused_loss"]


def _reduce(costs: Tensor, target_lengths: Tensor, reduction: str) -> Tensor:
    """transformers' "mean" divides each cost by its labels, and its "mean_volume" divides their sum by all labels."""
    if reduction == "mean":
        return (costs / as_tensor(target_lengths).to(costs).reshape(-1)).mean()
    if reduction == "mean_volume":
        return costs.sum() / as_tensor(target_lengths).to(costs).sum()
    if reduction not in ("mean_batch", "sum", "none"):
        raise InputError(f"reduction: expected 'mean_volume', 'mean_batch', 'mean', 'sum' or 'none', got {reduction!r}")
    return reduce(costs, reduction.removesuffix("_batch"))


def tdt_loss(
    token_logits: Tensor,
    duration_logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor,
    target_lengths: Tensor,
    blank_token_id: int,
    durations: Sequence[int],
    sigma: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """As transformers.loss.loss_tdt.tdt_loss."""
    costs = rnntlab.torch.tdt_loss(
        token_logits,
        targets,
        logit_lengths,
        target_lengths,
        blank=blank_token_id,
        durations=durations,
        duration_logits=duration_logits,
        sigma=sigma,
        reduction="none",
    )
    return _reduce(costs, target_lengths, reduction)


def _loss_for_tdt(
    token_logits: Tensor,
    duration_logits: Tensor,
    labels: Tensor,
    logit_lengths: Tensor,
    label_lengths: Tensor,
    blank_token_id: int,
    durations: Sequence[int],
    sigma: float = 0.0,
    reduction: str = "mean",
    **_: object,
) -> Tensor:
    transcripts = labels, logit_lengths, label_lengths
    return tdt_loss(token_logits, duration_logits, *transcripts, blank_token_id, durations, sigma, reduction)


def _loss_for_rnnt(
    logits: Tensor,
    labels: Tensor,
    logit_lengths: Tensor | None = None,
    label_lengths: Tensor | None = None,
    *,
    blank_token_id: int,
    reduction: str = "mean_volume",
    encoder_outputs: Any = None,
    **_: object,
) -> Tensor:
    """Nemotron passes its encoder's outputs, and no lengths. Like Parakeet, it pads its labels with the blank."""
    if logit_lengths is None:
        mask = encoder_outputs.attention_mask
        logit_lengths = labels.new_full(logits.shape[:1], logits.shape[1]) if mask is None else mask.sum(-1)
    if label_lengths is None:
        label_lengths = (labels != blank_token_id).sum(-1)
    costs = rnntlab.torch.rnnt_loss(logits, labels, logit_lengths, label_lengths, blank_token_id, reduction="none")
    return _reduce(costs, label_lengths, reduction)


def _finished(model: Any, output: Any) -> Any:
    """With a loss the logits are left out, because the Trainer, DataParallel and DDP each read every output."""
    if not is_active(model):
        return output
    if isinstance(output, dict) and "logits" in output:
        if output.get("loss") is not None and _are_large(output["logits"]):
            return type(output)(**{name: own for name, own in output.items() if name != "logits"})
        output["logits"] = computed(output["logits"], "a call without labels")
    elif isinstance(output, tuple) and (logits := next((own for own in output if _are_large(own)), None)) is not None:
        # A loss has at most one axis, and no other output has as few.
        if any(isinstance(own, Tensor) and own.dim() < 2 for own in output):
            return tuple(own for own in output if own is not logits)
        computed(logits, "a call without labels")
    return output


def _are_large(output: object) -> TypeGuard[Tensor]:
    """A CTC head's logits are real without gradients, where a metric needs them."""
    return type(output) is Deferred or (isinstance(output, Tensor) and output.dim() == 4)


class _ReturnsNoLogitsWithALoss(Extension):
    """PEFT calls a model's `forward` directly, and accelerate may have put the class's own in an attribute."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _finished(self, super().__call__(*args, **kwargs))

    @staticmethod
    def methods_over(own: Any) -> dict[str, Callable[..., Any]]:
        @functools.wraps(own.forward)  # The Trainer and `generate` read the signature.
        def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
            return _finished(self, own.forward(self, *args, **kwargs))

        return {"forward": forward}


def _is_transducer(module: torch.nn.Module) -> bool:
    return submodule(module, "joint") is not None and hasattr(type(module), "loss_function")


def _ctc_head(module: torch.nn.Module) -> torch.nn.Module | None:
    if not any(kind.__name__.endswith("ForCTC") for kind in type(module).__mro__):
        return None
    return submodule(module, "lm_head") or submodule(module, "ctc_head")


def use_fused_loss(model: ModuleT) -> ModuleT:
    """Fuses the joint of a Parakeet or Nemotron transducer, or the head of a `*ForCTC` model, with its loss.

    A call with labels then has no `logits` in its output, except that a CTC model's has them when gradients are off.
    Other calls, generation and saved files do not change. It returns the model, and `rnntlab.torch.restore` undoes it.
    """
    found: list[Any] = list(filter(_is_transducer, modules_of(model)))
    heads = {own: head for own in modules_of(model) if (head := _ctc_head(own)) is not None}
    if not (found or heads):
        raise InputError(f"found no transducer or CTC model, such as a ParakeetForTDT, in this {type(model).__name__}")
    for owner, head in heads.items():
        start_deferring(head)
        extend(owner, _ReturnsNoLogitsWithALoss)
    for transducer in found:
        start_deferring(transducer.joint)
        extend(transducer, _ReturnsNoLogitsWithALoss)
        # A loss function of the user's own stays. It fuses if it calls one of ours.
        if getattr(transducer.loss_function, "__module__", "").startswith("transformers."):
            config = transducer.config
            for_rnnt = functools.partial(_loss_for_rnnt, blank_token_id=config.blank_token_id)
            replace(transducer, "_loss_function", _loss_for_tdt if getattr(config, "durations", None) else for_rnnt)
    return model
