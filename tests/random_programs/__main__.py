"""Runs a range of seeds, each on one drawn configuration, and shrinks the programs that fail.

Each verdict is appended to the log, and seeds that are already there are skipped, so a run can be stopped and resumed.
"""

import argparse
import os
import signal
import sys
import time
import traceback
import warnings
from contextlib import nullcontext
from pathlib import Path

from guard_pages import SIDES, guarded

from random_programs.generating import generate
from random_programs.running import as_script, compare, drawn_settings, expected_reads
from random_programs.shrinking import shrink

_SCALES = {"cpu": ["tiny", "small", "products", "small", "products", "large", "products"], "cuda": ["tiny", "small"]}
_SEEDS_OF_A_PROCESS = 200
_MOST_SECONDS = 120


def in_child(work):
    """What `work` gives, a short string or None, or else the name of the signal that ended it."""
    reader, writer = os.pipe()
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            os.write(writer, (work() or "").encode())
        except BaseException:
            traceback.print_exc()
            os.write(writer, b"a fault of the generator")
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writer)
    status = os.waitpid(child, 0)[1]
    with open(reader) as answer:
        return signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else answer.read() or None


class Campaign:
    def __init__(self, options):
        self.options, self.log = options, options.log
        self.deadline = time.monotonic() + options.seconds

    def case(self, seed):
        """Its program, its settings, and which side of its buffers is guarded."""
        device, scales = self.options.device, self.options.scale or _SCALES[self.options.device]
        side = [*SIDES, "end", None][seed % 4] if device == "cpu" else None
        return generate(seed, scales[seed % len(scales)]), drawn_settings(seed, device), side

    def failure(self, program, settings, side, is_quiet=True):
        expected = expected_reads(program)
        signal.alarm(_MOST_SECONDS)
        try:
            with guarded(side) if side else nullcontext():
                compare(program, settings, expected)
        except Exception as error:
            if not is_quiet:
                print("".join(traceback.format_exception(error, limit=-3))[-1500:])
            return type(error).__name__
        finally:
            signal.alarm(0)

    def verdicts(self):
        """For each seed, the last word on it and the CPU seconds that it took."""
        rows = map(str.split, self.log.read_text().splitlines() if self.log.exists() else ())
        return {int(seed): (verdict, float(seconds)) for seed, verdict, seconds in rows}

    def note(self, seed, verdict, seconds=0):
        with self.log.open("a") as log:
            print(seed, verdict, f"{seconds:.3f}", file=log)

    def work_through(self, seeds):
        for seed in seeds:
            if time.monotonic() > self.deadline:
                return
            self.note(seed, "unfinished")
            start = time.process_time()
            failure = self.failure(*self.case(seed))
            self.note(seed, failure or "clean", time.process_time() - start)
            if failure:
                return

    def report(self, seed):
        program, settings, side = self.case(seed)

        def failure_of(program, is_quiet=True):
            return in_child(lambda: self.failure(program, settings, side, is_quiet))

        if failure_of(program) and not self.options.no_shrink:
            program = shrink(program, failure_of)
        print(f"# seed {seed}, guard pages: {side}\n{as_script(program, settings)}")
        print("#", failure_of(program, is_quiet=False) or "it fails only after the seeds before it", flush=True)

    def run(self):
        seeds = range(self.options.first, self.options.stop)
        while time.monotonic() < self.deadline:
            done = self.verdicts()
            if not (batch := [seed for seed in seeds if seed not in done][:_SEEDS_OF_A_PROCESS]):
                break
            ending = in_child(lambda batch=batch: self.work_through(batch))
            for seed, (verdict, _) in self.verdicts().items():
                if seed in batch and verdict != "clean":
                    print(f"# seed {seed}: {ending or verdict}", flush=True)
                    in_child(lambda seed=seed: self.report(seed))
        verdicts = {seed: verdict for seed, verdict in self.verdicts().items() if seed in seeds}
        failed = [seed for seed, (verdict, _) in verdicts.items() if verdict != "clean"]
        seconds = sum(seconds for _, seconds in verdicts.values()) / max(1, len(verdicts))
        print(f"{len(verdicts) - len(failed)} clean, {seconds:.3f} s of CPU each; failed: {failed}")
        return bool(failed)


def main():
    parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--log", type=Path, required=True, help="use one for each device and choice of scales")
    parser.add_argument("--device", choices=_SCALES, default="cpu")
    parser.add_argument("--scale", action="append", choices=set(_SCALES["cpu"]))
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this long")
    parser.add_argument("--no-shrink", action="store_true")
    # Each child starts with the compiler imported, and with no history of sizes.
    __import__("opweave.runtime.compiler")
    warnings.simplefilter("ignore")
    return Campaign(parser.parse_args()).run()


if __name__ == "__main__":
    sys.exit(main())
