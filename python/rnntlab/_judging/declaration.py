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
    survives_hostile_input: bool = False
    checks_inputs: bool = False
    clamp: bool = False
    zero_infinity: bool = False
    norm_by_times: bool = False
    inplace: bool = False
    int64_indices: bool = False
    unaligned_scores: bool = False
    batch_major: bool = False
    float32_parameters: bool = False
    optional_inputs: Sequence[str] = ()
    grade: str = "float32"
    options: Sequence[str] = ()


def _as_names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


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
    survives_hostile_input: bool = False,
    checks_inputs: bool = False,
    clamp: bool = False,
    zero_infinity: bool = False,
    norm_by_times: bool = False,
    inplace: bool = False,
    int64_indices: bool = False,
    unaligned_scores: bool = False,
    batch_major: bool = False,
    float32_parameters: bool = False,
    optional_inputs: Sequence[str] = (),
    grade: str = "float32",
    options: Sequence[str] = (),
) -> Callable[[LossT], LossT]:
    """A decorator that tells `verify` and `bench` what a loss takes. Cases that it does not take are skipped.

    `layout` is "dense", "gather" or "compact", and `dtypes` has any of "f32", "f16" and "bf16". With
    `fastemit_scales_cost` the loss reports (1 + lambda) times the cost. One that claims to be `deterministic` fails
    if its bits change between runs. To refuse one case, raise NotImplementedError.

    Declaring `clamp`, `zero_infinity` or `norm_by_times` passes the loss that keyword on every call, and `inplace`
    passes `inplace=True` on one. With `checks_inputs` it gets illegal labels and lengths, and returns (costs,
    statuses). `options` names any other options of its operation that it takes, and it is passed each as a keyword.
    `optional_inputs` names those that it takes, such as "ranges"; with "bias" there, it is also given None for that.
    docs/python.md describes the rest.
    """
    declaration = Declaration(
        op=op,
        input=input,
        device=device,
        layout=layout,
        dtypes=_as_names(dtypes),
        fastemit=fastemit,
        fastemit_scales_cost=fastemit_scales_cost,
        deterministic=deterministic,
        survives_hostile_input=survives_hostile_input,
        checks_inputs=checks_inputs,
        clamp=clamp,
        zero_infinity=zero_infinity,
        norm_by_times=norm_by_times,
        inplace=inplace,
        int64_indices=int64_indices,
        unaligned_scores=unaligned_scores,
        batch_major=batch_major,
        float32_parameters=float32_parameters,
        optional_inputs=_as_names(optional_inputs),
        grade=grade,
        options=_as_names(options),
    )

    def decorate(loss: LossT) -> LossT:
        setattr(loss, _ATTRIBUTE, declaration)
        return loss

    return decorate


def declaration_of(loss: Loss) -> Declaration:
    return getattr(loss, _ATTRIBUTE, Declaration())
