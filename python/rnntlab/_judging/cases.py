"""Writes users' own batches and lengths in the formats that the harness reads."""

import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rnntlab import _losses


def save_case(
    folder: str | os.PathLike[str], batch: Mapping[str, Any] | Sequence[Any], op: str = "rnnt", **settings: object
) -> Path:
    """Saves a batch as a new case folder, and returns its path.

    `batch` has the operation's inputs, by name or in the order in which a loss takes them. The settings are any that
    the tensors do not settle, such as `blank=-1` and `input="log-probs"`. The type follows the first tensor's.
    """
    import numpy
    import torch

    operation = _losses.describe(op)
    names = operation["inputs"]
    if not isinstance(batch, Mapping):
        if len(batch) > len(names):
            raise ValueError(f"batch: {op} takes {', '.join(names)}, and this has {len(batch)} items")
        batch = dict(zip(names, batch, strict=False))
    if unknown := batch.keys() - names:
        raise ValueError(f"batch: {op} takes {', '.join(names)}, and not {', '.join(sorted(unknown))}")
    tensors = {name: torch.as_tensor(batch[name]).detach().cpu() for name in names if batch.get(name) is not None}
    if missing := {names[0], "frame_lengths", "label_lengths"} - tensors.keys():
        raise ValueError(f"batch: it has no {', '.join(sorted(missing))}")
    dtype = {torch.bfloat16: "bf16", torch.float16: "f16"}.get(tensors[names[0]].dtype, "f32")
    if "input" not in operation["defaults"]:
        settings.pop("input", None)
    description = json.dumps({"format_version": 1, "op": op, "dtype": dtype, **settings})
    path = Path(folder)
    path.mkdir(parents=True, exist_ok=True)
    if any(path.iterdir()):
        raise FileExistsError(f"{path} is not empty")
    for name, tensor in tensors.items():
        # numpy has no bfloat16.
        numpy.save(path / f"{name}.npy", (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
    (path / "case.json").write_text(description + "\n", encoding="utf-8")
    return path


def save_lengths(path: Path, lengths: Iterable[Any]) -> Path:
    try:
        rows = [f"{operator.index(frames)},{operator.index(labels)}\n" for frames, labels in lengths]
    except (TypeError, ValueError) as error:
        raise ValueError("lengths: expected pairs of whole numbers, as in [(frames, labels), ...]") from error
    path.write_text("frames,labels\n" + "".join(rows), encoding="utf-8")
    return path
