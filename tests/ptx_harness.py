"""Runs PTX on the simulator with NumPy arrays for arguments."""

import ml_dtypes
import numpy as np

from opweave.testing.ptx import Memory, launch, parse_module


def run(kernel, *arguments, grid=1, block=1, shared=0):
    """An array is passed by pointer and updated in place. A NumPy scalar is passed by value."""
    memory, pointers, parameters = Memory(), [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            address = memory.allocate(argument.nbytes)
            memory.write(address, argument)
            pointers.append((address, argument))
            argument = np.uint64(address)
        parameters.append(argument.tobytes())
    grid, block = ((*np.atleast_1d(extents).tolist(), 1, 1)[:3] for extents in (grid, block))
    launch(kernel, grid, block, shared, parameters, memory)
    for address, array in pointers:
        array[...] = np.frombuffer(memory.read(address, array.nbytes), array.dtype).reshape(array.shape)


def kernel_of(body, declarations=""):
    """A kernel with one pointer, which is in %base. %t is the thread's number in its block."""
    text = f""".version 8.0
        .target sm_90
        .address_size 64
        {declarations}
        .visible .entry test(.param .u64 pointer) {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>, %t; .reg .b64 %d<8>, %base;
            ld.param.u64 %base, [pointer];
            mov.u32 %t, %tid.x;
            {body}
        }}"""
    return parse_module(text).kernels["test"]


def edge_values(dtype, rows, count):
    """Every pair of some special values, then random bits, then numbers of ordinary size."""
    rng, bits = np.random.default_rng(0), 8 * dtype.itemsize
    values = rng.integers(0, 2**bits, (rows, count), f"uint{bits}").view(dtype)
    ordinary = values[:, count * 2 // 3 :]
    if dtype.kind in "iu":
        special = np.array([0, 1, -1, 2, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]).astype(dtype)
        ordinary >>= rng.integers(0, bits, ordinary.shape, dtype)
    else:
        limits = ml_dtypes.finfo(dtype)
        special = np.array([0, 1, 2.5, np.inf, np.nan, limits.max, limits.smallest_subnormal], np.float64)
        special = np.concatenate([special, -special]).astype(dtype)
        ordinary[...] = rng.standard_normal(ordinary.shape) * 2.0 ** rng.integers(-8, 12, ordinary.shape)
    for row, paired in zip(values, np.meshgrid(special, special)):
        row[: paired.size] = paired.ravel()
    return values


def same_bits(a, b):
    """All NaNs count as the same."""
    raw = f"uint{8 * a.itemsize}"
    with np.errstate(invalid="ignore"):
        return bool(((a.view(raw) == b.view(raw)) | ((a != a) & (b != b))).all())
