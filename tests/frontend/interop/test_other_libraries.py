"""Libraries that are written against the Array API give NumPy's answers on tensors."""

import os
import subprocess
import sys

import numpy as np
import pytest

import opweave as ow

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 4))
Y = X @ [1, -2, 0.5, 0] + RANDOM.normal(size=40)
CLASSES = np.digitize(Y, [-1, 1])


def scikit_learn(x, y, classes):
    from sklearn import config_context, decomposition, discriminant_analysis, linear_model, metrics, preprocessing

    with config_context(array_api_dispatch=True):
        yield decomposition.PCA(2, svd_solver="full").fit_transform(x)
        yield linear_model.Ridge(solver="svd").fit(x, y).predict(x)
        yield linear_model.LogisticRegression().fit(x, classes).predict_proba(x)
        yield discriminant_analysis.LinearDiscriminantAnalysis().fit(x, classes).predict_proba(x)
        yield preprocessing.StandardScaler().fit_transform(x)
        yield preprocessing.MinMaxScaler().fit_transform(x)
        yield metrics.r2_score(y, x[:, 0])
        yield metrics.f1_score(classes, classes % 2, average="macro")
        yield from metrics.roc_curve(classes % 2, y)


def scipy(x, y, classes):
    from scipy import fft, signal, special, stats

    yield special.logsumexp(x, axis=1)
    yield special.ndtr(x)
    yield stats.zscore(x)
    yield stats.quantile(x, 0.3)
    yield from stats.ttest_ind(x, x * x)
    yield signal.fftconvolve(y, y[:5])
    yield signal.hilbert(y)
    yield fft.rfft(x, axis=0)


def einops(x, y, classes):
    from einops import array_api

    yield array_api.rearrange([x, x], "s (a b) c -> b (c a s)", a=5)
    yield array_api.reduce(x, "(a b) c -> b", "mean", a=5)
    yield array_api.repeat(x, "a b -> a (b r)", r=2)
    yield array_api.pack([x, y], "a *")[0]


def compare(calls):
    expected, actual = calls(X.copy(), Y.copy(), CLASSES.copy()), calls(*map(ow.asarray, (X, Y, CLASSES)))
    for numpys, ours in zip(list(expected), list(actual), strict=True):
        assert isinstance(ours, ow.Tensor if np.ndim(numpys) else float), calls.__name__
        np.testing.assert_allclose(np.asarray(ours), numpys, rtol=1e-9, atol=1e-12, strict=True)


def test_einops():
    pytest.importorskip("einops")
    compare(einops)


def test_xarray_reads_the_kind_of_a_dtype():
    labelled = pytest.importorskip("xarray").DataArray(ow.asarray(X), dims=("row", "column"))
    np.testing.assert_allclose(labelled.mean("row").values, X.mean(0))
    assert labelled.max().values == X.max()


def test_pandas_takes_tensors_and_their_dtypes():
    pandas = pytest.importorskip("pandas")
    np.testing.assert_array_equal(pandas.DataFrame(ow.asarray(X)).values, X, strict=True)
    assert pandas.Series(CLASSES).astype(ow.float32).dtype == ow.float32


def test_scikit_learn_keeps_float32_as_it_does_for_an_array():
    scaler = pytest.importorskip("sklearn.preprocessing").StandardScaler()
    assert scaler.fit_transform(ow.asarray(X, dtype=ow.float32)).dtype == np.float32


def test_scipy_and_scikit_learn():
    """In a process of its own, because SciPy reads its switch when it is imported."""
    pytest.importorskip("sklearn")
    subprocess.run([sys.executable, __file__], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


if __name__ == "__main__":
    compare(scipy)
    compare(scikit_learn)


@pytest.mark.parametrize("convert", [ow.from_dlpack, ow.asarray])
def test_torchs_conjugate_and_negative_bits_are_applied(convert):
    conjugate = pytest.importorskip("torch").tensor([1 + 2j]).conj()
    for view, expected in [(conjugate, [1 - 2j]), (conjugate.imag, [-2]), (conjugate.real, [1])]:
        assert convert(view).tolist() == convert(view, copy=True).tolist() == expected
    for view in (conjugate, conjugate.imag):
        with pytest.raises(BufferError, match="needs a copy"):
            convert(view, copy=False)


@pytest.mark.parametrize(
    "function",
    [
        ow.exp,
        ow.evaluate,
        ow.arange,
        ow.quantized.quantize,
        ow.quantized.dequantize,
        ow.sparse.to_dense,
        ow.grad(ow.sum),
        lambda x: ow.exp(ow.ones(2), out=x),
    ],
)
def test_a_tensor_of_torch_is_named_as_such(function):
    with pytest.raises(TypeError, match=r"not torch\.Tensor"):
        function(pytest.importorskip("torch").ones(2))
