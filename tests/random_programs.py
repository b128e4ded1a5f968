"""Random array programs, as Python text that runs on NumPy and on opweave.

A program is written over the sizes `a`, `b` and `c`, and comes with several values for them. A line is kept only if
NumPy accepts it for all of those, and if its result cannot depend on the order of a reduction. Results are therefore
compared exactly. The exception is `var`, whose result no other line uses.

To try more seeds than the tests do: `python tests/random_programs.py small 0 1000`. Add `cuda` for that device.
"""

import math
import random
import sys
from typing import NamedTuple

import numpy as np

import opweave as ow
from opweave.backends.cpu.target import runs_here

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = ["bool", *INTEGERS, *["float32"] * 6, *["float64"] * 3]
TARGETS = [name for name in ("avx128", "avx2", "avx512") if runs_here(name)] or ["host"]

SCALES = ("tiny", "small", "large")
_EXTENTS = {"tiny": [0, 1, 1, 2, 2, 3, 4, 5], "small": [2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 33, 40, 64, 67]}
# Long rows, tall columns, tiles with ragged edges, and rows that are short enough to keep.
_LARGE = [(70001, 3, 2), (2, 66000, 5), (4100, 40, 3), (300, 270, 2), (129, 1030, 4), (50, 48, 37), (256, 512, 1)]
_MOST_ELEMENTS = 1 << 21


class Program(NamedTuple):
    lines: list[str]
    sizes: list[tuple[int, int, int]]


def data(seed, shape, dtype):
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < (0.5, 0.02, 0.98)[seed % 3])
    if seed % 4 == 0 and dtype in INTEGERS:
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    if seed % 8 == 0:
        return np.asarray(np.where(rng.random(shape) < 0.02, np.nan, rng.standard_normal(shape)), dtype)
    if seed % 4 == 0:
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(rng.integers(0 if dtype[0] == "u" else -5, 6, shape), dtype)


class Run:
    """The variables of a program on one of the two libraries, and what it has read."""

    def __init__(self, xp, sizes):
        self.reads = []
        self.names = dict(zip("abc", sizes), xp=xp, read=self._read)
        self.names["new"] = lambda *arguments: xp.asarray(data(*arguments))

    def _read(self, *arrays, exact=True):
        if self.names["xp"] is ow:
            ow.evaluate(*arrays)
        self.reads += [(np.array(array), exact) for array in arrays]

    def do(self, *lines):
        for line in lines:
            with np.errstate(all="ignore"):
                exec(line, self.names)
            # NumPy gives scalars where opweave gives arrays of rank 0.
            self.names.update({name: np.asarray(x) for name, x in self.names.items() if isinstance(x, np.generic)})
        return self


class _Unsuitable(Exception):
    pass


def _require(condition):
    if not condition:
        raise _Unsuitable


