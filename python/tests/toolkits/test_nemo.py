import json

import lightning.pytorch
import pytest
import torch
from batches import assert_close
from comparing import TEXTS, assert_switch_changes_nothing, seed, step, write_recordings
from nemo.collections.asr import models
from nemo.collections.asr.losses.rnnt_pytorch import TDTLossPytorch
from omegaconf import OmegaConf
from rnntlab.nemo import use_fused_loss
from rnntlab.torch import count_fused_losses, restore
from two_processes import assert_same_when_distributed, run_on_two_processes

MODULES = "nemo.collections.asr.modules."
LABELS = list("abc ")


@pytest.fixture(autouse=True)
def stay_on_the_cpu(monkeypatch):
    """Both of NeMo's TDT losses want a GPU, but the one in plain PyTorch only moves its tensors there."""
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor, *_: tensor)


def tiny_model(kind="rnnt", slice_size=2, dropout=0.0, **more):
    durations = [0, 1, 2] if kind == "tdt" else None
    no_dropout = dict.fromkeys(("dropout", "dropout_pre_encoder", "dropout_emb", "dropout_att"), 0.0)
    config = {
        "sample_rate": 16000,
        "labels": LABELS,
        "compute_eval_loss": True,
        "model_defaults": {"enc_hidden": 16, "pred_hidden": 12},
        "preprocessor": {"_target_": MODULES + "AudioToMelSpectrogramPreprocessor", "features": 16, "dither": 0.0},
        "encoder": {"_target_": MODULES + "ConformerEncoder", "feat_in": 16, "n_layers": 1, "d_model": 16} | no_dropout,
        "decoder": {"_target_": MODULES + "RNNTDecoder", "prednet": {"pred_hidden": 12, "pred_rnn_layers": 1}},
        "joint": {
            "_target_": MODULES + "RNNTJoint",
            "jointnet": {"joint_hidden": 12, "activation": "relu", "dropout": dropout},
            "fuse_loss_wer": slice_size is not None,
            "fused_batch_size": slice_size,
            "num_extra_outputs": len(durations or ()),
        },
        "decoding": {"strategy": "greedy_batch", "greedy": {"max_symbols": 3}}
        | ({"model_type": "tdt", "durations": durations} if durations else {}),
        "loss": {"loss_name": "tdt", "tdt_kwargs": {"durations": durations, "sigma": 0.05}}
        if durations
        else {"loss_name": "default", "warprnnt_numba_kwargs": {"fastemit_lambda": 0.0}},
        "optim": {"name": "sgd", "lr": 0.01},
        **more,
    }
    seed()
    if kind in ("rnnt", "tdt"):
        return models.EncDecRNNTModel(OmegaConf.create(config))
    head = {"_target_": MODULES + "ConvASRDecoder", "feat_in": 16, "num_classes": 4, "vocabulary": LABELS}
    if kind == "ctc":
        return models.EncDecCTCModel(OmegaConf.create(config | {"decoder": head, "decoding": {"strategy": "greedy"}}))
    return models.EncDecHybridRNNTCTCModel(OmegaConf.create(config | {"aux_ctc": {"decoder": head}}))


def with_cpu_loss(model):
    wrapper = getattr(model, "model", model).loss
    if durations := getattr(wrapper._loss, "durations", None):
        wrapper._loss = TDTLossPytorch(wrapper._loss.blank, list(durations), sigma=wrapper._loss.sigma)
    return model


class Step(torch.nn.Module):
    """A wrapper, as Lightning's is, whose forward is the transducer's part of `training_step`."""

    def __init__(self, *arguments, **options):
        super().__init__()
        self.model, self.arguments, self.options = tiny_model(*arguments, **options), arguments, options

    def __deepcopy__(self, _):
        """NeMo's models cannot be copied. This has the same seed, and so the same weights."""
        return Step(*self.arguments, **self.options)

    def forward(self, offset=0):
        model, generator = self.model, torch.Generator().manual_seed(offset)
        samples, counts = torch.tensor([4000, 2500, 3000, 1800, 3500]), torch.tensor([3, 4, 1, 2, 2])
        labels = torch.randint(4, (5, 4), generator=generator)
        encoded, frames = model(input_signal=torch.randn(5, 4000, generator=generator), input_signal_length=samples)
        decoded, counts, _ = model.decoder(targets=labels, target_length=counts)
        states = {"encoder_outputs": encoded, "decoder_outputs": decoded}
        if model.joint.fuse_loss_wer:
            return model.joint(**states, encoder_lengths=frames, transcripts=labels, transcript_lengths=counts)[0]
        return model.loss(log_probs=model.joint(**states), targets=labels, input_lengths=frames, target_lengths=counts)


def loss_of(model):
    return model()


