"""Each toolkit's call, made the way that the toolkit makes it. docs/switching.md has the lines that users change."""

import pytest
import rnntlab.nemo
import rnntlab.speechbrain
import rnntlab.transformers
import rnntlab.warprnnt_pytorch
import torch
import torchaudio
from batches import assert_close, boundary_of, transducer_batch, with_gradient
from rnntlab import k2
from rnntlab.torch import rnnt_loss, tdt_loss


def as_nemo_calls(loss):
    def call(logits, labels, frames, counts):
        reduction, loss.reduction = loss.reduction, None
        costs = loss(acts=logits, labels=labels.long(), act_lens=frames.long(), label_lens=counts.long())
        loss.reduction = reduction
        return costs

    return call


@pytest.mark.parametrize(
    ("module", "function", "options"),
    [
        (rnntlab.nemo.RNNTLossNumba, rnnt_loss, {"blank": 7}),
        (rnntlab.nemo.MultiblankRNNTLossNumba, rnnt_loss, {"blank": 7, "big_blank_durations": [2, 4], "sigma": 0.05}),
        (rnntlab.nemo.TDTLossNumba, tdt_loss, {"blank": 4, "durations": [0, 1, 2], "sigma": 0.05}),
    ],
)
def test_nemo_scales_the_cost_by_fastemit_and_not_the_gradient(device, module, function, options):
    batch, options = transducer_batch(device, classes=8), options | {"fastemit_lambda": 0.5, "clamp": 0.3}
    costs, gradient = with_gradient(function, *batch, reduction="none", **options)
    assert_close(with_gradient(as_nemo_calls(module(**options)), *batch), (1.5 * costs, gradient))
    assert_close(module(**options)(*batch), 1.5 * costs.mean()[None])
    assert_close(module(reduction="sum", **options)(*batch), 1.5 * costs.sum()[None])


def test_nemos_omega_is_the_chance_of_plain_rnnt(device):
    logits, *rest = transducer_batch(device, classes=8)
    loss = rnntlab.nemo.TDTLossNumba(4, [0, 1, 2], reduction="sum", sigma=0.05, omega=1.0)
    assert_close(
        with_gradient(loss, logits, *rest),
        with_gradient(lambda x: rnnt_loss(x[..., :5], *rest, reduction="sum")[None], logits),
    )


def test_espnets_blank_is_class_0(device):
    logits, labels, frames, counts = transducer_batch(device)
    loss = rnntlab.warprnnt_pytorch.RNNTLoss(reduction="mean", fastemit_lambda=0.0)
    wanted = torchaudio.functional.rnnt_loss(logits.cpu(), labels.cpu(), frames.cpu(), counts.cpu(), blank=0)
    assert_close(loss(logits.float(), labels, frames, counts), wanted[None])
    by_default = with_gradient(rnntlab.warprnnt_pytorch.rnnt_loss, logits, labels, frames, counts)
    assert_close(by_default[0], wanted[None])
    assert_close(
        by_default[1], with_gradient(rnnt_loss, logits, labels, frames, counts, 0, fastemit_lambda=0.001)[1], 0
    )


def test_wenet_pads_its_labels_with_the_ignored_id(device):
    logits, labels, frames, counts = transducer_batch(device)
    text = labels.long().masked_fill(torch.arange(4, device=device) >= counts[:, None], -1)
    rnnt_text = torch.where(text == -1, 0, text).to(torch.int32)
    wanted = torchaudio.functional.rnnt_loss(
        logits.cpu(), rnnt_text.cpu(), frames.cpu(), counts.cpu(), blank=0, reduction="mean"
    )
    assert_close(rnnt_loss(logits, text.int(), frames, counts, blank=0, reduction="mean"), wanted)
    boundary = boundary_of(frames, counts)
    assert_close(k2.rnnt_loss(logits, text, 0, boundary, reduction="sum", delay_penalty=0.0) / 3, wanted)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_speechbrain_divides_its_cost_by_the_frames_and_not_its_gradient(device, reduction):
    logits, labels, frames, counts = transducer_batch(device)
    relative = frames / logits.shape[1], counts / labels.shape[1]
    with pytest.raises(ValueError, match="frame lengths: expected integers"):
        rnnt_loss(logits, labels, *relative, blank=0)
    costs = rnnt_loss(logits, labels, frames, counts, 0, reduction="none") / frames
    _, gradient = with_gradient(
        rnnt_loss, logits, labels, frames, counts, 0, reduction=reduction.replace("mean", "sum")
    )
    assert_close(
        with_gradient(rnntlab.speechbrain.transducer_loss, logits, labels, *relative, 0, reduction),
        (costs if reduction == "none" else getattr(costs, reduction)(), gradient),
    )


@pytest.mark.parametrize("reduction", ["mean_volume", "mean_batch", "mean", "sum", "none"])
def test_transformers_tdt_loss(device, reduction):
    from transformers.loss.loss_tdt import tdt_loss as theirs

    logits, *rest = transducer_batch(device, classes=8)

    def with_slices(loss):
        return with_gradient(
            lambda x: loss(x[..., :5], x[..., 5:], *rest, 4, [0, 1, 2], sigma=0.05, reduction=reduction), logits
        )

    assert_close(with_slices(rnntlab.transformers.tdt_loss), with_slices(theirs))