class _Generator:
    def __init__(self, seed, scale):
        rng = self.rng = random.Random(f"{scale} {seed}")
        if scale == "large":
            first = rng.choice(_LARGE)
            self.sizes = [first, tuple(n + rng.randrange(1, 20) * (n > 5) for n in first)]
        else:
            first = tuple(rng.choices(_EXTENTS[scale], k=3))
            self.sizes = [first, *(tuple(n + rng.choice([0, 1, 3, 14]) * (n > 1) for n in first) for _ in range(2))]
        self.runs = [Run(np, sizes) for sizes in self.sizes]
        self.lines, self.live = [], []
        # Whether `reshape` is a view depends on strides, and the libraries agree on those of inputs and their views.
        self.same_strides = set()
        self.dtype = rng.choice(DTYPES)

    def program(self):
        rng = self.rng
        self.define(self.new(rng.choice(["(a, b)", "(a, b)", "(a, b, c)", "(b, a)", "(c, a, b)"])), True)
        steps = {self.view: 4, self.reshape: 3, self.stencil: 2, self.join: 2, self.create: 1, self.write: 5}
        steps |= {self.unary: 2, self.binary: 6, self.where: 1, self.cast: 2, self.read: 0.5, self.drop: 2}
        steps |= {self.reduce: 4, self.normalise: 3, self.costly_rows: 1, self.siblings: 1, self.variance: 0.3}
        # Each program has its own favourites, so that long runs of one kind of step occur.
        weights = [weight * rng.choice([0.2, 1, 3]) for weight in steps.values()]
        length = rng.randrange(3, rng.choice([12, 24, 48]))
        for step in rng.choices(list(steps), weights, k=10 * length):
            try:
                step()
            except _Unsuitable:
                continue
            if len(self.lines) >= length:
                break
        outputs = sorted({self.live[-1], *(name for name in self.live if rng.random() < 0.4)})
        if dropped := [name for name in self.live if name not in outputs and rng.random() < 0.8]:
            self.lines.append(f"del {', '.join(dropped)}")
        held = [f"read({name})" for name in self.live if name not in outputs + dropped]
        return Program([*self.lines, f"read({', '.join(outputs)})", *held], self.sizes)

    def values(self, expression):
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(eval(expression, run.names)) for run in self.runs]
        except (ValueError, TypeError, IndexError, OverflowError) as error:
            raise _Unsuitable from error

    def first(self, expression):
        return self.values(expression)[0]

    def add(self, line):
        self.lines.append(line)
        for run in self.runs:
            run.do(line)

    def define(self, expression, same_strides=False):
        # The sign of an infinity may come from that of a zero, which `max` and `sum` leave open.
        _require(not any(np.isinf(x).any() or x.size > _MOST_ELEMENTS or x.ndim > 5 for x in self.values(expression)))
        name = f"v{len(self.lines)}"
        self.add(f"{name} = {expression}")
        self.live.append(name)
        if same_strides:
            self.same_strides.add(name)

    def pick(self):
        return self.rng.choice(self.live[-2:] if self.rng.random() < 0.6 else self.live)

    def operand(self):
        return self.viewed(self.pick()) if self.rng.random() < 0.25 else self.pick()

    def new(self, shape, dtype=None):
        return f"new({self.rng.randrange(1000)}, {shape}, '{dtype or self.dtype}')"

    def index(self, x):
        rng, parts = self.rng, []
        for extent in self.first(x).shape:
            bounds = [rng.choice(["", "", rng.randint(-extent - 1, extent + 1), 1, -1]) for _ in range(2)]
            step = rng.choice(["", "", "", ":2", ":3", ":-1", ":-2", ":11"])
            choices = [":", "::-1", "1:", ":-1", "::2", f"{bounds[0]}:{bounds[1]}{step}", rng.randint(-extent, extent)]
            parts += ["None"] * (rng.random() < 0.07) + [str(rng.choices(choices, [6, 1, 1, 1, 1, 2, 1.5])[0])]
        return f"{x}[{', '.join([*parts, '...'])}]"

    def viewed(self, x):
        rng, rank = self.rng, self.first(x).ndim
        if rank > 1 and rng.random() < 0.4:
            return f"xp.permute_dims({x}, {tuple(rng.sample(range(rank), rank))})"
        view = self.index(x)
        _require(self.first(view).size or not self.first(x).size or rng.random() < 0.1)
        return view

    def partner(self, x, dtype, may_grow=True):
        """An array of `dtype` that broadcasts with `x`."""
        rng, shapes = self.rng, [value.shape for value in self.values(x)]
        for _ in range(rng.choice([0, 8, 8, 8])):
            try:
                y = self.viewed(self.pick()) if rng.random() < 0.5 else rng.choice(self.live)
                joint = [np.broadcast_shapes(shape, value.shape) for shape, value in zip(shapes, self.values(y))]
                if joint == shapes or (may_grow and max(map(math.prod, joint)) <= _MOST_ELEMENTS):
                    return self.converted(y, dtype)
            except (ValueError, _Unsuitable):
                continue
        shape = rng.choice([f"{x}.shape", f"{x}.shape[1:]", f"{x}.shape[:-1] + (1,)" if shapes[0] else "()"])
        return (
            f"{self.new(f'{x}.shape[::-1]', dtype)}.T"
            if len(shapes[0]) == 2 and rng.random() < 0.3
            else self.new(shape, dtype)
        )

    def converted(self, x, dtype):
        values = self.values(x)
        if values[0].dtype == dtype:
            return x
        if values[0].dtype.kind == "f" and dtype in INTEGERS:
            limits = np.iinfo(dtype)
            _require(all(((value >= limits.min / 2) & (value <= limits.max / 2)).all() for value in values))
        return f"xp.astype({x}, xp.{dtype})"

    def number(self, dtype):
        choices = {"b": [True, False], "u": [0, 1, 2, 7], "i": [0, 1, -1, 3, -4], "f": [0.0, 1.0, -2.0, 3.0, 0.1]}
        return repr(self.rng.choice(choices[dtype.kind]))

    def operator(self, dtype):
        integer = ["+", "-", "*", "+", "-", "*", "&", "|", "^", "//", "%", "<<", ">>"]
        return self.rng.choice({"b": ["&", "|", "^"], "f": ["+", "+", "-", "*", "*", "/"]}.get(dtype.kind, integer))

    def axes(self, x):
        rank = self.first(x).ndim
        _require(rank)
        return self.rng.choice([None, -1, 0, tuple(self.rng.sample(range(rank), self.rng.randint(1, rank)))])

    def view(self):
        x = self.pick()
        if self.rng.random() < 0.15:
            self.define(f"xp.broadcast_to({x}, ({self.rng.choice('c23')}, *{x}.shape))")
        else:
            self.define(self.viewed(x), x in self.same_strides)

    def reshape(self):
        x = self.pick()
        shapes = ["(-1,)", f"{x}.shape[::-1]", f"(-1, {x}.shape[-1])", f"({x}.shape[0], -1)", "(-1, 2)", "(3, -1)"]
        shape = self.rng.choice([*shapes, f"({x}.shape[-1], 1, -1)", "(b, -1)", "(-1, c, a)"])
        is_view = x in self.same_strides and self.first(x).size > 1
        self.define(f"xp.reshape({x}, {shape}{'' if is_view else ', copy=True'})", is_view)

    def unary(self):
        x = self.operand()
        floats = ["-{}", "xp.sqrt(abs({}))", "xp.floor({})", "xp.round({})", "xp.square({})", "xp.sign({})"]
        forms = {"b": ["~{}"], "f": floats}.get(self.first(x).dtype.kind, ["-{}", "~{}", "abs({})"])
        moves = ["xp.flip({}, axis=-1).copy()", "xp.roll({}, 2, axis=0)", "xp.roll({}, -1)"]
        self.define(self.rng.choice(forms * 3 + moves).format(x))

    def binary(self):
        rng, x = self.rng, self.operand()
        dtype = self.first(x).dtype
        y = self.number(dtype) if rng.random() < 0.2 else self.partner(x, dtype.name)
        x, y = rng.sample([x, y], 2)
        comparison = f"{x} {rng.choice(['==', '!='] + ['<', '<=', '>', '>='] * (dtype.kind != 'b'))} {y}"
        forms = [f"{x} {self.operator(dtype)} {y}", comparison, f"xp.maximum({x}, {y})", f"xp.minimum({x}, {y})"]
        self.define(rng.choices(forms, [12, 1, 1, 1])[0])

    def where(self):
        x = self.operand()
        self.define(f"xp.where({self.partner(x, 'bool', False)}, {x}, {self.partner(x, self.first(x).dtype.name)})")

    def cast(self):
        x, dtype = self.operand(), self.rng.choice(DTYPES)
        _require(self.first(x).dtype != dtype)
        self.define(self.converted(x, dtype))

    def reduced(self, x, keepdims, kinds):
        kind, axes, dtype = self.rng.choice(kinds), self.axes(x), self.first(x).dtype
        if dtype.kind == "f" and kind in ("sum", "mean", "prod"):
            _require(all((value == np.round(value)).all() for value in self.values(x)))
            bound = f"xp.prod(xp.maximum(abs({x}), 1)" if kind == "prod" else f"xp.sum(abs({x})"
            _require(all((value < 2**24).all() for value in self.values(f"{bound}, axis={axes})")))
        _require(kind != "mean" or (dtype.kind == "f" and all(value.size for value in self.values(x))))
        # The libraries widen small integers differently.
        given = f", dtype=xp.{dtype if dtype.kind != 'b' else 'int32'}" if kind in ("sum", "prod") else ""
        return f"xp.{kind}({x}, axis={axes}, keepdims={keepdims}{given})"

    def reduce(self):
        kinds = ["sum", "sum", "sum", "prod", "max", "min", "mean", "argmax", "argmin", "any", "all"]
        self.define(self.reduced(self.operand(), self.rng.random() < 0.5, kinds))

    def normalise(self):
        x = self.pick()
        dtype = self.first(x).dtype
        total = self.converted(self.reduced(x, True, ["sum", "max", "min"]), dtype.name)
        self.define(f"{x} {self.operator(dtype)} {total}")

    def costly_rows(self):
        """A value that both a reduction and its consumer need, and that is worth keeping between their loops."""
        self.define(f"xp.floor(xp.sqrt(abs({self.converted(self.pick(), 'float32')})) / 0.3)")
        x = self.live[-1]
        _require(self.first(x).ndim)
        self.define(f"{x} - xp.max({x}, axis=-1, keepdims=True)")
        self.add(f"del {self.live.pop(-2)}")

    def siblings(self):
        x = self.pick()
        axes, keepdims = self.axes(x), self.rng.random() < 0.5
        for kind in self.rng.sample(["max", "min", "any", "all"], 2):
            self.define(f"xp.{kind}({x}, axis={axes}, keepdims={keepdims})")

    def variance(self):
        x = self.pick()
        _require(all(v.dtype.kind == "f" and v.size and abs(v).max() < 100 for v in self.values(x)))
        self.add(f"read(xp.var(xp.astype({x}, xp.float64), axis={self.axes(x)}), exact=False)")

    def shifted_pair(self, x):
        _require(self.first(x).ndim)
        before = ":, " * self.rng.randrange(self.first(x).ndim)
        pair = self.rng.choice([("1:", ":-1"), ("2:", ":-2"), (":", "::-1"), (":-1:2", "1::2"), (":", ":1")])
        return [f"{x}[{before}{part}]" for part in self.rng.sample(pair, 2)]

    def stencil(self):
        x = self.pick()
        self.define(f" {self.operator(self.first(x).dtype)} ".join(self.shifted_pair(x)))

    def join(self):
        rng, x = self.rng, self.operand()
        dtype, rank = self.first(x).dtype.name, self.first(x).ndim
        others = [f"xp.broadcast_to({self.partner(x, dtype, False)}, {x}.shape)" for _ in range(rng.randint(1, 2))]
        parts = ", ".join(rng.sample([x, *others], len(others) + 1))
        self.define(f"xp.{rng.choice(['concat', 'stack'])}([{parts}], axis={rng.randint(-1, rank)})")

    def create(self):
        x = self.pick()
        dtype = self.first(x).dtype
        ramp = f"xp.astype(xp.reshape(xp.arange({x}.size), {x}.shape), xp.{dtype})"
        forms = [f"xp.zeros_like({x})", f"xp.full_like({x}, {self.number(dtype)})", ramp, f"{x}.copy()"]
        self.define(self.rng.choice(forms))

    def write(self):
        rng, x = self.rng, self.pick()
        _require(all(value.flags.writeable for value in self.values(x)))
        dtype = self.first(x).dtype
        if rng.random() < 0.3:
            target, value = self.shifted_pair(x)
            value += rng.choice(["", f" {self.operator(dtype)} {self.number(dtype)}"])
        else:
            target = self.index(x) if rng.random() < 0.7 else x
            value = self.number(dtype) if rng.random() < 0.2 else self.partner(target, dtype.name, False)
        operator = rng.choice(["", self.operator(dtype)])
        results = self.values(f"{target} {operator} ({value})" if operator else value)
        for before, result in zip(self.values(target), results):
            _require(not np.isinf(result).any() and result.ndim <= before.ndim)
            _require(all(n in (1, m) for n, m in zip(result.shape[::-1], before.shape[::-1])))
        self.add(f"{target}{'[...]' * (target == x and not operator)} {operator}= {value}")

    def read(self):
        self.add(f"read({self.pick()})")

    def drop(self):
        _require(len(self.live) > 1)
        self.add(f"del {self.live.pop(self.rng.randrange(len(self.live) - 1))}")


