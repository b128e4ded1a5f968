"""What the generic check of each operator against a loop cannot see."""

import dataclasses

import numpy as np
import pytest

import opweave as ow
from opweave.opset.entries import OpsetError, operator_from

aten = ow.ops.aten


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def looped(f, *arrays, axis=0):
    examples = zip(*(np.moveaxis(array, axis, 0) for array in arrays))
    return np.stack([np.asarray(f(*map(ow.asarray, example))) for example in examples])


def assert_like_a_loop(f, *arrays, axis=0):
    found, expected = np.asarray(ow.vmap(f, axis)(*map(ow.asarray, arrays))), looped(f, *arrays, axis=axis)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, strict=True)


def test_an_indexed_add_mapped_on_a_late_axis(each_path):
    def f(x):
        return x.clone().index_put_((ow.asarray([0, 1, 1]), ow.asarray([2, 0, 0])), x[0], accumulate=True)

    x = normal(2, 3, 4)
    expected = x.copy()
    np.add.at(expected, ([0, 1, 1], [2, 0, 0]), x[0])
    np.testing.assert_allclose(ow.vmap(f, 2, 2)(ow.asarray(x)), expected, rtol=1e-6)


def test_a_large_batch_fuses_into_one_kernel():
    x = normal(512, 1000)
    given = ow.asarray(x)
    before = ow.stats()["kernels_launched"]
    found = np.asarray(ow.vmap(lambda row: (row - row.mean()) * row[3])(given))
    assert ow.stats()["kernels_launched"] - before == 1
    np.testing.assert_allclose(found, (x - x.mean(1, keepdims=True)) * x[:, 3:4], atol=1e-5)


def test_axes_follow_containers():
    @dataclasses.dataclass
    class Pair:
        a: object
        b: object

    a, b, c = normal(4, 3), normal(3, 4, seed=1), normal(4, seed=2)

    def f(tree, name, *, scale):
        assert (tree["pair"].a.shape, tree["none"], name) == ((3,), None, "text")
        return {"sum": (tree["pair"].a + tree["pair"].b) * scale, "shared": [ow.ones(2), name], "number": 2}

    in_axes, out_axes = ({"pair": Pair(0, -1), "none": 0}, None), {"sum": 1, "shared": None, "number": 0}
    found = ow.vmap(f, in_axes, out_axes)({"pair": Pair(a, b), "none": None}, "text", scale=c)
    np.testing.assert_allclose(found["sum"], (a.T + b) * c, rtol=1e-6)
    assert (found["shared"][0].tolist(), found["shared"][1], found["number"].tolist()) == ([1, 1], "text", [2] * 4)


def test_nested_maps_write_into_one_new_tensor():
    def f(a, b):
        out = ow.zeros(3)
        out[0], out[2] = a, b
        out[1] = out[0] * out[2]
        return out

    a, b = normal(4), normal(5, seed=1)
    found = ow.vmap(ow.vmap(f, (None, 0)), (0, None))(a, b)
    np.testing.assert_array_equal(found, np.stack(np.broadcast_arrays(a[:, None], np.outer(a, b), b), -1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ow.zeros((2, 3)),
        lambda: ow.asarray(np.ones((2, 3), np.float32)),
        lambda: ow.ones((3, 2)).T * 2,
        lambda: ow.zeros((2, 3), dtype=ow.complex64),
    ],
)
def test_views_of_a_new_tensor_see_a_mapped_write(make):
    def f(x):
        out = make()
        column, before = out.T[1], out + 1
        out[0] += x
        column[1] = x[2]
        out[1, ow.asarray([0, 2])] = x[:2]
        return ow.concat([out.reshape(-1), column, before[0]])

    assert_like_a_loop(f, normal(4, 3))


