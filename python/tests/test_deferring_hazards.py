"""Deferred logits among the rest of PyTorch: autograd, copies, compilers, threads and code that takes addresses."""

import copy
import gc
import inspect
import io
import pickle
import threading
import warnings
import weakref

import pytest
import torch
import torchaudio
from batches import assert_close
from joiners import CLASSES, HIDDEN, Joiner, assert_same, plain_loss, results_of, transcripts
from rnntlab.torch import align, count_fused_losses, defer_logits, restore, rnnt_loss
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:rnntlab")


def is_deferred(tensor):
    return type(tensor) is not torch.Tensor


def test_logits_that_are_read_after_the_loss_are_the_forwards(device):
    def program(joiner):
        encoder = joiner.encoder[:, :, None] * 1
        logits = joiner(encoder, joiner.predictor[:, None])
        loss = plain_loss(joiner, logits)
        encoder.zero_()
        return loss, logits, logits.argmax(-1), align(logits, *transcripts(device), blank=0).frames

    assert_same(Joiner().to(device), program, fuses=True)


def test_a_read_after_a_parameter_has_changed_is_an_error():
    joiner = defer_logits(Joiner())
    logits = joiner()
    plain_loss(joiner, logits).backward()
    torch.optim.SGD(joiner.parameters(), 0.1).step()
    assert logits.shape == (3, 9, 5, CLASSES)
    with pytest.raises(RuntimeError, match=r"argmax\(\) reads deferred logits, but a parameter .* has changed"):
        logits.argmax(-1)


def test_a_weight_may_be_freed_once_its_module_has_returned():
    def body(own, x):
        weight = own.head.weight * 1
        logits = torch.nn.functional.linear(x.tanh(), weight, own.head.bias)
        if is_deferred(logits):
            weight.untyped_storage().resize_(0)
        return logits

    assert_same(Joiner(body), fuses=True)


def test_hooks_before_the_loss_see_the_true_gradient(device):
    def program(joiner):
        logits, seen = joiner(), []
        logits.register_hook(lambda gradient: seen.append(gradient) or 2 * gradient)
        logits.retain_grad()
        loss = plain_loss(joiner, logits)
        loss.backward(retain_graph=True)
        return loss, seen[0], logits.grad

    assert_same(Joiner().to(device), program, fuses=False)


def test_a_modules_backward_hook_sees_the_true_gradient():
    def program(joiner):
        seen = []
        joiner.head.register_full_backward_hook(lambda _, inputs, outputs: seen.extend([*inputs, *outputs]))
        loss = plain_loss(joiner)
        loss.backward(retain_graph=True)
        return loss, *seen

    assert_same(Joiner(), program, fuses=False)


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize(
    "watch",
    [
        lambda logits, _: logits.register_hook(print),
        lambda logits, _: logits.float().retain_grad(),
        lambda logits, loss: torch.autograd.grad(loss + logits.sum(), logits),
        lambda logits, loss: loss.backward(inputs=[logits]) or logits.grad,
    ],
)
def test_asking_for_the_logits_gradient_after_a_fused_loss_is_an_error(watch, is_read):
    joiner = defer_logits(Joiner())
    logits = joiner()
    loss = plain_loss(joiner, logits)
    if is_read:
        logits.max()
    with pytest.raises(RuntimeError, match="needs the gradient of deferred logits"):
        watch(logits, loss)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, reads):
        if reads:
            x.sum()
        return x

    @staticmethod
    def backward(ctx, gradient):
        return -gradient, None


class SquareThroughNumpy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.from_numpy(x.detach().numpy() ** 2)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient * ctx.saved_tensors[0]


class DoubleInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient


def changed_and_squared(x):
    x[..., 0] *= 3
    return SquareThroughNumpy.apply(x)


def changed_without_gradient(x):
    with torch.no_grad():
        x[..., 0] *= 3
    return SquareThroughNumpy.apply(x)


def viewed_without_gradient(x):
    with torch.no_grad():
        constant = x.view_as(x), x / 2
    return x + constant[1] + constant[0].detach()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: Reverse.apply(x, False),
        lambda x: Reverse.apply(x, False) * 2 + x,
        lambda x: Reverse.apply(x, True) * 2 + x,
        SquareThroughNumpy.apply,
        DoubleInPlace.apply,
        lambda x: (DoubleInPlace.apply(x), x)[1] / 3,
        changed_and_squared,
        changed_without_gradient,
        viewed_without_gradient,
    ],
)
def test_an_autograd_function_gets_real_values_and_gives_true_gradients(change):
    assert_same(Joiner(lambda own, x: change(own.head(x.tanh()))), fuses=False)
    assert_same(Joiner(lambda own, x: own.head(change(x).tanh())), fuses=False)


