"""Indexing by arrays and masks, scans and matrix products, against NumPy."""

import numpy as np
import pytest

import opweave as ow
from opweave import plugins


def random_key(rng, shape):
    """Arrays whose shapes broadcast, or one mask, among slices, integers and None."""
    key, axis = [], 0
    common = tuple(rng.integers(1, 4, rng.integers(0, 3)))
    uses_mask = rng.random() < 0.3
    while axis < len(shape) and (not key or rng.random() < 0.85):
        kind, size = rng.integers(6), shape[axis]
        if kind == 0:
            key.append(None)
            continue
        if kind == 1:
            key.append(int(rng.integers(-size, size)))
        elif kind == 2:
            key.append(slice(int(rng.integers(size)), None, int(rng.choice([1, 2, -1]))))
        elif not uses_mask:
            key.append(rng.integers(-size, size, common[rng.integers(len(common) + 1) :]))
        elif not any(isinstance(entry, np.ndarray) for entry in key):
            key.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.5)
            axis += key[-1].ndim - 1
        else:
            key.append(slice(None))
        axis += 1
    return tuple(key)


def on_device(key):
    return tuple(ow.asarray(entry) if isinstance(entry, np.ndarray) else entry for entry in key)


@pytest.mark.parametrize("seed", range(24))
def test_random_indexes_read_and_write_as_numpys(each_path, seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(2, 6, rng.integers(0, 3)), rng.choice([3, 37]))
    array = rng.integers(-99, 99, shape).astype(rng.choice(["int8", "float32", "int64"]))
    base = ow.asarray(array)
    x, expected = (base.T[::-1], array.T[::-1]) if seed % 3 == 0 else (base, array)
    key = random_key(rng, expected.shape)
    ours = on_device(key) if seed % 4 else key
    np.testing.assert_array_equal(x[ours] + 1, expected[key] + 1, strict=True)
    values = 7 if seed % 5 == 0 else rng.integers(-99, 99, expected[key].shape)
    x[ours] = expected[key] = values
    np.testing.assert_array_equal(base, array)


@pytest.mark.parametrize(
    "key",
    [True, False, (..., [1, 0]), ([0, 1], ..., [1, 2]), (0, slice(None), [1, 2]), [], ([[0], [1]], [0, 2]), (1, True)],
    ids=str,
)
def test_numpys_corner_cases(key):
    array = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(ow.asarray(array)[key], array[key], strict=True)


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_large_gather_fuses_with_what_surrounds_it(symbolic):
    rng = np.random.default_rng(0)
    table, ids = rng.standard_normal((1000, 131), "float32"), rng.integers(-1000, 1000, 3001)
    with ow.context(deterministic=symbolic):
        rows = ow.asarray(table)[ow.asarray(ids)] * 2 + 1
        before = ow.stats()["bytes_in_use"]
        np.testing.assert_array_equal(rows, table[ids] * 2 + 1)
        assert ow.stats()["bytes_in_use"] - before < 1.2 * table[ids].nbytes
        flat = ow.asarray(table[:, 0].copy())[ow.asarray(np.tile(ids, 50))]
        np.testing.assert_array_equal(flat, table[np.tile(ids, 50), 0])


def test_repeated_indexes_add_up_or_the_last_wins(in_order):
    rng = np.random.default_rng(0)
    ids, rows = rng.integers(0, 9, 500), rng.standard_normal((500, 70), "float32")
    for values in (rows, rows[:, 0]):
        added, assigned = np.zeros((9, *values.shape[1:]), "float32"), np.zeros((9, *values.shape[1:]), "float32")
        x, y = ow.asarray(added), ow.asarray(assigned)
        np.add.at(added, ids, values)
        assigned[ids] = values
        y[ow.asarray(ids)] = values
        np.testing.assert_array_equal(x.index_put_([ow.asarray(ids)], values, accumulate=True), added)
        np.testing.assert_array_equal(y, assigned)
    same = ow.broadcast_to(ow.asarray(1), (40,))
    assert ow.zeros(3).index_put_([same], 1.0, accumulate=True).tolist() == [0, 40, 0]


def test_a_scatter_reads_the_values_from_before_it(each_path):
    array = np.arange(40_000)
    order = np.random.default_rng(0).permutation(40_000)
    x = ow.asarray(array)
    x[ow.asarray(order)] = x * 2
    array[order] = array * 2
    np.testing.assert_array_equal(x, array)


def test_a_scatter_costs_its_elements():
    x, ids = ow.zeros(5_000_000), ow.asarray([3, 4_000_000])
    ow.evaluate(x)
    address = np.asarray(x).ctypes.data
    x[ids] = 5
    assert float(x[3] + x[4_000_000]) == 10
    assert np.asarray(x).ctypes.data == address


def test_assigning_one_value_through_a_mask_evaluates_nothing():
    x = ow.asarray([[1.0, -2.0], [-3.0, 4.0]])
    before = ow.stats()["kernels_launched"]
    x[x < 0] = 0
    x[x[:, 0] > 0] = 9
    assert ow.stats()["kernels_launched"] == before
    assert x.tolist() == [[9, 9], [0, 4]]


