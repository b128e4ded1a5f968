"""The workloads at the sizes that `gpu.py` gives them."""

from workloads import WORKLOADS

FULL_SIZE = 8192
# The dtype and the shapes for a size n. At full size, a matrix of float32 is five times an H100's L2 cache.
CASES = {
    "bias_gelu": ("float32", lambda n: [(n, n), (n,)]),
    "softmax": ("float32", lambda n: [(4 * n, n // 4)]),
    "layer_norm": ("float32", lambda n: [(8 * n, n // 8), (n // 8,), (n // 8,)]),
    "adam": ("float32", lambda n: [(n * n // 2,)] * 4),
    "squared_error": ("float32", lambda n: [(n * n,)] * 2),
    "symmetrize": ("float32", lambda n: [(n, n)]),
    "laplacian": ("float64", lambda n: [(n, n // 2)]),
    "standardize_columns": ("float32", lambda n: [(n * n // 32, 32)]),
    "black_scholes": ("float64", lambda n: [(n * n // 4,)] * 3),
    "matmul_bfloat16": ("bfloat16", lambda n: [(n // 2, n // 2)] * 2),
    "matmul_float32": ("float32", lambda n: [(n // 2, n // 2)] * 2),
    "tiny_chain": ("float32", lambda n: [(16,), (16,)]),
}
POSITIVE_INPUTS = ("adam", "black_scholes")


def function_of(name):
    return (lambda xp, a, b: a @ b) if name.startswith("matmul") else WORKLOADS[name].run
