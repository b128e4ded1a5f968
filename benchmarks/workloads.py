"""The benchmark's workloads, each written once as a user writes array code.

`xp` is any Array API namespace. `inputs` makes NumPy arrays from a generator.
`native` is PyTorch's hand-written kernel for the same job, where it has one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    group: str
    run: Callable[..., Any]
    inputs: Callable[[np.random.Generator], list[np.ndarray]]
    native: Callable[..., Any] | None = None


def normal(*shapes, dtype=np.float32):
    return lambda rng: [rng.standard_normal(s).astype(dtype) for s in shapes]


def uniform(low, high, *shapes, dtype=np.float32):
    return lambda rng: [rng.uniform(low, high, s).astype(dtype) for s in shapes]


def bias_gelu(xp, x, b):
    h = x + b
    return 0.5 * h * (1.0 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def layer_norm(xp, x, w, b):
    d = x - xp.mean(x, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * w + b


def adam(xp, p, g, m, v):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (xp.sqrt(v) + 1e-8), m, v


def black_scholes(xp, spot, strike, years):
    def cdf(d):
        k = 1.0 / (1.0 + 0.2316419 * xp.abs(d))
        poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
        tail = 0.39894228 * xp.exp(-0.5 * d * d) * poly
        return xp.where(d > 0, 1.0 - tail, tail)

    spread = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / spread
    return spot * cdf(d1) - strike * xp.exp(-0.02 * years) * cdf(d1 - spread)


def laplacian(xp, u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * u[1:-1, 1:-1]


def nbody(xp, pos, mass):
    d = pos[None, :, :] - pos[:, None, :]
    r2 = xp.sum(d * d, axis=-1) + 0.01
    return xp.sum(d * (mass / (r2 * xp.sqrt(r2)))[:, :, None], axis=1)


def standardize_columns(xp, x):
    d = x - xp.mean(x, axis=0, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=0, keepdims=True))


def symmetrize(xp, a):
    return 0.5 * (a + a.T)


def squared_error(xp, a, b):
    d = a - b
    return xp.mean(d * d)


def matmul(xp, a, b):
    return a @ b


def mlp(xp, x, w1, b1, w2, b2):
    return bias_gelu(xp, x @ w1, b1) @ w2 + b2 + x


def attention(xp, q, k, v):
    return softmax(xp, (q @ k.mT) * 0.125) @ v


def tiny_chain(xp, x, y):
    for _ in range(10):
        x = xp.tanh(x * y + 0.5) - y
    return x


def _functional():
    import torch.nn.functional

    return torch.nn.functional


WORKLOADS = {
    "bias_gelu": Workload(
        "fusion",
        bias_gelu,
        normal((1024, 3072), (3072,)),
        lambda x, b: _functional().gelu(x + b, approximate="tanh"),
    ),
    "softmax": Workload("fusion", softmax, normal((2048, 2048)), lambda x: x.softmax(-1)),
    "layer_norm": Workload(
        "fusion",
        layer_norm,
        normal((4096, 768), (768,), (768,)),
        lambda x, w, b: _functional().layer_norm(x, (768,), w, b),
    ),
    "adam": Workload("fusion", adam, uniform(0.1, 1, *[(4_000_000,)] * 4)),
    "black_scholes": Workload("fusion", black_scholes, uniform(1, 30, *[(2_000_000,)] * 3, dtype=np.float64)),
    "laplacian": Workload("fusion", laplacian, normal((2048, 2048), dtype=np.float64)),
    "nbody": Workload("fusion", nbody, uniform(0.1, 4, (1500, 3), (1500,))),
    "standardize_columns": Workload("fusion", standardize_columns, normal((100_000, 40))),
    "symmetrize": Workload("fusion", symmetrize, normal((2000, 2000))),
    "squared_error": Workload(
        "fusion",
        squared_error,
        normal((8_000_000,), (8_000_000,)),
        lambda a, b: _functional().mse_loss(a, b),
    ),
    "matmul_f32": Workload("matmul", matmul, normal((1024, 1024), (1024, 1024))),
    "matmul_f64": Workload("matmul", matmul, normal((1000, 1000), (1000, 1000), dtype=np.float64)),
    "matvec": Workload("matmul", matmul, normal((1, 768), (768, 50257))),
    "mlp": Workload("matmul", mlp, uniform(-0.1, 0.1, (128, 768), (768, 3072), (3072,), (3072, 768), (768,))),
    "attention": Workload(
        "matmul",
        attention,
        normal(*[(1, 12, 1024, 64)] * 3),
        lambda q, k, v: _functional().scaled_dot_product_attention(q, k, v),
    ),
    "tiny_chain": Workload("overhead", tiny_chain, uniform(-0.5, 0.5, (16,), (16,))),
}
