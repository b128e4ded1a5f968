"""From a graph to PTX. Nothing here needs a driver, and importing it does not import xDSL.

A `capability` is a compute capability as in `sm_90`: 80 or more. What the runtime may rely on:

- A kernel's code is PTX text. Its first line is `// threads=256 shared=0`: the block size, and the bytes of dynamic
  shared memory.
- Its entry is named `kernel`. Every parameter is 64 bits wide: a word for each of the kernel's arguments, and then one
  for each of its symbols, as on the CPU.
- Blocks and grids have one dimension. `Launch.work` is the number of blocks wanted, which may be 0 or huge. The kernel
  is right on any grid of 1 to `MOST_BLOCKS` blocks.

In return, every buffer starts on a multiple of 16 bytes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from opweave.backends.interface import Options
from opweave.backends.program import Program

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from opweave.passes.pipeline import Scheduled

ENTRY = "kernel"
MOST_BLOCKS = 2**31 - 1


def identity(capability: int) -> str:
    """Everything besides the IR and the compiler's source that the code depends on."""
    from opweave.backends.llvm import machine

    return f"sm_{capability} LLVM {machine.VERSION}"


def passes(options: Options, capability: int) -> list[Scheduled]:
    from opweave.backends.cuda.codegen.target import target_for
    from opweave.passes.pipeline import cuda_pipeline

    target_for(capability)
    return cuda_pipeline(options.fast_math, options.deterministic, options.tf32, capability)


def compile(module: ModuleOp, capability: int) -> tuple[Program, dict[str, Callable[[], bytes]]]:
    """The module's program, and for each of its kernels a function that makes the code."""
    from opweave.backends.cuda.codegen.kernel import threads_of, write_kernel
    from opweave.backends.cuda.codegen.target import target_for
    from opweave.backends.cuda.codegen.tile_ops import dynamic_shared_bytes
    from opweave.backends.host_program import read_program
    from opweave.ir.loops import kernels

    target = target_for(capability)

    def code(text: str, threads: int, shared: int) -> bytes:
        return f"// threads={threads} shared={shared}\n".encode() + target.generate(text)

    keys, builders = {}, {}
    for kernel in kernels(module):
        write_kernel(written := target.new_module(), kernel, ENTRY)
        text = target.checked_text(written)
        key = keys[kernel.symbol] = hashlib.sha256((identity(capability) + text).encode()).hexdigest()
        builders[key] = partial(code, text, threads_of(kernel), dynamic_shared_bytes(kernel))
    return read_program(module, keys), dict(builders)
