"""Runs a program on opweave and on the oracle, and compares what they read."""

import random
import re
from functools import partial
from typing import NamedTuple

import numpy as np
from tiers import Crossing

import opweave as ow
from opweave.backends.cpu.target import runs_here
from random_programs.oracle import Oracle
from random_programs.values import data, is_whole, magnitude, positions, require, widened

TARGETS = [name for name in ("avx128", "avx2", "avx512") if runs_here(name)] or ["host"]
_THREADS = (1, 2, 7)
_MOST_ELEMENTS = 1 << 20
# As a share of the largest element, or of 1.
_TOLERANCES = {"float64": 1e-10, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


class Program(NamedTuple):
    lines: list[str]
    sizes: list[tuple[int, int, int]]


class Run:
    """The variables of a program on opweave. Its functions in `VOCABULARY` can be called by name."""

    VOCABULARY = ("new", "places", "draw", "read", "settle", "softmax", "pairwise", "add_at", "push", "pull")

    def __init__(self, sizes, xp=ow):
        self.xp, self.reads = xp, []
        self.names = dict(zip("abc", sizes), xp=xp) | {name: getattr(self, name) for name in self.VOCABULARY}

    def do(self, *lines):
        for line in lines:
            exec(line, self.names)
        return self

    def cross(self, seed, *lines):
        crossing = Crossing(seed)
        for line in lines:
            with crossing.line(list(self.names.values())):
                self.do(line)
        return self

    def new(self, seed, shape, dtype):
        return self.xp.asarray(data(seed, shape, dtype))

    def places(self, seed, shape, extent):
        return self.xp.asarray(positions(seed, shape, extent))

    def draw(self, seed, shape):
        return ow.random.default_rng(seed).integers(0, 6, shape)

    def read(self, *arrays, exact=True):
        ow.evaluate(*arrays)
        self.reads += [(np.array(array), exact) for array in arrays]

    def settle(self, x):
        """Whole numbers from inexact ones."""
        return self.xp.floor(x * 2 + 0.37)

    def softmax(self, x, axis):
        weights = ow.exp(x - ow.max(x, axis=axis, keepdims=True))
        return weights / ow.sum(weights, axis=axis, keepdims=True)

    def pairwise(self, x, y):
        """Each row of `x` beside each row of `y`."""
        return x[..., :, None, :], y[..., None, :, :]

    def add_at(self, x, index, values):
        x.index_put_((index,), values, accumulate=True)

    def push(self, function, x, seed):
        """The derivative in a random direction."""
        return ow.jvp(function, (x,), (self.new(seed, x.shape, "float64"),))[1]

    def pull(self, function, x, seed):
        """A randomly weighted sum of that, by way of the gradient."""
        gradient = ow.grad(lambda x: ow.sum((y := function(x)) * self.new(seed + 2, y.shape, "float64")))(x)
        return ow.sum(gradient * self.new(seed, x.shape, "float64"))


class OracleRun(Run):
    def __init__(self, sizes):
        super().__init__(sizes, Oracle())

    def value(self, expression):
        with np.errstate(all="ignore"):
            return np.asarray(eval(expression, self.names))

    def do(self, *lines):
        for line in lines:
            with np.errstate(all="ignore"):
                exec(line, self.names)
            name = line.partition(" = ")[0]
            may_write = name not in self.names or re.search(r"\bf\d+\(", line)
            for each in list(self.names) if may_write else [name]:
                if isinstance(x := self.names[each], np.generic | np.ndarray):
                    # NumPy gives scalars where opweave gives arrays of rank 0.
                    self.names[each] = _suitable(np.asarray(x))
        return self

    def new(self, seed, shape, dtype):
        require(np.prod(shape) <= 4 * _MOST_ELEMENTS)
        return super().new(seed, shape, dtype)

    def draw(self, seed, shape):
        """The generator has its own tests. Here, fusion and threads must not change what it draws."""
        with ow.context(device="cpu", fuse="never", threads=1):
            return np.array(super().draw(seed, shape))

    def read(self, *arrays, exact=True):
        self.reads += [(_suitable(np.array(array)), exact) for array in arrays]

    def settle(self, x):
        require(x.dtype.itemsize >= 4)
        margin = 2 * _TOLERANCES[x.dtype.name] * max(1, magnitude(x))
        require(not (abs(x * 2 + 0.37 - np.round(x * 2 + 0.37)) < margin).any())
        return super().settle(x)

    def softmax(self, x, axis):
        return self.xp.softmax(x, axis)

    def pairwise(self, x, y):
        pair = super().pairwise(x, y)
        require(np.broadcast(*pair).size <= 2 * _MOST_ELEMENTS)
        return pair

    def add_at(self, x, index, values):
        require(x.flags.writeable and x.dtype.itemsize >= 4 and is_whole(x) and is_whole(values))
        require(x.dtype.kind in "iu" or magnitude(x) + magnitude(values) * index.size < 2**22)
        np.add.at(x, index, values.copy())

    def push(self, function, x, seed):
        require(np.isfinite(x).all())
        derivative = np.asarray(self.xp.derivative(function, x, self.new(seed, x.shape, "float64")))
        require(np.isfinite(derivative).all())
        return derivative

    def pull(self, function, x, seed):
        pushed = self.push(function, x, seed)
        return np.sum(pushed * self.new(seed + 2, pushed.shape, "float64"))


def _suitable(x):
    require(x.size <= _MOST_ELEMENTS and x.ndim <= 5)
    # The sign of an infinity may come from that of a zero, which `max` and `sum` leave open.
    require(not np.isinf(x).any())
    # NumPy may fuse the multiplications and additions of a complex product.
    require(x.dtype.kind != "c" or (is_whole(x) and np.isfinite(x).all() and magnitude(x) < 2**11))
    return x


def every_way(seed):
    """With the targets and thread counts taken in turn."""
    varied = {"target": TARGETS[seed % len(TARGETS)], "threads": _THREADS[seed // 3 % 3]}
    return [
        {"fuse": "always", "deterministic": seed % 2 == 1, **varied},
        {"fuse": "never", "threads": varied["threads"]},
        {"device": "reference"},
        {"tiers": seed, "threads": varied["threads"]},
    ]


def drawn_settings(seed, device="cpu"):
    """One way to run. Under `deterministic` every size is a symbol, and `tiers` is the seed of a `Crossing`."""
    rng = random.Random(seed)
    settings = {"fuse": rng.choices(["always", "never", "auto"], [8, 1, 1])[0], "deterministic": rng.random() < 0.3}
    if device != "cpu":
        return settings | {"device": device}
    if rng.random() < 0.05:
        return {"device": "reference"}
    settings = {"tiers": seed} if rng.random() < 0.5 else settings
    return settings | {"target": rng.choice(TARGETS), "threads": rng.choice(_THREADS)}


def expected_reads(program):
    return [OracleRun(sizes).do(*program.lines).reads for sizes in program.sizes]


def compare(program, settings, expected):
    for sizes, reads in zip(program.sizes, expected):
        with ow.context(**{name: value for name, value in settings.items() if name != "tiers"}):
            do = partial(Run(sizes).cross, settings["tiers"]) if "tiers" in settings else Run(sizes).do
            actual = do(*program.lines).reads
        for (ours, exact), (theirs, _) in zip(actual, reads, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (ours.dtype, ours.shape, theirs.shape)
            if not exact:
                tolerance = _TOLERANCES[ours.dtype.name] * max(1, magnitude(theirs))
                np.testing.assert_allclose(widened(ours), widened(theirs), rtol=0, atol=tolerance)
            elif ours.tobytes() != theirs.tobytes():
                np.testing.assert_array_equal(widened(ours), widened(theirs))


def as_script(program, settings):
    lines = "".join(f"    {line!r},\n" for line in program.lines)
    call = f"check(Program(lines, {program.sizes}), [{settings}])"
    return f"from random_programs import Program, check\n\nlines = [\n{lines}]\n{call}\n"


def check(program, all_settings):
    expected = expected_reads(program)
    for settings in all_settings:
        try:
            compare(program, settings, expected)
        except Exception as error:
            raise AssertionError(as_script(program, settings)) from error
