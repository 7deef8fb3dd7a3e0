"""A PyTorch loss as a backend of the C++ harness, which calls its public methods."""

import contextlib
import dis
import importlib
import importlib.util
import inspect
import itertools
import re
import shlex
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from torch import Tensor

from rnntlab import adapters
from rnntlab._judging import autograd_calls
from rnntlab._judging.autograd_calls import Call, Outputs
from rnntlab._judging.declaration import Loss, declaration_of

# The harness's own memory: a DLPack object, or None if it is empty or absent, and its shape.
View = tuple[Any, list[int]]
# The operation's inputs by name and in order, with None for an optional one that is left out; the names of those that
# need a gradient; the weights; every option by name; and the stream.
Inputs = tuple[dict[str, View | None], list[str], View, dict[str, object], int]

READY_MADE: dict[str, Loss] = {
    "torchaudio": adapters.torchaudio_rnnt,
    "torch-ctc": adapters.torch_ctc,
    "transformers-tdt": adapters.transformers_tdt,
    "nemo-rnnt": adapters.nemo_rnnt,
    "nemo-multiblank": adapters.nemo_multiblank,
    "nemo-tdt": adapters.nemo_tdt,
    "nemo-pytorch-tdt": adapters.nemo_pytorch_tdt,
    "k2-rnnt": adapters.k2_rnnt,
    "k2-simple": adapters.k2_simple,
    "k2-pruned": adapters.k2_pruned,
}


def import_package_of(loss: Loss) -> None:
    """A ready-made adapter imports its package only when it is called, and a missing one would look like a fault."""
    package = next((name.partition("-")[0] for name, ready in READY_MADE.items() if ready is loss), None)
    if package is not None and not (package == "k2" and importlib.util.find_spec("fast_rnnt")):
        importlib.import_module(package)


def _missing_package(loss: Loss) -> str:
    try:
        import_package_of(loss)
    except ModuleNotFoundError as error:
        return str(error)
    return ""


def _positional_count(loss: Loss) -> int:
    """How many positional arguments it takes, leaving out the options that follow them."""
    try:
        parameters = inspect.signature(getattr(loss, "forward", loss)).parameters.values()
    except ValueError:  # A function of a C++ extension has no signature.
        return sys.maxsize
    if any(own.kind is own.VAR_POSITIONAL for own in parameters):
        return sys.maxsize
    names = (own.name for own in parameters if own.kind in (own.POSITIONAL_ONLY, own.POSITIONAL_OR_KEYWORD))
    return len(list(itertools.takewhile(lambda name: name != "blank", names)))


def _resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _module_of(loss: Loss) -> str:
    """A script is __main__ only to itself; another process imports it by its file's name."""
    module: str = getattr(loss, "__module__", "")
    script = getattr(sys.modules["__main__"], "__file__", None)
    return Path(script).stem if module == "__main__" and script else module


def files_of(modules: Iterable[str]) -> list[str]:
    files = (vars(sys.modules[name]).get("__file__") for name in modules if inspect.ismodule(sys.modules.get(name)))
    return sorted(file for file in files if file and Path(file).is_file())


def _place_of(trace: TracebackType | None) -> str:
    """ "FILE:LINE: " for the deepest frame that is neither PyTorch's nor the harness's own, if there is one."""
    skipped = (Path(torch.__file__).parent, Path(__file__), Path(autograd_calls.__file__))
    for frame in reversed(traceback.extract_tb(trace)):
        file = Path(frame.filename)
        if not any(map(file.is_relative_to, skipped)):
            return f"{file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{frame.lineno}: "
    return ""


