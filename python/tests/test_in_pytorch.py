"""The losses inside PyTorch's own machinery."""

import pytest
import torch
from batches import assert_close, concatenated, ctc_batch, packed, rnnt_batch, with_gradient
from rnntlab.torch import ctc_loss, rnnt_loss
from rnntlab.torch._ops import ctc, rnnt
from two_processes import run_on_two_processes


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
    module = ctc if kind == "ctc" else rnnt
    batch = module.batch_of(logits, labels, frames, counts, True, 0, None, clamp=0.5)
    operators, inputs = module.loss.operators, tuple(batch.tensors.values())
    costs, workspace = operators.forward(*inputs, **batch.options)
    # A CTC alignment has NaN in its padding, which opcheck takes for a difference.
    unpadded = (logits, labels.clamp(1, 6), frames.max().repeat(3), counts.max().repeat(3))
    for operator, arguments in [
        (operators.checked_forward, (logits.clone().requires_grad_(), *inputs[1:])),
        (operators.backward, (*inputs, workspace, costs)),
        (operators.checked_align, unpadded if kind == "ctc" else inputs),
    ]:
        assert set(torch.library.opcheck(operator, arguments, batch.options).values()) == {"SUCCESS"}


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


def test_gives_shapes_on_the_meta_device():
    logits, *rest = rnnt_batch("cpu")
    assert rnnt_loss(logits.to("meta"), *rest, reduction="none").shape == (3,)


def test_autocast(device):
    features, *rest = rnnt_batch(device)
    layer = torch.nn.Linear(7, 7, device=device)
    with torch.autocast(device, torch.bfloat16):
        loss = both_losses(layer(features), *rest)
    loss.backward()
    assert loss.dtype == torch.float32
    assert_close(loss, both_losses(layer(features), *rest), 2e-2)
    assert layer.weight.grad.isfinite().all() and layer.weight.grad.any()


@pytest.mark.parametrize("check", [False, True])
def test_a_whole_step_replays_from_a_cuda_graph(gpu, check):
    features, *rest = rnnt_batch(gpu)
    gain = torch.ones(7, device=gpu, requires_grad=True)

    def step():
        (gradient,) = torch.autograd.grad(both_losses(features * gain, *rest, check=check), gain)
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


def distributed_step(rank):
    wanted = 0
    for model, (features, *rest) in map(model_and_batch, (0, 1)):
        wanted += torch.autograd.grad(both_losses(model(features), *rest), model.weight)[0] / 2
    model, (features, *rest) = model_and_batch(rank)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    both_losses(wrapped(features), *rest).backward()
    assert_close(model.weight.grad, wanted)


def test_distributed_data_parallel_averages_two_processes(tmp_path):
    run_on_two_processes(distributed_step, tmp_path)
