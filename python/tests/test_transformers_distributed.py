import pytest
import torch
from rnntlab.transformers import use_fused_loss
from two_processes import assert_same_when_distributed, run_on_two_processes


def compare_parakeet(rank):
    from parakeets import tiny_transducer

    torch.manual_seed(0)
    model, inputs = tiny_transducer()
    inputs["input_features"] += rank
    for parts in (lambda own: [own.joint.head, own.joint], lambda own: [own.joint]):
        assert_same_when_distributed(model, use_fused_loss, lambda own: own(**inputs).loss, parts)


def test_ddp_and_fsdp_give_each_process_the_true_gradients(tmp_path):
    pytest.importorskip("transformers")
    run_on_two_processes(compare_parakeet, tmp_path)