@pytest.mark.parametrize("disturb", [lambda x: x.retain_grad(), lambda x: x.mul_(2)])
def test_a_gradient_that_an_autograd_function_would_get_wrong_is_an_error(disturb):
    logits = defer_logits(Joiner())()
    with torch.no_grad():
        logits.sum()
    disturb(logits)
    with pytest.raises(RuntimeError, match=r"an autograd\.Function took deferred logits"):
        SquareThroughNumpy.apply(logits).sum().backward()


def test_another_packages_loss_gets_real_logits():
    (message,) = assert_same(
        Joiner(), lambda own: torchaudio.functional.rnnt_loss(own(), *transcripts("cpu"), blank=0), fuses=False
    )
    assert "torchaudio" in message


def test_an_address_is_of_real_values_or_is_refused():
    joiner = defer_logits(Joiner())
    with torch.no_grad():
        wanted, logits = restore(copy.deepcopy(joiner))(), joiner()
        try:  # Whether this takes the address, or first asks for a view, depends on PyTorch's version.
            assert_close(torch.from_dlpack(torch._C._to_dlpack(logits)), wanted)
        except RuntimeError as error:
            assert "deferred logits have no memory" in str(error)
        with torch._C.DisableTorchFunction():
            assert_close(torch.exp(logits), wanted.exp())
            with pytest.raises(RuntimeError, match="deferred logits have no memory"):
                torch.exp_(logits)
        assert logits.data_ptr() == logits.numpy().ctypes.data != 0
        assert_close(torch.from_dlpack(joiner()), wanted)
        assert_close(pickle.loads(pickle.dumps(joiner())), wanted)