def generate(seed, scale):
    return _Generator(seed, scale).program()


def settings_for(seed):
    """Every way to run, with the targets and thread counts taken in turn."""
    varied = {"target": TARGETS[seed % len(TARGETS)], "threads": (1, 2, 7)[seed // 3 % 3]}
    last = {"fuse": "always", "deterministic": True} if seed % 2 else {}
    return [
        {"fuse": "always", **varied},
        {"fuse": "never", "threads": varied["threads"]},
        {"device": "reference"},
        last,
    ]


def cuda_settings_for(seed):
    return [{"device": "cuda", "fuse": "always", "deterministic": seed % 2 == 1}, {"device": "cuda", "fuse": "never"}]


def check(program, all_settings):
    for sizes in program.sizes:
        expected = Run(np, sizes).do(*program.lines).reads
        for settings in all_settings:
            try:
                with ow.context(**settings):
                    actual = Run(ow, sizes).do(*program.lines).reads
                for (ours, exact), (theirs, _) in zip(actual, expected, strict=True):
                    if exact:
                        np.testing.assert_array_equal(ours, theirs, strict=True)
                    else:
                        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12, strict=True)
            except Exception as error:
                heading = f"with {settings}, among the sizes {program.sizes}:\na, b, c = {sizes}"
                raise AssertionError("\n".join([heading, *program.lines])) from error


if __name__ == "__main__":
    for seed in range(int(sys.argv[2]), int(sys.argv[3])):
        print(sys.argv[1], seed, flush=True)
        try:
            check(generate(seed, sys.argv[1]), (cuda_settings_for if "cuda" in sys.argv else settings_for)(seed))
        except AssertionError as error:
            print(error, repr(error.__cause__), sep="\n")
