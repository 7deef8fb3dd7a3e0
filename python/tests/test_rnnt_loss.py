import pytest
import rnntlab.warp_rnnt
import torch
import torchaudio
from batches import assert_close, concatenated, integers, packed, rnnt_batch, with_gradient
from rnntlab.torch import RNNTLoss, align, rnnt_loss
from signatures import defaults


def test_has_torchaudios_arguments():
    assert defaults(rnnt_loss) == defaults(torchaudio.functional.rnnt_loss)
    assert defaults(RNNTLoss) == defaults(torchaudio.transforms.RNNTLoss)


@pytest.mark.parametrize(
    "options", [{}, {"reduction": "none", "blank": 0}, {"reduction": "sum"}, {"reduction": "none", "clamp": 0.1}]
)
def test_agrees_with_torchaudio(device, options):
    batch = rnnt_batch(device)
    wanted = with_gradient(torchaudio.functional.rnnt_loss, *(tensor.cpu() for tensor in batch), **options)
    assert_close(with_gradient(rnnt_loss, *batch, **options), wanted)
    assert_close(with_gradient(RNNTLoss(**options), *batch), wanted)


def test_log_probs_give_the_same_through_log_softmax(device):
    def unfused(logits, *rest):
        return rnnt_loss(logits.log_softmax(-1), *rest, fused_log_softmax=False, fastemit_lambda=0.5)

    batch = rnnt_batch(device)
    assert_close(with_gradient(unfused, *batch), with_gradient(rnnt_loss, *batch, fastemit_lambda=0.5))


def test_fastemit_gives_the_known_gradient(device):
    logits = torch.zeros(1, 1, 2, 2, device=device, requires_grad=True)
    rnnt_loss(logits, integers([[1]], device), [1], [1], blank=0, fastemit_lambda=0.5).backward()
    assert logits.grad.flatten().tolist() == [0.75, -0.75, -0.5, 0.5]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_give_float32_costs(device, dtype):
    logits, *rest = rnnt_batch(device, dtype)
    cost, gradient = with_gradient(rnnt_loss, logits, *rest)
    wanted_cost, wanted_gradient = with_gradient(rnnt_loss, logits.float(), *rest)
    assert (cost.dtype, gradient.dtype) == (torch.float32, dtype)
    assert_close(cost, wanted_cost)
    assert_close(gradient, wanted_gradient, 4e-3)


def test_takes_tensors_as_they_come(device):
    logits, labels, frames, counts = rnnt_batch(device)
    wanted = with_gradient(rnnt_loss, logits, labels, frames, counts)
    strided = logits.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0)
    wide_labels = torch.cat([labels, torch.full_like(labels, -9)], 1).long().cpu()
    assert_close(with_gradient(rnnt_loss, strided, wide_labels, frames.long().cpu(), counts.tolist()), wanted, 0)

    padded = torch.nn.functional.pad(logits, (0, 0, 0, 3, 0, 2), value=torch.nan)
    cost, gradient = with_gradient(rnnt_loss, padded, labels, frames, counts)
    assert_close((cost, gradient[:, :9, :5]), wanted)
    assert not gradient[:, 9:].any() and not gradient[:, :, 5:].any()


def test_takes_no_labels_at_all(device):
    logits = torch.zeros(2, 3, 1, 4, device=device)
    no_labels = torch.empty(2, 0, dtype=torch.int32)
    assert_close(
        rnnt_loss(logits, no_labels, [3, 1], [0, 0], reduction="none"), torch.tensor([3, 1]) * torch.tensor(4).log()
    )


def test_compact_agrees_with_dense(device):
    logits, labels, frames, counts = rnnt_batch(device)
    cost, gradient = with_gradient(rnnt_loss, logits, labels, frames, counts)
    compact = packed(logits, frames, counts), concatenated(labels, counts), frames, counts
    assert_close(with_gradient(rnnt_loss, *compact), (cost, packed(gradient, frames, counts)))
    with pytest.raises(ValueError, match=r"the scores have 60 rows, but frames x \(labels \+ 1\) adds up to 61"):
        rnnt_loss(compact[0][1:], *compact[1:])


def test_zero_infinity(device):
    logits, *rest = rnnt_batch(device)
    logits[1, 2, :, -1] = -torch.inf
    assert rnnt_loss(logits, *rest).isinf()
    costs, gradient = with_gradient(rnnt_loss, logits, *rest, reduction="none", zero_infinity=True)
    assert costs[1] == 0 and not gradient[1].any() and gradient.isfinite().all()


