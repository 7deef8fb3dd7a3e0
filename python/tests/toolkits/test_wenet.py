import sys
import typing

import pytest
import rnntlab.k2
import rnntlab.torch
import torch
import torchaudio

# WeNet imports these two from a module of PyTorch that no longer has them.
vars(torch.nn.modules.conv).update(Union=typing.Union, Optional=typing.Optional)

from batches import assert_close
from comparing import assert_switch_changes_nothing, seed, with_plain_pruned_loss
from two_processes import assert_same_when_distributed, run_on_two_processes
from wenet.models.transducer.joint import TransducerJoint
from wenet.models.transducer.predictor import RNNPredictor
from wenet.models.transducer.transducer import Transducer
from wenet.models.transformer.ctc import CTC
from wenet.models.transformer.encoder import ConformerEncoder
from wenet.utils.checkpoint import load_checkpoint, save_checkpoint
from wenet.utils.executor import Executor
from wenet.utils.scheduler import WarmupLR

CPU = torch.device("cpu")
TORCHAUDIOS_LOSS = torchaudio.functional.rnnt_loss


def tiny_model(enable_k2=False, **joint_options):
    seed()
    encoder = ConformerEncoder(16, 12, 2, 16, 1, dropout_rate=0.0, positional_dropout_rate=0.0)
    parts = encoder, RNNPredictor(6, 12, 12, 0.0, 12, 1, dropout=0.0), TransducerJoint(6, 12, 12, 12, **joint_options)
    return Transducer(6, 0, *parts, ctc=CTC(6, 12), ctc_weight=0.25, transducer_weight=0.75, enable_k2=enable_k2)


def batch(offset=0):
    return {
        "feats": torch.randn(3, 50, 16, generator=torch.Generator().manual_seed(offset)),
        "feats_lengths": torch.tensor([50, 44, 47]),
        "target": torch.tensor([[1, 2, 3, 4, 1, 2], [3, 3, 1, -1, -1, -1], [4, -1, -1, -1, -1, -1]]),
        "target_lengths": torch.tensor([6, 3, 1]),
        "steps": 100_000,  # Before its warm-up has ended, the pruned loss has no weight.
    }


def loss_of(model, offset=0):
    return model(batch(offset), CPU)["loss"]


def switch(model):
    torchaudio.functional.rnnt_loss = rnntlab.torch.rnnt_loss
    rnntlab.torch.defer_logits(getattr(model, "module", model).joint)
    return model


def unswitch(model):
    torchaudio.functional.rnnt_loss = TORCHAUDIOS_LOSS
    return model


@pytest.mark.parametrize("options", [{}, {"postjoin_linear": True, "activation": "swish"}])
def test_the_exact_loss(options):
    assert_switch_changes_nothing(tiny_model(**options), switch, loss_of, as_plain=unswitch)


def test_the_pruned_loss_needs_no_k2():
    assert rnntlab.k2.install() is sys.modules["k2"]
    assert_switch_changes_nothing(tiny_model(enable_k2=True), switch, loss_of, with_plain_pruned_loss(loss_of))


def test_the_executor_trains_evaluates_and_saves():
    config = {"accum_grad": 1, "grad_clip": 5, "epoch": 0}

    def train(model):
        optimizer, executor, batches = torch.optim.SGD(model.parameters(), 0.01), Executor(), list(map(batch, range(3)))
        executor.train(model, optimizer, WarmupLR(optimizer, 2), batches, batches, None, config, None, None)
        return executor.cv(model, batches, config)["loss"], model.state_dict()

    wanted, model = train(unswitch(tiny_model())), switch(tiny_model())
    assert_close(train(model), wanted, 2e-3)
    assert rnntlab.torch.count_fused_losses(model) == 6
    save_checkpoint(model, "model.pt")
    load_checkpoint(saved := tiny_model(), "model.pt")
    assert_close(saved.state_dict(), model.state_dict(), 0)
    states = torch.randn(2, 3, 12), torch.randn(2, 4, 12)
    assert_close(torch.jit.script(model.joint)(*states), saved.joint(*states))


def compare_distributed(rank):
    def parts(own):
        return [own.joint.ffn_out, own.joint]

    assert_same_when_distributed(tiny_model(), switch, lambda own: loss_of(own, rank), parts, unswitch)


def test_ddp_and_fsdp(tmp_path):
    run_on_two_processes(compare_distributed, tmp_path)