@pytest.mark.parametrize("bad", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range_spoils_only_what_depends_on_it(each_path, bad):
    x, ids = ow.arange(5.0), ow.asarray([0, bad])
    fine, taken = x * 2, x[ids]
    later = taken + 1
    message = f"index {bad} is out of range for an axis of size 5, at .*test_array_indexing.py:"
    with pytest.raises(IndexError, match=message):
        ow.evaluate(fine, later)
    for spoiled in (taken, later, later * 2):
        with pytest.raises(IndexError, match=message):
            spoiled.tolist()
    assert fine.tolist() == [0, 2, 4, 6, 8]
    x[ids] = 1
    with pytest.raises(IndexError):
        x.tolist()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ([0, 3], "index 3 is out of range"),
        ([0.5], "only integers"),
        ([True], "mask of shape"),
        (([0, 1], [0, 1, 1]), "broadcast"),
    ],
)
def test_a_bad_index_on_the_host_raises_at_the_call(key, message):
    with pytest.raises(IndexError, match=message):
        ow.ones((3, 2))[key]


def test_jit_gathers_from_each_calls_own_view():
    array = np.arange(20.0).reshape(4, 5)
    x = ow.asarray(array)

    @ow.jit
    def swap(row, ids):
        row[ids] = row[ids[::-1]]

    for number in range(3):
        swap(x[number], ow.asarray([0, number + 1]))
        array[number, [0, number + 1]] = array[number, [number + 1, 0]]
    np.testing.assert_array_equal(x, array)
    with pytest.raises(IndexError, match="index 7"):
        swap(x[0], ow.asarray([0, 7]))
    np.testing.assert_array_equal(x, array)


def test_take_and_nonzero(each_path):
    array = np.random.default_rng(0).integers(-2, 3, (4, 5, 6))
    x, order = ow.asarray(array), np.argsort(array, axis=1)
    np.testing.assert_array_equal(ow.take(x, ow.asarray([2, -1]), axis=1), np.take(array, [2, -1], axis=1))
    np.testing.assert_array_equal(ow.take_along_axis(x, ow.asarray(order), axis=1), np.sort(array, axis=1))
    np.testing.assert_array_equal(ow.stack(ow.nonzero(x)), np.nonzero(array))
    assert ow.nonzero(ow.zeros((0, 2)))[1].shape == (0,)


@pytest.mark.parametrize(
    ("shape", "axis"), [((300,), 0), ((70, 45), 0), ((70, 45), 1), ((3, 9, 3), 1), ((0, 4), 1), ((1, 4), 0)]
)
def test_scans_give_numpys_bits(each_path, shape, axis):
    array = np.random.default_rng(0).uniform(0.5, 1.5, shape).astype("float32")
    x = ow.asarray(array)
    np.testing.assert_array_equal(ow.cumulative_sum(x * 2, axis=axis), np.cumsum(array * 2, axis), strict=True)
    expected = np.cumulative_prod(array, axis=axis, include_initial=True)
    np.testing.assert_array_equal(ow.cumulative_prod(x, axis=axis, include_initial=True), expected, strict=True)
    np.testing.assert_array_equal((x > 1).cumsum(axis), np.cumsum(array > 1, axis), strict=True)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("fast_math", [False, True])
def test_a_large_scan_in_place_of_its_input(axis, fast_math):
    array = np.random.default_rng(0).integers(0, 9, (700, 600)).astype("float64")
    with ow.context(fast_math=fast_math):
        result = ow.cumulative_sum(ow.asarray(array), axis=axis)
    np.testing.assert_array_equal(result, np.cumsum(array, axis))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((70, 33), (33, 130)),
        ((2, 1, 3, 9), (4, 9, 2)),
        ((9,), (2, 9, 17)),
        ((2, 20, 9), (9,)),
        ((3, 0), (0, 2)),
        ((4, 1), (1, 4)),
    ],
)
def test_matrix_products(each_path, left, right):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, left).astype("float32"), rng.integers(-9, 9, right).astype("float32")
    np.testing.assert_array_equal(ow.asarray(a) @ ow.asarray(b) + 1, a @ b + 1, strict=True)
    np.testing.assert_array_equal(ow.matmul(ow.asarray(a > 0), ow.asarray(b > 5)), (a > 0) @ (b > 5), strict=True)


def test_a_matrix_product_stores_none_of_its_terms():
    array = np.random.default_rng(0).integers(-9, 9, (600, 600)).astype("float32")
    x, before = ow.asarray(array), ow.stats()["bytes_allocated"]
    np.testing.assert_array_equal(x.T @ x, array.T @ array)
    assert ow.stats()["bytes_allocated"] - before < 2 * array.nbytes
    with pytest.raises(ValueError, match=r"matmul: the shapes \(600, 600\) and \(3, 600\)"):
        x @ x[:3]


def test_no_pass_changes_a_gather_a_scatter_or_a_scan():
    array, ids = np.random.default_rng(0).standard_normal((9, 21)), np.array([3, -1, 3, 0])
    with plugins.checking(), ow.context(fuse="always"):
        x = ow.asarray(array)
        x[ow.asarray(ids)] = ow.exp(x[:, ow.asarray(np.arange(21)[::-1].copy())][:4]).cumsum(0).cumsum(1)
    array[ids] = np.exp(array[:4, ::-1]).cumsum(0).cumsum(1)
    np.testing.assert_allclose(x, array, rtol=1e-13)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0)])
def test_an_empty_mask_fits_any_axis(shape):
    array, mask = np.ones((2, 3)), np.zeros(shape, bool)
    for key in (mask, ow.asarray(mask)):
        x = ow.asarray(array)
        assert x[key].shape == array[mask].shape
        x[key] = 5
        assert x.tolist() == array.tolist()
