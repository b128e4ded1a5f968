"""The functions that are composed of other operators, against NumPy."""

import numpy as np
import pytest
from frontend.checks import FLOATS, assert_same, counted, special_values, stored

import opweave as ow


def numbers(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


def check(name, *args, **kwargs):
    tensors = [ow.asarray(it) if isinstance(it, np.ndarray) else it for it in args]
    actual, expected = getattr(ow, name)(*tensors, **kwargs), getattr(np, name)(*args, **kwargs)
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), f"{name} {args} {kwargs}", strict=True)


@pytest.mark.parametrize("shape", [(3, 4), (1, 1), (0, 3), (3, 0)])
def test_each_function_on_ordinary_single_and_empty_shapes(shape):
    x = numbers(*shape)
    for name in ("real", "imag", "conj", "diff"):
        check(name, x)
    check("diff", x, 2, axis=0)
    check("diff", x, prepend=np.float32(1), append=x)
    check("diff", x > 0, 9)
    for repetitions in ((), (2,), (2, 0), (2, 1, 3)):
        check("tile", x, repetitions)
    for axis in (None, 0, -1):
        check("repeat", x, 2, axis=axis)
        check("count_nonzero", x, axis=axis, keepdims=True)
    check("repeat", x, np.arange(shape[1]), axis=1)
    check("vecdot", x, x[:1] if shape[0] else x)
    check("vecdot", x, x, axis=-2)
    for axes in (0, 2, ([0], [0]), ([1, 0], [-1, 0])):
        check("tensordot", x, x, axes=axes)
    check("isin", x, x[:1])
    check("isin", x, 3, invert=True)
    check("isin", 3, x)
    check("pad", x, ((1, 0), (2, 3)), constant_values=((5, 6), (7, 8)))


def test_every_path_agrees(each_path):
    x = numbers(3, 4)
    check("repeat", x, [2, 0, 3], axis=0)
    check("tile", x, (2, 1, 3))
    check("pad", x, (1, 2), "reflect")
    check("einsum", "ii,ij->j", x[:, :3], x)
    for side in ("left", "right"):
        check("searchsorted", np.sort(special_values("float32")), special_values("float32"), side=side)


def test_sizes_that_change_between_calls():
    with ow.context(fuse="always"):
        for rows, count in ((3, 2), (5, 3), (7, 7)):
            check("tile", numbers(rows, rows + 1), (count, 2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_nextafter_has_numpys_bits(dtype, each_path):
    x = special_values(dtype)
    with np.errstate(all="ignore"):
        assert_same(ow.nextafter(ow.asarray(x[:, None]), ow.asarray(x)), np.nextafter(x[:, None], x))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_each_length(side):
    for length in range(10):
        x = numbers(length)
        check("searchsorted", np.sort(x), np.arange(-5, 5, dtype=np.float32).reshape(2, 5), side=side)
        check("searchsorted", x, 1, side=side, sorter=np.argsort(x))
    assert int(ow.searchsorted(ow.arange(9)[::-2][::-1], 4.5, side=side)) == 3
    assert int(ow.searchsorted(ow.arange(9, dtype=ow.uint8), 300, side=side)) == 9


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_with_borders_narrower_and_wider_than_the_tensor(mode):
    for shape in ((1,), (2,), (4,), (2, 3)):
        for width in (0, 1, (0, 2), (11, 1), [(2, 13)]):
            check("pad", np.arange(np.prod(shape)).reshape(shape), width, mode)
    assert_same(ow.pad(ow.asarray(numbers(2, 3)), {-1: (1, 2)}, mode), np.pad(numbers(2, 3), [(0, 0), (1, 2)], mode))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("ii", [(0, 0)]),
        ("ijii->ji", [(3, 2, 3, 3)]),
        ("i,j", [(2,), (3,)]),
        (",i->", [(), (3,)]),
        ("...ij, ...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("i...i->...", [(3, 2, 3)]),
        ("ij,jk->ki", [(2, 1), (3, 4)]),
        ("ij,jk->ik", [(2, 0), (0, 4)]),
        ("bij,bjk,kl,b->lb", [(2, 3, 4), (2, 4, 5), (5, 1), (2,)]),
    ],
)
def test_einsum(subscripts, shapes):
    check("einsum", subscripts, *(numbers(*shape) for shape in shapes))


@pytest.mark.parametrize("dtype", ["bool", "int8"])
def test_contractions_keep_their_dtype(dtype):
    x = numbers(2, 3).astype(dtype)
    check("einsum", "ij,kj->k", x, x)
    check("vecdot", x, x)


def test_logsumexp(each_path):
    x = np.array([[1, 2, 3], [1000, 1000, -np.inf], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1]])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(ow.logsumexp(ow.asarray(x), axis=1), np.logaddexp.reduce(x, 1), rtol=1e-14)
    assert_same(ow.logsumexp(ow.ones((2, 0)), axis=1, keepdims=True), np.full((2, 1), -np.inf, np.float32))
    assert_same(ow.logsumexp(ow.asarray(3)), np.float32(3))