class Kernel:
    def __init__(self, name: str, loss: Loss, op: str, input: str, device: str, device_index: int | None):
        declared = declaration_of(loss)
        self.name = name
        self.op = declared.op or op
        self.input = declared.input or input
        self.device = device
        self.layout = declared.layout
        self.dtypes = declared.dtypes
        if device == "cuda" and not torch.cuda.is_available():
            raise ValueError(f"{name}: device is 'cuda', and PyTorch finds no GPU")
        self.device_index = (
            (torch.cuda.current_device() if device_index is None else device_index) if device == "cuda" else 0
        )
        claims = {
            "fastemit-scales-cost": declared.fastemit_scales_cost,
            "determinism": declared.deterministic,
            "stream": device == "cuda",
            "in-place": declared.inplace,
            "int64": declared.int64_indices,
            "unaligned": declared.unaligned_scores,
            "strides": declared.batch_major,
            "checks-inputs": declared.checks_inputs,
            "hostile-input": declared.survives_hostile_input,
            "float32-parameters": declared.float32_parameters,
            "optional-bias": "bias" in declared.optional_inputs,
        }
        self.features = [feature for feature, claimed in claims.items() if claimed]
        self.grade = declared.grade
        self.optional_inputs = list(declared.optional_inputs)
        self._most_arguments = _positional_count(loss)
        self.more_options = list(declared.options)
        switched_on = [option for option in ("clamp", "zero_infinity", "norm_by_times") if getattr(declared, option)]
        self._keywords = ["blank", "fastemit_lambda", *switched_on, *self.more_options]
        # The options that may differ from their defaults.
        self.options = [name for name in self._keywords if declared.fastemit or name != "fastemit_lambda"]
        self._keywords += ["range_width"] * (self.op == "ranges")
        self.unavailable = _missing_package(loss)
        self._loss = loss
        self._scores_type = torch.float32
        self._where = torch.device(device, self.device_index) if device == "cuda" else torch.device("cpu")
        self._outputs: Outputs | None = None
        self.imported_as = f"{_module_of(loss)}:{getattr(loss, '__qualname__', name)}"
        self.code_files = files_of([getattr(loss, "__module__", "")])

    @property
    def flags(self) -> str:
        """How a command brings this loss in."""
        given = ["--python", f"{self.name}={self.imported_as}", "--python-device", self.device]
        return shlex.join([*given, "--op", self.op, "--input", self.input])

    def run(self, inputs: Inputs, way: str = "plainly", *other_inputs: Inputs) -> None:
        """`way` names a function of autograd_calls."""
        calls = [self._bind(own) for own in (inputs, *other_inputs)]
        stream = inputs[-1]
        self._outputs = None
        on_stream = (
            torch.cuda.stream(torch.cuda.ExternalStream(stream, self._where)) if stream else contextlib.nullcontext()
        )
        with on_stream, torch.enable_grad():
            self._outputs = outputs = getattr(autograd_calls, way)(*calls)
        # A subclass could put its work off until it is read, which is after the clock has stopped.
        for output in (outputs.costs, outputs.statuses, *outputs.gradients):
            if output is not None and type(output) is not Tensor:
                raise TypeError(f"expected plain tensors as its outputs, got a {type(output).__name__}")

    def deliver(self, costs: View, statuses: View, gradients: list[View]) -> bool:
        """Returns whether the costs came in the scores' type."""
        assert self._outputs is not None
        buffers = [self._tensor(view) for view in gradients]
        like_scores = self._outputs.costs.dtype == self._scores_type
        self._tensor(costs).copy_(self._outputs.costs)
        if self._outputs.statuses is not None:
            self._tensor(statuses).copy_(self._outputs.statuses)
        if self._outputs.gradients:
            for buffer, gradient in zip(buffers, self._outputs.gradients, strict=True):
                buffer.copy_(gradient)
        self._outputs = None
        return like_scores

    @staticmethod
    def is_refusal(error: BaseException, trace: TracebackType | None) -> bool:
        """PyTorch also raises NotImplementedError, as for a type that an operator lacks. That is the loss's fault."""
        if not isinstance(error, NotImplementedError) or trace is None:
            return False
        while trace.tb_next is not None:
            trace = trace.tb_next
        code = trace.tb_frame.f_code
        is_raised_here = dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
        return is_raised_here and not Path(code.co_filename).is_relative_to(Path(torch.__file__).parent)

    @staticmethod
    def describe_error(error: BaseException, trace: TracebackType | None) -> str:
        return f"{_place_of(trace)}{type(error).__name__}: {error}"

    def peak_bytes(self, inputs: Inputs) -> int:
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats(self._where)
            before = torch.cuda.memory_allocated(self._where)
            self.run(inputs)
            peak = torch.cuda.max_memory_allocated(self._where) - before
            self._outputs = None
            torch.cuda.empty_cache()  # The harness allocates beside PyTorch, and the next case may need the room.
            return peak
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = _resident_bytes("VmRSS")
        self.run(inputs)
        assert self._outputs is not None
        # Small tensors reuse pages that were already resident.
        peak = max(_resident_bytes("VmHWM") - before, sum(gradient.nbytes for gradient in self._outputs.gradients))
        self._outputs = None
        return peak

    def _bind(self, inputs: Inputs) -> Call:
        views, differentiated, weights, options, _ = inputs
        tensors = {name: None if view is None else self._tensor(view) for name, view in views.items()}
        scores, lengths, labels = next(iter(tensors.values())), tensors["frame_lengths"], tensors["labels"]
        assert scores is not None and lengths is not None and labels is not None
        self._scores_type = scores.dtype
        if not labels.numel():
            # They have no memory to take a type from, and a gathered layout does not even give them a shape.
            packed = labels.dim() == 1 and self.layout != "gather"
            tensors["labels"] = lengths.new_empty([0] if packed else [len(lengths), 0])
        # A function need not have a parameter for an optional input that it is never given.
        while len(tensors) > self._most_arguments and next(reversed(tensors.values())) is None:
            tensors.popitem()
        return Call(
            self._loss,
            tensors,
            differentiated,
            None if weights[0] is None else self._tensor(weights),
            # Every loss is passed its keywords, even one that its operation lacks, such as CTC's fastemit_lambda.
            {
                name: options.get(name, 0.0 if name in ("fastemit_lambda", "clamp") else False)
                for name in self._keywords
            },
            "checks-inputs" in self.features,
        )

    def _tensor(self, view: View) -> Tensor:
        memory, shape = view
        if memory is None:
            return torch.empty([0] if len(shape) <= 1 else [shape[0], 0], dtype=torch.int32, device=self._where)
        return torch.utils.dlpack.from_dlpack(memory)
