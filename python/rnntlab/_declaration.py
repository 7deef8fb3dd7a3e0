"""What a loss function says about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

Loss = Callable[..., Any]
LossT = TypeVar("LossT", bound=Loss)

_ATTRIBUTE = "_rnntlab_declaration"


@dataclass(frozen=True)
class Declaration:
    op: str | None = None
    input: str | None = None
    device: str | None = None
    layout: str = "dense"
    dtypes: Sequence[str] = ("f32",)
    fastemit: bool = True
    fastemit_scales_cost: bool = False
    deterministic: bool = False


def declare(
    *,
    op: str | None = None,
    input: str | None = None,
    device: str | None = None,
    layout: str = "dense",
    dtypes: Sequence[str] = ("f32",),
    fastemit: bool = True,
    fastemit_scales_cost: bool = False,
    deterministic: bool = False,
) -> Callable[[LossT], LossT]:
    """A decorator that tells `verify` and `bench` what a loss takes. Cases that it does not take are skipped.

    `layout` is "dense", "gather" or "compact", and `dtypes` has any of "f32", "f16" and "bf16". With
    `fastemit_scales_cost` the loss reports (1 + lambda) times the cost. One that claims to be `deterministic` fails
    if its bits change between runs. To refuse one case, raise NotImplementedError.
    """
    types = (dtypes,) if isinstance(dtypes, str) else tuple(dtypes)
    declaration = Declaration(op, input, device, layout, types, fastemit, fastemit_scales_cost, deterministic)

    def decorate(loss: LossT) -> LossT:
        setattr(loss, _ATTRIBUTE, declaration)
        return loss

    return decorate


def declaration_of(loss: Loss) -> Declaration:
    return getattr(loss, _ATTRIBUTE, Declaration())
