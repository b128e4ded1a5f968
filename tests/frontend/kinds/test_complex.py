"""Complex tensors: dtypes, views and writes, reductions, fusion, and the ways in and out."""

import copy
import pickle

import numpy as np
import pytest
from frontend.checks import assert_same, counted, stored

import opweave as ow
from opweave.frontend.core.dispatcher import redispatch
from opweave.frontend.core.keys import Key, only
from opweave.tools.observing import on_first_run

# Small integers, so that sums and products are exact in any order.
Z = np.random.default_rng(0).integers(-2, 3, (3, 7, 2)).astype(np.float64).view(np.complex128)[..., 0]
aten = ow.ops.aten


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, z: (z * xp.conj(z[::-1]) - 2j) * xp.real(z) + xp.imag(xp.conj(z)),
        lambda xp, z: xp.where(z == z[1], 1j, -z)[None, ::-2, -1],
        lambda xp, z: xp.concat([xp.conj(z).T, xp.real(z).T], axis=-1).reshape(2, -1),
        lambda xp, z: xp.roll(xp.tile(xp.tril(z), (2, 1)), 2, axis=-1),
        lambda xp, z: xp.conj(z)[[2, 0], 1:][..., [1, 1]] + z[xp.real(z) > 0][0],
        lambda xp, z: xp.sum(z, axis=-1, keepdims=True) + xp.mean(z[:2], axis=0) + xp.cumulative_sum(z, axis=1),
        lambda xp, z: xp.prod(z + 3, axis=1)[:, None] + xp.prod(z[:0], axis=0) + xp.prod(z[:2, :3] + 3),
        lambda xp, z: xp.cumulative_prod(z + 3, axis=1, include_initial=True),
        lambda xp, z: z @ xp.conj(z).T + xp.real(z) @ z[0] + z[1] @ xp.imag(z).T,
        lambda xp, z: xp.stack([xp.any(z, axis=0), xp.all(z, axis=0), xp.logical_and(z[0], z[1]), z[2].astype(bool)]),
        lambda xp, z: xp.linspace(1j, 3 - 5j, 7, dtype=z.dtype).round() + xp.eye(3, 7, dtype=z.dtype),
        lambda xp, z: xp.diff(z, axis=0) + xp.take(z, xp.asarray([2, 1]), axis=0) + xp.full_like(z[0], 1 - 1j),
    ],
)
def test_programs(program):
    assert_same(program(ow, ow.asarray(Z)), program(np, Z))


def test_a_view_that_moves_the_last_axis():
    diagonal = ow.jit(lambda z: aten.diagonal(z, 1))
    z = ow.asarray(Z).conj()
    for start in (0, 2):
        assert_same(diagonal(z[::-1, start : start + 4]), Z.conj()[::-1, start : start + 4].diagonal(1))


def test_convolution():
    result = aten.convolution(Z[None, :1], Z[None, 1:2, :3], None, [1], [0], [1], False, [0], 1)
    np.testing.assert_array_equal(result[0, 0], np.convolve(Z[0], Z[1, 2::-1], "valid"))


def test_variance_is_real():
    np.testing.assert_allclose(np.asarray(ow.std(Z, axis=0, correction=1)), Z.std(0, ddof=1), strict=True)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("float64", 1), ("complex64", 1), "complex128"),
        (("float32", 1), ("complex128", 0), "complex64"),
        (("complex64", 1), ("float64", 0), "complex64"),
        (("int64", 1), ("complex128", 0), "complex128"),
        (("int64", 1), 1j, "complex64"),
        (("float64", 0), 1j, "complex128"),
        (("complex64", 0), 1.0, "complex64"),
    ],
)
def test_promotion_is_pytorchs(first, second, expected):
    operands = (ow.ones((1,) * it[1], dtype=it[0]) if type(it) is tuple else it for it in (first, second))
    assert aten.mul.Tensor(*operands).dtype.name == expected


def test_dtype_functions():
    assert (ow.ones(2, dtype=ow.complex64) * ow.asarray(1.0, dtype=ow.float64)).dtype is ow.complex128
    assert ow.result_type(ow.bfloat16, 1j) is ow.asarray([1, 2j]).dtype is ow.full((), 1j).dtype is ow.complex64
    assert ow.asarray([ow.asarray(0.1, dtype=ow.float64), 0.1j]).tolist() == [0.1, 0.1j]
    assert ow.finfo(ow.complex128) == ow.finfo(ow.float64) and ow.isdtype(ow.complex64, "complex floating")
    assert ow.can_cast(ow.float32, ow.complex64) and not ow.can_cast(ow.float64, ow.complex64)
    assert ow.__array_namespace_info__().default_dtypes()["complex floating"] is ow.complex64


def test_writes(each_path):
    def program(xp, z):
        z[0] = 1j
        z[:, 1] *= z[:, 2]
        z.imag[2] = 7
        z.real = z.imag - z.real
        z[[0, 1], [2, 3]] = [5j, 2]
        z[z.real > 8] = -1j
        xp.add(z[1], z[2, ::-1], out=z[2])
        return z

    assert_same(program(ow, ow.asarray(Z)), program(np, Z.copy()))


def test_views_see_writes_and_cost_nothing():
    z = ow.asarray(Z) * 1
    with counted() as growth:
        conjugate, pairs = ow.conj(z), aten.view_as_real(z)
        views = conjugate, conjugate.imag, z.real, aten.view_as_complex(pairs)
    assert growth["kernels_launched"] == 0
    before = z + 0
    conjugate[0] = 1 + 2j
    conjugate.imag[1] = 3
    conjugate.imag[[2], [0]] = 4
    pairs[2, :, 0] += 1
    expected = Z + np.array([[0], [0], [1]])
    expected[0], expected.imag[1], expected.imag[2, 0] = 1 - 2j, -3, -4
    for view, array in zip((before, *views), (Z, expected.conj(), -expected.imag, expected.real, expected)):
        np.testing.assert_array_equal(view, array)


