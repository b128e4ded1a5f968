"""The workloads of `gpu.py`. Each is written once, for opweave and for PyTorch's functions under the same names."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import workloads as shared

# At this size, a square matrix of float32 is five times an H100's L2 cache.
FULL_SIZE = 8192
# Once the first size is compiled, this one makes every size that depends on it a symbol.
SECOND_SIZE = FULL_SIZE + 256


@dataclass(frozen=True)
class Indexes:
    """In place of a shape: an input of int64 positions below `stop`."""

    shape: tuple[int, ...]
    stop: int


@dataclass(frozen=True)
class Workload:
    group: str
    run: Callable[..., Any]
    dtype: str
    shapes: Callable[[int], list]  # for a size n
    # From the shapes. Without it, the work is the bytes of the inputs and results.
    flops: Callable[..., int] | None = None
    least: float = -0.5  # floats are drawn from least to least + 1
    settings: Mapping[str, Any] = field(default_factory=dict)


def rms_norm(xp, x, w):
    return xp.nn.rms_norm(x, x.shape[-1:], w, 1e-6)


def rotary(xp, x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + xp.concat([-x[..., half:], x[..., :half]], axis=-1) * sin


def heat_steps(xp, u):
    for _ in range(4):
        u = u[1:-1, 1:-1] + 0.2 * shared.laplacian(xp, u)
    return u


def embedding_gradient(xp, table, tokens, weights):
    return xp.grad(lambda table: xp.sum(table[tokens] * weights))(table)


def dense_gelu(xp, x, w, b):
    return xp.nn.gelu(xp.nn.linear(x, w, b), approximate="tanh")


def convolution(xp, x, w, b):
    return xp.nn.relu(xp.nn.conv2d(x, w, b, padding=1))


def attention(xp, q, k, v):
    return xp.nn.scaled_dot_product_attention(q, k, v)


def causal_attention(xp, q, k, v):
    return xp.nn.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_gradient(xp, q, k, v, weights):
    return xp.grad(lambda *qkv: xp.sum(causal_attention(xp, *qkv) * weights), (0, 1, 2))(q, k, v)


def mlp_gradient(xp, x, w1, b1, w2, y):
    def loss(w1, b1, w2):
        return shared.squared_error(xp, xp.nn.linear(dense_gelu(xp, x, w1 / 16, b1), w2 / 16), y)

    return xp.grad(loss, (0, 1, 2))(w1, b1, w2)


def transformer_block(xp, x, gain, qkv, out, up, down):
    batch, length, width = x.shape
    heads = xp.nn.linear(rms_norm(xp, x, gain), qkv).reshape((batch, length, 3, -1, 64))
    q, k, v = (xp.permute_dims(heads[:, :, part], (0, 2, 1, 3)) / 8 for part in range(3))
    mixed = xp.permute_dims(causal_attention(xp, q, k, v), (0, 2, 1, 3)).reshape((batch, length, width))
    x = x + xp.nn.linear(mixed, out) / 8
    return x + xp.nn.linear(xp.nn.silu(xp.nn.linear(rms_norm(xp, x, gain), up)), down) / 64


def _streaming(run, shapes, dtype="float32", **more):
    return Workload("memory", run, dtype, shapes, **more)


def _product(shapes, dtype, **more):
    def flops(a, b):
        return 2 * math.prod(a) * b[-1]

    return Workload("products", shared.matmul, dtype, shapes, flops, **more)


def _attention(run, head, dtype="bfloat16", inputs=3, products=2.0):
    def flops(q, *_):
        return int(2 * products * math.prod(q) * q[-2])

    return Workload("layers", run, dtype, lambda n: [(2, 16, n // 4, head)] * inputs, flops)


def _convolution(dtype):
    def shapes(n):
        return [(n // 128, 128, 56, 56), (128, 128, 3, 3), (128,)]

    return Workload("layers", convolution, dtype, shapes, lambda x, w, b: 2 * math.prod(x) * math.prod(w) // w[1])


WORKLOADS = {
    "bias_gelu": _streaming(shared.bias_gelu, lambda n: [(n, n), (n,)]),
    "softmax": _streaming(shared.softmax, lambda n: [(4 * n, n // 4)]),
    "layer_norm": _streaming(shared.layer_norm, lambda n: [(8 * n, n // 8), (n // 8,), (n // 8,)]),
    "adam": _streaming(shared.adam, lambda n: [(n * n // 2,)] * 4, least=0.5),
    "squared_error": _streaming(shared.squared_error, lambda n: [(n * n,)] * 2),
    "symmetrize": _streaming(shared.symmetrize, lambda n: [(n, n)]),
    "laplacian": _streaming(shared.laplacian, lambda n: [(n, n // 2)], "float64"),
    "heat_steps": _streaming(heat_steps, lambda n: [(n, n)]),
    "standardize_columns": _streaming(shared.standardize_columns, lambda n: [(n * n // 32, 32)]),
    "black_scholes": _streaming(shared.black_scholes, lambda n: [(n * n // 4,)] * 3, "float64", least=0.5),
    "channel_mean": _streaming(
        lambda xp, x: xp.mean(x, axis=(0, 2, 3)), lambda n: [(n // 128, 3, n // 16, n // 16)], least=0.5
    ),
    "column_sum": _streaming(lambda xp, x: xp.sum(x, axis=0), lambda n: [(n, n)]),
    "row_argmax": _streaming(lambda xp, x: xp.argmax(x, axis=1), lambda n: [(n, n)]),
    "wide_log_softmax": _streaming(lambda xp, x: xp.nn.log_softmax(x, -1), lambda n: [(n // 4, 6 * n + 1105)]),
    "rms_norm": _streaming(rms_norm, lambda n: [(4 * n, n // 2), (n // 2,)], "bfloat16"),
    "swiglu": _streaming(lambda xp, a, b: xp.nn.silu(a) * b, lambda n: [(2 * n, n)] * 2, "bfloat16"),
    "rotary": _streaming(rotary, lambda n: [(n // 16, n // 4, 128), *[(n // 4, 128)] * 2], "bfloat16"),
    "batch_norm": _streaming(
        lambda xp, x, w, b: xp.nn.batch_norm(x, None, None, w, b, training=True),
        lambda n: [(n // 32, 64, 56, 56), (64,), (64,)],
    ),
    "max_pool": _streaming(lambda xp, x: xp.nn.max_pool2d(x, 3, 2, 1), lambda n: [(n // 128, 64, 112, 112)]),
    "matvec": _streaming(shared.matmul, lambda n: [(2 * n, n), (n,)], "bfloat16"),
    "vecmat": _streaming(shared.matmul, lambda n: [(n,), (n, n)]),
    "row_scan": Workload("indexing", lambda xp, x: xp.cumulative_sum(x, axis=1), "float32", lambda n: [(n, n)]),
    "long_scan": Workload(
        "indexing",
        lambda xp, x: xp.cumulative_sum(x, axis=0),
        "float32",
        lambda n: [(n * n,)],
        settings={"fast_math": True},
    ),
    "embedding": Workload(
        "indexing", lambda xp, w, i: w[i], "float32", lambda n: [(8 * n, n // 8), Indexes((8 * n,), 8 * n)]
    ),
    "embedding_gradient": Workload(
        "indexing",
        embedding_gradient,
        "float32",
        lambda n: [(4 * n, n // 8), Indexes((4 * n,), 4 * n), (4 * n, n // 8)],
    ),
    "sort": Workload("indexing", lambda xp, x: xp.sort(x), "float32", lambda n: [(n * n // 4,)]),
    "top_k": Workload("indexing", lambda xp, x: xp.topk(x, 50)[0], "float32", lambda n: [(n // 32, 6 * n)]),
    "matmul_bfloat16": _product(lambda n: [(n // 2, n // 2)] * 2, "bfloat16"),
    "matmul_large": _product(lambda n: [(n, n)] * 2, "bfloat16"),
    "matmul_small": _product(lambda n: [(n // 8, n // 8)] * 2, "float16"),
    "matmul_batched": _product(lambda n: [(64, n // 16, n // 16)] * 2, "bfloat16"),
    "matmul_skinny": _product(lambda n: [(16, n), (n, 2 * n)], "bfloat16"),
    "matmul_float32": _product(lambda n: [(n // 2, n // 2)] * 2, "float32"),
    "matmul_tf32": _product(lambda n: [(n // 2, n // 2)] * 2, "float32", settings={"tf32": True}),
    "matmul_float64": _product(lambda n: [(n // 2, n // 2)] * 2, "float64"),
    "dense_gelu": Workload(
        "layers",
        dense_gelu,
        "bfloat16",
        lambda n: [(n, n // 8), (n // 2, n // 8), (n // 2,)],
        lambda x, w, b: 2 * x[0] * math.prod(w),
    ),
    "conv_bfloat16": _convolution("bfloat16"),
    "conv_float32": _convolution("float32"),
    "attention": _attention(attention, 64),
    "causal_attention": _attention(causal_attention, 128, products=1),
    "attention_float32": _attention(attention, 64, "float32"),
    "attention_gradient": _attention(attention_gradient, 64, inputs=4, products=3.5),
    "mlp_gradient": Workload(
        "layers",
        mlp_gradient,
        "bfloat16",
        lambda n: [(n, n // 8), (n // 2, n // 8), (n // 2,), (n // 8, n // 2), (n, n // 8)],
        lambda x, w, *_: 10 * x[0] * math.prod(w),
    ),
    "transformer_block": Workload(
        "layers",
        transformer_block,
        "bfloat16",
        lambda n: [(8, n // 8, 1024), (1024,), (3072, 1024), (1024, 1024), (4096, 1024), (1024, 4096)],
        lambda x, *_: 2 * math.prod(x) * (12 * x[2] + x[1]),
    ),
    "tiny_chain": Workload("overhead", shared.tiny_chain, "float32", lambda n: [(16,), (16,)]),
}
