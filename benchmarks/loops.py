"""Times loops that are hard on a lazy compiler, each in a new process with an empty cache, and checks their results.

Each runs on NumPy, on `opweave` and on `opweave.numpy`, and should take at most 4 times NumPy's time plus 1.5 s. The
import is not timed. With `--scale 10`, each does ten times the work.
"""

import argparse
import importlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

LIBRARIES = ("numpy", "opweave", "opweave.numpy")
LOOPS = {}


def loop(function):
    return LOOPS.setdefault(function.__name__, function)


def normal(xp, *shape, seed=0):
    return xp.asarray(np.random.default_rng(seed).standard_normal(shape))


def vectors(xp, count):
    return list(map(xp.asarray, np.random.default_rng(0).standard_normal((count, 10_000))))


def quadratic(steps, scale):
    return round(steps * math.sqrt(scale))


@loop
def gram_schmidt(xp, scale):
    basis = []
    for v in vectors(xp, quadratic(200, scale)):
        for q in basis:
            v = v - (q @ v) * q
        basis.append(v / xp.sqrt(v @ v))
    return float(basis[-1][0])


@loop
def growing_stack(xp, scale):
    history, total = [], 0.0
    for v in vectors(xp, quadratic(200, scale)):
        history.append(v * 2)
        total += float(xp.stack(history).mean())
    return total


@loop
def growing_sum(xp, scale):
    history, total = [], 0.0
    for v in vectors(xp, quadratic(200, scale)):
        history.append(v)
        total += float(sum(history).mean())
    return total


@loop
def every_stride(xp, scale):
    x = normal(xp, 2_000_000) * 2
    return sum(float(x[::k].sum()) for k in range(1, 200 * scale))


@loop
def every_index(xp, scale):
    x = xp.arange(100_000 * scale)
    for i in range(len(x)):
        last = x[i]
    return float(last)


@loop
def scalar_product(xp, scale):
    x = normal(xp, 2)
    for _ in range(100_000 * scale):
        y = x[0] * 2
    return float(y)


@loop
def array_of_elements(xp, scale):
    x = normal(xp, 2)
    for _ in range(100_000 * scale):
        x = xp.asarray([x[1], x[0]])
    return float(x[0])


@loop
def random_numbers(xp, scale):
    generator, count = xp.random.default_rng(0), 30_000 * scale
    return round(sum(float(generator.random()) for _ in range(count)) / count, 1)


@loop
def small_solves(xp, scale):
    a, x = xp.asarray(np.array([[0.6, -0.8], [0.8, 0.6]])), normal(xp, 2)
    for _ in range(30_000 * scale):
        x = xp.linalg.solve(a, x)
    return float(x[0])


@loop
def unread_history(xp, scale):
    w, batch, history = normal(xp, 60), np.ones((32, 60)), []
    for step in range(50_000 * scale):
        history.append((xp.asarray(batch * step) @ w).mean())
    return float(history[-1])


@loop
def reads_of_one_walk(xp, scale):
    steps, total = normal(xp, 2000, 1000), 0.0
    for _ in range(5 * scale):
        walk = xp.cumsum(xp.tanh(steps), axis=1) if xp.__name__ != "opweave" else xp.tanh(steps).cumsum(1)
        total += float(walk.max()) + float(walk.min()) + float(abs(walk).mean())
    return total


@loop
def shrinking_tail(xp, scale):
    x, total = normal(xp, 60_000), 0.0
    for i in range(5000 * scale):
        total += float((x[i:] * x[: len(x) - i]).mean())
    return total


@loop
def growing_concat(xp, scale):
    log, row = xp.zeros((0, 50), dtype=xp.float64), normal(xp, 1, 50)
    join = getattr(xp, "concat", None) or xp.concatenate
    for step in range(quadratic(3000, scale)):
        log = join([log, row * step])
    return float(log.sum())


