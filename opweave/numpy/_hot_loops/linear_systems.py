"""`linalg.solve` and `linalg.inv` for small matrices. These functions are never called: a loop is traced into them."""

from __future__ import annotations

from typing import Any

import numpy as np

# LAPACK is faster for larger ones.
LARGEST = 48


def solve(a: Any, b: Any) -> Any:
    """Gaussian elimination with partial pivoting."""
    n = len(a)
    work = np.concatenate([a, b[:, None] if b.ndim == 1 else b], axis=1)
    for k in range(n):
        best, largest = k, abs(work[k, k])
        for i in range(k + 1, n):
            if abs(work[i, k]) > largest:
                best, largest = i, abs(work[i, k])
        row = work[best].copy()
        work[best] = work[k]
        work[k] = row
        # A float of Python's makes a check of a pivot that is 0, and NumPy then raises its error.
        reciprocal = 1 / float(row[k])
        for i in range(k + 1, n):
            work[i] -= work[i, k] * reciprocal * row
    for k in range(n - 1, -1, -1):
        work[k, n:] = x = work[k, n:] / work[k, k]
        for i in range(k):
            work[i, n:] -= work[i, k] * x
    return (work[:, n] if b.ndim == 1 else work[:, n:]).copy()


def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))
