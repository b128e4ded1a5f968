"""Concatenations that fuse with what reads them."""

import numpy as np
import pytest

import opweave as ow
from opweave import plugins
from opweave.backends.cpu.target import TARGET_NAMES, runs_here


def periodic_stencil(xp, u):
    return xp.roll(u, 1, axis=0) + xp.roll(u, -2, axis=0) + xp.roll(u, 3, axis=1) + xp.roll(u, -1, axis=1) - u


def rotate_half(xp, u):
    half = u.shape[1] // 2
    return xp.concat([u[:, half:], u[:, :half]], axis=1) * u


def padded(xp, u):
    border = xp.ones((u.shape[0], 2), dtype=u.dtype)
    return xp.concat([border, u, border], axis=1) * 3


def mirrored(xp, u):
    return xp.concat([u[::-1, ::-1], u[::2, :], u[:2, :]]) + 1


def every_other(xp, u):
    return xp.concat([u[:, ::2], u[:, 1::2]], axis=1) - u


def transposed(xp, u):
    return xp.concat([u.T, u.T[:3]]) + 1


def row_maxima(xp, u):
    return xp.max(xp.concat([u[:, 1:], u[:, :2]], axis=1), axis=1)


def interleaved(xp, u):
    return xp.stack([u + 1, u * u, u - 2], axis=-1)


def stacked(xp, u):
    return xp.stack([u + n for n in range(7)], axis=-1)


def homogeneous(xp, u):
    return xp.concat([u[:, :3], xp.ones_like(u[:, :1])], axis=1)


def folded(xp, u):
    greatest = xp.max(xp.stack([u[:, n : n + 3] * n for n in range(4)]), axis=0)
    return greatest + xp.min(xp.concat([u * 2, u[:, :1] - 1], axis=1), axis=1, keepdims=True)


PROGRAMS = [periodic_stencil, rotate_half, padded, mirrored, every_other, transposed, row_maxima, interleaved]
PROGRAMS += [stacked, homogeneous, folded]
CASES = [("float32", (37, 131)), ("int8", (300, 517)), ("float64", (5, 6))]


@pytest.mark.parametrize("target", [name for name in TARGET_NAMES if name != "avx512" and runs_here(name)])
@pytest.mark.parametrize("program", PROGRAMS)
def test_it_is_one_kernel_with_numpys_values(program, target):
    for dtype, shape in CASES:
        array = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
        with ow.context(fuse="always", target=target):
            result = program(ow, ow.asarray(array))
        before = ow.stats()["kernels_launched"]
        np.testing.assert_array_equal(result, program(np, array), strict=True)
        assert ow.stats()["kernels_launched"] == before + 1


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_pass_changes_a_value_or_leaves_a_buffer(program):
    array = np.random.default_rng(1).standard_normal((9, 21))
    with plugins.checking(), ow.context(fuse="always", deterministic=True):
        np.testing.assert_array_equal(program(ow, ow.asarray(array)), program(np, array))


def framed(xp, u):
    return xp.pad(u * u, ((1, 2), (3, 1)), constant_values=3)


def blocks(xp, u):
    return xp.concat([xp.concat([u + 1, u[:, :1] * 2], axis=1), xp.concat([u[:, :3] - 1, u[:, 2:] * u[:, 2:]], axis=1)])


@pytest.mark.parametrize(("program", "pieces"), [(framed, 5), (blocks, 4)])
def test_nested_pieces_are_written_once(program, pieces):
    for dtype, shape in CASES[:2]:
        array = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
        with plugins.checking(), ow.context(fuse="always"):
            result = program(ow, ow.asarray(array))
            before = ow.stats()["kernels_launched"]
            np.testing.assert_array_equal(result, program(np, array), strict=True)
        assert before < ow.stats()["kernels_launched"] <= before + pieces


def test_a_roll_can_be_written_over_its_source():
    array = np.arange(200 * 300.0).reshape(200, 300)
    with ow.context(fuse="always"):
        u = ow.asarray(array)
        u[1:] += ow.roll(u[1:], 1, axis=1)
        u += ow.roll(u, 5, axis=0)
    array[1:] += np.roll(array[1:], 1, axis=1)
    array += np.roll(array, 5, axis=0)
    np.testing.assert_array_equal(u, array)
