"""`rnntlab.transformers.use_fused_loss`, with transformers, PEFT and accelerate themselves."""

import copy
import inspect
import io

import pytest
import rnntlab.transformers
import torch
from batches import assert_close
from rnntlab.torch import count_fused_losses, restore, rnnt_loss
from rnntlab.transformers import use_fused_loss

transformers = pytest.importorskip("transformers")
from parakeets import step_of, tiny_ctc_model, tiny_transducer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:rnntlab")


def assert_switch_changes_nothing(model, inputs, prepare=lambda own: own, fused=1):
    plain, switched = prepare(copy.deepcopy(model)), use_fused_loss(prepare(copy.deepcopy(model)))
    assert_close(step_of(switched, inputs), step_of(plain, inputs), 2e-3)
    assert count_fused_losses(switched) == fused
    return switched


def without_labels(inputs):
    return {name: own for name, own in inputs.items() if name != "labels"}


@pytest.mark.parametrize(
    ("name", "options"),
    [("ParakeetForTDT", {}), ("ParakeetForTDT", {"sigma": 0.05, "reduction": "sum"}), ("ParakeetForRNNT", {})],
)
def test_a_switched_parakeet_has_its_own_loss_and_gradients(device, name, options):
    model, inputs = tiny_transducer(name, device)
    switched = use_fused_loss(assert_switch_changes_nothing(model, inputs | options))
    got, as_tuple = switched(**inputs, **options), switched(**inputs, return_dict=False, **options)
    assert got.logits is None and count_fused_losses(switched) == 3
    assert_close(as_tuple, got.to_tuple())
    logits = switched(**without_labels(inputs)).logits
    assert type(logits) is torch.Tensor
    assert_close(logits, model(**without_labels(inputs)).logits, 0)
    assert inspect.signature(switched.forward) == inspect.signature(model.forward)
    assert_close(step_of(restore(switched), inputs), step_of(model, inputs), 1e-5)
    assert type(switched) is type(model) and switched(**inputs).logits is not None


def test_generation_and_saved_files_do_not_change(tmp_path):
    model, inputs = tiny_transducer("ParakeetForRNNT")
    switched = use_fused_loss(copy.deepcopy(model.eval()))
    audio = {name: inputs[name] for name in ("input_features", "attention_mask")}
    generated = [own.generate(**audio, max_new_tokens=6, decoder_start_token_id=8) for own in (model, switched)]
    assert_close(generated[0].sequences, generated[1].sequences, 0)
    for own, folder in ((model, "plain"), (switched, "switched")):
        own.save_pretrained(folder)
    plain_files, switched_files = (
        {f.name: f.read_bytes() for f in (tmp_path / own).iterdir()} for own in ("plain", "switched")
    )
    assert plain_files == switched_files
    torch.save(switched, pickled := io.BytesIO())
    loaded = torch.load(io.BytesIO(pickled.getvalue()), weights_only=False)
    assert_close(loaded(**inputs).loss, model(**inputs).loss, 1e-4)
    assert count_fused_losses(loaded) == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Nemotron3_5AsrForRNNT", {"prompt_ids": torch.tensor([3, 5])}),
        ("Nemotron3_5AsrForRNNT", {"prompt_ids": torch.tensor([1, 1]), "num_lookahead_tokens": 0}),
        ("NemotronAsrStreamingForRNNT", {"num_lookahead_tokens": 1}),
    ],
)
def test_nemotron_keeps_its_prompts_and_its_lookahead(name, options):
    model, inputs = tiny_transducer(name)
    audio = {name: inputs[name] for name in ("input_features", "attention_mask")}
    frames = model.get_audio_features(**audio, **options).attention_mask.sum(-1)
    logits = model(**without_labels(inputs), **options).logits
    wanted = rnnt_loss(logits, inputs["labels"], frames, [3, 1], 8, reduction="sum") / 4
    wanted.backward()
    gradients = [own.grad.clone() for own in model.parameters() if own.grad is not None]
    assert_close(step_of(use_fused_loss(model), inputs | options), [wanted, *gradients], 2e-3)
    assert count_fused_losses(model) == 1


def as_subclass(model):
    class Doubled(type(model)):
        def forward(self, **inputs):
            output = super().forward(**inputs)
            output.loss = 2 * output.loss
            return output

    model.__class__ = Doubled


def with_own_loss(model):
    def loss(token_logits, duration_logits, labels, logit_lengths, label_lengths, **_):
        return rnnt_loss(token_logits, labels, logit_lengths, label_lengths, 8, fastemit_lambda=0.1)

    model.loss_function = loss


@pytest.mark.parametrize(
    "change",
    [
        as_subclass,
        with_own_loss,
        lambda model: model.joint.register_forward_hook(lambda _, inputs, logits: logits / 3),
        lambda model: model.joint.head.register_forward_hook(lambda _, inputs, logits: logits * 2),
        lambda model: setattr(model.joint, "activation", torch.nn.Tanh()),
        lambda model: setattr(model.joint, "head", torch.nn.Sequential(model.joint.head)),
        lambda model: torch.manual_seed(0) and torch.nn.utils.spectral_norm(model.joint.head),
        lambda model: torch.nn.utils.parametrizations.weight_norm(model.joint.head),
        lambda model: model.gradient_checkpointing_enable(),
    ],
)
def test_what_a_user_has_added_still_counts(change):
    assert_switch_changes_nothing(*tiny_transducer(), lambda model: (change(model), model)[1])


