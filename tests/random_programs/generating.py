"""From a seed to a program."""

import math
import random

from random_programs import array_steps, function_steps, product_steps
from random_programs.draft import Draft
from random_programs.running import Program
from random_programs.values import DTYPES

SCALES = ("tiny", "small", "large", "products")
_EXTENTS = {
    "tiny": [0, 1, 1, 2, 2, 3, 4, 5],
    "small": [2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 33, 40, 64, 67],
    # Around the sizes of register tiles, strips, panels and blocks of steps.
    "products": [1, 2, 3, 5, 6, 8, 9, 12, 16, 17, 24, 33, 47, 48, 49, 64, 96, 97, 130, 200, 257, 500, 800, 1030, 8200],
}
# Long rows, tall columns, tiles with ragged edges, and rows that are short enough to keep.
_LARGE = [(70001, 3, 2), (2, 66000, 5), (4100, 40, 3), (300, 270, 2), (129, 1030, 4), (50, 48, 37), (256, 512, 1)]


def _sizes(rng, scale):
    """The first is compiled exactly, and the others with symbols."""
    while True:
        first = rng.choice(_LARGE) if scale == "large" else tuple(rng.choices(_EXTENTS[scale], k=3))
        if math.prod(first) <= 1 << 20:
            others = range(rng.choice([0, 0, 0, 0, 1, 2]))
            return [first, *(tuple(n + rng.choice([0, 1, 3, 14]) * (n > 1) for n in first) for _ in others)]


def generate(seed, scale):
    rng = random.Random(f"{scale} {seed}")
    is_products = scale == "products"
    draft = Draft(rng, _sizes(rng, scale), "float32" if is_products and rng.random() < 0.5 else rng.choice(DTYPES))
    shapes = ["(a, b)", "(a, b)", "(b, a)"]
    shapes += ["(a, b, c)", "(c, a, b)"] if math.prod(draft.sizes[-1]) <= 1 << 18 else ["(2, a, b)"]
    shapes = [shape for shape in shapes if all(math.prod(it) <= 1 << 20 for it in draft.values(shape))] or ["(c,)"]
    draft.define(draft.new(rng.choice(shapes)), same_strides=True)

    # Each program has its own favourites, so that long runs of one kind of step occur.
    families = [(array_steps, 1), (product_steps, 4 if is_products else 0.4), (function_steps, 1)]
    steps = {step: n * share * rng.choice([0.2, 1, 3]) for it, share in families for step, n in it.ALL.items()}
    draft.extend(steps, rng.randrange(2, rng.choice([6, 10] if is_products else [8, 16, 32])))

    live = draft.live
    outputs = sorted({live[-1], *(name for name in live if rng.random() < 0.3)})
    dropped = [name for name in live if name not in outputs and rng.random() < 0.85]
    ending = [f"del {', '.join(dropped)}"] * bool(dropped) + [f"read({', '.join(outputs)})"]
    return Program(draft.lines + ending + [f"read({it})" for it in live if it not in outputs + dropped], draft.sizes)
