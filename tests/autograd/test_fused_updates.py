import numpy as np

import opweave as ow


def test_an_update_after_a_product_reads_the_parameter_before_the_gradient_takes_its_buffer():
    a, b, weight = np.random.default_rng(0).standard_normal((3, 256, 256), np.float32)
    grad = ow.asarray(a).T @ ow.asarray(b)
    step = grad * 0.1
    updated = ow.asarray(weight) * 0.9 - step
    ow.evaluate(updated, step, grad)
    np.testing.assert_allclose(updated, weight * 0.9 - a.T @ b * 0.1, atol=1e-4)
