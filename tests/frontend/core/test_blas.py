import numpy as np
from frontend.checks import counted

import opweave as ow


def test_blas_takes_the_float_products():
    a, b = np.random.default_rng(0).standard_normal((2, 30, 20))
    with ow.context(blas=True), counted() as growth:
        for _ in range(2):
            np.testing.assert_allclose(ow.asarray(a) @ ow.asarray(b).T, a @ b.T)
        assert int(ow.arange(3) @ ow.arange(3)) == 5
    assert growth["external_calls"] == 2
