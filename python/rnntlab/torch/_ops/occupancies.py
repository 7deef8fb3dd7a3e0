"""The share of all paths' probability that passes along each arc, laid out as k2 lays it out."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from rnntlab.torch._calling.description import Batch
from rnntlab.torch._calling.loss import Loss


def from_posteriors(blanks: Tensor, labels: Tensor, topology: str) -> tuple[Tensor, Tensor]:
    """Both are (N, T, U): how often a cell's blank, and its label, are counted on a path.

    The results are the label arcs', (N, U - 1, T + 1), and the blank arcs', (N, U, T).
    """
    if topology == "constrained":  # A label arc also counts the blank of the cell after it.
        blanks = (blanks - labels.roll(1, -1)).clamp(min=0)
    return pad(labels[..., :-1].mT, (0, 1)), blanks.mT


def _arcs(logits: Tensor, next_labels: Tensor, blank: int, hat: bool) -> Tensor:
    """The log-probs of each cell's blank and label, as (T, rows, 2), for one utterance."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    blanks, labels = logits[..., blank], logits.gather(-1, next_labels[..., None])[..., 0]
    if hat:
        others = torch.cat([logits[..., :blank], logits[..., blank + 1 :]], -1).logsumexp(-1)
        arcs = torch.stack([logsigmoid(blanks), logsigmoid(-blanks) + labels - others], -1)
    else:
        arcs = torch.stack([blanks, labels], -1) - logits.logsumexp(-1, keepdim=True)
    # In a row that is all -inf, the differences above are NaN.
    return arcs.masked_fill(torch.stack([blanks, labels], -1) == -torch.inf, -torch.inf)


def of_logits(loss: Loss, batch: Batch) -> tuple[Tensor, Tensor]:
    """For the exact loss or the pruned one. An arc's occupancy is minus the cost's gradient in its log-prob."""
    tensors, options = dict(batch.tensors), dict(batch.options)
    logits, labels, blank = tensors["scores"].detach(), tensors["labels"], options["blank"]
    (utterances, frames, _, classes), width = logits.shape, labels.shape[1] + 1
    columns = tensors.get("ranges", torch.arange(width, device=logits.device).expand(utterances, frames, -1))
    columns = columns.long().clamp(0, width - 1)
    next_labels = pad(labels.long(), (0, 1)).clamp(0, classes - 1).gather(1, columns.flatten(1)).view_as(columns)
    hat = options.pop("hat", False)
    # One utterance at a time, since the normalisers take a float32 copy of the logits.
    tensors["scores"] = torch.stack([_arcs(*own, blank, hat) for own in zip(logits, next_labels, strict=True)])
    tensors["labels"] = torch.where((labels >= 0) & (labels < classes) & (labels != blank), 1, -1)
    posteriors = loss.posteriors(Batch(tensors, {**options, "blank": 0, "input": "log-probs"}))
    in_lattice = posteriors.new_zeros(utterances, frames, width, 2)
    in_lattice.scatter_add_(2, columns[..., None].expand_as(posteriors), posteriors)
    return from_posteriors(in_lattice[..., 0], in_lattice[..., 1], options["topology"])
