"""The math functions, as branch-free expansions into instructions, for float32 and float64.

They depend on IEEE arithmetic exactly as written: a back end must not reassociate them, and `fma` must round once.
"""

from collections.abc import Callable

from opweave.opset.builder import Value
from opweave.opset.rules.math.error_function import erf, erfc
from opweave.opset.rules.math.exponential import exp, expm1
from opweave.opset.rules.math.hyperbolic import cosh, sinh, tanh
from opweave.opset.rules.math.hypotenuse import hypot
from opweave.opset.rules.math.inverse_hyperbolic import acosh, asinh, atanh
from opweave.opset.rules.math.inverse_trigonometric import acos, asin, atan, atan2
from opweave.opset.rules.math.logarithm import log, log1p, log2, log10
from opweave.opset.rules.math.power import power
from opweave.opset.rules.math.trigonometric import cos, sin, tan

EXPANSIONS: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log2": log2,
    "log10": log10,
    "log1p": log1p,
    "pow": power,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "asin": asin,
    "acos": acos,
    "atan": atan,
    "atan2": atan2,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asinh": asinh,
    "acosh": acosh,
    "atanh": atanh,
    "erf": erf,
    "erfc": erfc,
    "hypot": hypot,
}
