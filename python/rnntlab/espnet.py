"""Switches ESPnet's transducers and CTC heads to the fused losses."""

import builtins
import functools
import types
from collections.abc import Callable
from typing import Any, cast

import torch

import rnntlab.k2
from rnntlab._losses import InputError
from rnntlab.nemo import stand_in_for
from rnntlab.torch._fusing.extension import Extension, extend, is_active, replace
from rnntlab.torch._fusing.modules import ModuleT, modules_of, start_deferring
from rnntlab.torch._private import submodule
from rnntlab.warprnnt_pytorch import RNNTLoss

__all__ = ["use_fused_loss"]


@functools.cache
def _with_our_k2(function: types.FunctionType) -> Callable[..., Any]:
    """The same code, in which `import k2` gives rnntlab.k2. Other code that imports k2 is left as it is."""

    def import_module(name: str, *rest: Any) -> types.ModuleType:
        return rnntlab.k2 if name == "k2" else builtins.__import__(name, *rest)

    names = {**function.__globals__, "__builtins__": {**vars(builtins), "__import__": import_module}}
    rebound = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    rebound.__kwdefaults__ = function.__kwdefaults__
    return rebound


class _PrunesWithOurK2(Extension):
    def _calc_k2_transducer_pruned_loss(self: Any, *args: Any, **kwargs: Any) -> Any:
        own = super()._calc_k2_transducer_pruned_loss  # type: ignore[misc]
        return (_with_our_k2(own.__func__) if is_active(self) else own.__func__)(self, *args, **kwargs)


def _our_criterion(model: Any) -> object:
    """None for a criterion of the user's own, which stays."""
    own = model.criterion_transducer
    if own is None:  # The stand-alone transducer builds this at its first step.
        return RNNTLoss(reduction="mean", fastemit_lambda=model.fastemit_lambda)
    if type(own).__module__.partition(".")[0] == "warprnnt_pytorch":
        return RNNTLoss(own.blank, own.fastemit_lambda, own.reduction)
    return stand_in_for(own, "espnet2")


def _ctc_head(module: Any) -> torch.nn.Module | None:
    """ESPnet's `CTC` is deferred whole, since its methods for decoding then stay as they are."""
    if submodule(module, "ctc_lo") is not None and getattr(module, "ctc_type", None) == "builtin":
        return cast(torch.nn.Module, module)
    return submodule(module, "ctc_lin")


def use_fused_loss(model: ModuleT) -> ModuleT:
    """Fuses the joint network of an ESPnet transducer with its exact or pruned loss, and any CTC head with its own.

    It returns the model. Neither warp-transducer nor k2 is needed. `rnntlab.torch.restore` undoes it.
    """
    found: list[Any] = [
        own
        for own in modules_of(model)
        if hasattr(own, "criterion_transducer") and submodule(own, "joint_network") is not None
    ]
    heads = [head for own in modules_of(model) if (head := _ctc_head(own)) is not None]
    if not (found or heads):
        raise InputError(f"found no ESPnet transducer or CTC head in this {type(model).__name__}")
    for head in heads:
        start_deferring(head)
    for transducer in found:
        start_deferring(transducer.joint_network)
        if getattr(transducer, "use_k2_pruned_loss", False):
            extend(transducer, _PrunesWithOurK2)
        elif (criterion := _our_criterion(transducer)) is not None:
            replace(transducer, "criterion_transducer", criterion)
    return model
