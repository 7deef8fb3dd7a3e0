"""What each toolkit's tests share."""

import copy
import random
import warnings
import wave
from unittest import mock

import numpy
import plain
import rnntlab.k2
import torch
from batches import assert_close
from rnntlab.torch import count_fused_losses

TEXTS = ["ab ca", "b", "cab a", "ac b", "bb", "c a"]


def seed():
    """Toolkits draw from all three."""
    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)


def step(model, loss_of):
    seed()
    model.zero_grad()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "rnntlab")
        loss = loss_of(model).sum()
        loss.backward()
    return [loss.detach(), *(own.grad for own in model.parameters() if own.grad is not None)]


def assert_switch_changes_nothing(model, switch, loss_of, plain_loss_of=None, as_plain=lambda own: own):
    """Returns the switched copy."""
    wanted, switched = step(as_plain(copy.deepcopy(model)), plain_loss_of or loss_of), switch(copy.deepcopy(model))
    assert_close(step(switched, loss_of), wanted, 2e-3)
    assert count_fused_losses(switched) > 0
    return switched


def plain_costs(logits, labels, frames, counts, blank=0, **options):
    """In float64 and plain PyTorch, for toolkits whose own loss needs a GPU or a package that cannot be installed."""
    return plain.transducer_loss(logits.double(), labels, frames.tolist(), counts.tolist(), blank, **options).float()


def plain_pruned_loss(logits, symbols, ranges, termination_symbol, boundary, reduction="mean", **_):
    """k2.rnnt_loss_pruned, likewise."""
    whole = logits.new_zeros(*logits.shape[:2], symbols.shape[1] + 1, logits.shape[3])
    whole = whole.scatter(2, ranges[..., None].expand_as(logits), logits)
    costs = plain_costs(whole, symbols, boundary[:, 3], boundary[:, 2], termination_symbol, ranges=ranges)
    return getattr(costs, reduction)()


def with_plain_pruned_loss(loss_of):
    return mock.patch.object(rnntlab.k2, "rnnt_loss_pruned", plain_pruned_loss)(loss_of)


def write_recordings(folder):
    """Noise, one file for each text. Returns the paths and the seconds."""
    recordings = []
    for n in range(len(TEXTS)):
        samples, path = (3000 * torch.randn(6400 + 800 * n)).short(), folder / f"{n}.wav"
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(samples.numpy().tobytes())
        recordings.append((path, len(samples) / 16000))
    return recordings
