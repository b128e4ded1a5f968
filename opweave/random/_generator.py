"""The distributions, as methods of a generator."""

from __future__ import annotations

import math
from typing import Any

from opweave.frontend.api.bit_generator import BitGenerator, draw
from opweave.frontend.api.creation import zeros
from opweave.frontend.api.manipulation import broadcast_shapes
from opweave.frontend.api.searching import searchsorted
from opweave.frontend.api.selecting import take
from opweave.frontend.composites.draws import check_probability
from opweave.frontend.composites.operands import as_floats, checked_unless, widened
from opweave.frontend.composites.positions import counting
from opweave.frontend.core.arguments import as_integer, as_integers, public
from opweave.frontend.core.dispatcher import as_operand, as_tensor, asarray, call
from opweave.frontend.core.tensor import Tensor
from opweave.opset.registry import OPERATORS
from opweave.opset.rules.shape_rules import normal_axis
from opweave.opset.types import dtypes
from opweave.opset.types.strides import Ints
from opweave.runtime.settings import SMALL, active

_DRAWS = {"uniform": OPERATORS["aten.rand.generator"], "normal": OPERATORS["aten.randn.generator"]}


def _shape(size: Any, *shapes: Ints) -> Ints:
    """`size`, which the parameters must broadcast to, or else their own common shape."""
    if size is None and not shapes:
        return ()
    shape = broadcast_shapes(*shapes) if size is None else as_integers(size)
    if broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shape {' and '.join(map(str, shapes))} do not broadcast to the size {shape}")
    return shape


def _refused_weights(labels: Tensor, weights: Tensor, needed: int = 1) -> Tensor:
    is_wrong = ~((weights >= 0).all() & weights.sum().isfinite() & ((weights > 0).sum() >= needed))
    return checked_unless(labels, is_wrong, "a probability is negative or not finite, or too few are positive")


