"""The generic checks, on every built-in operator. `-k softmax` chooses operators.

Compiling takes most of the time, so of the trials that compile kernels of their own only a share runs, which the commit
picks. OPWEAVE_TEST_SEED picks another, and OPWEAVE_TEST_ALL=1 runs them all.
"""

import os
import random

import pytest

from opweave.opset.registry import OPERATORS
from opweave.tools.operator_checks import NotApplicable, Skipped, trials

# Only assignments record a write, so it has no call to check.
BUILT_IN = [name for name in OPERATORS if name.startswith(("aten.", "opweave.", "prims.")) and name != "opweave.write"]
SHARES = {"fused": 0.2, "vmap": 0.3, "autocast": 0.3, "each_dtype": 0.04, "large_counts": 0.1, "hard_points": 0.15}


def is_chosen(trial):
    luck = random.Random(f"{os.environ['OPWEAVE_TEST_SEED']} {trial.op} {trial.name}").random()
    return os.environ.get("OPWEAVE_TEST_ALL") == "1" or luck < SHARES.get(trial.check.__name__, 1)


def needed_checks(op):
    """Those that the entry gives something to look at. If one does not apply, its samples have gone wrong."""
    needed = {"meta", "fused", "aliasing"} | ({"oracle"} if op.oracle != "none" else set())
    return needed | ({"gradcheck"} if isinstance(op.derivative, dict) else set())


@pytest.mark.parametrize("name", BUILT_IN)
def test_entry(name):
    op, skipped = OPERATORS[name], None
    for trial in filter(is_chosen, trials(op)):
        try:
            trial.run()
        except NotApplicable as reason:
            assert trial.name not in needed_checks(op), f"nothing applied in the check {trial.name}: {reason}"
        except Skipped as reason:
            assert "PyTorch" in str(reason), "a built-in operator that ATen lacks needs an oracle, or `oracle: none`"
            skipped = str(reason)
        except Exception as error:
            error.add_note(f"in the check {trial.name}")
            raise
    if skipped:
        pytest.skip(skipped)