@pytest.mark.parametrize("slice_size", [None, 2])
@pytest.mark.parametrize("kind", ["rnnt", "tdt", "hybrid"])
def test_the_loss_and_the_gradients_are_nemos(kind, slice_size):
    model = Step(kind, slice_size)
    switched = use_fused_loss(assert_switch_changes_nothing(model, use_fused_loss, loss_of, as_plain=with_cpu_loss))
    own_loss = type(model.model.loss._loss)
    with_cpu_loss(model)
    assert count_fused_losses(switched) == (3 if slice_size else 1)
    # A model that fused takes its next batch whole.
    assert_close(step(switched, loss_of), step(model, loss_of), 2e-3)
    assert count_fused_losses(switched) == (4 if slice_size else 2)
    assert switched.model.joint.fused_batch_size == slice_size
    assert type(restore(switched).model.loss._loss) is own_loss
    assert_close(step(with_cpu_loss(switched), loss_of), step(model, loss_of), 1e-6)


@pytest.mark.parametrize("kind", ["ctc", "hybrid"])
def test_a_ctc_head_fuses_before_and_after_a_new_vocabulary(kind):
    def ctc_loss_of(model):
        outputs = model(input_signal=torch.randn(2, 4000), input_signal_length=torch.tensor([4000, 3000]))
        log_probs = outputs[0] if kind == "ctc" else model.ctc_decoder(encoder_output=outputs[0])
        transcripts = {"targets": torch.tensor([[1, 2, 2], [0, 3, 0]]), "target_lengths": torch.tensor([3, 2])}
        return (model.loss if kind == "ctc" else model.ctc_loss)(
            log_probs=log_probs, input_lengths=outputs[1], **transcripts
        )

    switched = use_fused_loss(tiny_model(kind))
    assert_close(step(switched, ctc_loss_of), step(tiny_model(kind), ctc_loss_of), 2e-3)
    assert count_fused_losses(switched) == 1
    switched.change_vocabulary(list("abcdef "))
    got = step(switched, ctc_loss_of)
    assert count_fused_losses(switched) == 1
    assert_close(got, step(restore(switched), ctc_loss_of), 2e-3)


def test_dropout_fuses_and_a_joint_that_does_not_keeps_its_slices():
    model = use_fused_loss(Step(dropout=0.2))
    step(model, loss_of)
    assert count_fused_losses(model) == 3
    sizes = []
    model.model.joint.joint_net[0] = torch.nn.LayerNorm(12)
    model.model.joint.enc.register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
    with pytest.warns(UserWarning, match="layer_norm"):
        model()
    model()
    assert sizes == [5, 2, 2, 1]


def test_a_new_vocabulary_stays_switched():
    model = use_fused_loss(Step())
    model.model.change_vocabulary(list("abcdef "))
    got = step(model, loss_of)
    assert count_fused_losses(model) == 3
    assert_close(got, step(restore(model), loss_of), 2e-3)


def test_what_cannot_be_switched_is_refused():
    model = tiny_model()
    with pytest.raises(ValueError, match="found no NeMo transducer or CTC model in this ConformerEncoder"):
        use_fused_loss(model.encoder)
    model.loss._loss = torch.nn.Identity()
    with pytest.raises(ValueError, match="the model's loss is a Identity"):
        use_fused_loss(model)


@pytest.mark.parametrize("kind", ["tdt", "hybrid"])
def test_lightning_trains_evaluates_and_saves(tmp_path, kind):
    with open("noise.json", "w") as manifest:
        for (path, seconds), text in zip(write_recordings(tmp_path), TEXTS, strict=True):
            print(json.dumps({"audio_filepath": str(path), "duration": seconds, "text": text}), file=manifest)
    data = {"manifest_filepath": "noise.json", "sample_rate": 16000, "labels": LABELS, "batch_size": 3}
    data |= {"shuffle": False, "num_workers": 0}

    def train(prepare):
        model = prepare(tiny_model(kind, train_ds=data, validation_ds=data))
        trainer = lightning.pytorch.Trainer(accelerator="cpu", max_epochs=2, log_every_n_steps=2, logger=False)
        model.set_trainer(trainer)
        trainer.fit(model)
        return model, trainer.callback_metrics["val_loss"], trainer.checkpoint_callback.best_model_path

    (plain, wanted, _), (model, got, checkpoint) = train(with_cpu_loss), train(use_fused_loss)
    assert_close((got, model.state_dict()), (wanted, plain.state_dict()), 2e-3)
    assert count_fused_losses(model) >= 8
    assert_close(torch.load(checkpoint, weights_only=False)["state_dict"], model.state_dict(), 0)
    model.save_to("model.nemo")
    restored = models.ASRModel.restore_from("model.nemo")
    assert type(restored) is type(plain)
    assert [own.text for own in restored.transcribe(["0.wav"])] == [own.text for own in model.transcribe(["0.wav"])]


def compare_distributed(rank):
    def parts(own):
        return [own.model.joint.joint_net[-1], own.model.joint]

    assert_same_when_distributed(Step(slice_size=None), use_fused_loss, lambda own: own(rank), parts)
    assert_same_when_distributed(Step(), use_fused_loss, lambda own: own(rank), parts)


def test_ddp_and_fsdp(tmp_path):
    run_on_two_processes(compare_distributed, tmp_path)
