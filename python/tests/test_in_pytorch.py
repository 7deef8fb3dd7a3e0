"""The losses inside PyTorch's own machinery."""

import random

import pytest
import torch
from batches import assert_close, concatenated, ctc_batch, packed, rnnt_batch, with_gradient
from rnntlab import _batch, _calls, _losses
from rnntlab.torch import ctc_loss, rnnt_loss
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint
from torch.utils.dlpack import to_dlpack


def both_losses(logits, *rest, check=False):
    return rnnt_loss(logits * 2, *rest, blank=0, check=check) + ctc_loss(
        logits[:, :, 0].transpose(0, 1), *rest, zero_infinity=True, from_logits=True, check=check
    )


@pytest.fixture
def filled_empties():
    """opcheck compares the workspaces of two runs, the parts that neither wrote included."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("filled_empties")
@pytest.mark.parametrize("kind", ["dense", "compact", "ctc"])
def test_opcheck(device, kind):
    logits, labels, frames, counts = ctc_batch(device) if kind == "ctc" else rnnt_batch(device)
    if kind == "compact":
        logits, labels = packed(logits, frames, counts), concatenated(labels, counts)
    make = _batch.ctc_batch if kind == "ctc" else _batch.rnnt_batch
    batch = make(logits, labels, frames, counts, True, 0, None)
    rule = 0.0, 0.5, False
    costs, workspace = torch.ops.rnntlab.forward(*batch, *rule, False, True, True, False)
    for operator, arguments in [
        (torch.ops.rnntlab.forward, (logits.clone().requires_grad_(), *batch[1:], *rule, False, True, True, False)),
        (torch.ops.rnntlab.backward, (*batch, workspace, costs, *rule)),
        (torch.ops.rnntlab.backward_, (*batch, workspace, costs, *rule)),
        (torch.ops.rnntlab.align, (*batch, True)),
    ]:
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


def test_the_workspace_formula_covers_the_library(device):
    draw = random.Random(0)
    for _ in range(600):
        utterances, frames, columns = (int(2 ** draw.uniform(0, most)) for most in (7, 9, 8))
        shape = draw.choice(
            [(utterances, frames, columns, 1), (utterances * frames * columns, 1), (frames, utterances, 1)]
        )
        scores = torch.empty(shape, dtype=torch.float16, device=device)
        labels = torch.empty(utterances * (columns - 1), dtype=torch.int32, device=device)
        lengths = torch.empty(utterances, dtype=torch.int32, device=device)
        logits = draw.random() < 0.5
        needed = _losses.Call(
            *map(to_dlpack, (scores, labels, lengths, lengths)), logits, 0, columns - 1, 0
        ).workspace_bytes()
        assert needed <= _calls.workspace_bytes(scores, labels, utterances, logits, columns - 1) < 3 * needed + 50_000


def test_compiles_whole_and_only_once_for_all_lengths(device):
    torch.compiler.reset()
    compiled = torch.compile(both_losses, fullgraph=True, dynamic=True)
    for frames in (9, 14):
        batch = rnnt_batch(device, frames=frames)
        with torch.compiler.set_stance("fail_on_recompile" if frames > 9 else "default"):
            assert_close(with_gradient(compiled, *batch, check=True), with_gradient(both_losses, *batch))
    batch[1][0, 0] = 0
    with pytest.raises(ValueError, match="utterance 0, position 0"):
        with_gradient(compiled, *batch, check=True)


def test_compiles_with_packed_and_concatenated_input(device):
    def loss(logits, labels, frames, counts):
        as_frames = logits[:27].reshape(9, 3, 7)
        return rnnt_loss(logits, labels, frames, counts, inplace=True) + ctc_loss(
            as_frames, labels, frames, counts, zero_infinity=True
        )

    logits, labels, frames, counts = rnnt_batch(device)
    batch = concatenated(labels, counts), frames, counts
    logits = packed(logits, frames, counts)
    got = with_gradient(torch.compile(loss, fullgraph=True, backend="aot_eager"), logits, *batch)
    assert_close(got, with_gradient(loss, logits, *batch))


def test_transforms_and_tracers_see_the_loss(device):
    logits, *rest = rnnt_batch(device)

    def loss(logits):
        return rnnt_loss(logits, *rest, reduction="none", check=False)

    other = logits.flip(-1)
    assert_close(make_fx(loss)(logits)(other), loss(other))
    assert_close(torch.vmap(loss)(torch.stack([logits, other])), torch.stack([loss(logits), loss(other)]))
    assert_close(
        torch.autograd.functional.jacobian(loss, logits, vectorize=True),
        torch.autograd.functional.jacobian(loss, logits),
    )
    assert loss(logits.to("meta")).shape == (3,)


def test_checkpointing_gives_the_same_gradient(device):
    batch = rnnt_batch(device)
    recomputed = with_gradient(lambda *given: checkpoint(both_losses, *given, use_reentrant=False), *batch)
    assert_close(recomputed, with_gradient(both_losses, *batch), 0)


def test_autocast(device):
    features, *rest = rnnt_batch(device)
    layer = torch.nn.Linear(7, 7, device=device)
    with torch.autocast(device, torch.bfloat16):
        loss = both_losses(layer(features), *rest)
    loss.backward()
    assert loss.dtype == torch.float32
    assert_close(loss, both_losses(layer(features), *rest), 2e-2)
    assert layer.weight.grad.isfinite().all() and layer.weight.grad.any()


def test_has_no_second_derivative():
    logits, *rest = rnnt_batch("cpu")
    (gradient,) = torch.autograd.grad(rnnt_loss(logits.requires_grad_(), *rest), logits, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.sum().backward()


def test_a_whole_step_replays_from_a_cuda_graph(gpu):
    features, *rest = rnnt_batch(gpu)
    gain = torch.ones(7, device=gpu, requires_grad=True)

    def step():
        (gradient,) = torch.autograd.grad(both_losses(features * gain, *rest), gain)
        gain.data -= 0.01 * gradient

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
        step()
    stream.synchronize()
    wanted = gain.detach().clone()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    gain.data.fill_(1)
    graph.replay()
    graph.replay()
    assert_close(gain.detach(), wanted)


def model_and_batch(rank):
    torch.manual_seed(0)
    model = torch.nn.Linear(7, 7)
    torch.manual_seed(1 + rank)
    return model, rnnt_batch("cpu")


def distributed_step(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model, (features, *rest) = model_and_batch(rank)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    both_losses(wrapped(features), *rest).backward()
    torch.save(model.weight.grad, f"{folder}/{rank}.pt")
    torch.distributed.destroy_process_group()


def test_distributed_data_parallel_averages_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(distributed_step, (tmp_path,), nprocs=2)
    wanted = 0
    for rank in (0, 1):
        model, (features, *rest) = model_and_batch(rank)
        wanted += torch.autograd.grad(both_losses(model(features), *rest), model.weight)[0] / 2
    assert_close([torch.load(f"{rank}.pt") for rank in (0, 1)], [wanted, wanted])
