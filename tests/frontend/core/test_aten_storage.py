"""What the generic operator checks cannot see of ATen's overloads: storage, strides, and large fused kernels."""

import numpy as np
import pytest
from frontend.checks import assert_same, counted, stored

import opweave as ow

aten = ow.ops.aten
A = np.arange(24, dtype=np.float32).reshape(4, 6)
FOLDS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


def test_as_strided_sees_and_writes_the_storage_behind_a_view(each_path):
    x = ow.asarray(A)
    corner = x[1:, 2:3]
    assert_same(aten.as_strided(corner, [2, 2], [1, 6]), A[1:3, 2:4].T)
    aten.as_strided(corner, [2], [1], 0)[...] = -1
    assert x[0, :3].tolist() == [-1, -1, 2]


def test_a_recording_that_read_an_offset_serves_only_that_offset():
    window = ow.jit(lambda x: aten.as_strided(x, [2], [3]) + aten.sym_storage_offset(x))
    x = ow.asarray(A.ravel())
    for start in (2, 5, 2, 7):
        assert window(x[start : start + 4]).tolist() == [2 * start, 2 * start + 3]


def test_a_diagonal_is_written_through(each_path):
    x, expected = ow.asarray(A), A.copy()
    aten.diagonal.default(x[:, 1:], 1, 1, 0)[...] += 100
    expected[[1, 2, 3], [1, 2, 3]] += 100
    assert_same(x, expected)


def test_views_share_the_storage_of_a_resized_tensor():
    x = ow.asarray(A) + 0
    row, before = x[1], x * 1
    assert aten.resize_(x, [2, 4]) is x
    assert_same(x, A.ravel()[:8].reshape(2, 4))
    aten.resize_(row, [20])
    row[0] = -1
    assert row.tolist() == [-1, *range(7, 24), 0, 0] and x[1, 2].item() == -1
    assert_same(before, A)
    with pytest.raises(ValueError, match="shared"):
        aten.resize_(ow.asarray(A.copy(), copy=False), [2])
    with pytest.raises(RuntimeError, match="inside jit"):
        ow.jit(lambda y: aten.resize_(y, [2]))(before)


STRIDED_CALLS = {
    "clone": lambda ops, x, last: ops.clone.default(x, memory_format=last),
    "copy": lambda ops, x, last: ops.copy.default(x, x[0]),
    "full_like": lambda ops, x, last: ops.full_like.default(x, 2),
    "empty_strided": lambda ops, x, last: ops.empty_strided.default([2, 3], [1, 5]),
    "flip": lambda ops, x, last: ops.flip.default(x, [1]),
    "scatter": lambda ops, x, last: ops.scatter.value(x, 0, ops.argmax.default(x, 0, True), 1),
    "index_put": lambda ops, x, last: ops.index_put.default(x, [x > 3], x[0, 0, 0, 0]),
    "select_scatter": lambda ops, x, last: ops.select_scatter.default(x, x[0], 0, 1),
    "masked_scatter": lambda ops, x, last: ops.masked_scatter.default(x, x > 3, x),
    "masked_fill": lambda ops, x, last: ops.masked_fill.Scalar(x, x > 3, 1),
    "nonzero": lambda ops, x, last: ops.nonzero.default(x),
    "tril": lambda ops, x, last: ops.tril.default(x),
    "addcmul": lambda ops, x, last: ops.addcmul.default(x, x, x),
    "lerp": lambda ops, x, last: ops.lerp.Scalar(x, x, 0.5),
}


@pytest.mark.parametrize("name", STRIDED_CALLS)
def test_results_have_torchs_strides(name):
    torch = pytest.importorskip("torch")
    array, make = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5), STRIDED_CALLS[name]
    expected = make(torch.ops.aten, torch.tensor(array).permute(2, 0, 3, 1), torch.channels_last)
    assert make(aten, ow.asarray(array).permute(2, 0, 3, 1), "channels_last").stride() == expected.stride()


@pytest.mark.parametrize("reduce", FOLDS)
@pytest.mark.parametrize("whole_rows", [False, True])
def test_a_large_scatter_folds_in_order(reduce, whole_rows):
    rng = np.random.default_rng(0)
    base, source = (rng.uniform(0.5, 1.5, (rows, 131)).astype(np.float32) for rows in (50, 1200))
    source[7, 3] = np.nan
    index = rng.integers(0, 50, (1200, 1 if whole_rows else 131))
    result = aten.scatter_reduce.two(stored(base), 0, stored(index).expand(1200, 131), -stored(source), reduce)
    FOLDS[reduce].at(base, (index, np.arange(131)), -source)
    assert_same(result, base)


@pytest.mark.parametrize(("include_self", "expected"), [(True, [2, 5, -3]), (False, [3, 5, -4])])
def test_the_mean_of_scattered_integers_is_floored(each_path, include_self, expected):
    x, index, source = map(ow.asarray, ([1, 5, 0], [0, 0, 2, 2], [2, 5, -3, -4]))
    assert aten.scatter_reduce.two(x, 0, index, source, "mean", include_self=include_self).tolist() == expected


def test_a_gather_reads_a_transposed_source_in_place_and_fuses():
    rng = np.random.default_rng(1)
    array, index = rng.random((700, 300), np.float32), rng.integers(0, 700, (300, 500))
    x, chosen = stored(array), stored(index)
    with counted() as growth:
        assert_same(aten.gather(x.T, 1, chosen) * 2 + 1, np.take_along_axis(array.T, index, 1) * 2 + 1)
    with ow.context(fuse="always"), counted() as checking:
        ow.evaluate(ow.ops.opweave.label_fault(chosen, [700]))
    assert growth["kernels_launched"] == checking["kernels_launched"] + 1


def test_only_atens_cat_passes_over_an_empty_vector(each_path):
    pieces = [ow.zeros(0), ow.asarray(A), ow.asarray(A)]
    assert_same(aten.cat.default(pieces, -1), np.concatenate([A, A], -1))
    with pytest.raises(ValueError, match="must match"):
        ow.concat(pieces, axis=-1)
