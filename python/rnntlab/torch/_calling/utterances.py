"""A batch's utterances as Python values: to name a bad one in an error, and to hand each to the reference."""

from collections.abc import Iterator
from typing import NamedTuple

from rnntlab._losses import OTHER_START, InputError
from rnntlab.torch._calling.description import Batch


class Utterance(NamedTuple):
    frames: int
    labels: list[int]
    first_cell: int
    """Where its rows start, in a packed layout."""
    fault: str | None
    """Why it has no cost, if its lengths, labels or ranges are bad."""


def has_ranges(batch: Batch) -> bool:
    return "ranges" in batch.tensors and batch.tensors["ranges"].numel() > 0


def other_start_fault(n: int) -> str:
    return f"boundary: expected each row to start with 0, 0, and that of utterance {n} does not"


def _label_fault(n: int, labels: list[int], blanks: range, tokens: int, wildcard: int | None) -> str | None:
    if not labels or (min(labels) >= 0 and max(labels) < tokens and set(blanks).isdisjoint(labels)):
        return None
    bad = ((u, own) for u, own in enumerate(labels) if own in blanks or not (0 <= own < tokens or own == wildcard))
    position, label = next(bad, (None, None))
    if label is None:
        return None
    fault = (
        "the blank"
        if label == blanks[-1]
        else "a big blank"
        if label in blanks
        else f"not a class from 0 to {tokens - 1}"
    )
    return f"utterance {n}, position {position}: label {label} is {fault}"


def _range_fault(n: int, ranges: list[list[int]], columns: int) -> str | None:
    for t, own in enumerate(ranges):
        if own != list(range(own[0], own[0] + len(own))):
            return f"ranges: utterance {n}, frame {t}: {own} is not consecutive"
        if own[0] < 0 or own[-1] >= columns:
            return f"ranges: utterance {n}, frame {t}: {own} leaves the lattice, whose columns are 0 to {columns - 1}"
    return None


def _total_fault(sizes: dict[str, int], cells: int, labels: int) -> str | None:
    if cells != sizes["packed_cells"]:
        return f"the scores have {sizes['packed_cells']} rows, but frames x (labels + 1) adds up to {cells}"
    if labels != sizes["packed_labels"]:
        return f"there are {sizes['packed_labels']} labels, but the label lengths add up to {labels}"
    return None


def _totals(lengths: list[tuple[int, int]]) -> tuple[int, int]:
    return sum(frames * (count + 1) for frames, count in lengths), sum(count for _, count in lengths)


def _lengths(batch: Batch) -> list[tuple[int, int]]:
    return list(zip(batch.tensors["frame_lengths"].tolist(), batch.tensors["label_lengths"].tolist(), strict=True))


def utterances(batch: Batch, sizes: dict[str, int], fewest_frames: int) -> Iterator[Utterance]:
    """Waits for the device. It follows the same rules as the kernels, which docs/conventions.md states."""
    packed = "packed_cells" in sizes
    most_frames = sizes["packed_cells" if packed else "T"]
    most_labels = (batch.options.get("U") or sizes["packed_labels"] + 1) - 1 if packed else sizes["U"] - 1
    lengths, all_labels = _lengths(batch), batch.tensors["labels"].tolist()
    blank = batch.options.get("blank", 0)
    blanks = range(blank - len(batch.options.get("big_blank_durations", ())), blank + 1)
    tokens = sizes["V"] + sizes.get("D", 0) - len(batch.options.get("durations", ()))
    end_cell = end_label = 0
    is_pruned = has_ranges(batch)
    for n, (frames, count) in enumerate(lengths):
        first_cell, first_label = end_cell, end_label
        end_cell, end_label = end_cell + max(frames, 0) * (max(count, 0) + 1), end_label + max(count, 0)
        labels = all_labels[first_label:end_label] if packed else all_labels[n][:count]
        fault: str | None
        if frames == OTHER_START:
            fault = other_start_fault(n)
        elif not fewest_frames <= frames <= most_frames:
            fault = f"utterance {n} has {frames} frames; the scores allow {fewest_frames} to {most_frames}"
        elif not 0 <= count <= most_labels:
            fault = f"utterance {n} has {count} labels; the tensors allow 0 to {most_labels}"
            if count == most_labels + 1 and batch.tensors["labels"].dim() == 2 and fewest_frames > 0:
                fault += ". A transducer's U must be at least its labels plus one"
        elif packed and (end_cell > sizes["packed_cells"] or end_label > sizes["packed_labels"]):
            fault = _total_fault(sizes, *_totals(lengths)) or f"utterance {n} ends past the tensors"
        else:
            fault = _label_fault(n, labels, blanks, tokens, batch.options.get("wildcard"))
        if fault is None and is_pruned:
            fault = _range_fault(n, batch.tensors["ranges"][n, :frames].tolist(), sizes["U"])
        yield Utterance(frames, labels, first_cell, fault)


def raise_if_bad(batch: Batch, sizes: dict[str, int], fewest_frames: int, any_status_is_bad: bool) -> None:
    if any_status_is_bad:
        raise InputError(next(own.fault for own in utterances(batch, sizes, fewest_frames) if own.fault))
    # Packed lengths can each be legal and still not fill the tensors, which no one utterance shows.
    if "packed_cells" in sizes and (fault := _total_fault(sizes, *_totals(_lengths(batch)))):
        raise InputError(fault)
