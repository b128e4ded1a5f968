"""The CUDA back end: `codegen` makes PTX, `device` runs it through the driver, and `sim` can stand in for a card."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from opweave.backends.cuda import codegen
from opweave.backends.cuda.device import cublas, driver
from opweave.backends.cuda.device.card import Card
from opweave.backends.cuda.device.launcher import COPY, Launcher
from opweave.backends.cuda.device.loader import Kernel
from opweave.backends.interface import BoundLaunch, CodeCache, KernelBackend, Options
from opweave.backends.program import Program

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from opweave.passes.pipeline import Scheduled


class CudaBackend(KernelBackend):
    """One card. With a target such as "sm_90" it compiles without a driver."""

    memory: Card

    def __init__(self, ordinal: int) -> None:
        self.memory = Card(ordinal)
        self.blas = lambda *product: cublas.multiply(self.memory.context, *product)

    @staticmethod
    def count() -> int:
        try:
            return driver.card_count()
        except driver.Unavailable:
            return 0

    def _capability(self, options: Options) -> int:
        if options.target.startswith("sm_"):
            return int(options.target.removeprefix("sm_"))
        return self.memory.context.capability

    def identity(self, options: Options) -> str:
        return codegen.identity(self._capability(options))

    def passes(self, options: Options) -> list[Scheduled]:
        return codegen.passes(options, self._capability(options))

    def compile(self, module: ModuleOp, options: Options) -> tuple[Program, dict[str, Callable[[], bytes]]]:
        return codegen.compile(module, self._capability(options))

    def load(self, code: bytes) -> Kernel:
        return Kernel(code)

    def copy_kernel(self, cache: CodeCache) -> object:
        return COPY

    def launcher(
        self, launches: Sequence[BoundLaunch], threads: int | None, cache: CodeCache
    ) -> Callable[[bytes], Any]:
        return Launcher(self.memory.context, launches)
