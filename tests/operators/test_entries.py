"""The generic checks, on every built-in operator. `-k softmax` chooses operators, and `-k oracle` a check.

Compiling takes most of the time, so of the trials that compile kernels of their own only a seeded share runs.
OPWEAVE_TEST_ALL=1 runs them all, and OPWEAVE_TEST_SEED picks another share.
"""

import os
import random

import pytest

from opweave.opset.registry import OPERATORS
from opweave.tools.operator_checks import CHECKS, NotApplicable, Skipped, trials

BUILT_IN = [name for name in OPERATORS if name.startswith(("aten.", "opweave.", "prims."))]
SHARES = {"fused": 0.2, "vmap": 0.3, "autocast": 0.3, "each_dtype": 0.04}


def is_chosen(trial):
    luck = random.Random(f"{os.environ.get('OPWEAVE_TEST_SEED')} {trial.op} {trial.name}").random()
    return os.environ.get("OPWEAVE_TEST_ALL") == "1" or luck < SHARES.get(trial.check.__name__, 1)


def chosen():
    for name in BUILT_IN:
        own = list(filter(is_chosen, trials(OPERATORS[name])))
        for check in CHECKS:
            if group := [trial for trial in own if trial.check is check]:
                yield pytest.param(group, id=f"{name}-{check.__name__}")


@pytest.mark.parametrize("group", list(chosen()))
def test_entry(group):
    skipped = None
    for trial in group:
        try:
            trial.run()
        except NotApplicable:
            pass
        except Skipped as reason:
            skipped = str(reason)
    if skipped:
        assert "PyTorch" in skipped, "a built-in operator that ATen lacks needs an oracle, or `oracle: none`"
        pytest.skip(skipped)