def test_results_are_copies():
    x = ow.zeros((2, 2))
    for result in (ow.tile(x, (1,)), ow.repeat(x, 1), ow.pad(x, 0), ow.conj(x), ow.einsum("ij", x)):
        result += 1
    assert not x.any()


def test_nothing_runs_until_it_is_read():
    x = stored(numbers(4))
    with counted() as growth:
        results = [ow.repeat(x, [1, 2, 0, 1]), ow.searchsorted(x, x), ow.isin(x, x), ow.pad(x, 9, "wrap")]
    assert growth["kernels_launched"] == 0
    assert [it.size for it in results] == [4, 4, 4, 22]


def test_namespace_info_follows_the_settings():
    info = ow.__array_namespace_info__()
    assert info.capabilities() == {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}
    assert info.dtypes(kind=("bool", "real floating")) == {name: getattr(ow, name) for name in ("bool", *FLOATS)}
    assert info.default_device() == "cpu" and "reference" in info.devices()
    with ow.context(default_dtype=ow.float64):
        assert info.default_dtypes()["real floating"] is ow.float64
    with pytest.raises(ValueError, match="abacus"):
        info.dtypes(device="abacus")


@pytest.mark.parametrize(
    ("bad_call", "message"),
    [
        (lambda x: ow.diff(x, -1), "diff: n cannot be negative"),
        (lambda x: ow.tile(x, (-1,)), "tile: .*cannot repeat -1"),
        (lambda x: ow.repeat(x, ow.asarray([1, -2]), axis=0), "repeat: cannot repeat -2"),
        (lambda x: ow.repeat(x, [1, 2]), "repeat: there are 2 counts"),
        (lambda x: ow.repeat(x, 1.5), "repeat: expected an integer"),
        (lambda x: ow.count_nonzero(x, axis=2), "count_nonzero: .*axis 2"),
        (lambda x: ow.searchsorted(x, 1), "searchsorted: can search only a vector"),
        (lambda x: ow.searchsorted(x[0], 1, side="up"), "searchsorted: side"),
        (lambda x: ow.tensordot(x, x, axes=1), "tensordot: .* differ in size"),
        (lambda x: ow.vecdot(x, x[:, :1]), "vecdot: the vectors have 3 and 1"),
        (lambda x: ow.pad(x, -1), "pad: a width cannot be negative"),
        (lambda x: ow.pad(x, (1, 2, 3)), "pad: pad_width has 3 entries"),
        (lambda x: ow.pad(x, 1, "median"), "pad: mode must be"),
        (lambda x: ow.pad(x[:0], 1, "edge"), "pad: axis 0 is empty"),
        (lambda x: ow.einsum("i", x), "einsum: .* do not fit"),
        (lambda x: ow.einsum("ii", x), "einsum: .* differ in size"),
        (lambda x: ow.einsum("ij,jk", x, x), "einsum: the sizes 3 and 2 of 'j'"),
        (lambda x: ow.einsum("ij->k", x), "einsum: the output's subscript 'k'"),
        (lambda x: ow.einsum("...j->j", x), "einsum: the output 'j' needs"),
        (lambda x: ow.einsum("i.j", x), "einsum: .* must be letters"),
    ],
)
def test_errors_name_the_function(bad_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bad_call(ow.ones((2, 3)))
