"""Other libraries take our arrays, pending ones too, and give what they give for NumPy's."""

import io
from importlib import import_module

import numpy
import pytest

import opweave.numpy as np

library = pytest.importorskip


def plots(xp, x):
    figure = library("matplotlib.figure").Figure((2, 2), 40)
    (lines, image), (points, field) = figure.subplots(2, 2)
    lines.plot(x[0], xp.cos(x[1]))
    lines.hist(x[2])
    image.imshow(x * 2)
    points.scatter(x[0], x[1], c=x[2], s=x[3] * 9)
    field.contourf(*xp.meshgrid(xp.arange(9), xp.arange(8)), x[:8, :9])
    figure.savefig(pixels := io.BytesIO(), format="raw")
    return [numpy.frombuffer(pixels.getvalue(), "u1")]


def tables(xp, x):
    pandas = library("pandas")
    frame = pandas.DataFrame({"key": (x[0] * 4).astype(int), "value": x[1]}, index=xp.arange(x.shape[1]))
    frame["twice"] = x[2] * 2
    chosen = frame[x[3] > 0.5]
    by_mask = frame.iloc[x[4] > 0.5], frame.index[x[4] > 0.5], frame.groupby(x[4] > 0.5).sum()
    whole = pandas.DataFrame(x)
    return chosen.groupby("key").mean(), xp.log(frame["value"]), x[0] + frame["twice"], whole * x, *by_mask


def labelled(xp, x):
    field = library("xarray").DataArray(x, dims=("y", "x"), coords={"x": xp.arange(x.shape[1]) * 0.5})
    return field.mean("y").values, field.where(field > 0.5).sel(x=1.0).values, field.rolling(x=3).mean().values


def sparse(xp, x):
    sparse, linalg = import_module("scipy.sparse"), import_module("scipy.sparse.linalg")
    matrix = sparse.diags([-x[0, 1:], x[1] + 3, -x[0, 1:]], [-1, 0, 1], format="csr")
    entries = sparse.coo_array((x[0], (xp.arange(x.shape[1]), (x[1] * 9).astype(int))))
    return matrix @ x[2], x[2] @ matrix, linalg.spsolve(matrix, x[2]), linalg.cg(matrix, x[2])[0], entries.toarray()


def solvers(xp, x):
    found = import_module("scipy.optimize").minimize(
        lambda v: xp.sum((v - x[0]) ** 2), x[1], jac=lambda v: 2 * (v - x[0]), method="L-BFGS-B"
    )
    return found.x, import_module("scipy.sparse.linalg").eigsh(x + x.T, 2, v0=x[0])[0]


def images(xp, x):
    ndimage, out = import_module("scipy.ndimage"), xp.empty_like(x)
    ndimage.uniform_filter(x, 3, output=out)
    return out * 2, ndimage.label(x > 0.6)[0], ndimage.gaussian_filter(x + 1, 2)


def models(xp, x):
    features, target = x[:, :4], x[:, 0] > x[:, 1]
    model = library("sklearn.linear_model").LogisticRegression().fit(features, target)
    return model.predict_proba(features), library("sklearn.preprocessing").scale(features)


def files(xp, x):
    with library("h5py").File(io.BytesIO(), "w") as file:
        file["x"] = x
        file["x"][xp.array([1, 3])] = x[:2] * 2
        file["x"].read_direct(numpy.asarray(out := xp.zeros(x.shape)))
        return out + 1, xp.asarray(file["x"]), xp.sum(file["x"])


@pytest.mark.parametrize("side", [12, 370])
@pytest.mark.parametrize("use", [plots, tables, labelled, sparse, solvers, images, models, files])
def test_a_library(use, side):
    results = (use(xp, xp.random.default_rng(0).random((side, side)) * 0.5 + 0.25) for xp in (np, numpy))
    for found, expected in zip(*results, strict=True):
        assert isinstance(found, np.ndarray if isinstance(expected, numpy.ndarray) else type(expected))
        numpy.testing.assert_allclose(numpy.asarray(found), numpy.asarray(expected), rtol=1e-12, strict=True)
