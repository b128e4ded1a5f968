"""The simulator's wgmma, on PTX that Triton made, so that it and our code generator cannot share a misreading."""

import re
from pathlib import Path

import numpy as np
import pytest
from ptx_harness import run

from opweave.testing.ptx import SimulationError, parse_module


def product(name, a, b, change=lambda text: text):
    text = Path(__file__).with_name("triton").joinpath(f"{name}.ptx").read_text()
    # Triton counts on where a card puts the start of shared memory.
    text = text.replace(".align 16 .b8 global_smem", ".align 1024 .b8 global_smem")
    c = np.zeros_like(a)
    run(parse_module(change(text)).kernels[name], a, b, c, np.uint64(0), np.uint64(0), block=128, shared=64 << 10)
    return c


def numbers(*shape):
    return np.random.default_rng(shape).integers(-1, 2, shape).astype(np.float16)


def test_factors_in_memory_and_in_registers():
    a, b = numbers(64, 128), numbers(128, 128)
    np.testing.assert_array_equal(product("chained", a, b), a.astype(int) @ b.astype(int) @ b.astype(int))


def test_transposed_factors():
    a, b = numbers(2, 64, 64)
    np.testing.assert_array_equal(product("transposed", a, b), a.T @ b.T)


@pytest.mark.parametrize(
    ("pattern", "replacement", "report"),
    [
        (r"fence\.proxy\.async.*;", "", "no fence.proxy.async"),
        (r"wgmma\.wait_group.*;", r"bar.sync 0; st.shared.b32 [global_smem], 77; bar.sync 0; \g<0>", "wgmma that had"),
    ],
)
def test_a_planted_race_is_reported(pattern, replacement, report):
    with pytest.raises(SimulationError, match=report):
        product("transposed", *numbers(2, 64, 64), lambda text: re.sub(pattern, replacement, text))
