"""What can be known of benchmarks/gpu.py without a card."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_tools import simulated_only

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@simulated_only
def test_the_benchmark_runs(tmp_path):
    pytest.importorskip("torch")
    command = [sys.executable, BENCHMARKS / "gpu.py", "softmax", "matmul_bfloat16"]
    done = subprocess.run([*command, "--output", tmp_path / "out.json"], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["simulated"] and [len(it["seconds"]) for it in results["workloads"].values()] == [5, 5]