def test_a_chain_is_one_kernel_that_computes_each_part_once():
    array = np.resize(Z, 300_000).astype(np.complex64)
    z, runs = stored(array), []
    with counted() as growth, on_first_run(runs.append):
        result = ow.exp(z * z.conj() * 0.1j + z) * z - 1
        ow.evaluate(result)
    np.testing.assert_allclose(result, np.exp(array * array.conj() * 0.1j + array) * array - 1, atol=1e-5)
    names = [op.name for op in runs[0].module().walk()]
    assert growth["kernels_launched"] == names.count("opweave.pair") == names.count("aten.exp") == 1
    assert growth["bytes_in_use"] < 1.5 * array.nbytes


def test_other_keys_see_complex_operators():
    seen = []
    key = Key("spy", 0, lambda op, arguments: seen.append(op.name) or redispatch(key, op, arguments))
    z = ow.asarray(Z)
    with only((key,)):
        ow.exp(z * 2j)
    assert seen == ["aten.mul.Tensor", "aten.exp"]


def test_jit():
    @ow.jit
    def step(z, w, scale, shift):
        z += w.conj() * scale + shift
        return (z * z)[1:].conj(), z.imag

    z, expected = ow.asarray(Z), Z.copy()
    for scale, shift in ((2.0, 1j), (3.0, 1j), (3.0, 2j)):
        squares, im = step(z, Z[0], scale, shift)
        expected += Z[0].conj() * scale + shift
        assert_same(squares, (expected * expected)[1:].conj())
        assert_same(im, expected.imag)


def test_memory_is_shared_both_ways():
    array = Z.copy()
    for z in (ow.asarray(array.T[::2], copy=False), ow.from_dlpack(array.T[::2])):
        z += 1j
        array[0] = 5
        assert_same(z, array.T[::2])
    z = ow.asarray(Z)
    lent = np.from_dlpack(z[1])
    z *= 1j
    np.testing.assert_array_equal(lent, Z[1] * 1j)
    np.testing.assert_array_equal(np.from_dlpack(z.conj()), (Z * 1j).conj())
    np.testing.assert_array_equal(np.from_dlpack(z.conj().imag), -Z.real)


def test_python_and_numpy_protocols():
    z = ow.conj(ow.asarray(Z))
    for twin in (pickle.loads(pickle.dumps(z)), copy.deepcopy(z), np.conj(ow.asarray(Z)), np.real(z) + 1j * np.imag(z)):
        assert type(twin) is ow.Tensor
        np.testing.assert_array_equal(twin, Z.conj())
    assert complex(z[0, 0]) == Z[0, 0].conj() and repr(ow.asarray([1 - 2j])) == "Tensor([1.-2.j], dtype=complex64)"
    np.testing.assert_array_equal(np.maximum(z, 0), np.maximum(Z.conj(), 0))


def test_meta():
    z = ow.exp(ow.ones((1 << 20, 1 << 10), dtype=ow.complex64, device="meta") * 1j)
    assert ((z.mT.conj() @ z).shape, abs(z).dtype, z.device) == ((1 << 10, 1 << 10), ow.float32, "meta")


def test_export_takes_complex_numbers_inside_a_function(tmp_path):
    ow.export(lambda x: abs(ow.exp(1j * x) + Z), Z.real).save(path := tmp_path / "f.ow")
    np.testing.assert_allclose(ow.load(path)(Z.imag), abs(np.exp(1j * Z.imag) + Z))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda z: z < 1, TypeError, "aten.lt.Tensor: not defined for complex128"),
        (lambda z: z.max(), TypeError, "aten.amax: not defined for complex128"),
        (lambda z: ow.sort(z), TypeError, "not defined for complex128"),
        (lambda z: z.real % 1j, TypeError, "remainder.*not defined for complex numbers"),
        (lambda z: z.astype(ow.float64), TypeError, "lose the imaginary part"),
        (lambda z: z.real.__setitem__(0, 1j), TypeError, "lose the imaginary part"),
        (lambda z: z.real.mul_(z), TypeError, "cannot be stored in place"),
        (lambda z: ow.asarray(Z, dtype=ow.float32), TypeError, "lose the imaginary part"),
        (lambda z: z + z.T, ValueError, r"add.*\(3, 7\) and \(7, 3\)"),
        (lambda z: z.sum(2), IndexError, "2 dimensions"),
        (lambda z: aten.select.int(z, 2, 0), IndexError, "2 dimensions"),
        (lambda z: z[z], IndexError, "complex128"),
        (lambda z: z.conj().__dlpack__(copy=False), BufferError, "conjugate view"),
        (lambda z: ow.export(abs, z), ValueError, "complex.*view_as_real"),
        (lambda z: ow.export(lambda x: x * 1j, z.real), ValueError, "complex.*view_as_real"),
        (lambda z: ow.export(lambda x: ow.fft.rfft(x).real, z.real), ValueError, "_fft_r2c.*complex"),
    ],
)
def test_errors(function, error, message):
    with pytest.raises(error, match=message):
        function(ow.asarray(Z))


def test_a_small_broadcast_can_be_read():
    array = np.array([1 + 2j, 3j], "complex64")
    assert np.array_equal(ow.broadcast_to(ow.asarray(array), (3, 2)), np.broadcast_to(array, (3, 2)))
