"""The two jobs of examples/graphs.py in float32, against SciPy. Both are checked against SciPy in float64.

python benchmarks/sparse.py
"""

import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse

import opweave as ow

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "graphs.py"))
NODES, FEATURES, REPEATS = 500_000, 32, 7


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    ow.evaluate(result if isinstance(result, ow.Tensor) else None)
    return time.perf_counter() - start, result


def jobs(xp, links, *dense):
    arguments = [xp.asarray(x, dtype=links.dtype) for x in dense]
    return {
        "product": lambda: links @ arguments[0],
        "pagerank": lambda: EXAMPLE["pagerank"](xp, links, tolerance=0),
        "convolution": lambda: EXAMPLE["convolve"](xp, links, *arguments),
    }


def main():
    targets, sources = (each.astype(np.int32) for each in EXAMPLE["skewed_edges"](NODES))
    theirs = scipy.sparse.csr_array((np.ones(len(targets), np.float32), (targets, sources)), shape=(NODES, NODES))
    building, ours = timed(ow.sparse.from_scipy, theirs)
    print(f"{theirs.nnz:,} entries, up to {np.diff(theirs.indptr).max():,} in a row; built in {building:.1f} s")

    rng = np.random.default_rng(0)
    dense = theirs.sum(axis=1), *(rng.standard_normal((rows, FEATURES), np.float32) for rows in (NODES, FEATURES))
    exact = jobs(np, theirs.astype(np.float64), *dense)
    contenders = jobs(np, theirs, *dense), jobs(ow, ours, *dense)
    for name, job in exact.items():
        expected, runs = job(), []
        for each in contenders:
            runs.append([timed(each[name])[0] for _ in range(REPEATS)])
        if not np.allclose(contenders[1][name](), expected, rtol=1e-4, atol=1e-4 * np.abs(expected).mean()):
            sys.exit(f"{name}: the result is wrong")
        peer, own = (statistics.median(times[2:]) for times in runs)
        print(f"{name:12} SciPy {peer * 1e3:6.1f} ms  opweave {own * 1e3:6.1f} ms  {peer / own:.2f}x", end="")
        print(f"  (first call {runs[1][0]:.1f} s)")


if __name__ == "__main__":
    main()