def test_backward_may_repeat_unless_in_place(device):
    logits, *rest = rnnt_batch(device)
    logits.requires_grad_()
    loss = rnnt_loss(logits, *rest)
    wanted = torch.autograd.grad(loss, logits, retain_graph=True)
    assert_close(torch.autograd.grad(loss, logits), wanted, 0)

    own = logits.clone()
    loss = rnnt_loss(own, *rest, inplace=True)
    (gradient,) = torch.autograd.grad(loss, own, retain_graph=True)
    assert gradient.data_ptr() == own.data_ptr()
    assert_close(gradient, wanted[0], 0)
    with pytest.raises(RuntimeError, match="no second"):
        torch.autograd.grad(loss, own)


def test_in_place_overwrites_a_linear_layers_output(device):
    features, *rest = rnnt_batch(device)
    logits = torch.nn.Linear(7, 7, device=device)(features)
    assert torch.autograd.grad(rnnt_loss(logits, *rest, inplace=True), logits)[0].data_ptr() == logits.data_ptr()


def test_in_place_does_not_silently_spoil_another_backward(device):
    logits, *rest = rnnt_batch(device)
    logits = 2 * logits.requires_grad_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        (logits.square().sum() + rnnt_loss(logits, *rest, inplace=True)).backward()


@pytest.mark.parametrize(
    ("tensor", "index", "value", "message"),
    [
        (1, (1, 2), 6, "utterance 1, position 2: label 6 is the blank"),
        (1, (1, 3), -1, "utterance 1, position 3: label -1 is not a class from 0 to 6"),
        (2, 1, 10, "utterance 1 has 10 frames; the scores allow 1 to 9"),
        (3, 1, 5, "utterance 1 has 5 labels; the tensors allow 0 to 4"),
    ],
)
def test_bad_labels_and_lengths_name_the_utterance(device, tensor, index, value, message):
    batch = rnnt_batch(device)
    batch[tensor][index] = value
    with pytest.raises(ValueError, match=message):
        rnnt_loss(*batch)
    costs, gradient = with_gradient(rnnt_loss, *batch, reduction="none", check=False)
    assert costs.isnan().tolist() == [False, True, False] and not gradient[1].any()


@pytest.mark.parametrize(
    "options", [{"blank": 7}, {"fastemit_lambda": -1}, {"fastemit_lambda": torch.nan}, {"reduction": "all"}]
)
def test_bad_options_name_themselves(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rnnt_loss(*rnnt_batch("cpu"), **options)


def test_warp_rnnts_interface(device):
    logits, labels, frames, counts = rnnt_batch(device)
    log_probs = logits.log_softmax(-1)
    loss = rnntlab.warp_rnnt.rnnt_loss
    wanted = rnnt_loss(logits, labels, frames, counts, blank=0, reduction="none")
    assert_close(loss(log_probs, labels, frames, counts), wanted)
    assert_close(loss(log_probs, labels, frames, counts, True, "mean", gather=True), (wanted / frames).mean())
    assert_close(
        loss(packed(log_probs, frames, counts), concatenated(labels, counts), frames, counts, compact=True), wanted
    )
    index = torch.zeros(3, 9, 5, 2, dtype=torch.long, device=device)
    index[:, :, :4, 1] = labels[:, None]
    assert_close(loss(log_probs.gather(3, index), labels, frames, counts, blank=-1), wanted)


def test_align_finds_a_planted_path(device):
    logits = torch.zeros(1, 6, 3, 4, device=device)
    logits[..., 0] = 5
    logits[0, 2, 0, 3] = logits[0, 4, 1, 1] = 20
    frames, scores = align(logits, integers([[3, 1, -1]], device), [6], [2], blank=0)
    assert frames.tolist() == [[2, 4, -1]]
    assert_close(scores, 6 * logits[0, 0, :1].log_softmax(-1)[:, 0])


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_reduction_gives_the_bits_of_pytorchs_own(device, reduction, create_graph):
    logits, *rest = rnnt_batch(device)
    logits.requires_grad_()
    ours = rnnt_loss(logits, *rest, blank=0, reduction=reduction)
    theirs = getattr(rnnt_loss(logits, *rest, blank=0, reduction="none"), reduction)()
    gradients = [torch.autograd.grad(0.3 * own, logits, create_graph=create_graph)[0] for own in (ours, theirs)]
    assert torch.equal(ours, theirs) and torch.equal(*gradients)
