"""Each of ATen's core overloads, and any other that we have, against PyTorch on the calls that its own samples make.

`-k softmax` chooses operators. The commit picks a share of the calls, and OPWEAVE_TEST_ALL=1 replays them all.
"""

import gc
import hashlib
import os
import random
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from operators import op_db  # noqa: E402
from operators.op_db import tree_leaves, tree_map  # noqa: E402

import opweave as ow  # noqa: E402
from opweave.frontend.core.dispatcher import call  # noqa: E402
from opweave.opset.registry import OPERATORS  # noqa: E402
from opweave.opset.types.dtypes import BY_NAME  # noqa: E402
from opweave.tools.operator_checks.answers import has_fixed_values, in_dtypes_of  # noqa: E402
from opweave.tools.operator_checks.oracles.pytorch import from_torch  # noqa: E402
from opweave.tools.operator_checks.running import flattened, read  # noqa: E402
from opweave.tools.operator_checks.verdicts import require_types, require_values  # noqa: E402

EVERYTHING = os.environ.get("OPWEAVE_TEST_ALL") == "1"
SEED = os.environ["OPWEAVE_TEST_SEED"]
MOST_SAMPLES, MOST_CALLS = (None, None) if EVERYTHING else (4, 12)
NAMES = sorted(op_db.core_overloads() | {name for name in OPERATORS if name.startswith("aten.")})

# The kinds of dtype that PyTorch takes and we refuse by name.
REFUSED = {
    "complex": "aten.logaddexp aten.logsumexp aten.randn aten.randn_like aten.silu",
    "int": "aten.avg_pool1d aten.avg_pool2d aten.avg_pool3d aten.native_dropout_backward",
    "bool": "aten.native_dropout_backward aten.sgn aten.sign",
}
# In float32 its answer hangs on how PyTorch's forward pass rounded the scores, so it is replayed in float64.
ROUNDED_BY_ITS_CALLER = "aten._scaled_dot_product_flash_attention_for_cpu_backward"
# PyTorch does not say which of several equal elements these pick.
RANKING = ("aten.sort", "aten.topk", "aten.kthvalue", "aten.median.dim", "aten.argsort")
# Their vectors may have any sign or phase.
SPECTRAL = ("aten.linalg_eig", "aten.linalg_eigh", "aten.linalg_svd")


@pytest.fixture(scope="module")
def calls(request):
    """The folder that holds them. It is kept between runs, since they depend on PyTorch alone."""
    key = hashlib.sha256(f"{torch.__version__} {MOST_SAMPLES} {Path(op_db.__file__).read_text()}".encode()).hexdigest()
    path = request.config.cache.mkdir("op_db") / key
    if not path.exists():
        # It makes millions of objects, and few of them are garbage.
        gc.disable()
        try:
            op_db.save(op_db.collect(MOST_SAMPLES), path)
        finally:
            gc.enable()
    return path


def ours(value):
    if isinstance(value, torch.Tensor):
        base = ow.asarray(from_torch(op_db.whole_storage(value)))
        return call("opweave.strided", base, value.shape, value.stride(), value.storage_offset())
    is_named = isinstance(value, torch.dtype | torch.device | torch.layout | torch.memory_format)
    return str(value).removeprefix("torch.") if is_named else value


def has_our_dtypes(arguments):
    dtypes = [getattr(value, "dtype", value) for value in tree_leaves(arguments)]
    return all(ours(dtype) in BY_NAME for dtype in dtypes if isinstance(dtype, torch.dtype))


def doubled(value):
    wider = {torch.float32: torch.float64, torch.complex64: torch.complex128}
    return value.to(wider[value.dtype]) if isinstance(value, torch.Tensor) and value.dtype in wider else value


def answer(name, arguments):
    args, kwargs = tree_map(op_db.copied, arguments)
    try:
        return [from_torch(it) for it in flattened(op_db.overload_named(name)(*args, **kwargs))]
    except (RuntimeError, IndexError, ValueError, TypeError):
        return None


def specified(name, arguments, results):
    """What a call settles of its results."""
    if name in SPECTRAL:
        return [abs(it) if it.ndim == arguments[0][0].ndim else it for it in results]
    if name in RANKING and (x := arguments[0][0]).unique().numel() < x.numel():
        return results[:-1]
    # The others are for the backward pass, and PyTorch leaves out what its own kernel will not read.
    return results[:1] if name.startswith("aten._embedding_bag") else results


def is_refused(name, error):
    reasons = [f"not defined for {kind}" for kind, names in REFUSED.items() if name in names.split()]
    reasons += ["would lose the imaginary part"] * (name == "aten._to_copy")
    return isinstance(error, TypeError) and any(it in str(error) for it in reasons)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_overload(name, calls):
    _, packet, overload, *_ = *name.split("."), "default"
    function = getattr(getattr(ow.ops.aten, packet, None), overload, None)
    assert function is not None, f"the core overload {name} is missing"
    candidates = list(filter(has_our_dtypes, op_db.load(calls, name)))
    if name == ROUNDED_BY_ITS_CALLER:
        candidates = [tree_map(doubled, it) for it in candidates]
    random.Random(SEED).shuffle(candidates)
    compared = 0
    for arguments in candidates:
        if compared == MOST_CALLS:
            break
        if (expected := answer(name, arguments)) is None:
            continue
        what, (args, kwargs) = f"{name}{tree_map(op_db.described, arguments)}", tree_map(ours, arguments)
        try:
            [found] = read([flattened(function(*args, **kwargs))])
        except Exception as error:
            if is_refused(name, error):
                continue
            error.add_note(f"in {what}")
            raise
        precise = answer(name, tree_map(doubled, arguments)) or expected
        found, expected, precise = (specified(name, arguments, it) for it in (found, expected, precise))
        require_types(found, expected, what)
        if name not in OPERATORS or has_fixed_values(OPERATORS[name]):
            with np.errstate(all="ignore"):
                precise = [
                    b if np.shape(a) == np.shape(b) else a for a, b in zip(expected, in_dtypes_of(found, precise))
                ]
                require_values(found, expected, precise, what=what)
        compared += 1
    if not compared:
        assert not candidates, f"none of the {len(candidates)} calls of {name} could be compared"
        assert name not in op_db.core_overloads(), f"no sample calls the core overload {name}"
        pytest.skip("none of PyTorch's samples calls it")
