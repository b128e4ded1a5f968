"""PyTorch's CUDA tensors, through DLPack and under torch.compile."""

import copy
import warnings

import pytest
from cuda_tools import on_a_card_only
from frontend.checks import counted

import opweave as ow

torch = pytest.importorskip("torch")
pytestmark = [on_a_card_only, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


def compiled(function, **options):
    from opweave.torch_backend import backend

    torch.compiler.reset()
    return torch.compile(function, backend=backend, **options)


def check(function, *inputs):
    with warnings.catch_warnings(), counted() as grown:
        warnings.filterwarnings("error", "opweave lacks")
        result = compiled(function)(*inputs)
    assert grown["kernels_launched"] and not grown["bytes_from_device"]
    torch.testing.assert_close(result, function(*inputs), check_stride=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
def test_memory_is_shared_both_ways(dtype):
    theirs = (torch.arange(24, device="cuda").reshape(4, 6) % 3).to(getattr(torch, dtype))
    ours = ow.from_dlpack(theirs[1:, 1:].T)
    assert torch.equal(torch.from_dlpack(ours + ours), (theirs + theirs)[1:, 1:].T)
    ours[...] = 0
    assert not theirs[1:, 1:].any() and theirs.any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[1:, 3:], lambda x: x[1], lambda x: x[1, 1]])
def test_any_layout_and_alignment(view, dtype):
    x = view(torch.randn(300, 301, device="cuda", dtype=getattr(torch, dtype)))
    check(lambda x: (x.tanh() * 2, x.amax(), x > 0, torch.arange(3, device="cuda") + x.amin().long()), x)


def test_an_empty_result():
    check(lambda x: (x[:0] * 2, x + 1), torch.randn(4, 3, device="cuda"))


def test_work_across_devices_stays_with_pytorch():
    def function(x, y):
        return (x.sin() + y.cuda()).cpu() * y

    x, y = torch.randn(100, device="cuda"), torch.randn(100)
    with pytest.warns(UserWarning, match="across devices"):
        torch.testing.assert_close(compiled(function)(x, y), function(x, y))


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_our_work_is_in_order_with_theirs(has_own_stream):
    step, x = compiled(lambda x: x * 2 + 1), torch.zeros(1 << 26, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else torch.cuda.default_stream()):
        for _ in range(20):
            x = step(x + 1) / 2
        assert (x == 30).all()


def test_training():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.GELU(), torch.nn.Flatten(), torch.nn.Linear(288, 10)
    eager = torch.nn.Sequential(*layers, torch.nn.LayerNorm(10)).double().cuda()
    ours = copy.deepcopy(eager)
    function = compiled(ours)
    for batch in (16, 24, 7):
        x = torch.randn(batch, 3, 8, 8, device="cuda", dtype=torch.float64)
        with counted() as grown:
            for model in (eager, function):
                model(x).sin().sum().backward()
        assert grown["kernels_launched"]
    torch.testing.assert_close([it.grad for it in ours.parameters()], [it.grad for it in eager.parameters()])