def test_one_warning_names_the_function_and_the_line():
    def body(own, x):
        return own.head(own.norm(x)), inspect.currentframe().f_lineno

    joiner = defer_logits(Joiner(body, norm=torch.nn.LayerNorm(HIDDEN)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _, line = joiner()
        assert not caught
        for _ in range(2):
            plain_loss(joiner, joiner()[0]).backward()
    (warning,) = caught
    assert f"because of layer_norm(), called at {__file__}:{line}" in str(warning.message)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(device, reentrant):
    def around(function):
        return lambda *inputs: checkpoint(function, *inputs, use_reentrant=reentrant)

    def states(own):
        return own.encoder[:, :, None], own.predictor[:, None]

    joiner = Joiner(lambda own, x: own.head(x.tanh()) / 2, norm=torch.nn.LayerNorm(HIDDEN)).to(device)
    assert_same(joiner, lambda own: plain_loss(own, around(own)(*states(own))), fuses=not reentrant)
    assert_same(joiner, lambda own: around(lambda *both: plain_loss(own, own(*both)))(*states(own)), fuses=None)
    assert_same(joiner, lambda own: around(lambda logits: plain_loss(own, logits))(own()), fuses=None)
    if reentrant or torch.__version__ >= "2.8":
        joiner.body = lambda own, x: own.head(around(own.norm)(x.tanh()))
        assert_same(joiner, fuses=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_defers_with_its_own_weights(duplicate):
    original = defer_logits(Joiner())
    copied = duplicate(original)
    torch.nn.init.zeros_(original.head.weight)
    assert_close(results_of(plain_loss, copied), results_of(plain_loss, restore(duplicate(copied))), 2e-4)
    assert (count_fused_losses(original), count_fused_losses(copied)) == (0, 1)


def test_a_replica_defers_with_its_own_weights():
    original, other = defer_logits(Joiner()), Joiner()
    replica = original._replicate_for_data_parallel()
    replica.encoder, replica.predictor, replica._modules["head"] = other.encoder, other.predictor, other.head
    assert_close(plain_loss(replica), plain_loss(other), 2e-4)
    assert count_fused_losses(original) == 1


def test_data_parallel(gpu):
    def program(joiner):
        states = joiner.encoder[:, :, None], joiner.predictor[:, None]
        return plain_loss(joiner, torch.nn.DataParallel(joiner, [0, 0])(*states))

    assert_same(Joiner().to(gpu), program, fuses=False)


def test_a_module_defers_only_in_its_own_thread_and_call():
    inside, outside = threading.Barrier(2), threading.Barrier(2)

    def body(own, x):
        inside.wait(60)
        outside.wait(60)
        raise KeyboardInterrupt

    def add():
        return torch.ones(2, 3, 1, 4) + torch.ones(2, 1, 3, 4)

    def in_thread():
        with pytest.raises(KeyboardInterrupt):
            defer_logits(Joiner(body))()
        sums.append(add())

    sums, thread = [], threading.Thread(target=in_thread)
    thread.start()
    inside.wait(60)
    sums.append(add())
    outside.wait(60)
    thread.join()
    assert [is_deferred(own) for own in sums] == [False, False]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_evaluation_fuses_too(device, mode):
    joiner = Joiner().to(device)
    with mode():
        wanted = plain_loss(joiner), joiner()
        logits = defer_logits(joiner)()
        loss = plain_loss(joiner, logits)
    assert_close((loss, logits), wanted, 2e-4)
    assert count_fused_losses(joiner) == 1 and not (logits + 1).requires_grad


def test_a_step_of_decoding_is_not_watched():
    def body(own, x):
        assert not torch.overrides.has_torch_function((x, own.head.weight))
        return x

    joiner = defer_logits(Joiner(body))
    joiner(joiner.encoder[:, :, None], joiner.predictor[:, None, :1])
    with pytest.raises(AssertionError):
        joiner()


class Scriptable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(HIDDEN, CLASSES)

    def forward(self, encoder, predictor):
        return self.head(torch.tanh(encoder + predictor))


@pytest.mark.parametrize(
    "export",
    [
        lambda own, _: torch.jit.script(own),
        torch.jit.trace,
        lambda own, inputs: torch.export.export(own, inputs, strict=False).module(),
        lambda own, inputs: torch.export.export(own, inputs, strict=True).module(),
        lambda own, _: torch.fx.symbolic_trace(own),
        lambda own, _: torch.compile(own, backend="eager", fullgraph=True),
        lambda own, _: lambda *inputs: torch.vmap(own)(*(each[None] for each in inputs))[0],
    ],
)
def test_an_export_is_of_the_plain_model(export):
    joiner, inputs = Scriptable(), (torch.randn(2, 4, 1, HIDDEN), torch.randn(2, 1, 3, HIDDEN))
    wanted = joiner(*inputs)
    got = export(defer_logits(joiner), inputs)(*inputs)
    assert not is_deferred(got)
    assert_close(got, wanted)


def test_a_compiled_step_fuses(device):
    torch.compiler.reset()
    given = transcripts(device)

    @torch.compile(backend="aot_eager")
    def program(joiner):
        logits = joiner(2 * joiner.encoder[:, :, None], joiner.predictor[:, None])
        return 3 * rnnt_loss(logits.float()[..., :6] / 2, *given, blank=0)

    assert_same(Joiner().to(device), program, fuses=True)


@pytest.mark.parametrize("use", [plain_loss, lambda own, x: plain_loss(own, x) + x.sum(), lambda _, x: x.sum()])
def test_a_step_frees_its_copies_without_a_garbage_collection(use):
    joiner = defer_logits(Joiner())
    use(joiner, joiner())  # The first call imports parts of PyTorch, which leave cycles of their own.
    gc.disable()
    try:
        logits = joiner()
        weight = weakref.ref(logits._deferred.recipe.form.head.weight)
        use(joiner, logits).backward()
        del logits
        assert weight() is None
    finally:
        gc.enable()


def test_restore_and_saved_files():
    joiner = Joiner()
    attributes, saved = set(vars(joiner)), io.BytesIO()
    assert defer_logits(defer_logits(joiner)) is joiner and is_deferred(joiner())
    assert (type(joiner).__name__, joiner.state_dict().keys()) == ("Joiner", Joiner().state_dict().keys())
    assert restore(torch.nn.Sequential(joiner))[0] is joiner and not is_deferred(joiner())
    torch.save(joiner, saved)
    assert (type(joiner), set(vars(joiner))) == (Joiner, attributes) and b"rnntlab" not in saved.getvalue()


def test_what_cannot_defer_is_refused():
    with pytest.raises(ValueError, match=r"expected a torch\.nn\.Module, got a function"):
        defer_logits(plain_loss)
    with pytest.raises(ValueError, match="runs no Python"):
        defer_logits(torch.jit.script(Scriptable()))
