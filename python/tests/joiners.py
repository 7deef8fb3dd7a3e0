"""Small joiners, and how to compare a program that defers with the same program that does not."""

import copy
import warnings

import torch
from batches import assert_close, transducer_batch
from rnntlab.torch import count_fused_losses, defer_logits, rnnt_loss

HIDDEN, CLASSES = 12, 8


def tanh_and_head(joiner, sums):
    return joiner.head(torch.tanh(sums))


class Joiner(torch.nn.Module):
    """`body(joiner, sums)` makes the logits. The states are parameters too, so that every gradient is a parameter's."""

    def __init__(self, body=tanh_and_head, **layers):
        super().__init__()
        self.encoder = torch.nn.Parameter(torch.randn(3, 9, HIDDEN))
        self.predictor = torch.nn.Parameter(torch.randn(3, 5, HIDDEN))
        self.head = torch.nn.Linear(HIDDEN, CLASSES)
        for name, layer in layers.items():
            self.add_module(name, layer)
        self.body = body

    def forward(self, encoder=None, predictor=None):
        if encoder is None:
            encoder, predictor = self.encoder[:, :, None], self.predictor[:, None]
        return self.body(self, encoder + predictor)


def transcripts(device):
    """The same on every call."""
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return [own.to(device) for own in transducer_batch("cpu")[1:]]


def plain_loss(joiner, logits=None, **options):
    logits = joiner() if logits is None else logits
    return rnnt_loss(logits, *transcripts(logits.device), blank=0, **options)


def results_of(program, joiner):
    """The program's tensors, and then the gradients of the first."""
    results = program(joiner)
    results = list(results) if isinstance(results, tuple) else [results]
    results[0].sum().backward()
    return [own.detach() for own in results] + [own.grad for own in joiner.parameters()]


def assert_same(joiner, program=plain_loss, *, fuses, tolerance=2e-4):
    """Returns the warnings' texts."""
    deferring = defer_logits(copy.deepcopy(joiner))
    wanted = results_of(program, copy.deepcopy(joiner))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = results_of(program, deferring)
    assert_close(got, wanted, tolerance)
    messages = [str(own.message) for own in caught if "rnntlab" in str(own.message)]
    if fuses is not None:
        assert (count_fused_losses(deferring), len(messages)) == ((1, 0) if fuses else (0, 1)), messages
    return messages
