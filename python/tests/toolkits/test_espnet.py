import argparse
import importlib.util
import sys

import pytest
import rnntlab.k2
import rnntlab.warprnnt_pytorch
import torch
import yaml
from batches import assert_close
from comparing import TEXTS, assert_switch_changes_nothing, plain_costs, seed, with_plain_pruned_loss, write_recordings
from espnet2.tasks.asr import ASRTask
from espnet2.tasks.asr_transducer import ASRTransducerTask
from rnntlab.espnet import use_fused_loss
from rnntlab.torch import count_fused_losses, restore
from two_processes import assert_same_when_distributed, run_on_two_processes

TOKENS = ["<blank>", "<unk>", "a", "b", "c", "<space>", "<sos/eos>"]


def transducer_config(is_pruned):
    block = {"block_type": "conformer", "hidden_size": 16, "linear_size": 16, "conv_mod_kernel_size": 3}
    return {
        "token_list": TOKENS,
        "encoder_conf": {"input_conf": {"conv_size": 4}, "body_conf": [block]},
        "decoder_conf": {"embed_size": 8, "hidden_size": 8},
        "joint_network_conf": {"joint_space_size": 12, "joint_activation_type": "swish" if is_pruned else "tanh"},
        "model_conf": {"use_k2_pruned_loss": is_pruned, "k2_pruned_loss_args": {"prune_range": 3}, "report_cer": True},
    }


def built(task, config):
    seed()
    return task.build_model(argparse.Namespace(**vars(task.get_parser().parse_args([])) | config))


def loss_of(model, offset=0):
    generator = torch.Generator().manual_seed(offset)
    speech, text = (
        torch.randn(3, 8000, generator=generator),
        torch.tensor([[2, 3, 4, 2], [3, 5, -1, -1], [4] + [-1] * 3]),
    )
    return model(speech, torch.tensor([8000, 6000, 7000]), text, torch.tensor([4, 2, 1]))[0]


class PlainLoss(torch.nn.Module):
    def forward(self, *arguments):
        return plain_costs(*arguments).mean()


def with_plain_loss(model):
    model.criterion_transducer = PlainLoss()
    return model


def test_the_exact_loss():
    assert importlib.util.find_spec("k2") is None
    switched = assert_switch_changes_nothing(
        built(ASRTransducerTask, transducer_config(False)), use_fused_loss, loss_of, as_plain=with_plain_loss
    )
    assert restore(switched).criterion_transducer is None


def test_the_ctc_head_of_a_model_that_is_no_transducer():
    encoder = {"output_size": 16, "linear_units": 16, "num_blocks": 1}
    config = {
        "token_list": TOKENS,
        "encoder": "transformer",
        "encoder_conf": encoder,
        "ctc_conf": {"dropout_rate": 0.1},
    }
    assert_switch_changes_nothing(built(ASRTask, config | {"model_conf": {"ctc_weight": 1.0}}), use_fused_loss, loss_of)


def test_the_auxiliary_ctc_head_of_a_transducer():
    model = built(ASRTransducerTask, transducer_config(False) | {"model_conf": {"auxiliary_ctc_weight": 0.3}})
    assert (
        count_fused_losses(assert_switch_changes_nothing(model, use_fused_loss, loss_of, as_plain=with_plain_loss)) == 2
    )


def test_the_pruned_loss_needs_no_k2(monkeypatch):
    @with_plain_pruned_loss
    def plain_loss_of(model):
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "k2", rnntlab.k2)
            return loss_of(model)

    assert_switch_changes_nothing(
        built(ASRTransducerTask, transducer_config(True)), use_fused_loss, loss_of, plain_loss_of
    )
    assert "k2" not in sys.modules


def test_the_transducer_of_the_asr_task():
    rnntlab.warprnnt_pytorch.install()
    config = {
        "token_list": TOKENS,
        "encoder": "transformer",
        "encoder_conf": {"output_size": 16, "linear_units": 16, "num_blocks": 1},
        "decoder": "transducer",
        "decoder_conf": {"hidden_size": 8},
        "joint_net_conf": {"joint_space_size": 12},
        "model_conf": {"ctc_weight": 0.3},
    }
    assert_switch_changes_nothing(built(ASRTask, config), use_fused_loss, loss_of, as_plain=with_plain_loss)


def test_a_model_with_nothing_to_switch_is_refused():
    with pytest.raises(ValueError, match="found no ESPnet transducer or CTC head in this Linear"):
        use_fused_loss(torch.nn.Linear(2, 2))


@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_trainer_trains_evaluates_and_saves(tmp_path, is_pruned):
    recordings, models = write_recordings(tmp_path), []
    files = {
        "wav.scp": [path for path, _ in recordings],
        "text": TEXTS,
        "shape": [int(16000 * seconds) for _, seconds in recordings],
    }
    for name, values in files.items():
        (tmp_path / name).write_text("".join(f"u{n} {value}\n" for n, value in enumerate(values)))
    (tmp_path / "tokens").write_text("\n".join(TOKENS) + "\n")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(transducer_config(is_pruned) | {"token_list": "tokens"}))

    class FusedTask(ASRTransducerTask):
        @classmethod
        def build_model(cls, args):
            models.append(use_fused_loss(super().build_model(args)))
            return models[-1]

    command = "--config config.yaml --output_dir run --token_type char --max_epoch 2 --batch_type unsorted"
    command += " --batch_size 3 --num_workers 0 --use_tensorboard false --use_matplotlib false --num_att_plot 0"
    for part in ("train", "valid"):
        command += f" --{part}_shape_file shape --{part}_data_path_and_name_and_type wav.scp,speech,sound"
        command += f" --{part}_data_path_and_name_and_type text,text,text"
    FusedTask.main(cmd=command.split())
    assert count_fused_losses(models[0]) == 8
    saved, _ = ASRTransducerTask.build_model_from_file("run/config.yaml", "run/2epoch.pth")
    assert_close(saved.state_dict(), models[0].state_dict(), 0)


def compare_distributed(rank):
    model = built(ASRTransducerTask, transducer_config(False))

    def parts(own):
        return [own.joint_network.lin_out, own.joint_network]

    assert_same_when_distributed(model, use_fused_loss, lambda own: loss_of(own, rank), parts, with_plain_loss)


def test_ddp_and_fsdp(tmp_path):
    run_on_two_processes(compare_distributed, tmp_path)
