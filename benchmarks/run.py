"""Runs the workloads on opweave and on every peer, and prints the tables of docs/performance.md.

Each library gets a process of its own, because idle thread pools spin, and empty caches. Every result is checked
against NumPy in float64.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from libraries import OURS, PEERS
from workloads import WORKLOADS


def measure(library, names):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"OPWEAVE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        command = [sys.executable, Path(__file__).with_name("measure.py"), library, *names]
        finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if finished.returncode:
        sys.exit(
            f"{library} failed, and figures count only with every peer (pip install '.[peers]'):\n{finished.stderr}"
        )
    return json.loads(finished.stdout.splitlines()[-1])


def print_table(header, rows):
    for cells in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def milliseconds(seconds):
    return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"


def report(rounds, names):
    def figure(library, name, key):
        values = [each[library][name][key] for each in rounds if key in each[library].get(name, {})]
        return median(values) if values else None

    libraries = [*PEERS, *OURS]
    rows, speed_ups = [], {}
    for name in names:
        steady = {library: figure(library, name, "steady") for library in libraries}
        speed_ups[name] = min(filter(None, map(steady.get, PEERS))) / steady["opweave"]
        limit = min(filter(None, (figure(library, name, "streaming") for library in libraries)), default=None)
        share = f"{limit / steady['opweave']:.0%}" if limit else ""
        rows.append([name, *map(milliseconds, steady.values()), f"{speed_ups[name]:.2f}x", share])
    print("Steady time, ms\n")
    print_table(["Workload", *libraries, "Against the best peer", "Of the memory limit"], rows)
    if fusion := [ratio for name, ratio in speed_ups.items() if WORKLOADS[name].group == "fusion"]:
        print(f"Geometric mean of the fusion group: {geometric_mean(fusion):.2f}x the fastest peer of each.\n")

    compilers = ["torch.compile", "jax.jit", "opweave"]
    rows = []
    for name in names:
        first = [figure(library, name, "first") for library in compilers]
        rows.append([name, *map(milliseconds, first), f"{first[2] / first[1]:.2f}"])
    print("First call with an empty cache, ms\n")
    print_table(["Workload", *compilers, "opweave / jax.jit"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many processes")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    names = options.workloads or list(WORKLOADS)
    report([{library: measure(library, names) for library in PEERS | OURS} for _ in range(options.rounds)], names)


if __name__ == "__main__":
    main()
