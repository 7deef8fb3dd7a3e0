"""A loss as PyTorch operators, which tracers, compilers and function transforms can see.

An operation such as rnnt gets these, with its inputs as positional arguments and its options as keywords:

    rnnt_forward(inputs, *, options) -> (costs, any reports, workspace)
    rnnt_backward(inputs, workspace, weights, *, options, frozen) -> a gradient for each input that has one
    rnnt_align(inputs, *, options) -> (frames, path_scores, any details)

`frozen` lists, with commas, the inputs whose gradients are not wanted. Theirs come back empty. With the keyword
`formula`, the workspace has the size that a compiler can work out, and not the exact one; see `formula_digest`.

A tracer records the operator that ran on its example, and cannot know whether a backward will follow some later run.
So the forward operator has no cheaper form for costs alone: every workspace that it returns is ready for a backward.

The forward and the alignment each have a twin, such as rnnt_checked_forward, that raises an error for a bad utterance.
The alignment's also raises one for an utterance with no path.
That takes a wait for the GPU, so the twin is tagged to keep compilers from putting it in a CUDA graph.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rnntlab._losses import Pass
from rnntlab.torch._calling.autograd import autograd_kernel, refuse_second_derivative
from rnntlab.torch._calling.calls import Calls
from rnntlab.torch._calling.description import Batch
from rnntlab.torch._calling.tracing import is_capturing
from rnntlab.torch._calling.workspace import bounded_bytes, exact_bytes, formula_digest

library = torch.library.Library("rnntlab", "DEF")

# PyTorch 2.6 lacks the tag. There the check stands aside while a graph is being captured.
_OUTSIDE_CUDA_GRAPHS = tuple(tag for tag in [getattr(torch.Tag, "cudagraph_unsafe", None)] if tag is not None)


def empty_costs(batch: Batch) -> Tensor:
    dtype = torch.float64 if batch.first.dtype == torch.float64 else torch.float32
    return batch.first.new_empty(batch.tensors["frame_lengths"].shape, dtype=dtype)


def _keyword(name: str, default: Any) -> str:
    if isinstance(default, tuple):
        return f"int[] {name}=[]"
    return f'str {name}="{default}"' if isinstance(default, str) else f"{type(default).__name__} {name}={default}"


def _map_slices(operator: Any, info: Any, dimensions: tuple[int | None, ...], *tensors: Tensor, **options: Any) -> Any:
    """The rule for torch.vmap: one call for each slice."""
    results = [
        operator(
            *(own if at is None else own.select(at, i) for own, at in zip(tensors, dimensions, strict=True)), **options
        )
        for i in range(info.batch_size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results), 0
    return tuple(torch.stack(parts) for parts in zip(*results, strict=True)), (0,) * len(results[0])


class Operators:
    def __init__(self, calls: Calls, optional_sizes: tuple[str, ...], variant: dict[str, Any]) -> None:
        """A caller may give the `optional_sizes` as options."""
        self._calls = calls
        self._description = calls.description
        keywords = [_keyword(name, default) for name, default in self._description.defaults.items()]
        self._keywords = ", ".join([*keywords, *(f"SymInt? {size}=None" for size in optional_sizes), "int formula=0"])
        self.formula = formula_digest(self._description, variant)

        outputs = len(self._description.reports) + 2
        self.forward, self.checked_forward = self._define_twins(
            "forward", outputs, self._forward, self._empty_forward, {}
        )
        if outputs := len(self._description.alignment):
            self.align, self.checked_align = self._define_twins(
                "align", outputs, self._align, self._empty_alignment, self._description.alignment_defaults
            )
        self.backward = self._define(
            "backward",
            f'Tensor workspace, Tensor weights, *, {self._keywords}, str frozen=""',
            len(self._description.differentiable),
            self._backward,
            self._empty_gradients,
        )
        for operator, differentiate in (
            (self.forward, self._differentiate),
            (self.checked_forward, self._differentiate),
            (self.backward, refuse_second_derivative),
        ):
            library.impl(
                operator,
                autograd_kernel(operator, differentiate, has_reports=operator is not self.backward),
                "Autograd",
                with_keyset=True,
            )

    def _define(
        self,
        name: str,
        after_inputs: str,
        outputs: int,
        real: Callable[..., Any],
        fake: Callable[..., Any],
        tags: tuple[Any, ...] = (),
    ) -> Any:
        name = f"{self._description.name}_{name}".replace("-", "_")
        inputs = ", ".join(f"Tensor {own}" for own in self._description.inputs)
        library.define(f"{name}({inputs}, {after_inputs}) -> ({', '.join(['Tensor'] * outputs)})", tags=tags)
        operator = getattr(torch.ops.rnntlab, name).default
        for device in ("CPU", "CUDA"):
            library.impl(name, real, device)
        torch.library.register_fake(operator, fake, lib=library)
        torch.library.register_vmap(operator, functools.partial(_map_slices, operator), lib=library)
        return operator

    def _define_twins(
        self, name: str, outputs: int, real: Callable[..., Any], fake: Callable[..., Any], more: dict[str, Any]
    ) -> list[Any]:
        keywords = ", ".join([self._keywords, *(_keyword(*own) for own in more.items())])
        return [
            self._define(prefix + name, f"*, {keywords}", outputs, functools.partial(real, check), fake, tags)
            for prefix, check, tags in (("", False, ()), ("checked_", True, _OUTSIDE_CUDA_GRAPHS))
        ]

    def _batch(self, tensors: tuple[Tensor, ...], options: dict[str, Any]) -> Batch:
        """From an operator's arguments, of which the inputs come first."""
        named = {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}
        named.pop("formula", None)
        return Batch(dict(zip(self._description.inputs, tensors, strict=False)), named)

    def _forward(self, check: bool, *tensors: Tensor, formula: int = 0, **options: Any) -> tuple[Tensor, ...]:
        batch = self._batch(tensors, options)
        return self._calls.run(Pass.FORWARD, batch, check, self._workspace_bytes(batch, formula))

    def _empty_forward(self, *tensors: Tensor, formula: int = 0, **options: Any) -> tuple[Tensor, ...]:
        batch = self._batch(tensors, options)
        workspace = batch.first.new_empty(self._workspace_bytes(batch, formula), dtype=torch.uint8)
        return empty_costs(batch), *self._empty(batch, self._description.reports), workspace

    def _empty(self, batch: Batch, types: dict[str, str]) -> tuple[Tensor, ...]:
        return tuple(
            batch.first.new_empty(self._description.shape(batch, name), dtype=getattr(torch, type_name))
            for name, type_name in types.items()
        )

    def _unfrozen(self, frozen: str) -> list[str]:
        return [name for name in self._description.differentiable if name not in frozen.split(",")]

    def _as_result(self, batch: Batch, gradients: dict[str, Tensor]) -> Tensor | tuple[Tensor, ...]:
        """An operator with one output returns it bare."""
        names = self._description.differentiable
        first, *others = (gradients[name] if name in gradients else batch.first.new_empty(0) for name in names)
        return (first, *others) if others else first

    def _backward(self, *tensors: Tensor, frozen: str = "", **options: Any) -> Tensor | tuple[Tensor, ...]:
        batch = self._batch(tensors, options)
        workspace, weights = tensors[-2:]
        needed = tuple(name in self._unfrozen(frozen) for name in batch.tensors)
        gradients = zip(batch.tensors, self._calls.backward(batch, workspace, weights, needed), strict=True)
        return self._as_result(batch, {name: gradient for name, gradient in gradients if gradient is not None})

    def _empty_gradients(self, *tensors: Tensor, frozen: str = "", **options: Any) -> Tensor | tuple[Tensor, ...]:
        batch = self._batch(tensors, options)
        gradients = {name: self._calls.empty_gradient(batch.tensors[name]) for name in self._unfrozen(frozen)}
        return self._as_result(batch, gradients)

    def _align(self, check: bool, *tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
        batch = self._batch(tensors, options)
        frames, path_scores, *details, _ = self._calls.run(Pass.ALIGN, batch, check)
        if check and not is_capturing(path_scores):
            self._calls.require_paths(batch, path_scores)
        return frames, path_scores, *details

    def _empty_alignment(self, *tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
        return self._empty(self._batch(tensors, options), self._description.alignment)

    def _differentiate(
        self, saved: tuple[Tensor, ...], options: dict[str, Any], weights: Tensor | None, needed: tuple[bool, ...]
    ) -> list[Tensor | None]:
        batch = self._batch(saved, options)
        # Without a gradient for the costs, hooks on the inputs still expect a tensor.
        if weights is None:
            weights = torch.zeros_like(empty_costs(batch))
        return self.gradients(batch, saved[-1], weights, needed)

    def gradients(
        self, batch: Batch, workspace: Tensor, weights: Tensor, needed: tuple[bool, ...]
    ) -> list[Tensor | None]:
        """One for each input, or None where it is not `needed`."""
        inputs, differentiable = self._description.inputs, self._description.differentiable
        frozen = [name for name in differentiable if not needed[inputs.index(name)]]
        result = self.backward(*batch.tensors.values(), workspace, weights, **batch.options, frozen=",".join(frozen))
        gradients = dict(zip(differentiable, (result,) if isinstance(result, Tensor) else result, strict=True))
        return [None if name in frozen else gradients.get(name) for name in inputs]

    def _workspace_bytes(self, batch: Batch, formula: int) -> int:
        return (bounded_bytes if formula else exact_bytes)(self._description, batch)
