"""Times examples/nested_transformer.py on nested and on padded batches. Every batch has new lengths."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import opweave as ow

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import nested_transformer as example

WARM_UP = 4


def timed(*arguments):
    ow.evaluate(arguments)
    compiled, start = ow.stats()["graphs_compiled"], time.perf_counter()
    ow.evaluate(result := example.layer(*arguments))
    return result, (time.perf_counter() - start, ow.stats()["graphs_compiled"] - compiled)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--sequences", type=int, default=32)
    parser.add_argument("--batches", type=int, default=7)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    w, figures, lengths = example.weights(options.width, rng), {"nested": [], "padded": []}, []
    for _ in range(WARM_UP + options.batches):
        x = ow.nested.from_list(example.sequences(options.sequences, options.width, rng))
        padded, mask = example.padded_with_mask(x)
        (result, ours), (expected, theirs) = timed(x, w), timed(padded, w, mask)
        if not example.difference(result, expected) < 1e-4:
            sys.exit("the result is wrong")
        figures["nested"].append(ours)
        figures["padded"].append(theirs)
        lengths += ow.nested.lengths(x)
    print(f"lengths {min(lengths)} to {max(lengths)}, mean {statistics.mean(lengths):.0f}")
    for name, runs in figures.items():
        seconds, compiled = zip(*runs[WARM_UP:])
        print(f"{name}: {statistics.median(seconds) * 1e3:.1f} ms, {sum(compiled)} graphs compiled after warm-up")


if __name__ == "__main__":
    main()
