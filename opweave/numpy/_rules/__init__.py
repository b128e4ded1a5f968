"""NumPy's functions as compositions of our operators. `table` says what a rule is."""

from opweave.numpy._rules import (  # noqa: F401
    binning,
    elementwise,
    gathers,
    grids,
    joining,
    ordering,
    products,
    reductions,
    signals,
    statistics,
    views,
)
from opweave.numpy._rules.table import RULES as RULES