PROGRAMS = {
    "flat view of a result": lambda x: (x + 1).view(-1),
    "indexes apart": lambda x: x[x.argmax() % 2, :, x[0, 0].argsort()[:2]],
    "indexes inside": lambda x: x[:, x[0].argmax(0), ow.asarray([3, 2, 1, 0])],
    "shared table": lambda x: ow.arange(24.0).reshape(2, 3, 4)[:, x[0].argmax(0)],
    "shared mask": lambda x: x[:, np.array([True, False, True])],
    "put inside": lambda x: x.clone().index_put_((slice(None), x[0].argmax(0), ow.arange(4)), x[1, :2], True),
    "mask and number": lambda x: (x + 0).index_put_((x > 0,), 5.0),
    "aten mask and number": lambda x: aten.index_put(x, [x > 0], ow.asarray(5.0)),
    "rank 0 yields": lambda x: aten.add.Tensor(ow.ones(3, dtype=ow.float16), x[0, 0, 0].astype(ow.float64)),
    "rank 0 divides": lambda x: aten.div.Tensor(ow.ones(3, dtype=ow.int8), x.argmax() + 300),
    "complex": lambda x: (ow.fft.fft(x).conj() * (x + 2j)).imag.sum(0) + abs(ow.fft.rfft(x).mean()),
    "solve vectors": lambda x: ow.linalg.solve(x[0, :, :3] + 9 * ow.eye(3), x[1, :, 0]),
    "einsum": lambda x: ow.einsum("abc,adc->bd", x, x),
    "assembled": lambda x: ow.asarray([x[0, 0, 0], 1.0, x.max()]),
    "padded": lambda x: ow.nn.pad(x, (1, 2), mode="circular"),
    "loss": lambda x: ow.nn.cross_entropy(x[0], x[1].argmax(1)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    assert_like_a_loop(PROGRAMS[name], normal(2, 3, 3, 4), axis=2)
    one = PROGRAMS[name](ow.asarray(normal(2, 3, 4)))
    assert ow.vmap(PROGRAMS[name])(normal(0, 2, 3, 4)).shape == (0, *one.shape)


def test_a_write_reaches_a_mapped_argument():
    x = ow.zeros((2, 3))
    ow.vmap(lambda column, value: column[1:].add_(value), (1, 0))(x, ow.arange(3.0))
    assert x.tolist() == [[0, 0, 0], [0, 1, 2]]


def test_what_is_not_mapped_can_be_read_and_kept():
    kept = []

    def f(x):
        kept.extend((ow.arange(3) * 2, x))
        assert repr(x) == "Tensor(<mapped>, shape=(), dtype=float32)"
        return x * int(kept[0].sum())

    assert ow.vmap(f)(ow.ones(2)).tolist() == [6, 6]
    assert (kept[0] + 1).tolist() == [1, 3, 5]
    with pytest.raises(RuntimeError, match="used outside its function"):
        kept[1] + 1


def test_random_numbers():
    def draw(randomness):
        ow.random.seed(1)
        return np.asarray(ow.vmap(ow.nn.dropout, randomness=randomness)(ow.ones((3, 64))))

    ow.random.seed(1)
    loop = looped(ow.nn.dropout, np.ones((3, 64), np.float32))
    assert len(np.unique(loop, axis=0)) == 3
    np.testing.assert_array_equal(draw("different"), loop)
    np.testing.assert_array_equal(draw("same"), loop[[0, 0, 0]])
    with pytest.raises(RuntimeError, match="draws random numbers"):
        draw("error")
    shared = ow.ones((16, 4))
    attended = ow.vmap(lambda: ow.nn.scaled_dot_product_attention(shared, shared, shared, None, 0.5), axis_size=2)()
    assert not np.array_equal(*attended)
    assert len(set(ow.vmap(lambda: aten.rand([]), axis_size=5)().tolist())) == 5


def test_jit_around_it_is_replayed():
    calls = []

    def f(x, scale):
        calls.append(1)
        out = ow.zeros(2)
        out[1] = x.sum() * scale
        return out

    for g in (ow.jit(ow.vmap(f, (0, None))), ow.vmap(ow.jit(f), (0, None))):
        for scale in (2.0, 3.0):
            assert g(ow.ones((2, 3)), scale).tolist() == [[0, 3 * scale]] * 2
    assert len(calls) == 3


SHARED = ow.zeros(3)


@pytest.mark.parametrize(
    ("f", "error", "text"),
    [
        (lambda x: x if x[0] > 0 else -x, RuntimeError, "cannot be read"),
        (lambda x: x[x > 0], RuntimeError, "a mask"),
        (aten.nonzero, RuntimeError, "aten.nonzero reads values"),
        (SHARED.add_, RuntimeError, "from outside the function"),
        (lambda x: SHARED[1:].copy_(x[0]), RuntimeError, "from outside the function"),
        (lambda x: aten.resize_(x, [2]), NotImplementedError, "aten.resize_"),
        (lambda x: x + ow.ones(2), ValueError, r"\(3,\) and \(2,\)"),
        (lambda x: x.sum(-2), (IndexError, ValueError), "-2"),
        (aten.linalg_det, ValueError, r"\(3,\)"),
        (lambda x: x[x.argmax() + 3], IndexError, "index 3 is out of range"),
        (lambda x: aten.gather(x, 0, x.argmax()[None] + 3), IndexError, "index 3 is out of range"),
        (lambda x: "text", TypeError, "give it None in out_axes"),
    ],
)
def test_errors_inside(f, error, text):
    with pytest.raises(error, match=text):
        np.asarray(ow.vmap(f)(ow.ones((3, 3))))
    assert SHARED.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"in_axes": (0, 1)}, "different sizes, 2 and 3"),
        ({"axis_size": 4}, "different sizes, 2 and 4"),
        ({"in_axes": (0,)}, "a tuple of length 2"),
        ({"in_axes": 2}, "no axis 2"),
        ({"in_axes": None}, "no argument is mapped"),
        ({"out_axes": None}, "differs from example to example"),
        ({"out_axes": 2}, "cannot get the mapped axis at 2"),
        ({"randomness": "some"}, "randomness is one of"),
    ],
)
def test_errors_of_axes(options, text):
    with pytest.raises(ValueError, match=text):
        ow.vmap(ow.add, **options)(ow.ones((2, 3)), ow.ones((2, 3)))


def test_the_rules_of_a_library():
    def outer_for_all(batch, a, b):
        return batch.stacked(a)[:, :, None] * batch.stacked(b)[:, None, :]

    rules = {"shape": lambda a, b: (a.shape + b.shape, a.dtype), "external": np.outer}
    with ow.Library("mapped") as library:
        lacking = library.define("lacking(Tensor a, Tensor b) -> Tensor", **rules)
        outer = library.define("outer(Tensor a, Tensor b) -> Tensor", batching=outer_for_all, **rules)
        assert_like_a_loop(outer, normal(4, 2), normal(4, 3))
        with pytest.raises(NotImplementedError, match=r"mapped\.lacking has no batching rule"):
            ow.vmap(lacking)(normal(4, 2), normal(4, 3))


def test_a_built_in_operator_needs_a_rule():
    entry = {"schema": "opweave::new(Tensor self) -> Tensor", "shape": print, "decomposition": print}
    with pytest.raises(OpsetError, match="no batching rule"):
        operator_from(entry)
    operator_from(entry | {"batching": "none", "derivative": "none"})


def test_a_complex_array_can_enter_a_mapped_function():
    rows, row = np.array([[1j, 2], [3, 2], [1j, 0]]), np.array([1j, 2])
    np.testing.assert_array_equal(ow.vmap(lambda x: x != ow.asarray(row))(rows), rows != row, strict=True)
