"""NPBench's NumPy programs (github.com/spcl/npbench), as `python -m opweave.numpy` loads them, against NumPy itself.

python benchmarks/npbench.py CHECKOUT [--size S|M] [names...]

Each library runs each program in a process of its own, with an empty kernel cache. "first" is the first call, and
"later" the median of the calls after it: as many as fit in a second, and at least three. Results and array arguments
of the first and the last call must match NumPy's in dtype, shape and values.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SECONDS_PER_PROGRAM = 1.0
LEAST_LATER_CALLS = 3
IMPORT = "import numpy as np"


def arguments_of(info, folder, size):
    values = dict(info["parameters"][size])
    if init := info.get("init"):
        np.random.seed(0)
        initialise = runpy.run_path(str(folder / f"{info['module_name']}.py"))[init["func_name"]]
        made = initialise(*(values[name] for name in init["input_args"]))
        values.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=True))
    return {name: values[name] for name in info["input_args"]}


def measure(checkout, name, size, module):
    info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
    folder = checkout / "npbench" / "benchmarks" / info["relative_path"]
    given = arguments_of(info, folder, size)
    xp = importlib.import_module(module)
    evaluate = importlib.import_module("opweave").evaluate if module.startswith("opweave") else lambda *_: None
    path, namespace = folder / f"{info['module_name']}_numpy.py", {"__name__": name}
    if IMPORT not in (text := path.read_text()):
        raise ValueError(f"{path.name} has no `{IMPORT}`")
    if module == "opweave.numpy":
        exec(importlib.import_module("opweave.numpy._runner.source").compile_source(text, str(path)), namespace)
    else:
        exec(compile(text.replace(IMPORT, f"import {module} as np"), path, "exec"), namespace)
    function = namespace[info["func_name"]]

    def timed():
        arrays = {key: xp.array(x) for key, x in given.items() if key in info["array_args"] or type(x) is np.ndarray}
        evaluate(*arrays.values())
        arguments = (given | arrays).values()
        start = time.perf_counter()
        results = function(*arguments)
        results = results if isinstance(results, tuple | list) else [results]
        evaluate(*results, *arrays.values())
        seconds = time.perf_counter() - start
        return seconds, {f"result {number}": x for number, x in enumerate(results) if x is not None} | arrays

    def copied(outputs):
        return {key: np.array(x) for key, x in outputs.items()}

    first, outputs = timed()
    checked, times, deadline = [copied(outputs)], [], time.perf_counter() + SECONDS_PER_PROGRAM
    while len(times) < LEAST_LATER_CALLS or time.perf_counter() < deadline:
        del outputs
        seconds, outputs = timed()
        times.append(seconds)
    return {"first": first, "later": statistics.median(times), "outputs": [*checked, copied(outputs)]}


def report_to(pipe, *arguments):
    try:
        pipe.send(measure(*arguments))
    except Exception as error:
        pipe.send({"failure": f"failed: {type(error).__name__}: {error}".splitlines()[0][:160]})


def in_a_process(options, name, module):
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=report_to, args=(writer, options.checkout, name, options.size, module))
    with tempfile.TemporaryDirectory() as os.environ["OPWEAVE_CACHE_DIR"]:
        process.start()
        writer.close()
        try:
            return reader.recv() if reader.poll(options.timeout) else {"failure": f"timeout: {options.timeout:g} s"}
        except EOFError:
            process.join()
            return {"failure": f"failed: exit status {process.exitcode}"}
        finally:
            process.kill()
            process.join()


def difference(got, expected):
    """What is wrong, if anything. Values are judged by NPBench's default rule."""
    if got.keys() != expected.keys():
        return f"wrong: gives {', '.join(got)}, not {', '.join(expected)}"
    for key, x in got.items():
        reference = expected[key]
        if (x.dtype, x.shape) != (reference.dtype, reference.shape):
            return f"wrong: {key} is {x.dtype}{list(x.shape)}, not {reference.dtype}{list(reference.shape)}"
        if not np.allclose(reference, x, rtol=1e-5, atol=1e-8, equal_nan=True):
            with np.errstate(all="ignore"):
                error = np.linalg.norm(reference.astype(complex) - x) / np.linalg.norm(reference.astype(complex))
            if not error < 1e-5:
                return f"wrong: {key} has a relative error of {error:.1e}"
    return None


def main(options, names):
    print(f"Size {options.size}, in ms. Later is the median. Speed is NumPy's later over that of {options.module}.")
    print(f"{'':26}{'NumPy first':>12}{'later':>10}{'our first':>12}{'later':>10}{'speed':>9}")
    speeds = {}
    for name in names:
        theirs, ours = (in_a_process(options, name, module) for module in ("numpy", options.module))
        line = f"{name:26}"
        for run in (theirs, ours):
            line += (
                f"{'-':>12}{'-':>10}" if "failure" in run else f"{run['first'] * 1e3:12.2f}{run['later'] * 1e3:10.2f}"
            )
        problem = f"NumPy {theirs['failure']}" if "failure" in theirs else ours.get("failure")
        problem = problem or next(filter(None, map(difference, ours["outputs"], theirs["outputs"])), None)
        if not problem:
            speeds[name] = theirs["later"] / ours["later"]
        print(f"{line}  {problem}" if problem else f"{line}{speeds[name]:8.3f}x", flush=True)
    print(f"{len(speeds)} of {len(names)} are right.")
    if speeds:
        mean, least = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.get)
        print(f"Of those, the geometric mean is {mean:.2f}x and the least {speeds[least]:.3f}x ({least}).")
    return len(speeds) < len(names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="as in bench_info/; all of them by default")
    parser.add_argument("--size", choices=["S", "M"], default="S")
    parser.add_argument("--module", default="opweave.numpy", help="what the programs import as np")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each process")
    options = parser.parse_intermixed_args()
    known = sorted(path.stem for path in options.checkout.glob("bench_info/*.json"))
    if not known:
        parser.error(f"{options.checkout} is not a checkout of NPBench")
    if unknown := set(options.names) - set(known):
        parser.error(f"no program is called {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    sys.exit(main(options, options.names or known))
