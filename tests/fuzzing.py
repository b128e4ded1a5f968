"""Feeds damaged copies of valid input to our parsers and loaders. Each must give a result or a clear error, in time.

python tests/fuzzing.py ROUNDS [TARGET...] runs for longer than the test does, under a cap on memory.
"""

import io
import random
import re
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import opweave as ow
from opweave.ir.text import MalformedIR, parse_module, print_module
from opweave.opset.entries import OpsetError
from opweave.opset.registry import OPERATORS
from opweave.opset.schema import SchemaError, parse_schema

HERE = Path(__file__).parent
MOST_SECONDS = 5
TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)
ODD = [
    *b"0 1 -1 64 65 2147483648 9223372036854775807 -9223372036854775808 1e999 nan 0.5 none null true [] {} ()".split(),
    *b"[[1]] [none] {a:b} &a *a !!set ? - , : ( ) [ ] { } < > % # \\ \" ' f64 bool c64 bf16 f32x16 i64[0] s0".split(),
    *(b"9" * 5000, b"[" * 3000, b"(" * 3000, b"-" * 3000, b"a" * 20_000, b"\0", b"\xff", b"\n", b"\t", "é²".encode()),
]
LIBRARY = b"""
- schema: "twice(Tensor self, Scalar alpha=1, int[2] dim=[0, 1]) -> Tensor"
  tags: [pointwise]
  promotion: float
  accepts: floats
  decomposition: operator.add
  specialize: {alpha: [1, 2]}
  offsets: []
  batching: pointwise
  autocast: float32
  derivative: {self: grad}
  dispatch: {cpu: operator.add}
  samples: [{self: "f32[2]"}]
- schema: "both(Tensor self) -> (Tensor, Tensor)"
  composite: operator.abs
  dissolves: true
  flops: none
"""


def damaged(data, rng):
    tokens = TOKEN.findall(data)
    words = [at for at, token in enumerate(tokens) if token.isalnum()]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.choice(words) if rng.random() < 0.7 else rng.randrange(len(tokens))
        match rng.randrange(8):
            case 0:
                tokens[at] = b""
            case 1:
                tokens[at] = tokens[rng.choice(words)]
            case 2:
                tokens[at] = str(rng.randrange(-2, 20)).encode()
            case 3:
                tokens[at] += b"".join(tokens[at : at + rng.randrange(40)])
            case 4:
                end = next((end for end in range(at, len(tokens)) if b"\n" in tokens[end]), len(tokens))
                tokens[at:end] = [rng.choice(ODD), *[b""] * (end - at - 1)][: end - at]
            case _:
                tokens[at] = rng.choice(ODD)
    data = b"".join(tokens)
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data


def read_schema(path):
    schema = parse_schema(path.read_bytes().decode(errors="replace"))
    assert parse_schema(str(schema)) == schema
    return [(it.default, it.type.length) for it in schema.arguments]


def read_library(path):
    with ow.Library("fuzzed") as library:
        return list(map(repr, library.load(path)))


def read_ir(path):
    return print_module(parse_module(path.read_bytes().decode(errors="replace")))


def read_graph(path):
    return ow.load(path)


def read_tensors(path):
    ow.evaluate(ow.load(path))


def read_matrix(path):
    ow.evaluate(ow.sparse.values(ow.sparse.read_matrix_market(path)))


def _archives():
    np.savez_compressed(file := io.BytesIO(), a=np.arange(6).reshape(2, 3), b=np.ones(2, bool))
    return [file.getvalue()]


def _matrices():
    bodies = [b"coordinate real symmetric\n% c\n3 3 2\n1 1 1.5\n3 2 -2e3\n", b"array integer general\n2 1\n1\n2\n"]
    return [b"%%MatrixMarket matrix " + body for body in bodies]


def _files(pattern):
    return [re.sub(rb"(?m)^// [A-Z].*\n", b"", path.read_bytes()) for path in sorted(HERE.glob(pattern))]


def _schemas():
    return [str(OPERATORS[name].schema).encode() for name in list(OPERATORS)[::12]]


# By the file's suffix: what gives samples, what reads one, and the errors that it may answer with.
TARGETS = {
    "schema": (_schemas, read_schema, SchemaError),
    "yaml": (lambda: [LIBRARY], read_library, OpsetError),
    "mlir": (lambda: _files("passes/filecheck/*.mlir"), read_ir, MalformedIR),
    "ow": (lambda: _files("release/*/stored/*.ow"), read_graph, MalformedIR),
    "npy": (lambda: _files("frontend/interop/samples/*.npy"), read_tensors, ValueError),
    "npz": (_archives, read_tensors, ValueError),
    "mtx": (_matrices, read_matrix, ValueError),
    "safetensors": (lambda: _files("frontend/interop/samples/*.safetensors"), read_tensors, ValueError),
}


class TooSlow(BaseException):
    pass


def _give_up(*_):
    raise TooSlow


def fuzz(target, rounds, folder):
    """How many inputs were accepted, and the other outcomes that are wrong, each with an input that brings it."""
    samples, read, refusal = TARGETS[target]
    samples, path, accepted, faults = samples(), folder / f"input.{target}", 0, {}
    handler = signal.signal(signal.SIGVTALRM, _give_up)
    for seed in range(rounds):
        rng = random.Random(seed)
        path.write_bytes(data := damaged(rng.choice(samples), rng))
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                read(path)
            accepted += 1
        except refusal:
            pass
        except (Exception, TooSlow) as error:
            faults.setdefault(f"{type(error).__name__}: {error}"[:80], data)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, handler)
    return accepted, faults


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    for target in sys.argv[2:] or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            accepted, faults = fuzz(target, int(sys.argv[1]), Path(folder))
        print(f"{target}: {accepted} accepted, {len(faults)} faults")
        for fault, data in faults.items():
            print(" ", fault, "\n   ", re.sub(rb"(.)\1{20,}", rb"\1\1\1...", data)[-200:])
