"""Loads PTX into contexts."""

from __future__ import annotations

import re
import weakref
from typing import Any

from opweave.backends.cuda.codegen import ENTRY
from opweave.backends.cuda.device.context import Context
from opweave.backends.cuda.device.driver import CudaError, call

_LOG_BYTES = 4096


class Kernel:
    """PTX for any card of its architecture. Each context compiles it when it first needs it."""

    def __init__(self, code: bytes) -> None:
        header = re.match(rb"// threads=(\d+) shared=(\d+)", code)
        if header is None:
            raise ValueError("a CUDA kernel's code must start with its launch shape, as in '// threads=256 shared=0'")
        self.code = code
        self.threads, self.shared_bytes = map(int, header.groups())
        self._functions: dict[Context, Any] = {}

    def function_in(self, context: Context) -> Any:
        if context not in self._functions:
            with context:
                self._functions[context] = self._load(context)
        return self._functions[context]

    def _load(self, context: Context) -> Any:
        cu, log = context.cu, bytearray(_LOG_BYTES)
        options = [cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            module = call("cuModuleLoadDataEx", self.code + b"\0", len(options), options, [log, len(log)])
        except CudaError as error:
            details = log.partition(b"\0")[0].decode(errors="replace")
            raise CudaError(f"{error}\n{details}".rstrip(), error.code) from None
        weakref.finalize(self, context.retire, "cuModuleUnload", module)
        function = call("cuModuleGetFunction", module, ENTRY.encode())
        if self.shared_bytes:
            # Needed once static and dynamic shared memory together pass 48 KB.
            attribute = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call("cuFuncSetAttribute", function, attribute, self.shared_bytes)
        return function
