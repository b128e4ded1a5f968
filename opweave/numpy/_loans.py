"""Lends an array's memory to NumPy, and so to any library, to read and write for as long as that holds it.

Meanwhile all work on the array runs at the call, so that each side sees the other's writes at once.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from opweave.numpy._array import evaluated, leased, ndarray, stored
from opweave.opset.types.dtypes import BY_NUMPY


class _Loan:
    """Lives as long as any array that was lent under one lease."""


_loans: set[weakref.ref[_Loan]] = set()


class _Lender:
    """The base of such an array."""

    def __init__(self, elements: np.ndarray, loan: _Loan) -> None:
        self.__array_interface__, self._held = elements.__array_interface__, (elements, loan)


def lent(x: ndarray) -> np.ndarray:
    evaluated(x, is_written=True)
    elements, lease = leased(x)
    if elements.dtype not in BY_NUMPY:
        return elements.view()  # Nothing is ever recorded on it.
    lease.loan = weakref.ref(loan := (lease.loan and lease.loan()) or _Loan())
    _loans.add(weakref.ref(loan, _loans.discard))
    return np.asarray(_Lender(elements, loan)).view(elements.dtype)


def is_lent(x: ndarray) -> Any:
    return _loans and stored(x) is not None and (loan := x._tenure.loan) and loan()