def test_a_joint_that_cannot_fuse_is_still_the_same():
    model, inputs = tiny_transducer()
    model.joint.activation = torch.nn.LayerNorm(12)
    with pytest.warns(UserWarning, match=r"layer_norm\(\), called at .*modeling_parakeet"):
        assert assert_switch_changes_nothing(model, inputs, fused=0)(**inputs).logits is None


@pytest.mark.parametrize("switches_first", [False, True])
@pytest.mark.parametrize(
    "options", [{"target_modules": ["q_proj", "head"]}, {"target_modules": ["q_proj"], "modules_to_save": ["joint"]}]
)
def test_peft(device, options, switches_first):
    peft = pytest.importorskip("peft")

    def with_adapters(model):
        torch.manual_seed(1)
        return peft.get_peft_model(model, peft.LoraConfig(r=2, init_lora_weights=False, **options))

    model, inputs = tiny_transducer(device=device)
    switched = copy.deepcopy(model)
    switched = with_adapters(use_fused_loss(switched)) if switches_first else use_fused_loss(with_adapters(switched))
    assert_close(step_of(switched, inputs), step_of(with_adapters(model), inputs), 2e-3)
    assert count_fused_losses(switched) == 1 and switched(**inputs).logits is None


@pytest.fixture
def accelerator(monkeypatch):
    accelerate = pytest.importorskip("accelerate")
    # Autocast hands oneDNN a bfloat16 LSTM even on a processor for which it has none, such as one with only AVX2.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    accelerate.state.AcceleratorState._reset_state(True)
    yield accelerate.Accelerator(cpu=True, mixed_precision="bf16")
    accelerate.state.AcceleratorState._reset_state(True)


@pytest.mark.parametrize("switches_first", [False, True])
def test_accelerate_keeps_its_autocast_and_a_copy_has_its_own_weights(accelerator, switches_first):
    model, inputs = tiny_transducer()
    wanted = accelerator.prepare(copy.deepcopy(model))(**inputs).loss
    model = accelerator.prepare(use_fused_loss(model)) if switches_first else use_fused_loss(accelerator.prepare(model))
    types = []
    model.encoder_projector.register_forward_hook(lambda _, inputs, output: types.append(output.dtype))
    copied = copy.deepcopy(accelerator.unwrap_model(model, keep_fp32_wrapper=True))
    output = model(**inputs)
    assert (types, output.logits, count_fused_losses(model)) == ([torch.bfloat16], None, 1)
    assert_close(output.loss, wanted, 0.02)
    torch.nn.init.zeros_(model.joint.head.weight)
    assert_close(copied(**inputs).loss, output.loss, 0)


def test_a_compiled_model():
    torch.compiler.reset()
    model, inputs = tiny_transducer()
    model.encoder.forward = torch.compiler.disable(model.encoder.forward)  # It would take half a minute.
    wanted = step_of(model, inputs)
    compiled = use_fused_loss(torch.compile(model, backend="eager"))
    assert_close(step_of(compiled, inputs), wanted, 2e-3)
    assert count_fused_losses(compiled) == 1


def test_the_trainer_trains_evaluates_and_saves(tmp_path):
    pytest.importorskip("accelerate")
    model, inputs = tiny_transducer()
    rows = [{name: own[n] for name, own in inputs.items()} for n in (0, 1, 0, 1)]
    arguments = transformers.TrainingArguments(
        "run", use_cpu=True, per_device_train_batch_size=2, max_steps=3, save_steps=3, optim="sgd", report_to="none"
    )

    def train(own):
        trainer = transformers.Trainer(own, arguments, train_dataset=rows, eval_dataset=rows)
        trainer.train()
        return trainer.evaluate()["eval_loss"], trainer.predict(rows).predictions

    wanted, _ = train(copy.deepcopy(model))
    got, gathered = train(use_fused_loss(model))
    assert_close(got, wanted, 1e-3)
    assert count_fused_losses(model) == 5 and all(own.ndim < 4 for own in gathered)
    saved = transformers.ParakeetForTDT.from_pretrained(tmp_path / "run/checkpoint-3")
    assert_close(saved.state_dict(), model.state_dict(), 0)


def test_a_model_with_nothing_to_switch_is_refused():
    with pytest.raises(ValueError, match="found no transducer or CTC model, such as a ParakeetForTDT, in this Linear"):
        rnntlab.transformers.use_fused_loss(torch.nn.Linear(2, 2))


@pytest.mark.parametrize("name", ["Wav2Vec2ForCTC", "HubertForCTC", "ParakeetForCTC"])
def test_a_switched_ctc_model_has_its_own_loss_and_keeps_its_logits_for_metrics(device, name, monkeypatch):
    # By default a convolution uses TF32, and Parakeet's fused head would not.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, inputs = tiny_ctc_model(name, device)
    switched, wanted = assert_switch_changes_nothing(model, inputs), model(**inputs)
    assert switched(**inputs).logits is None
    assert_close(switched(**inputs, return_dict=False)[0], wanted.loss, 2e-3)
    assert_close(switched(**without_labels(inputs)).logits, wanted.logits)
    with torch.no_grad():
        assert_close(switched(**inputs).to_tuple(), wanted.to_tuple())
    assert_close(restore(switched)(**inputs).logits, wanted.logits)


def test_lora_on_a_ctc_head_fuses():
    peft = pytest.importorskip("peft")
    model, inputs = tiny_ctc_model("Wav2Vec2ForCTC")
    config = peft.LoraConfig(r=2, target_modules=["lm_head"], init_lora_weights=False)
    assert_switch_changes_nothing(peft.get_peft_model(model, config), inputs)
