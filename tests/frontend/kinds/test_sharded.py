"""Runs sharded_job.py on several ranks of this machine."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

JOB = Path(__file__).with_name("sharded_job.py")
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or (MPIEXEC and importlib.util.find_spec("mpi4py"))), reason="needs mpi4py and mpiexec"
)


def launch(ranks, *arguments, **variables):
    # On a signal to end, the launcher ends its ranks too.
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    environment = os.environ | {"OPWEAVE_NUM_THREADS": "1"} | variables
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            return job.communicate(timeout=240)[0], job.returncode
        finally:
            job.terminate()


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_compute_what_one_process_does(ranks):
    output, code = launch(ranks, JOB)
    assert (code, output.count("passed")) == (0, ranks), output


@pytest.mark.parametrize(
    ("how", "message"), [("raise", "a bad batch"), ("exit", "rank 1 has exited"), ("diverge", "is at another call")]
)
def test_a_fault_on_one_rank_ends_the_job(how, message):
    output, code = launch(2, JOB, how, OPWEAVE_DUMP="graph" if how == "raise" else "")
    assert code != 0 and message in output, output
    # The collective before the fault shows in the IR.
    assert how != "raise" or "opweave.all_reduce" in output, output


def test_a_large_collective_goes_in_blocks():
    output, code = launch(3, JOB.with_name("blocks_job.py"))
    assert (code, output.count("passed")) == (0, 3), output
