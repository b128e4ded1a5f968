import numpy as np
import pytest
from frontend.checks import assert_same

import opweave as ow


def through_every_view(x):
    row, column = x[1], x.T[2]
    row += 1
    column *= 2
    x[0] = 7
    return x, row, column


def transposed_onto_itself(x):
    x += x.T
    x[...] = x[::-1]
    return (x,)


def rows_swapped(x):
    x[0], x[1] = x[1] * 1, x[0] * 1
    x[2], x[3] = x[3], x[2]
    return (x,)


def assigned_whole_then_changed(x):
    y = x * 0
    y[...] = x
    x[0] = -1
    y[1] = -2
    return x, y


def two_names_for_one_value_updated_apart(x):
    y = x * 0
    y[...] = x
    x[0, 1] += 1
    y[1, 0] += 2
    return y, x


def broadcast_and_cast(x):
    x[:2] = x[-1:].astype("int32")
    x[:, 0] = x[None, None, 1, :]
    x[0, :2] = [1.5, True]
    return (x,)


def into_a_transposed_result(x):
    y = x.T + 1
    earlier = y[0] * 2
    y[0, 1:] -= y[0, :-1]
    return y, earlier


@pytest.mark.parametrize("size", [4, 300])
@pytest.mark.parametrize(
    "program",
    [
        through_every_view,
        transposed_onto_itself,
        rows_swapped,
        assigned_whole_then_changed,
        two_names_for_one_value_updated_apart,
        broadcast_and_cast,
        into_a_transposed_result,
    ],
)
def test_writes_do_what_numpys_do(each_path, program, size):
    a = np.arange(size * size, dtype="float32").reshape(size, size)
    for run in (program, ow.jit(program)):
        for result, expected in zip(run(ow.asarray(a)), program(a.copy())):
            assert_same(result, expected)


def test_in_place_methods_return_their_tensor():
    x = ow.ones(2)
    assert x.add_(1, alpha=3).mul_(2).clamp_(max=7).neg_() is x
    assert x.tolist() == [-7, -7]


def test_in_place_keeps_the_dtype():
    x = ow.ones(2)
    x += ow.ones(2, dtype=ow.float64)
    assert_same(x, np.full(2, 2, "float32"))
