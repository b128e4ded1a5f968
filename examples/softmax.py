"""Softmax from five plain calls becomes one kernel."""

import timeit

import numpy as np

import opweave as ow


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


array = np.random.default_rng(0).standard_normal((2048, 2048), dtype=np.float32)
tensor = ow.asarray(array)

np.testing.assert_allclose(np.asarray(softmax(ow, tensor)), softmax(np, array), rtol=1e-5)
print("kernels launched:", ow.stats()["kernels_launched"])

numpy_time = min(timeit.repeat(lambda: softmax(np, array), number=1, repeat=10))
our_time = min(timeit.repeat(lambda: ow.evaluate(softmax(ow, tensor)), number=1, repeat=10))
print(f"NumPy {numpy_time * 1e3:.1f} ms, opweave {our_time * 1e3:.1f} ms: {numpy_time / our_time:.1f}x")
