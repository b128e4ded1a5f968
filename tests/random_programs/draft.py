"""A program that is being written. The oracle runs each line at once, at every size, and may refuse it."""

import math
from contextlib import contextmanager

import numpy as np

from random_programs.running import OracleRun
from random_programs.values import Unsuitable, is_whole, kind_of, magnitude, require

_REFUSALS = (Unsuitable, ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError)


@contextmanager
def _refusing():
    try:
        yield
    except _REFUSALS as error:
        raise Unsuitable from error


class Draft:
    def __init__(self, rng, sizes, dtype, prefix="v"):
        self.rng, self.sizes, self.dtype, self.prefix = rng, sizes, dtype, prefix
        self.runs = [OracleRun(each) for each in sizes]
        self.lines, self.live = [], []
        # Whether `reshape` is a view depends on strides, and the libraries agree on those of inputs and their views.
        self.same_strides = set()
        self.is_smooth = False  # as the body of a function to differentiate must be

    def extend(self, weights, count):
        """By about `count` lines. `weights` says how likely each step is."""
        stop = len(self.lines) + count
        for step in self.rng.choices(list(weights), list(weights.values()), k=6 * count):
            try:
                step(self)
            except Unsuitable:
                continue
            if len(self.lines) >= stop:
                break

    def values(self, expression):
        with _refusing():
            return [run.value(expression) for run in self.runs]

    def first(self, expression):
        with _refusing():
            return self.runs[0].value(expression)

    def require_few(self, count):
        """Before a line whose size is a product of sizes, which may not fit in memory."""
        require(all(value <= 1 << 23 for value in self.values(count)))

    def kind(self, x):
        return kind_of(self.first(x).dtype)

    def add(self, line, writes=False):
        variables = [dict(run.names) for run in self.runs]
        arrays = [x for names in variables for x in names.values() if writes and isinstance(x, np.ndarray)]
        saved = [(x, x.copy()) for x in arrays if x.flags.writeable]
        try:
            with _refusing():
                for run in self.runs:
                    run.do(line)
        except Unsuitable:
            for run, names in zip(self.runs, variables):
                run.names.update(names)
            for x, copy in saved:
                x[...] = copy
            raise
        self.lines.append(line)

    def define(self, expression, same_strides=False, writes=False):
        name = f"{self.prefix}{len(self.lines)}"
        self.add(f"{name} = {expression}", writes)
        self.live.append(name)
        if same_strides:
            self.same_strides.add(name)
        return name

    def define_inexact(self, expression):
        if self.is_smooth:
            return self.define(expression)
        try:
            require(self.prefix != "v" or self.rng.random() < 0.5)
            return self.define(f"settle({expression})")
        except Unsuitable:
            require(self.prefix == "v")
            self.add(f"read({expression}, exact=False)")

    def pick(self):
        return self.rng.choice(self.live[-2:] if self.rng.random() < 0.6 else self.live)

    def operand(self):
        return self.viewed(self.pick()) if self.rng.random() < 0.25 else self.pick()

    def seed(self):
        """One for which `new` gives small whole numbers."""
        return self.rng.randrange(1, 1000, 2)

    def new(self, shape, dtype=None):
        seed = self.seed() if self.is_smooth else self.rng.randrange(1000)
        return f"new({seed}, {shape}, '{dtype or self.dtype}')"

    def shaped(self, extents, dtype):
        """New small whole numbers, in some layout."""
        rng, extents = self.rng, list(map(str, extents))
        layout = rng.choice(["plain"] * 5 + ["permuted"] * 4 + ["sliced", "sliced", "broadcast", "reshaped", "joined"])
        axis = rng.randrange(len(extents))

        def new(extents):
            return f"new({self.seed()}, ({', '.join(extents)},), '{dtype}')"

        def with_extent(extent):
            return new([*extents[:axis], extent, *extents[axis + 1 :]])

        if layout == "permuted":
            order = rng.sample(range(len(extents)), len(extents))
            return f"xp.permute_dims({new(extents[n] for n in order)}, {tuple(np.argsort(order).tolist())})"
        if layout == "sliced":
            extent, part = rng.choice([("2 * {}", "::2"), ("{} + 3", "1:-2"), ("{}", "::-1"), ("3 * {}", "::-3")])
            return f"{with_extent(extent.format(extents[axis]))}[{':, ' * axis}{part}]"
        if layout == "broadcast":
            return f"xp.broadcast_to({with_extent('1')}, ({', '.join(extents)},))"
        if layout == "reshaped":
            turned = f"xp.permute_dims({new(extents)}, {tuple(reversed(range(len(extents))))})"
            return f"xp.reshape({turned}, ({', '.join(extents)},))"
        if layout == "joined":
            return f"xp.concat([{with_extent('1')}, {with_extent(extents[axis] + ' - 1')}], axis={axis})"
        return new(extents)

    def tamed(self, x, limit):
        """Whole numbers up to `limit`, which are those of `x` if it has such."""
        if all(is_whole(value) and magnitude(value) <= limit for value in self.values(x)):
            return x
        dtype = self.first(x).dtype
        require(not self.is_smooth and kind_of(dtype) in "fiu")
        return f"({f'xp.floor({x})' if kind_of(dtype) == 'f' else x} % {self.literal(5, dtype)})"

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
        require(self.first(view).size or not self.first(x).size or rng.random() < 0.1)
        return view

    def partner(self, x, dtype, may_grow=True):
        """An array of `dtype` that broadcasts with `x`."""
        rng, shapes = self.rng, [value.shape for value in self.values(x)]
        for _ in range(0 if self.is_smooth and dtype == "bool" else rng.choice([0, 8, 8, 8])):
            try:
                y = self.viewed(self.pick()) if rng.random() < 0.5 else rng.choice(self.live)
                joint = [np.broadcast_shapes(shape, value.shape) for shape, value in zip(shapes, self.values(y))]
                if joint == shapes or (may_grow and max(map(math.prod, joint)) <= 1 << 19):
                    return self.converted(y, dtype)
            except (ValueError, Unsuitable):
                continue
        if len(shapes[0]) == 2 and rng.random() < 0.3:
            return f"{self.new(f'{x}.shape[::-1]', dtype)}.T"
        shape = rng.choice([f"{x}.shape", f"{x}.shape[1:]", f"{x}.shape[:-1] + (1,)" if shapes[0] else "()"])
        return self.new(shape, dtype)

    def converted(self, x, dtype):
        if self.first(x).dtype == dtype:
            return x
        require(not self.is_smooth)
        self.values(cast := f"xp.astype({x}, xp.{dtype})")
        return cast

    def literal(self, number, dtype):
        # Beside a Python float, ml_dtypes gives float32.
        return f"xp.asarray({number}, dtype=xp.bfloat16)" if dtype == "bfloat16" else repr(number)

    def number(self, dtype):
        choices = {"b": [True, False], "u": [0, 1, 2, 7], "i": [0, 1, -1, 3, -4], "f": [0.0, 1.0, -2.0, 3.0, 0.1]}
        return self.literal(self.rng.choice(choices.get(kind_of(dtype), [2.0, -1j, 1 + 2j])), dtype)

    def operator(self, dtype):
        ring = ["+", "-", "*"]
        choices = {"b": ["&", "|", "^"], "f": [*ring, *ring, *["/"] * (not self.is_smooth)], "c": ring}
        return self.rng.choice(choices.get(kind_of(dtype), [*ring, *ring, "&", "|", "^", "//", "%", "<<", ">>"]))

    def axis(self, x):
        require(rank := self.first(x).ndim)
        return self.rng.randrange(rank)

    def axes(self, x):
        require(rank := self.first(x).ndim)
        return self.rng.choice([None, -1, 0, tuple(self.rng.sample(range(rank), self.rng.randint(1, rank)))])