@loop
def edit_distance(xp, scale):
    size = quadratic(120, scale)
    a, b = np.random.default_rng(0).integers(0, 4, (2, size)).tolist()
    table = xp.zeros((size + 1, size + 1), dtype=xp.int64)
    table[0], table[:, 0] = xp.arange(size + 1), xp.arange(size + 1)
    for i in range(1, size + 1):
        for j in range(1, size + 1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + int(a[i - 1] != b[j - 1]))
    return float(table[size, size])


@loop
def elimination(xp, scale):
    size = round(400 * scale ** (1 / 3))
    a = normal(xp, size, size) + size * xp.eye(size, dtype=xp.float64)
    for k in range(size - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, None, k + 1 :]
    return float(a[-1, -1])


@loop
def heat_with_boundaries(xp, scale):
    u = normal(xp, 200, 200)
    for _ in range(3000 * scale):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u[0, :] = 1
        u[:, 0] = u[:, 1]
    return float(u.sum())


@loop
def survivors(xp, scale):
    total = 0.0
    for seed in range(scale):
        x = abs(normal(xp, 200_000, seed=seed))
        while len(x) > 10:
            x = x[x > 0.004] - 0.004
            total += float(x.mean())
    return total


@loop
def drawn_operators(xp, scale):
    x, y, total = normal(xp, 50_000), normal(xp, 50_000, seed=1), 0.0
    operators = [lambda z: z + y, lambda z: z * 0.5, lambda z: abs(z), lambda z: z - x, lambda z: xp.maximum(z, y)]
    for choices in np.random.default_rng(0).integers(0, 5, (1000 * scale, 6)):
        z = x
        for choice in choices:
            z = operators[choice](z)
        total += float(z.sum())
    return total


@loop
def runge_kutta(xp, scale):
    def slope(s):
        return xp.stack([s[1], -xp.sin(s[0])])

    state = normal(xp, 2)
    for _ in range(5000 * scale):
        first = slope(state)
        state = state + 0.01 * slope(state + 0.005 * first)
    return float(state[0])


@loop
def ring_buffer(xp, scale):
    ring, row, total = xp.zeros((64, 10_000), dtype=xp.float64), normal(xp, 10_000), 0.0
    for step in range(3000 * scale):
        ring[step % 64] = row * step
        total += float(ring[step % 64, :100].sum()) + (float(ring.mean()) if step % 10 == 0 else 0)
    return total


@loop
def minibatches(xp, scale):
    data, w, generator = normal(xp, 20_000, 30), xp.zeros(30, dtype=xp.float64), np.random.default_rng(0)
    labels = data[:, 0] > 0
    for _ in range(5000 * scale):
        chosen = xp.asarray(generator.integers(0, 20_000, generator.integers(8, 200)))
        batch = data[chosen]
        w = w - 0.01 * ((1 / (1 + xp.exp(-(batch @ w))) - labels[chosen]) @ batch) / len(chosen)
    return float(w[0])


def measure(library, name, scale):
    xp = importlib.import_module(library)
    start = time.perf_counter()
    result = LOOPS[name](xp, scale)
    print(json.dumps([time.perf_counter() - start, result]))


def measured(library, name, scale):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, name, "--scale", str(scale), "--measure", library]
        done = subprocess.run(command, env=os.environ | {"OPWEAVE_CACHE_DIR": cache}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed on {library}:\n{done.stderr}")
    return json.loads(done.stdout)


def main(names, scale):
    print("| Loop | NumPy, s | Allowed | `opweave` | `opweave.numpy` |\n|---|--:|--:|--:|--:|")
    for name in names:
        (numpys, expected), *ours = (measured(library, name, scale) for library in LIBRARIES)
        for _, result in ours:
            np.testing.assert_allclose(result, expected, rtol=1e-6, err_msg=name)
        allowed = 4 * numpys + 1.5
        cells = (f"{seconds:.2f}{' (over)' * (seconds > allowed)}" for seconds, _ in ours)
        print(f"| {name} | {numpys:.2f} | {allowed:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(LOOPS)}; all of them by default")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure, options.names[0], options.scale)
    else:
        main(options.names or list(LOOPS), options.scale)
