"""Sparse matrices, against SciPy and dense NumPy."""

import bz2
import gzip
import runpy
from pathlib import Path

import numpy as np
import pytest
from frontend.checks import counted
from scipy import io as scipy_io
from scipy import sparse as scipy_sparse

import opweave as ow

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "graphs.py"))


def random(shape=(7, 9), count=25, seed=0):
    """Unsorted, with duplicates, and with nothing in the first and last rows."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, shape[0] - 1, count), rng.integers(0, shape[1], count)
    values = rng.normal(size=count)
    return ow.sparse.coo(rows, columns, values, shape), scipy_sparse.coo_array(
        (values, (rows, columns)), shape
    ).toarray()


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


def check(result, expected, tolerance=1e-12):
    result = np.asarray(ow.sparse.to_dense(result) if ow.sparse.is_sparse(result) else result)
    np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance, strict=True)


def test_formats_round_trip():
    a, dense = random()
    assert repr(a) == f"Tensor(<sparse, {np.count_nonzero(dense)} entries>, shape=(7, 9), dtype=float64)"
    for x, expected in ((a, dense), (a.T, dense.T), (ow.sparse.from_dense(dense.T), dense.T)):
        theirs = scipy_sparse.csr_array(expected)
        for part, wanted in zip(ow.sparse.to_csr(x), (theirs.indptr, theirs.indices, theirs.data)):
            np.testing.assert_allclose(part, wanted)
        check(ow.sparse.csr(*ow.sparse.to_csr(x), x.shape), expected)
        check(ow.sparse.coo(*ow.sparse.to_coo(x), x.shape), expected)
        check(ow.sparse.from_scipy(ow.sparse.to_scipy(x).tocsc()), expected)
    check(ow.sparse.csr([0, 0, 3, 3], [1, 0, 1], [1, 2, 4], (3, 2)), np.array([[0, 0], [2, 5], [0, 0]]))
    check(a.to_device("reference").T, dense.T)


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
def test_a_matrix_without_entries(shape):
    a = ow.sparse.coo([], [], np.zeros(0), shape)
    check(a @ normal(shape[1], 2), np.zeros((shape[0], 2)))
    check(a + ow.sparse.csr(*ow.sparse.to_csr(a), shape), np.zeros(shape))
    check(ow.sparse.from_dense(np.zeros(shape)).sum(0), np.zeros(shape[1]))


@pytest.mark.parametrize(
    ("build", "first", "columns", "error", "message"),
    [
        ("coo", [0, 2], [0, 0], IndexError, "row 2 is out of range"),
        ("coo", [0, 1], [0, -1], IndexError, "column -1 is out of range"),
        ("coo", [0.0, 1.0], [0, 0], TypeError, "must be integers"),
        ("coo", [0], [0, 0], ValueError, "2 rows"),
        ("csr", [0, 1, 2], [0, 3], IndexError, "column 3 is out of range"),
        ("csr", [0, 3, 2], [0, 0], IndexError, "offset 3"),
        ("csr", [0, 1, 1], [0, 0], ValueError, "must rise from 0"),
    ],
)
def test_bad_indexes_are_refused_at_construction(build, first, columns, error, message):
    with pytest.raises(error, match=message):
        getattr(ow.sparse, build)(first, columns, [1.0, 2.0], (2, 3))


def test_products_on_each_path(each_path):
    a, dense = random((6, 90), 500)
    check(a @ normal(90), dense @ normal(90))
    check(a @ normal(90, 5), dense @ normal(90, 5))
    check(ow.sparse.sampled_matmul(a, normal(6, 8), normal(8, 90)), (dense != 0) * (normal(6, 8) @ normal(8, 90)))


def test_products_of_every_rank_and_dtype():
    a, dense = random()
    for shape in [(7,), (3, 7), (2, 3, 7)]:
        check(ow.asarray(normal(*shape)) @ a, normal(*shape) @ dense)
    check(a @ normal(2, 9, 3), dense @ normal(2, 9, 3))
    check(a @ (normal(9) * 1j), dense @ (normal(9) * 1j))
    check(ow.ops.aten.mm(a.mT, ow.asarray(normal(7, 2))), dense.T @ normal(7, 2))
    check((a * 9).astype(ow.int64) @ np.arange(9), (dense * 9).astype(np.int64) @ np.arange(9))
    # Neither padding nor what is not stored multiplies a NaN.
    x = np.where(np.arange(9) == 0, np.nan, 1.0)
    check(a @ x, scipy_sparse.csr_array(dense) @ x)


def test_the_example_on_a_skewed_graph_matches_scipy_and_compiles_nothing_again():
    edges = EXAMPLE["skewed_edges"](30_000, 300_000)
    theirs = scipy_sparse.csr_array((np.ones(300_000), edges), shape=(30_000, 30_000))
    ours = ow.sparse.from_scipy(theirs)
    check(EXAMPLE["pagerank"](ow, ours, 3), EXAMPLE["pagerank"](np, theirs, 3))
    layout = ours._link.details.layout()
    assert len(layout.entries) > 1 and layout.rest.rest and sum(x.size for x in layout.entries) < 1.6 * theirs.nnz
    with counted() as growth:
        ow.evaluate(EXAMPLE["pagerank"](ow, ours, 3))
    assert growth["kernels_compiled"] == 0
    dense = theirs.sum(axis=1), normal(30_000, 16), normal(16, 16)
    check(EXAMPLE["convolve"](ow, ours, *map(ow.asarray, dense)), EXAMPLE["convolve"](np, theirs, *dense), 1e-10)


def test_the_rows_that_a_wide_product_gathers_are_not_stored():
    (a, dense), x = random((18, 50), 2000), ow.asarray(normal(50, 256))
    ow.evaluate(a @ x[:, 0])
    with ow.profile() as profile:
        check(a @ x, dense @ normal(50, 256))
    assert any({"gather", "reduce.add"} <= set(kernel.ops) for kernel in profile.kernels)


def test_arithmetic_and_sums():
    (a, x), (b, y) = random(), random((9, 7), seed=1)
    for function in (lambda a, b: a + b.T, lambda a, b: a * b.T - a, lambda a, b: abs(-a * a) ** 1.5 / 2 + 3 * a):
        assert ow.sparse.is_sparse(function(a, b))
        check(function(a, b), function(x, y))
    assert ow.sparse.values(a * b.T).size == np.count_nonzero(x * y.T)
    for shape in [(), (9,), (7, 1), (7, 9)]:
        check(a * ow.asarray(normal(*shape)), x * normal(*shape))
    check(ow.asarray(y.T) - a, y.T - x)
    check(ow.tanh(a), np.tanh(x))
    for axis in (None, 0, -1):
        check(ow.sum(a, axis=axis, keepdims=True), x.sum(axis, keepdims=True))
    check(a.astype(ow.bool).sum(1), (x != 0).sum(1))


def test_every_function_with_a_kernel_keeps_zeros():
    from opweave.opset.registry import OPERATORS

    unary = [op for op in OPERATORS.values() if "sparse" in op.kinds and op.argument_names == ("self",)]
    assert len(unary) > 20
    with ow.context(device="reference"):
        dense = ow.asarray([[0, 0.5], [-0.25, 0]])
        a = ow.sparse.from_dense(dense)
        for function in (getattr(ow.ops.aten, op.schema.name) for op in unary):
            check(function(a), np.asarray(function(dense)))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (ow.exp, "exp"),
        (lambda a: a + 1, "add"),
        (lambda a: a @ a.T, "matmul"),
        (lambda a: a**0, "pow"),
        (lambda a: 1 / a, "div"),
        (lambda a: a[0], "select"),
        (lambda a: a.copy_(a), "copy_"),
        (np.asarray, "NumPy"),
    ],
)
def test_nothing_is_made_dense_silently(function, name):
    with pytest.raises(TypeError, match=f"{name}.*; convert with ow.sparse.to_dense") as caught:
        function(random()[0])
    assert "sparse" in str(caught.value).partition(";")[0]


def test_grad_asks_for_the_values():
    with pytest.raises(TypeError, match=r"grad: a sparse tensor.*pass the values"):
        ow.grad(ow.sum)(random()[0])


def test_gradients_to_second_order_in_both_modes():
    a, _ = random()

    def function(values, x, left):
        matrix = ow.sparse.with_values(a, values)
        scores = ow.sparse.sampled_matmul(a, left, x.T) * matrix
        return (scores @ x).sum(1) + matrix @ x[:, 0] + ow.tanh(matrix).sum(1)

    inputs = [ow.asarray(normal(*shape)) for shape in (ow.sparse.values(a).shape, (9, 2), (7, 2))]
    with ow.context(device="reference"):
        a, inputs = a.to_device("reference"), [x.to_device("reference").requires_grad_() for x in inputs]
        assert ow.autograd.gradcheck(function, inputs)
        assert ow.autograd.gradcheck(lambda *inputs: ow.grad(lambda *it: function(*it).sum(), 1)(*inputs), inputs)


def test_a_write_to_the_values_is_seen_also_under_jit_and_vmap():
    (a, dense), x = random(), ow.asarray(normal(9))
    captured, passed = ow.jit(lambda x: x @ a.T), ow.jit(lambda a, x: (2 * a) @ x)
    for factor in (1, 3):
        check(captured(x), factor * dense @ normal(9))
        check(passed(a, x), 2 * factor * dense @ normal(9))
        check(a @ x, factor * dense @ normal(9))
        ow.sparse.values(a).mul_(3)
    check(ow.vmap(lambda y: a.T @ y)(ow.asarray(normal(4, 7))), normal(4, 7) @ dense * 9)
    values = ow.sparse.values(a).requires_grad_()
    (a @ x).sum().backward()
    check(values.grad, normal(9)[np.nonzero(dense)[1]])


def test_matrix_market_agrees_with_scipy(tmp_path):
    path, dense = tmp_path / "a.mtx", random((7, 7))[1]
    mixed, whole = dense + 2j * dense.T, (dense * 9).astype(np.int64)
    for expected in (dense, dense + dense.T, whole - whole.T, mixed + mixed.conj().T):
        scipy_io.mmwrite(path, scipy_sparse.coo_array(expected))
        ow.sparse.write_matrix_market(path, a := ow.sparse.read_matrix_market(path))
        check(a, expected)
        check(a, scipy_io.mmread(path).toarray(), 0)
    path.write_text("%%MatrixMarket matrix coordinate pattern symmetric\n% a remark\n\n2 2 2\n1 1\n2 1\n")
    check(ow.sparse.read_matrix_market(path, dtype=ow.float32), np.float32([[1, 1], [1, 0]]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("array real general\n2 2\n1\n0\n3\n4\n", np.float64([[1, 3], [0, 4]])),
        ("array integer symmetric\n2 2\n1\n2\n3\n", np.int64([[1, 2], [2, 3]])),
        ("array real general\n0 2\n", np.zeros((0, 2))),
        ("array real skew-symmetric\n2 2\n5\n", np.float64([[0, -5], [5, 0]])),
        ("coordinate integer general\n1 1 0\n", np.int64([[0]])),
        ("coordinate unsigned-integer general\n1 1 1\n1 1 18446744073709551615\n", np.uint64([[2**64 - 1]])),
        ("COORDINATE Real general\r  % é\r1 2 2\r% late\r+1 1 +1.5E+1 % why\r1 2 -.5 ", np.float64([[15, -0.5]])),
    ],
)
@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2"])
def test_each_form_of_matrix_market_is_read(tmp_path, text, expected, suffix):
    compress = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress}[suffix]
    (path := tmp_path / f"a.mtx{suffix}").write_bytes(compress(f"%%MatrixMarket matrix {text}".encode("latin-1")))
    a = ow.sparse.read_matrix_market(path)
    np.testing.assert_array_equal(ow.sparse.to_dense(a).numpy(), expected, strict=True)
    ow.sparse.write_matrix_market(path, a)
    np.testing.assert_array_equal(scipy_io.mmread(path, spmatrix=False).toarray(), expected, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real\n1 1\n1\n", "first line"),
        ("coordinate real general\n2 2\n", "Invalid integer"),
        ("coordinate real general\n2 2 2\n1 1 1\n", "announces 2 entries"),
        ("array real symmetric\n2 2\n1\n", "announces 3 entries"),
        ("coordinate real general\n2 2 99999999999999\n1 1 1\n", "announces"),
        ("coordinate real general\n2 2 1\n0 1 1\n", "Line 3: Row index out of bounds"),
        ("coordinate real symmetric\n2 3 1\n2 1 1\n", "must be square"),
        ("coordinate real general\n2 2 1\n1 1 1,5\n", "line 3: '1,5' is not a number"),
        ("coordinate real general\n2 2 1\n1 1 1.5D3\n", "not a number"),
        ("coordinate real general\n2 2 1\n1 1 1\0\n", "not a number"),
        ("coordinate integer general\n2 2 1\n1 1 1.5\n", "not an integer"),
        ("coordinate real general\n2 2 1\n1 1 x\n", "'x'"),
    ],
)
def test_a_bad_matrix_market_file_is_named(tmp_path, text, message):
    (path := tmp_path / "bad.mtx").write_text(f"%%MatrixMarket matrix {text}")
    with pytest.raises(ValueError, match=f"bad.mtx: .*{message}"):
        ow.sparse.read_matrix_market(path)


@pytest.mark.parametrize("name", ["to_dense", "to_coo", "to_csr", "to_scipy", "values"])
def test_a_matrix_of_scipy_is_refused_as_such(name):
    with pytest.raises(TypeError, match=r"expected a sparse tensor, not .*csr_array"):
        getattr(ow.sparse, name)(scipy_sparse.csr_array(np.eye(2)))
