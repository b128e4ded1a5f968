"""What outlives one backward pass: leaves, their copies, and optimisers' options."""

import copy
import pickle

import numpy as np
import pytest

import opweave as ow


@pytest.mark.parametrize("change", [{"weight_decay": 1.0}, {"momentum": 0.9}, {"momentum": 0.5, "nesterov": True}])
def test_a_jitted_step_sees_an_option_that_is_switched_on(change):
    def trained(wrap):
        w = ow.ones(3).requires_grad_()
        optimizer = ow.optim.SGD([w], lr=0.1)

        @wrap
        def step():
            optimizer.zero_grad()
            w.sum().backward()
            optimizer.step()

        for number in range(6):
            optimizer.param_groups[0].update(change if number == 3 else {})
            step()
        return np.asarray(w)

    np.testing.assert_array_equal(trained(ow.jit), eager := trained(lambda step: step))
    assert not np.isclose(eager[0], 0.4)


def test_an_optimiser_made_under_jit_starts_afresh_on_each_call():
    @ow.jit
    def adapted(x):
        w = x.clone().requires_grad_()
        optimizer = ow.optim.AdamW([w], lr=0.1, weight_decay=0)
        w.sum().backward()
        optimizer.step()
        return w.detach()

    assert [float(adapted(ow.ones(()))) for _ in range(3)] == pytest.approx([0.9] * 3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_of_a_parameter_and_its_optimiser_trains_alone(duplicate):
    w = ow.ones(2).requires_grad_()
    twin, optimizer = duplicate((w, ow.optim.AdamW([w], lr=0.5, weight_decay=0)))
    twin.sum().backward()
    optimizer.step()
    assert w.grad is None and w.tolist() == [1, 1] and twin.tolist() == pytest.approx([0.5, 0.5])


def test_a_group_can_be_added():
    a, b = (ow.ones(()).requires_grad_() for _ in range(2))
    optimizer = ow.optim.SGD([a], lr=0.5)
    optimizer.add_param_group({"params": [b], "lr": 0.25})
    (a + b).backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    assert (float(a), float(b), float(b.grad)) == (0.5, 0.75, 0)


def test_a_retained_gradient_follows_a_write():
    y = ow.ones(2).requires_grad_() * 1
    y.retain_grad()
    y.mul_(2).sum().backward()
    assert y.grad.tolist() == [1, 1]


def test_a_leaf_that_is_frozen_before_the_backward_pass_gets_no_gradient():
    w = ow.ones(2).requires_grad_()
    loss = w.sum()
    w.requires_grad_(False)
    loss.backward()
    assert w.grad is None


def test_searchsorted_takes_mapped_and_tracked_knots():
    knots, wanted = np.array([[1.0, 2, 4], [0, 5, 6]]), np.array([[3.0, 0], [5, 9]])
    assert ow.vmap(ow.searchsorted)(knots, wanted).tolist() == [[2, 0], [1, 3]]
    assert ow.searchsorted(ow.asarray(knots[0]).requires_grad_(), ow.asarray(wanted[0])).tolist() == [2, 0]


def test_a_ragged_batch_cannot_be_mapped():
    with pytest.raises(TypeError, match="vmap: cannot map over a nested tensor"):
        ow.vmap(ow.sum)(ow.nested.from_list([ow.ones((3, 2)), ow.ones((1, 2))]))
