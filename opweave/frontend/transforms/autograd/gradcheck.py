"""Compares both modes with finite differences, along a random direction for each input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opweave.frontend.core import storage
from opweave.frontend.core.conversion import snapshot
from opweave.frontend.core.dispatcher import asarray
from opweave.frontend.core.tensor import Tensor
from opweave.frontend.transforms.autograd.transforms import jvp, leaves_of, vjp
from opweave.opset.types import dtypes


class GradcheckError(AssertionError):
    """A derivative disagrees with finite differences."""


def gradcheck(
    function: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    modes: Sequence[str] = ("reverse", "forward"),
) -> bool:
    """True if the derivatives of `function(*inputs)` by each float or complex tensor are right, or else it raises."""
    inputs = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    varied = [at for at, x in enumerate(inputs) if type(x) is Tensor and x.dtype.is_inexact]
    if not varied or any(inputs[at].dtype.real is not dtypes.float64 for at in varied):
        raise TypeError("gradcheck: needs inputs of float64 or complex128, and no narrower floats")
    if not modes or not set(modes) <= {"reverse", "forward"}:
        raise ValueError(f"gradcheck: the modes are 'reverse' and 'forward', not {modes!r}")
    generator = np.random.default_rng(0)

    def direction(x: Tensor) -> Tensor:
        re, im = generator.standard_normal((2, *x.shape))
        return asarray(np.asarray(re + 1j * im if x.dtype.is_complex else re), dtype=x.dtype, device=x.device)

    def require(mode: str, at: int, found: Any, expected: Any) -> None:
        if not np.allclose(found, expected, rtol, atol):
            raise GradcheckError(
                f"gradcheck: by input {at}, {mode} mode gives {found}, and differences give {expected}"
            )

    for at in varied:

        def of_one(x: Tensor, at: int = at) -> list[Tensor]:
            # Copies, since the function may write to its arguments.
            given = (it.clone() if type(it) is Tensor else it for it in (*inputs[:at], x, *inputs[at + 1 :]))
            return [it for it in leaves_of(function(*given)) if type(it) is Tensor and it.dtype.is_inexact]

        x = inputs[at].detach()
        along = direction(x)
        above, below = (of_one(x + along * step) for step in (eps, -eps))
        weights = list(map(direction, above))
        tangents = jvp(of_one, (x,), (along,))[1] if "forward" in modes else []
        grads = vjp(of_one, x)[1](weights) if "reverse" in modes else []
        storage.evaluate(above, below, tangents, grads)
        slopes = [(snapshot(a) - snapshot(b)) / (2 * eps) for a, b in zip(above, below)]
        for grad in grads:
            expected = sum(np.vdot(snapshot(weight), slope).real for weight, slope in zip(weights, slopes))
            require("reverse", at, np.vdot(snapshot(grad), snapshot(along)).real, expected)
        for tangent, slope in zip(tangents, slopes):
            require("forward", at, snapshot(tangent), slope)
    return True
