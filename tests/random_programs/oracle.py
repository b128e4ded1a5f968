"""NumPy under opweave's names. It refuses whatever could depend on the order of a sum, or is not promised."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from random_programs.values import BFLOAT16, is_whole, kind_of, magnitude, require, widened

_MOST_TERMS = 1 << 25
# So small that its square is lost beside any value, which makes a complex step exact.
_STEP = 2.0**-100


class Oracle:
    bfloat16 = BFLOAT16

    def __init__(self):
        self.nn = self
        self.is_exact = True

    def __getattr__(self, name):
        return getattr(np, name)

    def _require_exact(self, bound, *terms):
        if self.is_exact and kind_of(terms[0].dtype) in "fc":
            require(bound() < 2**22 and all(map(is_whole, terms)))

    def astype(self, x, dtype):
        source, target = kind_of(x.dtype), kind_of(dtype := np.dtype(dtype))
        require(source != "c" or target in "cb")
        if source == "f" and target in "iu":
            limits, wide = np.iinfo(dtype), x.astype(np.float64)
            require(((wide >= limits.min / 2) & (wide <= limits.max / 2)).all())
        if target == "c":
            require(is_whole(x) and np.isfinite(x).all() and magnitude(x) < 2**11)
        if dtype == BFLOAT16:  # ml_dtypes rounds twice
            require(np.array_equal(x.astype(np.float32).astype(np.float64), x.astype(np.float64), equal_nan=True))
        return widened(x).astype(dtype)

    def _fold(self, function, bound, x, dtype=None, **options):
        x = x if dtype is None else x.astype(dtype)
        wide = widened(x)
        self._require_exact(lambda: magnitude(np.asarray(bound(abs(np.nan_to_num(wide)), axis=options["axis"]))), x)
        return np.asarray(function(wide, dtype=wide.dtype, **options)).astype(x.dtype)

    def sum(self, x, axis=None, **options):
        return self._fold(np.sum, np.sum, x, axis=axis, **options)

    def prod(self, x, axis=None, **options):
        return self._fold(np.prod, lambda x, axis: np.prod(np.maximum(x, 1), axis), x, axis=axis, **options)

    def mean(self, x, axis=None, **options):
        require(x.size and kind_of(x.dtype) == "f")
        return self._fold(np.mean, np.sum, x, axis=axis, **options)

    def cumulative_sum(self, x, dtype, **options):
        wide = widened(x.astype(dtype))
        return np.cumulative_sum(wide, dtype=wide.dtype, **options).astype(dtype)

    def cumulative_prod(self, x, dtype, **options):
        wide = widened(x.astype(dtype))
        return np.cumulative_prod(wide, dtype=wide.dtype, **options).astype(dtype)

    def sort(self, x, axis):
        return np.sort(widened(x), axis=axis, stable=True).astype(x.dtype)

    def argsort(self, x, axis):
        return np.argsort(widened(x), axis=axis, stable=True)

    def _contract(self, function, steps, terms, *factors):
        """`terms` products in all, and `steps` of them for each result."""
        dtype = factors[0].dtype
        require(terms <= _MOST_TERMS and dtype.kind != "b")
        bound = steps * math.prod(max(1, magnitude(x)) for x in factors)
        self._require_exact(lambda: bound, *factors)
        if dtype.kind in "iu" and bound < 2**52:  # for speed
            return np.asarray(function(*(x.astype(np.float64) for x in factors))).astype(np.int64).astype(dtype)
        return np.asarray(function(*map(widened, factors))).astype(np.result_type(*factors))

    def matmul(self, x, y):
        require(x.ndim and y.ndim)
        batch = math.prod(np.broadcast_shapes(x.shape[:-2], y.shape[:-2]))
        terms = batch * math.prod(x.shape[-2:]) * (y.shape[-1] if y.ndim > 1 else 1)
        return self._contract(np.matmul, x.shape[-1], terms, x, y)

    def einsum(self, subscripts, *factors):
        inputs, output = subscripts.split("->")
        sizes = {letter: n for term, x in zip(inputs.split(","), factors) for letter, n in zip(term, x.shape)}
        steps = math.prod(n for letter, n in sizes.items() if letter not in output)
        terms = 8 * math.prod(sizes.values())
        return self._contract(lambda *it: np.einsum(subscripts, *it), steps, terms, *factors)

    def conv2d(self, x, weight, stride, padding, dilation, groups):
        def convolve(x, weight):
            windows = _windows(x, weight.shape[2:], stride, padding, dilation, 0)
            pairs = zip(np.split(windows, groups, 1), np.split(weight, groups))
            return np.concat([np.tensordot(it, w, [(1, 4, 5), (1, 2, 3)]) for it, w in pairs], -1).transpose(0, 3, 1, 2)

        require(x.ndim == 4 and x.size and weight.size)
        return self._contract(convolve, weight[0].size, 8 * x[:, 0].size * weight.size, x, weight)

    def conv1d(self, x, weight, stride, padding, dilation, groups):
        return self.conv2d(x[:, :, None], weight[:, :, None], (1, stride), (0, padding), (1, dilation), groups)[:, :, 0]

    def max_pool2d(self, x, kernel_size, stride, padding):
        require(x.ndim == 4 and x.size)
        return _windows(widened(x), kernel_size, stride, padding, (1, 1), -np.inf).max(axis=(4, 5)).astype(x.dtype)

    def avg_pool2d(self, x, kernel_size, stride, padding):
        require(x.ndim == 4 and x.size)
        return _windows(x, kernel_size, stride, padding, (1, 1), 0).mean(axis=(4, 5))

    def softmax(self, x, dim):
        require(x.size <= _MOST_TERMS >> 4)
        weights = np.exp(x - x.real.max(axis=dim, keepdims=True))
        return weights / weights.sum(axis=dim, keepdims=True)

    def scaled_dot_product_attention(self, query, key, value, is_causal, scale):
        scores = widened(query) @ widened(key).mT * scale
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf) if is_causal else scores
        return (self.softmax(scores, -1) @ widened(value)).astype(np.result_type(query, key, value))

    def jit(self, function):
        return function

    def vmap(self, function, in_axes, out_axes):
        def mapped(x):
            require(0 < x.shape[in_axes] <= 70)
            examples = np.moveaxis(x, in_axes, 0)
            return np.stack([function(examples[n, ...]) for n in range(len(examples))], out_axes)

        return mapped

    def derivative(self, function, x, direction):
        self.is_exact = False
        try:
            return np.asarray(function(x + 1j * _STEP * direction)).imag / _STEP
        finally:
            self.is_exact = True


def _windows(x, size, stride, padding, dilation, filler):
    x = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)], constant_values=filler)
    windows = sliding_window_view(x, [(n - 1) * gap + 1 for n, gap in zip(size, dilation)], (2, 3))
    return windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
