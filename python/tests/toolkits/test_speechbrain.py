import os

# SpeechBrain's loss runs only on a GPU. Numba can simulate one, and reads this as it is imported.
os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import pytest
import speechbrain
import torch
from batches import assert_close
from comparing import assert_switch_changes_nothing, seed
from rnntlab.speechbrain import transducer_loss
from rnntlab.torch import count_fused_losses, defer_logits
from speechbrain.nnet.linear import Linear
from speechbrain.nnet.transducer.transducer_joint import Transducer_joint
from two_processes import assert_same_when_distributed, run_on_two_processes


class Model(torch.nn.Module):
    """The modules of a recipe's `compute_forward`. As there, the output layer is not a part of the joint."""

    def __init__(self):
        super().__init__()
        seed()
        self.encoder, self.predictor = Linear(12, input_size=6), torch.nn.Embedding(5, 12)
        self.joint = Transducer_joint(joint="sum", nonlinearity=torch.nn.GELU)
        self.output = Linear(5, input_size=12, bias=False)

    def forward(self, features, tokens):
        predicted = self.predictor(torch.nn.functional.pad(tokens, (1, 0)))
        return self.output(self.joint(self.encoder(features).unsqueeze(2), predicted.unsqueeze(1)))


def batch(offset=0):
    features = torch.randn(2, 6, 6, generator=torch.Generator().manual_seed(offset))
    return features, torch.tensor([[1, 2, 4], [3, 3, 0]]), torch.tensor([1, 4 / 6]), torch.tensor([1, 2 / 3])


def loss_of(model, loss=transducer_loss, offset=0, reduction="mean"):
    features, tokens, *lengths = batch(offset)
    return loss(model(features, tokens), tokens, *lengths, blank_index=0, reduction=reduction)


def switch(model):
    defer_logits(next(own for own in model.modules() if isinstance(own, Transducer_joint)))
    return model


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_loss_and_the_gradients_are_speechbrains(reduction):
    assert_switch_changes_nothing(
        Model(),
        switch,
        lambda own: loss_of(own, reduction=reduction),
        lambda own: loss_of(own, speechbrain.nnet.losses.transducer_loss, reduction=reduction),
    )


class Brain(speechbrain.Brain):
    def compute_forward(self, batch, stage):
        return self.modules.model(*batch[:2])

    def compute_objectives(self, logits, batch, stage):
        return transducer_loss(logits, *batch[1:], blank_index=0)

    def on_stage_end(self, stage, stage_loss, epoch=None):
        if stage == speechbrain.Stage.VALID:
            self.checkpointer.save_and_keep_only(meta={"loss": stage_loss})


def test_the_brain_trains_evaluates_and_saves():
    def train(model, folder):
        checkpointer = speechbrain.utils.checkpoints.Checkpointer(folder, {"model": model})
        brain = Brain({"model": model}, lambda own: torch.optim.SGD(own, 0.05), {}, {"device": "cpu"}, checkpointer)
        data = torch.utils.data.DataLoader([batch(n) for n in range(3)], batch_size=None)
        brain.fit(range(2), data, data)
        return brain.evaluate(data)

    plain, switched, saved = Model(), switch(Model()), Model()
    assert_close(train(switched, "switched"), train(plain, "plain"), 1e-3)
    assert count_fused_losses(switched) == 15
    speechbrain.utils.checkpoints.Checkpointer("switched", {"model": saved}).recover_if_possible()
    assert_close(saved.state_dict(), plain.state_dict(), 1e-3)


def compare_distributed(rank):
    # To find unused parameters, DDP copies a module's outputs, and here those are the logits.
    assert_same_when_distributed(
        Model(), switch, lambda own: loss_of(own, offset=rank), lambda own: [own.output], finds_unused=False
    )


def test_ddp_and_fsdp(tmp_path):
    run_on_two_processes(compare_distributed, tmp_path)
