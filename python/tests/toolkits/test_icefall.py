"""The Zipformer recipe for LibriSpeech, with k2 not installed."""

import rnntlab.k2

k2 = rnntlab.k2.install()

import pytest
import sentencepiece
import torch
import train as recipe
from batches import assert_close
from comparing import TEXTS, assert_switch_changes_nothing, seed, with_plain_pruned_loss
from rnntlab.torch import count_fused_losses, defer_logits
from two_processes import assert_same_when_distributed, run_on_two_processes

SIZES = {
    **dict.fromkeys(("encoder-dim", "encoder-unmasked-dim", "feedforward-dim"), "16,16"),
    **{"num-encoder-layers": "1,1", "downsampling-factor": "1,2", "num-heads": "2", "cnn-module-kernel": "3"},
    **{"query-head-dim": "4", "value-head-dim": "4", "decoder-dim": "16", "joiner-dim": "12", "prune-range": "3"},
}
CR_CTC = {"use-ctc": "1", "use-cr-ctc": "1"}


def tiny_recipe(**flags):
    params = recipe.get_params()
    params.update(vars(recipe.get_parser().parse_args([f"--{name}={own}" for name, own in (SIZES | flags).items()])))
    params.update(
        blank_id=0,
        vocab_size=8,
        dtype=torch.float32,
        use_autocast=False,
        batch_idx_train=3000,
        cur_epoch=1,
        max_duration=600,
        spec_aug_time_warp_factor=10,
    )
    seed()
    return params, recipe.get_model(params)


def pieces():
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_prefix="pieces", vocab_size=8, model_type="char", unk_id=1, bos_id=0
    )
    return sentencepiece.SentencePieceProcessor("pieces.model")


def batch(offset=0):
    frames = torch.tensor([70, 52, 61])
    return {
        "inputs": torch.randn(3, 70, 80, generator=torch.Generator().manual_seed(offset)),
        "supervisions": {
            "text": TEXTS[:3],
            "num_frames": frames,
            "start_frame": 0 * frames,
            "sequence_idx": torch.arange(3),
        },
    }


def switch(model):
    defer_logits(getattr(model, "module", model).joiner)
    return model


@pytest.mark.parametrize("flags", [{}, CR_CTC])
def test_the_loss_and_the_gradients_are_those_of_a_plain_pruned_loss(flags):
    params, model = tiny_recipe(**flags)
    tokenizer = pieces()

    def loss_of(own):
        augment = recipe.get_spec_augment(params) if flags else None
        return recipe.compute_loss(params, own, tokenizer, batch(), True, augment)[0]

    assert_switch_changes_nothing(model, switch, loss_of, with_plain_pruned_loss(loss_of))


def test_swoosh_is_the_recipes_own_formula():
    import scaling

    x = torch.linspace(-30, 30, 101)
    assert_close((k2.swoosh_l(x), k2.swoosh_r(x)), (scaling.SwooshLOnnx()(x), scaling.SwooshROnnx()(x)))


@pytest.mark.parametrize("flags", [{}, CR_CTC, CR_CTC | {"use-transducer": "0"}])
def test_the_recipe_trains_evaluates_and_saves(tmp_path, flags):
    params, model = tiny_recipe(**flags, **{"save-every-n": "3", "exp-dir": tmp_path})
    params.exp_dir, has_joiner = tmp_path, params.use_transducer
    if has_joiner:
        switch(model)
    optimizer = recipe.ScaledAdam(recipe.get_parameter_groups_with_lrs(model, lr=0.02, include_names=True), lr=0.02)
    data, tokenizer = torch.utils.data.DataLoader(list(map(batch, range(3))), batch_size=None), pieces()
    data.sampler.state_dict = dict
    before = recipe.compute_validation_loss(params, model, tokenizer, data)["loss"]
    scheduler, scaler = recipe.Eden(optimizer, 100, 100), recipe.create_grad_scaler(enabled=False)
    augment = recipe.get_spec_augment(params) if flags else None
    recipe.train_one_epoch(params, model, optimizer, scheduler, tokenizer, data, data, scaler, augment)
    assert recipe.compute_validation_loss(params, model, tokenizer, data)["loss"] < before
    assert count_fused_losses(model) == (12 if has_joiner else 0)
    _, saved = tiny_recipe(**flags)
    recipe.load_checkpoint(tmp_path / "checkpoint-3003.pt", saved)
    assert_close(saved.state_dict(), model.state_dict(), 0)


def compare_distributed(rank):
    def loss_of(own):
        seed()
        given = batch(rank)
        return sum(
            own(given["inputs"], given["supervisions"]["num_frames"], k2.RaggedTensor([[3, 4, 5], [4], [6, 3]]), 3)[:2]
        )

    def parts(own):
        return [own.joiner.output_linear]

    assert_same_when_distributed(tiny_recipe()[1], switch, loss_of, parts)


def test_ddp_and_fsdp(tmp_path):
    run_on_two_processes(compare_distributed, tmp_path)