class Generator:
    """A stream of random numbers. `size=None` gives the shape of the parameters, and for numbers a tensor of rank 0."""

    def __init__(self, seed: int | BitGenerator | None = None) -> None:
        if isinstance(seed, BitGenerator):
            self.bit_generator = seed
        else:
            self.bit_generator = BitGenerator()
            self.seed(seed)

    @public
    def seed(self, seed: int | None = None) -> None:
        """Start again from a seed, or from the system's entropy."""
        self.bit_generator.seed(seed)

    def _drawn(self, distribution: str, shape: Ints, dtype: Any, device: str | None) -> Tensor:
        op = _DRAWS[distribution]
        # The dispatcher would take longer than a small draw does.
        is_plain = device is None and (dtype is None or dtype is dtypes.float32 or dtype is dtypes.float64)
        if is_plain and active.get().small and not op.is_overridden and 0 < math.prod(shape) < SMALL:
            return draw(shape, distribution, self, dtype, None)
        return call(op.name, shape, generator=self, dtype=dtype, device=device)

    def _scaled(self, distribution: str, start: Any, scale: Any, size: Any, dtype: Any, device: str | None) -> Tensor:
        tensors = [it for it in (start, scale) if isinstance(it, Tensor)]
        if dtype is None:
            floats = [it.dtype for it in tensors if it.dtype.is_float] or [active.get().settings.defaults.floating]
            dtype = dtypes.promote(floats[0], floats[-1])
        dtype, shape = dtypes.as_dtype(dtype), _shape(size, *(it.shape for it in tensors))
        device = device or next((it.device for it in tensors), None)
        drawn = self._drawn(distribution, shape, dtype, device)
        return (widened(drawn) * scale + start).astype(dtype, copy=False)

    @public
    def random(self, size: Any = None, dtype: Any = None, *, device: str | None = None) -> Tensor:
        """Uniform from 0 up to but not including 1."""
        return self._drawn("uniform", _shape(size), dtype, device)

    @public
    def standard_normal(self, size: Any = None, dtype: Any = None, *, device: str | None = None) -> Tensor:
        """Normal, with mean 0 and deviation 1."""
        return self._drawn("normal", _shape(size), dtype, device)

    @public
    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, *, dtype: Any = None, device: str | None = None
    ) -> Tensor:
        """Uniform from `low` up to `high`, which only rounding can reach."""
        low, high = as_operand(low), as_operand(high)
        return self._scaled("uniform", low, high - low, size, dtype, device)

    @public
    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, *, dtype: Any = None, device: str | None = None
    ) -> Tensor:
        """Normal, with mean `loc` and deviation `scale`."""
        loc, scale = as_operand(loc), as_operand(scale)
        if not isinstance(scale, Tensor) and scale < 0:
            raise ValueError(f"the scale cannot be negative, and is {scale}")
        return self._scaled("normal", loc, scale, size, dtype, device)

    @public
    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
        *,
        device: str | None = None,
    ) -> Tensor:
        """Integers from `low` up to `high`, or from 0 up to `low`. `endpoint` includes the upper bound."""
        low, high = map(as_integer, (0, low) if high is None else (low, high))
        bounds = (low, high + bool(endpoint))
        return call("aten.randint.low_generator", *bounds, _shape(size), generator=self, dtype=dtype, device=device)

    @public
    def bernoulli(self, p: Any = 0.5, size: Any = None, *, device: str | None = None) -> Tensor:
        """True with probability `p`."""
        if isinstance(p := as_operand(p), Tensor):
            p = widened(as_floats(p))
            return self.random(_shape(size, p.shape), p.dtype, device=device or p.device) < p
        check_probability(p)
        return self.random(size, dtypes.float32, device=device) < p

    @public
    def permutation(self, x: Any, axis: int = 0, *, device: str | None = None) -> Tensor:
        """A copy of `x` shuffled along an axis, or for an integer the numbers below it, shuffled."""
        if not (getattr(x, "ndim", 0) or isinstance(x, list | tuple)):
            return call("aten.randperm.generator", x, generator=self, device=device)
        x = as_tensor(x)
        return take(x, self.permutation(x.shape[normal_axis(axis, x.ndim)], device=x.device), axis=axis)

    @public
    def shuffle(self, x: Tensor, axis: int = 0) -> None:
        """Shuffle a tensor in place."""
        if not isinstance(x, Tensor) or not x.ndim:
            raise TypeError("only a tensor with an axis can be shuffled in place")
        x.copy_(self.permutation(x, axis))

    def _gumbel(self, shape: Ints, like: Tensor) -> Tensor:
        """Noise that makes each logit the largest as often as its softmax says. It is never infinite."""
        unit = self.random(shape, like.dtype, device=like.device).clamp(float(like.dtype.limits.eps) / 4)
        return -(-unit.log()).log()

    @public
    def categorical(self, logits: Any, axis: int = -1, size: Any = None) -> Tensor:
        """Positions along an axis, each as likely as the softmax of the logits says."""
        logits = widened(as_floats(logits))
        axis = normal_axis(axis, logits.ndim) - logits.ndim
        shape = list(_shape(size, logits.shape[:axis] + logits.shape[axis:][1:]))
        shape.insert(len(shape) + 1 + axis, logits.shape[axis])
        return (logits + self._gumbel(tuple(shape), logits)).argmax(axis)

    def _weighted(self, weights: Tensor, shape: Ints, replace: bool) -> Tensor:
        if not replace:
            _, order = call("aten.sort", -(weights.log() + self._gumbel(weights.shape, weights)))
            return _refused_weights(order[: math.prod(shape)].reshape(shape), weights, math.prod(shape))
        bounds = weights.cumsum(0)
        points = self.random(shape, weights.dtype, device=weights.device)
        found = searchsorted(bounds / bounds[-1], points, side="right")
        return _refused_weights(found.clamp(None, weights.size - 1), weights)

    @public
    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, *, device: str | None = None
    ) -> Tensor:
        """Slices of `a` along an axis, or for an integer numbers below it. `p` is scaled to sum to 1."""
        if getattr(a, "ndim", 0) or isinstance(a, list | tuple):
            a = as_tensor(a)
            count = a.shape[normal_axis(axis, a.ndim)]
            return take(a, self.choice(count, size, replace, p, device=a.device), axis=axis)
        count, shape = as_integer(a), _shape(size)
        if count < (min(math.prod(shape), 1) if replace else math.prod(shape)):
            raise ValueError(f"cannot choose {math.prod(shape)} of {count}{'' if replace else ' without replacement'}")
        if p is not None and count:
            weights = asarray(p, dtype=dtypes.float64, device=device)
            if weights.shape != (count,):
                raise ValueError(f"needs {count} probabilities, not the shape {weights.shape}")
            return self._weighted(weights, shape, replace)
        if replace:
            return self.integers(max(count, 1), size=shape, device=device)
        return self.permutation(count, device=device)[: math.prod(shape)].reshape(shape)

    @public
    def multinomial(self, n: int, pvals: Any, size: Any = None, *, device: str | None = None) -> Tensor:
        """How often each outcome comes up in `n` trials. It draws every trial."""
        weights, shape = asarray(pvals, dtype=dtypes.float64, device=device), _shape(size)
        trials = self.choice(weights.size, (math.prod(shape), n), p=weights)
        counts = zeros((len(trials), weights.size), dtype=dtypes.int64, device=weights.device)
        counts.index_put_((counting(len(trials), counts, 1), trials), 1, accumulate=True)
        return counts.reshape(*shape, weights.size)


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A new generator from a seed or from the system's entropy. A generator is returned as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed)
