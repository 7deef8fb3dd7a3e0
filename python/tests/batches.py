"""Small batches, and how to get a loss's gradient from one."""

import torch
from rnntlab.torch import rnnt_loss

TOPOLOGIES = ["regular", "modified", "constrained"]


def integers(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def rnnt_batch(device, dtype=torch.float32, frames=9):
    """Its labels are neither the first class nor the last, so either may be the blank."""
    logits = torch.randn(3, frames, 5, 7, device=device).to(dtype)
    labels = torch.randint(1, 6, (3, 4), dtype=torch.int32, device=device)
    return logits, labels, integers([frames, 4, 7], device), integers([2, 4, 1], device)


def ctc_batch(device, frames=12):
    logits = torch.randn(frames, 3, 7, device=device)
    labels = integers([[1, 1, 2, 9], [3, 4, 3, 3], [9, 9, 9, 9]], device)
    return logits, labels, integers([frames, 9, 5], device), integers([3, 4, 0], device)


def joiner_batch(device, dtype=torch.float32):
    """The encoder's and the predictor's states, the weight and the bias, and then the labels and lengths."""
    floats = [0.7 * torch.randn(shape, device=device) for shape in [(3, 9, 12), (3, 5, 12), (7, 12), (7,)]]
    return *(own.to(dtype) for own in floats), *rnnt_batch(device)[1:]


def unfused_loss(encoder, predictor, weight, bias, *rest, activation, **options):
    hidden = encoder[:, :, None] + predictor[:, None]
    hidden = hidden if activation == "identity" else getattr(torch.nn.functional, activation)(hidden)
    return rnnt_loss(torch.nn.functional.linear(hidden, weight, bias), *rest, **options)


def concatenated(labels, label_lengths):
    return torch.cat([own[:count] for own, count in zip(labels, label_lengths, strict=True)])


def packed(scores, frame_lengths, label_lengths):
    lengths = zip(scores, frame_lengths, label_lengths, strict=True)
    return torch.cat([own[:frames, : count + 1].flatten(0, 1) for own, frames, count in lengths])


def results_of(loss, floats, *rest, **options):
    """The loss, and its gradient in each of `floats` that has one, under uneven weights."""
    value = loss(*floats, *rest, **options)
    weights = torch.linspace(-1, 2, value.numel(), device=value.device).reshape(value.shape).to(value)
    leaves = [own for own in floats if own is not None and own.requires_grad]
    return value.detach(), *torch.autograd.grad(value, leaves, weights)


def with_gradient(loss, scores, *arguments, **options):
    return results_of(loss, [scores.detach().requires_grad_()], *arguments, **options)


def assert_close(got, wanted, tolerance=2e-5):
    torch.testing.assert_close(got, wanted, atol=tolerance, rtol=tolerance, check_dtype=False, check_device=False)


def transducer_batch(device, classes=7):
    """Every utterance has a path on every lattice. The labels are 1 to 3, which leaves other classes free."""
    logits = torch.randn(3, 9, 5, classes, device=device)
    labels = torch.randint(1, 4, (3, 4), dtype=torch.int32, device=device)
    return logits, labels, integers([9, 6, 7], device), integers([2, 4, 1], device)


def boundary_of(frame_lengths, label_lengths):
    return torch.stack([0 * label_lengths, 0 * frame_lengths, label_lengths, frame_lengths], 1).long()


def ranges_of(frame_lengths, label_lengths, frames=9, width=3, columns=5):
    """They follow the straight line between each utterance's corners."""
    times = torch.arange(frames, device=frame_lengths.device)
    starts = (times * label_lengths[:, None] // frame_lengths[:, None]).clamp(0, columns - width)
    return starts[..., None] + torch.arange(width, device=starts.device)


def in_ranges(logits, ranges):
    return logits.gather(2, ranges[..., None].expand(-1, -1, -1, logits.shape[3]))
