"""Programs of the kinds that users bring, written the natural way, so that tuning has to be general."""

import numpy as np
from workloads import Workload, normal, uniform


def heat_steps(xp, u):
    for _ in range(4):
        u = u[1:-1, 1:-1] + 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
    return u


def stencil_3d(xp, u):
    inner = u[1:-1, 1:-1, 1:-1]
    across = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return 0.4 * inner + 0.1 * (across + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:])


def periodic_wave(xp, u, before):
    around = xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)
    return 2 * u - before + 0.2 * (around - 4 * u)


def pairwise_distances(xp, a, b):
    d = a[:, None, :] - b[None, :, :]
    return xp.sqrt(xp.sum(d * d, axis=-1))


def nearest_centre(xp, points, centres):
    d = points[:, None, :] - centres[None, :, :]
    return xp.argmin(xp.sum(d * d, axis=-1), axis=1)


def kernel_density(xp, grid, samples):
    d = (grid[:, None] - samples[None, :]) / 0.3
    return xp.mean(xp.exp(-0.5 * d * d), axis=1)


def _standardized(xp, x, axis):
    d = x - xp.mean(x, axis=axis, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=axis, keepdims=True) + 1e-5)


def batch_norm(xp, x):
    return _standardized(xp, x, (0, 2, 3))


def channel_norm(xp, x):
    return _standardized(xp, x, 1)


def long_rows_norm(xp, x):
    return _standardized(xp, x, 1)


def short_log_softmax(xp, x):
    shifted = x - xp.max(x, axis=1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))


def unit_vectors(xp, v):
    return v / xp.sqrt(xp.sum(v * v, axis=1, keepdims=True))


def odd_rows(xp, x, w):
    return xp.tanh(x * w) - xp.mean(x, axis=1, keepdims=True)


def grey_image(xp, rgb):
    return 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]


def sobel(xp, image):
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    gx, gy = down[:, 2:] - down[:, :-2], across[2:] - across[:-2]
    return xp.sqrt(gx * gx + gy * gy)


