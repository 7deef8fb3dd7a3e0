"""For transformers' Parakeet models: its `tdt_loss`, and a switch to the fused joiner and loss."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

import rnntlab.torch
from rnntlab._arguments import as_tensor
from rnntlab._losses import InputError

__all__ = ["tdt_loss", "use_fused_loss"]

ModelT = TypeVar("ModelT", bound=torch.nn.Module)

_ACTIVATIONS = {name: name for name in ("relu", "tanh", "sigmoid", "gelu", "silu", "leaky_relu")} | {
    "swish": "silu",
    "linear": "identity",
}


def _reduce(costs: Tensor, target_lengths: Tensor, reduction: str) -> Tensor:
    """transformers' "mean" divides each cost by its labels, and its "mean_volume" divides their sum by all labels."""
    if reduction == "mean":
        return (costs / as_tensor(target_lengths).to(costs).reshape(-1)).mean()
    if reduction == "mean_volume":
        return costs.sum() / as_tensor(target_lengths).to(costs).sum()
    if reduction not in ("mean_batch", "sum", "none"):
        raise InputError(f"reduction: expected 'mean_volume', 'mean_batch', 'mean', 'sum' or 'none', got {reduction!r}")
    return costs if reduction == "none" else costs.sum() if reduction == "sum" else costs.mean()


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


def _output_layer(model: Any) -> torch.nn.Linear:
    head = getattr(getattr(model, "joint", None), "head", None)
    if head is None or not hasattr(model, "get_audio_features"):
        raise InputError(f"model: expected a ParakeetForTDT or a ParakeetForRNNT, got a {type(model).__name__}")
    # Its weight is read directly, so whatever an adapter or a quantised layer adds would be lost.
    if type(head) is not torch.nn.Linear:
        raise InputError(
            f"model.joint.head: expected a plain torch.nn.Linear, got a {type(head).__module__}.{type(head).__name__}"
        )
    if model.config.hidden_act not in _ACTIVATIONS:
        raise InputError(
            f"model.config.hidden_act: expected one of {', '.join(_ACTIVATIONS)}, got {model.config.hidden_act!r}"
        )
    return head


def _forward(model: Any, *arguments: Any, **keywords: Any) -> Any:
    from transformers.models.parakeet.modeling_parakeet import ParakeetRNNTOutput

    own_forward = type(model).forward
    given = inspect.signature(own_forward).bind(model, *arguments, **keywords).arguments
    labels, more = given.get("labels"), dict(given.get("kwargs", {}))
    if labels is None or given.get("use_decoder_cache") or given.get("decoder_cache") is not None:
        return own_forward(model, *arguments, **keywords)

    config, head = model.config, _output_layer(model)
    return_dict = more.pop("return_dict", None)
    encoded = given.get("encoder_outputs")
    if encoded is None:
        encoded = model.get_audio_features(
            input_features=given.get("input_features"), attention_mask=given.get("attention_mask"), **more
        )
    durations = getattr(config, "durations", None)
    # The two models pad their labels with different tokens.
    label_lengths = (labels != (config.pad_token_id if durations else config.blank_token_id)).sum(-1)
    costs = rnntlab.torch.joiner_loss(
        encoded.pooler_output,
        model.decoder(given.get("decoder_input_ids")),
        head.weight,
        head.bias,
        labels,
        encoded.attention_mask.sum(-1),
        label_lengths,
        blank=config.blank_token_id,
        activation=_ACTIVATIONS[config.hidden_act],
        durations=durations,
        sigma=more.get("sigma", 0.0) if durations else 0.0,
        reduction="none",
    )
    output = ParakeetRNNTOutput(
        loss=_reduce(costs, label_lengths, more.get("reduction", "mean" if durations else "mean_volume")),
        last_hidden_state=encoded.last_hidden_state,
        pooler_output=encoded.pooler_output,
        hidden_states=encoded.hidden_states,
        attentions=encoded.attentions,
    )
    return output if (config.return_dict if return_dict is None else return_dict) else output.to_tuple()


def use_fused_loss(model: ModelT) -> ModelT:
    """Makes a ParakeetForTDT or a ParakeetForRNNT compute its loss with `joiner_loss`, and returns the model.

    A call with labels then has no `logits` in its output. Other calls, generation and saved files do not change.
    `del model.forward` undoes it.
    """
    _output_layer(model)
    # A partial, unlike a closure, follows the model through copy.deepcopy. The Trainer reads the signature.
    forward: Any = functools.partial(_forward, model)
    forward.__signature__ = inspect.signature(type(model).forward.__get__(model))
    model.forward = forward
    return model
