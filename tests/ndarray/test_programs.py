"""Drawn programs give the same with `opweave.numpy` as with NumPy, in whichever tier each line runs.

OPWEAVE_TEST_ALL=1 runs fifty times as many.
"""

import os
import random

import numpy as np
import pytest
from tiers import Crossing

import opweave.numpy as ours

DTYPES = ["float64"] * 4 + ["float32", "float32", "int64", "int32", "uint8", "bool", "complex128"]
SHAPES = [(6, 6), (6, 6), (6, 6), (6,), (6,), (6, 1), (2, 6, 6), (0, 6), ()]
CHOICES = {
    "op": [*"+-*+-*/<&", "//", "%", "==", ">="],
    "inplace": ["+=", "-=", "*=", "/=", "|="],
    "number": ["2", "-1", "0.5", "3.0", "True", "300", "np.float32(2)", "np.float64(1.5)", "np.int64(3)", "1j"],
    "key": [
        *("1", "-1", "1:", ":-1", "::2", "::-1", "..., 2", "..., 1:4", "None", "1, 2", "1:3, ::-2", "...", ":, None"),
        *("np.int64(2)", "[0, 2, 2]", "np.array([1, 0]), 1:", "7", "3:1", "()"),
    ],
    "unary": ["negative", "abs", "square", "sqrt", "exp", "tanh", "floor", "sign", "isnan", "logical_not", "copy"],
    "binary": ["add", "multiply", "maximum", "minimum", "less", "logical_and", "subtract", "copysign"],
    "reduce": ["sum", "sum", "max", "min", "mean", "any", "all", "argmax", "std", "prod", "cumsum"],
    "axis": ["", "axis=0", "axis=-1", "axis=(0, 1)", "axis=0, keepdims=True", "0"],
    "dtype": ["np.float32", "np.float64", "bool", "float", "complex"],
    "view": ["T", "ravel()", "reshape(-1, 3)", "swapaxes(0, -1)", "squeeze()", "real", "transpose()", "flatten()"],
}
EXPRESSIONS = [
    *["{x} {op} {y}", "{x} {op} {number}", "{number} {op} {x}", "{x}[{key}]", "{x}[{key}] {op} {y}[{key}]"] * 3,
    *("np.{unary}({x})", "np.{binary}({x}, {y})", "np.{binary}({number}, {x})", "-{x}", "abs({x})", "{x} ** 2"),
    *("{x}.{reduce}({axis})", "np.{reduce}({x}, {axis})", "{x}.{view}", "{x}.{view}", "{x}.astype({dtype})"),
    *("{x} @ {y}", "np.dot({x}, {y})", "np.outer({x}, {y})", "np.add.outer({x}[0], {y}[0])", "{x}[{x} > 1]"),
    *("np.where({x} > 1, {y}, {number})", "np.clip({x}, 1, 3.0)", "np.concatenate([{x}, {y}])", "np.flip({x})"),
    *("np.stack(({x}, {y}), -1)", "np.roll({x}, 2)", "np.triu({x}, 1)", "np.array({x})", "np.asarray({x})"),
    *("np.zeros_like({x})", "np.array([{x}, {y}])", "np.expand_dims({x}, 0)", "np.diag({x})", "{x} + [1] * 6"),
    *("np.broadcast_to({x}, (3, 6, 6))", "np.split({x}, 2)[1]", "abs({x}) ** 0.5", "{x}.copy()"),
]
STATEMENTS = [
    *("{x}[{key}] = {y}[{key}]", "{x}[{key}] = {number}", "{x}[{key}] = {y}[{key}] * 2", "{x}[{x} > 2] = 0"),
    *("{x} {inplace} {y}", "{x} {inplace} {number}", "{x}[{key}] {inplace} {y}[{key}]", "{x}[{key}] {inplace} 2"),
    *("np.{binary}({x}, {y}, out={x})", "np.{unary}({y}, {x})", "{x}.fill(2)", "np.copyto({x}, {y})", "del {x}"),
    *("{x}[0], {x}[1] = {x}[1].copy(), {x}[0].copy()", "np.add.at({x}, [0, 0], 1)", "{x}.flat[1] = 4"),
]


def lines_of(rng, variables):
    for number in range(rng.randrange(8, 40)):
        names = [name for name in variables if name.startswith("v")]
        if len(names) < 2 or rng.random() < 0.1:
            data = f"np.random.default_rng({rng.randrange(99)}).integers(0, 5, {rng.choice(SHAPES)})"
            yield f"v{number} = np.array({data}, '{rng.choice(DTYPES)}')"
            continue
        template = f"v{number} = {rng.choice(EXPRESSIONS)}" if rng.random() < 0.65 else rng.choice(STATEMENTS)
        drawn = {name: rng.choice(choices) for name, choices in CHOICES.items()}
        yield template.format(x=rng.choice(names[-4:]), y=rng.choice(names), **drawn)


def error_of(line, variables):
    try:
        exec(line, variables)
    except (TypeError, ValueError, IndexError, OverflowError, AttributeError) as error:
        return type(error)


def is_moderate(variables):
    arrays = [np.asarray(x) for name, x in variables.items() if name.startswith("v")]
    return all(x.size < 5000 and (x.dtype.kind not in "fc" or (abs(x) < 1e4).all()) for x in arrays)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(5000 if os.environ.get("OPWEAVE_TEST_ALL") == "1" else 100))
def test_agrees_with_numpy(seed):
    theirs, mine, crossing, done = {"np": np}, {"np": ours}, Crossing(seed), []
    for line in lines_of(random.Random(seed), theirs):
        done.append(line)
        expected = error_of(line, theirs)
        with crossing.line(list(mine.values())):
            assert error_of(line, mine) is expected, "\n".join(done)
        # NumPy's scalars make arrays of its own.
        mine |= {name: ours.array(x) for name, x in mine.items() if type(x) is np.ndarray}
        if not is_moderate(theirs):
            break
    for name in (name for name in theirs if name.startswith("v")):
        found, expected, label = mine[name], theirs[name], "\n".join([*done, name])
        assert type(found) is (ours.ndarray if type(expected) is np.ndarray else type(expected)), label
        np.testing.assert_allclose(np.asarray(found), expected, rtol=2e-4, atol=1e-4, err_msg=label, strict=True)