def downsample(xp, image):
    height, width = image.shape
    return xp.mean(xp.reshape(image, (height // 2, 2, width // 2, 2)), axis=(1, 3))


def channels_first(xp, images, mean):
    return xp.reshape(xp.permute_dims((images - mean) * 0.25, (0, 3, 1, 2)), (-1,))


def fir_filter(xp, signal, taps):
    length = signal.shape[0] - 15
    return sum(taps[tap] * signal[tap : tap + length] for tap in range(16))


def interleaved_power(xp, iq):
    return 10 * xp.log(iq[0::2] * iq[0::2] + iq[1::2] * iq[1::2] + 1e-6)


def rotary(xp, x, angles):
    first, second = x[..., :32], x[..., 32:]
    cos, sin = xp.cos(angles), xp.sin(angles)
    return xp.concat([first * cos - second * sin, second * cos + first * sin], axis=-1)


def embedding_mean(xp, table, ids):
    return xp.mean(table[ids], axis=1)


def table_lookup(xp, table, ids):
    return 0.5 * (table[ids] + table[ids + 1])


def moving_average(xp, x):
    sums = xp.cumulative_sum(x, axis=1)
    return (sums[:, 20:] - sums[:, :-20]) / 20


def haversine(xp, lat, lon):
    a = xp.sin((lat - 0.7) / 2) ** 2 + xp.cos(lat) * 0.76 * xp.sin((lon - 0.2) / 2) ** 2
    return 12742 * xp.asin(xp.sqrt(a))


def logistic_loss(xp, x, y):
    p = 1 / (1 + xp.exp(-x))
    return -xp.mean(y * xp.log(p) + (1 - y) * xp.log(1 - p))


def range_of(xp, x):
    return xp.max(x, axis=0) - xp.min(x, axis=0)


def _with_ids(table, ids, below):
    return lambda rng: [rng.standard_normal(table).astype(np.float32), rng.integers(0, below, ids)]


PROGRAMS = {
    run.__name__ + suffix: Workload("programs", run, inputs)
    for run, suffix, inputs in [
        (heat_steps, "", normal((1500, 1500))),
        (stencil_3d, "", normal((160, 160, 160))),
        (periodic_wave, "", normal((1500, 1500), (1500, 1500))),
        (pairwise_distances, "", normal((1000, 64), (800, 64))),
        (nearest_centre, "", normal((100_000, 8), (32, 8), dtype=np.float64)),
        (kernel_density, "", normal((1000,), (5000,))),
        (batch_norm, "", normal((32, 64, 28, 28))),
        (channel_norm, "", normal((8, 96, 56, 56))),
        (long_rows_norm, "", normal((3, 2_000_000))),
        (short_log_softmax, "", normal((300_000, 10))),
        (unit_vectors, "", normal((1_000_000, 3))),
        (odd_rows, "", normal((200_000, 17), (17,))),
        (grey_image, "", uniform(0, 1, (1080, 1920, 3))),
        (sobel, "", uniform(0, 1, (1080, 1920))),
        (downsample, "", uniform(0, 1, (2160, 3840))),
        (channels_first, "", uniform(0, 1, (16, 224, 224, 3), (3,))),
        (fir_filter, "", normal((2_000_000,), (16,))),
        (interleaved_power, "", normal((4_000_000,))),
        (rotary, "", normal((4, 12, 512, 64), (512, 32))),
        (embedding_mean, "", _with_ids((50_000, 128), (4096, 20), 50_000)),
        (table_lookup, "", _with_ids((4097,), (2_000_000,), 4096)),
        (moving_average, "", normal((2000, 1000), dtype=np.float64)),
        (haversine, "", uniform(-1.5, 1.5, (1_000_000,), (1_000_000,), dtype=np.float64)),
        (logistic_loss, "_1k", uniform(0, 1, (1000,), (1000,))),
        (logistic_loss, "_100k", uniform(0, 1, (100_000,), (100_000,))),
        (range_of, "_100m", uniform(0, 1, (100_000_000,))),
    ]
}

_SINGLE = {
    "sum": (lambda xp, x: xp.sum(x), lambda n: uniform(0, 1, (n,))),
    "add": (lambda xp, x, y: x + y, lambda n: normal((n,), (n,))),
    "exp": (lambda xp, x: xp.exp(x), lambda n: normal((n,))),
    "argmax": (lambda xp, x: xp.argmax(x), lambda n: normal((n,))),
    "cumsum": (lambda xp, x: xp.cumulative_sum(x, axis=0), lambda n: normal((n,), dtype=np.float64)),
    "transpose": (lambda xp, x: xp.reshape(x.T, (-1,)), lambda n: normal((n // 500, 500))),
    "gather": (lambda xp, x, ids: x[ids], lambda n: _with_ids((n,), (n,), n)),
}
SINGLE_OPS = {
    f"{name}_{label}": Workload("single", run, inputs(size))
    for name, (run, inputs) in _SINGLE.items()
    for label, size in (("100k", 100_000), ("10m", 10_000_000))
}

# Batch, rows, inner and columns; a T marks the operand that is transposed.
_PRODUCTS = """
    64x64x64 96x96x96 127x129x131 200x200x200 257x255x253 333x777x555 500x500x500 1023x1025x511 2048x2048x2048
    1x1024x1024 1x4096x4096T 2x768x3072 4x768x3072T 7x1000x1000 16x768x768 16x768x768T 32x4096x1024T 128x768x768T
    4096x4096x1 4096x256x8 10000x64x17 100000x16x16 2000x3x2000 1000x8x1000 8x100000x8 64x50000x64 T300x20000x100
    T512x512x512 12@128x64x128T 12@128x128x64 64@32x32x32 1000@8x8x8 16@100x300x50 10000@4x4x4
"""


def _product(name):
    batch, _, sizes = name.rpartition("@")
    rows, inner, columns = map(int, sizes.strip("T").split("x"))
    turns = sizes.startswith("T"), sizes.endswith("T")
    shapes = (shape[:: -1 if turn else 1] for shape, turn in zip([(rows, inner), (inner, columns)], turns))
    inputs = normal(*((int(batch), *shape) if batch else shape for shape in shapes))
    return Workload("sweep", lambda xp, a, b: (a.mT if turns[0] else a) @ (b.mT if turns[1] else b), inputs)


SWEEP = {name: _product(name) for name in _PRODUCTS.split()}
