"""Times a training step of examples/sharded_mlp.py on all ranks of a job, and on rank 0 alone.

OPWEAVE_NUM_THREADS=1 mpiexec -n 2 python benchmarks/sharded.py
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from mpi4py import MPI

import opweave as ow

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import sharded_mlp as example

WARM_UP = 2


def trained(tensors, steps):
    """The losses, and the median time of a step."""
    step, losses, times = example.trainer(*tensors), [], []
    for _ in range(WARM_UP + steps):
        start = time.perf_counter()
        losses.append(float(step()))
        times.append(time.perf_counter() - start)
    return losses, statistics.median(times[WARM_UP:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"batch": 2048, "features": 512, "hidden": 2048, "classes": 64, "steps": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes, mesh = vars(parser.parse_args()), ow.sharded.Mesh()
    steps = sizes.pop("steps")
    problem = example.problem(**sizes)
    if mesh.rank == 0:
        expected, alone = trained(list(map(ow.asarray, problem)), steps)
        print(f"one process: {alone * 1e3:.1f} ms a step")
    # Asleep, since a rank that spins would slow the one that is being timed.
    arrival = MPI.COMM_WORLD.Ibarrier()
    while not arrival.Test():
        time.sleep(0.01)
    for style in example.PLACEMENTS:
        before = example.bytes_sent()
        losses, seconds = trained(example.spread(problem, mesh, [style]), steps)
        if mesh.rank == 0:
            np.testing.assert_allclose(losses, expected, rtol=1e-3)
            sent = (example.bytes_sent() - before) // (WARM_UP + steps)
            print(f"{style}-parallel on {mesh.size} ranks: {seconds * 1e3:.1f} ms and {sent} bytes sent a step")


if __name__ == "__main__":
    main()
