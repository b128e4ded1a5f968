import numpy as np
import pytest
from frontend.checks import assert_same, counted

import opweave as ow


@pytest.mark.parametrize("keeps_history", [False, True])
@pytest.mark.parametrize("start", [lambda xp: xp.zeros((400, 400)), lambda xp: xp.ones((400, 1)) * xp.ones(400)])
def test_a_loop_whose_state_was_never_stored_stops_compiling(start, keeps_history):
    x, expected, history = start(ow), start(np).astype("float32"), []
    for _ in range(2):
        with counted() as grown:
            for _ in range(8):
                x, expected = x * 0.5 + 1, expected * 0.5 + 1
                history += [x] * keeps_history
                assert float(x.max()) == expected.max()
    assert grown["graphs_compiled"] == 0
    assert_same(x, expected)


def test_a_long_chain_is_not_computed_a_third_time():
    history = [ow.zeros(1 << 15)]
    for _ in range(40):
        history.append(history[-1] + 1)
    assert [float(history[at].max()) for at in (40, 39)] == [40, 39]
    with counted() as grown:
        ow.evaluate(history[38])
    assert grown["kernels_launched"] == 0


def test_a_cheap_mask_stays_pending_however_often_it_is_read():
    mask, x = ow.eye(1000), ow.asarray(np.ones(1000, "float32"))
    with counted() as grown:
        for _ in range(8):
            pairs = mask * x
            x = pairs.sum(axis=1)
            ow.evaluate(x)
    assert grown["bytes_in_use"] < mask.nbytes // 2


def test_a_product_that_is_still_held_is_not_computed_twice():
    a = ow.asarray(np.ones((300, 300), np.float32))
    product = a @ a + 1
    assert float(product.sum()) == 301 * 300 * 300
    before = ow.stats()["kernels_launched"]
    assert (np.asarray(product) == 301).all() and ow.stats()["kernels_launched"] == before


def test_held_scores_are_not_stored():
    q, mask = (ow.asarray(np.ones((512, width), np.float32)) for width in (32, 512))
    scores = q @ q.mT + mask
    with counted() as grown:
        np.testing.assert_allclose(ow.nn.softmax(scores, -1) @ q, 1, rtol=1e-6)
    assert grown["kernels_launched"] == 1


def test_a_costly_value_that_is_held_is_computed_once():
    walk = ow.random.default_rng(0).standard_normal((500, 400)).cumsum(1)
    highest = float(walk.max())
    with counted() as grown:
        values = np.asarray(walk)
    assert grown["kernels_launched"] == 0 and highest == values.max()
