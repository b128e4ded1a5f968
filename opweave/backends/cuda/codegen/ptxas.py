"""What NVIDIA's assembler says of some PTX. Only dumps ask it; to run a kernel, the driver assembles it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_KERNEL = re.compile(
    r"Function properties for (\w+)\n.*?(\d+) bytes spill stores.*\n.*?Used (\d+) registers(?:.*?(\d+) bytes smem)?"
)


class Usage(NamedTuple):
    registers: int
    spilled_bytes: int
    shared_bytes: int

    def __str__(self) -> str:
        return f"{self.registers} registers, {self.spilled_bytes} bytes spilled, {self.shared_bytes} bytes shared"


def find_ptxas() -> str | None:
    from_wheels = (str(path) for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/ptxas"))
    return next(from_wheels, None) or shutil.which("ptxas")


def usage_of(ptx: bytes, capability: int) -> dict[str, Usage]:
    """For each kernel. Raises `ValueError` with the reason if there is no ptxas, or if it fails."""
    if (program := find_ptxas()) is None:
        raise ValueError("ptxas is not installed")
    command = [
        program,
        "-v",
        "-arch=sm_90a" if b".target sm_90a" in ptx else f"-arch=sm_{capability}",
        "-o",
        os.devnull,
        "-",
    ]
    try:
        finished = subprocess.run(command, input=ptx, capture_output=True, check=False)
    except OSError as error:
        raise ValueError(f"ptxas cannot be run: {error}") from None
    report = finished.stderr.decode(errors="replace")
    if finished.returncode:
        raise ValueError(" ".join(report.split()))
    return {
        name: Usage(int(used), int(spilt), int(shared or 0)) for name, spilt, used, shared in _KERNEL.findall(report)
    }
