import ml_dtypes
import numpy as np
import pytest

import opweave as ow

A, B = (np.random.default_rng(seed).standard_normal((8, 8)).astype(np.float32) for seed in (0, 1))


@pytest.mark.parametrize(("dtype", "half"), [(ow.bfloat16, ml_dtypes.bfloat16), (ow.float16, np.float16)])
def test_a_product_rounds_its_operands_and_its_result(dtype, half):
    with ow.autocast(dtype):
        product = ow.asarray(A) @ ow.asarray(B)
    expected = (A.astype(half).astype(np.float64) @ B.astype(half).astype(np.float64)).astype(half)
    np.testing.assert_array_equal(np.asarray(product), expected, strict=True)


def test_the_policies():
    x, nn = ow.asarray(A), ow.nn
    h, wide, labels = x.astype(ow.bfloat16), x.astype(ow.float64), ow.arange(8)
    with ow.autocast("cpu"):
        results = {
            ow.bfloat16: [
                nn.linear(x, x, bias=x[0]),
                nn.conv1d(x[None], x[..., None], x[0]),
                nn.scaled_dot_product_attention(x, h, x),
                ow.einsum("ij,jk", x, x),
                nn.relu(h + h),
                h.clone().exp_(),
            ],
            ow.float32: [
                nn.softmax(h, -1),
                nn.layer_norm(h, (8,), x[0]),
                nn.cross_entropy(h, labels),
                nn.mse_loss(h, x),
                ow.ops.aten.addcmul(h, h, x),
                h.sum(),
                h**2,
                x + h,
            ],
            ow.float64: [wide @ wide, wide.exp()],
            ow.int64: [labels @ labels],
        }
    for dtype, tensors in results.items():
        assert [it.dtype for it in tensors] == [dtype] * len(tensors)


def test_blocks_nest_and_name_devices():
    x = ow.asarray(A)

    def dtype():
        return (x @ x).dtype

    with ow.autocast(dtype=ow.float16):
        assert ow.autocast(enabled=False)(dtype)() is ow.float32
        assert ow.autocast("cpu", enabled=False)(dtype)() is ow.float32
        assert ow.autocast("cuda", enabled=False)(dtype)() is ow.float16
        assert ow.autocast("cpu")(dtype)() is ow.bfloat16
        assert dtype() is ow.float16
    assert ow.autocast("cuda")(dtype)() is dtype() is ow.float32


def test_jit_keeps_a_recording_for_each_state():
    calls = []
    product = ow.jit(lambda x: calls.append(1) or x @ x)
    for _ in range(2):
        assert product(A).dtype is ow.float32
        for dtype in (ow.bfloat16, ow.float16):
            with ow.autocast(dtype):
                assert product(A).dtype is dtype
    assert len(calls) == 3


def test_the_policies_of_a_library():
    x = ow.asarray(A)
    with ow.Library("cast") as library, ow.autocast():
        inherits = library.define("inherits(Tensor x) -> Tensor", composite=lambda x: x @ x)
        exact = library.define("exact(Tensor x) -> Tensor", composite=lambda x: x @ x, autocast="none")
        rounded = library.define("rounded(Tensor x) -> Tensor", composite=lambda x: x + x, autocast="half")
        assert [op(x).dtype for op in (inherits, exact, rounded)] == [ow.bfloat16, ow.float32, ow.bfloat16]
        with pytest.raises(ValueError, match="unknown autocast policy 'low'"):
            library.define("wrong(Tensor x) -> Tensor", composite=abs, autocast="low")


def test_errors():
    with pytest.raises(ValueError, match="bfloat16 or float16, not float64"):
        ow.autocast(ow.float64)
    with pytest.raises(ValueError, match="abacus"):
        ow.autocast("abacus")
