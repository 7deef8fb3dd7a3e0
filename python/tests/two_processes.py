"""Runs a comparison on two processes of this machine, with a model under DDP and under FSDP2."""

import copy
import datetime
import os
import warnings

import torch
import torch.distributed
from batches import assert_close
from rnntlab.torch import count_fused_losses


def _in_group(rank, store, function):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    warnings.filterwarnings("error", "rnntlab")
    timeout = datetime.timedelta(seconds=120)
    torch.distributed.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    function(rank)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def run_on_two_processes(function, folder):
    torch.multiprocessing.spawn(_in_group, (folder / "store", function), nprocs=2)


def _with_fsdp(model, parts):
    from torch.distributed.fsdp import fully_shard

    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    for module in parts(model):
        fully_shard(module, mesh=mesh)
    # FSDP cannot shard a parameter that has no axis.
    fully_shard(model, mesh=mesh, ignored_params={own for own in model.parameters() if own.dim() == 0})
    return model


def assert_same_when_distributed(model, switch, loss_of, parts, plain=lambda own: own, finds_unused=True):
    """`parts(model)` gives the modules to shard by themselves, innermost first. Each process has its own batch."""

    def steps(wrapped):
        """The second step finds the parameters as the first one's backward left them."""
        for _ in range(2):
            wrapped.zero_grad()
            loss = loss_of(wrapped)
            loss.backward()
        gradients = [own.grad for own in wrapped.parameters() if own.grad is not None]
        return [loss.detach(), *(own.full_tensor() if hasattr(own, "full_tensor") else own for own in gradients)]

    def with_ddp(model, _parts):
        return torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=finds_unused)

    for wrap in (with_ddp, _with_fsdp):
        wanted = steps(wrap(plain(copy.deepcopy(model)), parts))
        for switched in (wrap(switch(copy.deepcopy(model)), parts), switch(wrap(copy.deepcopy(model), parts))):
            assert_close(steps(switched), wanted, 2e-3)
            assert count_fused_losses(switched) >= 2
