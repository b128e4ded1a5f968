"""Remakes the PTX files here with Triton, which needs no card for that. They show how another compiler uses wgmma."""

import os
import re
from pathlib import Path

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def chained(a, b, c):
    rows, k = tl.arange(0, 64)[:, None], tl.arange(0, 128)
    square = tl.load(b + 128 * k[:, None] + k)
    first = tl.dot(tl.load(a + 128 * rows + k), square)
    tl.store(c + 128 * rows + k, tl.dot(first.to(tl.float16), square).to(tl.float16))


@triton.jit
def transposed(a, b, c):
    k = tl.arange(0, 64)
    down = k[:, None] + 64 * k
    tl.store(c + 64 * k[:, None] + k, tl.dot(tl.load(a + down), tl.load(b + down)).to(tl.float16))


for kernel in (chained, transposed):
    aligned = {(number,): [["tt.divisibility", 16]] for number in range(3)}
    source = ASTSource(kernel, dict.fromkeys("abc", "*fp16"), {}, aligned)
    ptx = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": 4}).asm["ptx"]
    lines = [line.strip() for line in re.sub(r"//.*", "", ptx).splitlines()]
    text = "\n".join([f"// Made by Triton {triton.__version__}", *filter(None, lines), ""])
    Path(__file__).with_name(f"{kernel.__name__}.ptx").write_text(text)
