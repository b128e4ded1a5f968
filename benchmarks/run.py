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

from chart import chart
from libraries import OURS, PEERS
from measure import EVERYTHING

# The peers that a group is held against, where that is not all of them.
RIVALS = {"single": ["NumPy"], "sweep": ["torch eager"]}


def measured(library, names):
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

    libraries = list(rounds[0])
    rows, speed_ups = [], {}
    for name in names:
        steady = {library: figure(library, name, "steady") for library in libraries}
        speed_ups[name] = min(filter(None, map(steady.get, PEERS))) / steady["opweave"]
        memory = min(filter(None, (figure(library, name, "streaming") for library in libraries)), default=0)
        limit, bound = max((memory, "memory"), (figure("opweave", name, "arithmetic") or 0, "flops"))
        share = f"{limit / steady['opweave']:.0%} {bound}" if limit else ""
        rows.append([name, *map(milliseconds, steady.values()), f"{speed_ups[name]:.2f}x", share])
    print("Steady time, ms\n")
    print_table(["Workload", *libraries, "Against the best peer", "Of the limit"], rows)
    ratios = speed_ups.values()
    print(
        f"Against the fastest peer of each: geometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x.\n"
    )
    if not {"torch.compile", "jax.jit"} <= {*libraries}:
        return speed_ups

    compilers = ["torch.compile", "jax.jit", "opweave"]
    rows = []
    for name in names:
        first = [figure(library, name, "first") for library in compilers]
        rows.append([name, *map(milliseconds, first), f"{first[2] / first[1]:.2f}"])
    print("First call with an empty cache, ms\n")
    print_table(["Workload", *compilers, "opweave / jax.jit"], rows)
    return speed_ups


def main():
    groups = list(dict.fromkeys(workload.group for workload in EVERYTHING.values()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"workloads or groups ({', '.join(groups)})")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many processes")
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="by default, each group's own")
    parser.add_argument("--chart", type=Path, help="where to draw the speed-ups, as SVG")
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*EVERYTHING, *groups}:
        parser.error(f"unknown workload {min(unknown)}")
    wanted, speed_ups = options.workloads or groups, {}
    for group in groups:
        names = [name for name, it in EVERYTHING.items() if it.group == group and (name in wanted or group in wanted)]
        libraries = [*(options.peers or RIVALS.get(group, PEERS)), *OURS]
        if names:
            print(f"## {group}\n")
            rounds = [{library: measured(library, names) for library in libraries} for _ in range(options.rounds)]
            speed_ups[group] = report(rounds, names)
    if options.chart:
        options.chart.write_text(chart(speed_ups))


if __name__ == "__main__":
    main()
