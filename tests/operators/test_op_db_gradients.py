"""Gradients in float64 against PyTorch's, on the calls that its own samples make. They include kinks and ties."""

import random

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from operators import op_db  # noqa: E402
from operators.op_db import tree_leaves, tree_map  # noqa: E402
from operators.test_op_db import (  # noqa: E402
    EVERYTHING,
    RANKING,
    SEED,
    SPECTRAL,
    calls,  # noqa: F401
    doubled,
    has_our_dtypes,
    is_refused,
    ours,
)

import opweave as ow  # noqa: E402
from opweave.opset.registry import OPERATORS  # noqa: E402
from opweave.tools.operator_checks.answers import has_fixed_values  # noqa: E402

NAMES = sorted(name for name in OPERATORS if name.startswith("aten.") and has_fixed_values(OPERATORS[name]))
MOST_CALLS = None if EVERYTHING else 3
WIDE = (torch.float64, torch.complex128)


def is_varied(x):
    return isinstance(x, torch.Tensor) and x.dtype in WIDE


def leaf(x):
    """PyTorch's own gradient is defined only for one element of those that overlap."""
    return x.detach().clone().requires_grad_() if is_varied(x) else x


def results(function, name, arguments, copy):
    (first, *args), kwargs = arguments
    given = tree_leaves(function(copy(first), *args, **kwargs))
    # Vectors may have any sign or phase.
    return [abs(x) if name in SPECTRAL and x.ndim == first.ndim else x for x in given]


def expected_gradients(name, arguments):
    """Which results have gradients, the weights for those, and the gradient of each input, if PyTorch has them."""
    inputs, copy = list(filter(is_varied, tree_leaves(arguments))), torch.clone if name.endswith("_") else lambda x: x
    try:
        outputs = results(op_db.overload_named(name), name, arguments, copy)
        weights = {at: torch.randn_like(x) for at, x in enumerate(outputs) if is_varied(x) and x.requires_grad}
        grads = torch.autograd.grad(
            [outputs[at] for at in weights], inputs, [*weights.values()], materialize_grads=True
        )
    except (RuntimeError, IndexError, ValueError, TypeError):
        return None
    return (weights, [it.numpy(force=True) for it in grads]) if weights else None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_gradient(name, calls):  # noqa: F811
    _, packet, overload, *_ = *name.split("."), "default"
    function, copy = (
        getattr(getattr(ow.ops.aten, packet), overload),
        ow.Tensor.clone if name.endswith("_") else lambda x: x,
    )
    candidates = [tree_map(doubled, it) for it in op_db.load(calls, name) if has_our_dtypes(it)]
    candidates = [it for it in candidates if it[0] and any(map(is_varied, tree_leaves(it)))]
    random.Random(SEED).shuffle(candidates)
    torch.manual_seed(0)
    compared = 0
    for arguments in candidates:
        if compared == MOST_CALLS:
            break
        arguments = tree_map(leaf, arguments)
        if name in RANKING and (x := arguments[0][0]).unique().numel() < x.numel():
            continue
        if (answer := expected_gradients(name, arguments)) is None:
            continue
        (weights, expected), what = answer, f"{name}{tree_map(op_db.described, arguments)}"
        own = tree_map(lambda x: ours(x).requires_grad_() if is_varied(x) else ours(x), arguments)
        inputs = [x for x in tree_leaves(own) if isinstance(x, ow.Tensor) and x.requires_grad]
        try:
            outputs = results(function, name, own, copy)
        except TypeError as error:
            assert "not defined for complex" in str(error) or is_refused(name, error), what
            continue
        seeds = {at: ours(weight) for at, weight in weights.items() if outputs[at].requires_grad}
        found = ow.autograd.grad([outputs[at] for at in seeds], inputs, [*seeds.values()], allow_unused=True)
        ow.evaluate(found)
        for grad, wanted in zip(found, expected):
            known = np.isfinite(wanted)
            grad = np.zeros_like(wanted) if grad is None else np.asarray(grad)
            np.testing.assert_allclose(grad[known], wanted[known], rtol=1e-7, atol=1e-9, err_msg=what)
        compared += 1
    if not compared:
        assert not (candidates and isinstance(OPERATORS[name].derivative, dict)), "no call had a gradient to compare"
        pytest.skip("none of PyTorch's samples differentiates it")
