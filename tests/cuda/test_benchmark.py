"""What can be known of benchmarks/gpu.py without a card."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_tools import assemble, simulated_only

import opweave as ow
from opweave.frontend.core.tensor import holding
from opweave.opset.types.tensors import tensor_type
from opweave.runtime.graph.nodes import leaf
from opweave.runtime.memory import buffers as memory
from opweave.tools.observing import observed_by

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
sys.path.append(str(BENCHMARKS))
from gpu_workloads import FULL_SIZE, WORKLOADS  # noqa: E402


class Planned(Exception):
    """Stops an evaluation when its kernels are compiled, and before they run."""


def stop(planned, plan):
    raise Planned(planned.loaded.kernels.values())


@pytest.mark.parametrize("name", [name for name in CASES if name != "tiny_chain"])
def test_no_kernel_spills_at_full_size(name):
    dtype, shapes = CASES[name]
    nowhere = memory.DeviceBuffer(memory.heap_of("cuda"), 0, address=0)
    inputs = [holding(leaf(tensor_type(getattr(ow, dtype), shape, "cuda"), nowhere)) for shape in shapes(FULL_SIZE)]
    with observed_by(stop), pytest.raises(Planned) as stopped:
        ow.evaluate(function_of(name)(ow, *inputs))
    reports = "".join(assemble(kernel.code, "sm_90") for kernel in stopped.value.args[0])
    assert set(re.findall(r"(\d+) bytes spill", reports)) == {"0"}


@simulated_only
def test_the_benchmark_runs(tmp_path):
    pytest.importorskip("torch")
    command = [sys.executable, BENCHMARKS / "gpu.py", "softmax", "matmul_bfloat16"]
    done = subprocess.run([*command, "--output", tmp_path / "out.json"], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["simulated"] and [len(it["seconds"]) for it in results["workloads"].values()] == [4, 4]
