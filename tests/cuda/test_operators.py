"""The built-in operators against their oracles, on the device cuda: a seeded few, or with `--cuda` all of them.

`OPWEAVE_TEST_ALL=1` adds the other generic checks.
"""

import os
import random

import pytest

from opweave.opset.registry import OPERATORS
from opweave.tools.operator_checks import trials

BUILT_IN = [name for name in OPERATORS if name.startswith(("aten.", "opweave.", "prims."))]
SHARE = 0.015


def pytest_generate_tests(metafunc):
    share = 1 if metafunc.config.getoption("--cuda") else SHARE
    metafunc.parametrize("name", [name for name in BUILT_IN if random.Random(name).random() < share])


def test_operator(name):
    chosen = [it for it in trials(OPERATORS[name]) if it.name == "oracle" or os.environ.get("OPWEAVE_TEST_ALL") == "1"]
    outcomes = {trial.name: trial.outcome("cuda") for trial in chosen}
    assert {check: why for check, (result, why) in outcomes.items() if result == "failed"} == {}
    if all(result != "passed" for result, _ in outcomes.values()):
        pytest.skip(outcomes["oracle"].why)
