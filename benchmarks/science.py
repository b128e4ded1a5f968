"""Whole programs as scientists write them, unedited and loaded as the runner loads them, against NumPy itself.

python benchmarks/science.py [--folder FOLDER] [names...]

Each program is a file with a `main()` that returns its results. Every run is a new process, and is timed from after
the import until the results are stored. "cold" has an empty kernel cache, and "warm" the one that the cold run left.
"again" is a second call in the warm process. Results must match NumPy's in dtype, shape and values.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from npbench import difference


def measure(path, module):
    importlib.import_module(module)
    evaluate = importlib.import_module("opweave").evaluate if module != "numpy" else lambda *_: None
    namespace, times = {"__name__": path.stem}, []
    if module == "numpy":
        exec(compile(path.read_text(), path, "exec"), namespace)
    else:
        from opweave.numpy._runner.source import compile_source

        exec(compile_source(path.read_text(), str(path)), namespace)
    for _ in range(2):
        start = time.perf_counter()
        evaluate(results := namespace["main"]())
        times.append(time.perf_counter() - start)
    return times, {f"result {number}": np.array(x) for number, x in enumerate(results)}


def in_a_process(path, module):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, path, module).result()


def main(paths, rounds):
    print(f"{'':32}{'NumPy, s':>9}{'cold':>8}{'warm':>8}{'again':>8}")
    speeds = {}
    for path in paths:
        ratios, problems = [], []
        for _ in range(rounds):
            (first, second), expected = in_a_process(path, "numpy")
            with tempfile.TemporaryDirectory() as os.environ["OPWEAVE_CACHE_DIR"]:
                (cold, cold_results), (warm, warm_results) = (in_a_process(path, "opweave.numpy") for _ in range(2))
            ratios.append((first / cold[0], first / warm[0], second / warm[1]))
            problems += filter(None, (difference(it, expected) for it in (cold_results, warm_results)))
        medians = [statistics.median(column) for column in zip(*ratios)]
        print(f"{path.stem:32}{first:9.2f}", *(f"{it:6.2f}x" for it in medians), *problems[:1], flush=True)
        if not problems:
            speeds[path.stem] = medians
    print(f"{len(speeds)} of {len(paths)} are right.")
    for title, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        print(f"{title:41}", *(f"{summary(column):6.2f}x" for column in zip(*speeds.values())))
    return len(speeds) < len(paths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="all of them by default")
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_suffix(""))
    parser.add_argument("--rounds", type=int, default=1, help="report the median of so many")
    options = parser.parse_args()
    known = {path.stem: path for path in sorted(options.folder.glob("*.py"))}
    if unknown := set(options.names) - set(known):
        parser.error(f"no program is called {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    sys.exit(main([known[name] for name in options.names or known], options.rounds))
