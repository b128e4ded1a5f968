"""Loading code when the free pages of the address space lie far apart."""

import subprocess
import sys

import pytest

# Every gap is filled but a small one, which lies 5 GiB from the next: further than an x86-64 or AArch64 instruction
# reaches. A linker that maps code and constants separately gets them from different gaps, at one size of the gap.
SCATTER = """
import ctypes, mmap
from opweave.backends.cpu import device

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
libc.mmap.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_size_t]
libc.munmap.argtypes = [ctypes.c_size_t] * 2
APART, PAGE, link, sizes = 5 << 30, mmap.PAGESIZE, device.link, []

def reserve(nbytes):
    address = libc.mmap(0, nbytes, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
    assert address != 2**64 - 1
    return address

def link_far_apart(code, exports):
    for pages in range(1, len(code) // PAGE + 2):
        wall = reserve(APART)
        filled = [reserve(PAGE)]
        while filled[-1] > wall and len(filled) < 1 << 16:
            filled.append(reserve(PAGE))
        libc.munmap(wall + APART - pages * PAGE, pages * PAGE)
        library = link(code, exports)
    sizes.append(len(code))
    return library

device.link = link_far_apart
import numpy as np
import opweave as ow
"""
USES = {
    "kernels and the pool": """
with ow.context(fuse="always", threads=2):
    assert (np.asarray(ow.exp(ow.asarray(np.zeros(1 << 18))) + 2) == 3).all()
""",
    "ufuncs": "assert float(ow.sum(ow.tanh(ow.asarray([0.0, 100.0])))) == 1",
    "the slots of ndarray": """
import opweave.numpy as onp
assert (onp.arange(4.0) + 1)[2] == 3
""",
}


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts a mapping")
@pytest.mark.parametrize("use", USES)
def test_code_loads_wherever_the_free_pages_are(use):
    script = f"{SCATTER}{USES[use]}\nassert sizes"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
