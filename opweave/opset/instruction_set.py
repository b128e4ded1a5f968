"""The primitives: all that a back end implements. Every operator decomposes into these.

An elementwise primitive takes operands of one shape, and of one dtype unless its entry says otherwise. It never
broadcasts, never promotes and never traps. Of these, only `where`, `convert` and `bitcast` take float16 and bfloat16.
"""

from dataclasses import dataclass

from opweave.opset.types.dtypes import DType, Kind

_FLOAT = frozenset({Kind.FLOAT})
_INTEGER = frozenset({Kind.INTEGER})
_NUMBER = _FLOAT | _INTEGER
_BITS = _INTEGER | {Kind.BOOL}
_ANY = _NUMBER | _BITS


@dataclass(frozen=True)
class Elementwise:
    arity: int
    kinds: frozenset[Kind]
    cost: int = 1  # roughly, in vector additions
    compares: bool = False  # gives bool
    moves: bool = False  # does no arithmetic, and so takes halves

    def takes(self, dtype: DType) -> bool:
        return dtype.category in self.kinds and (self.moves or not dtype.is_half)


# One or a few instructions on every target.
INSTRUCTIONS = {
    "add": Elementwise(2, _NUMBER),
    "sub": Elementwise(2, _NUMBER),
    "mul": Elementwise(2, _NUMBER),
    # On integers these two truncate, and give 0 for a divisor of 0. `rem` has the dividend's sign.
    "div": Elementwise(2, _NUMBER, cost=5),
    "rem": Elementwise(2, _NUMBER, cost=40),
    "neg": Elementwise(1, _NUMBER),
    "abs": Elementwise(1, _NUMBER),
    # A NaN in either operand is the result.
    "max": Elementwise(2, _ANY, cost=2),
    "min": Elementwise(2, _ANY, cost=2),
    "sqrt": Elementwise(1, _FLOAT, cost=6),
    "fma": Elementwise(3, _FLOAT),
    "floor": Elementwise(1, _FLOAT),
    "ceil": Elementwise(1, _FLOAT),
    "trunc": Elementwise(1, _FLOAT),
    "round": Elementwise(1, _FLOAT),  # ties to even
    "copysign": Elementwise(2, _FLOAT),
    "and": Elementwise(2, _BITS),
    "or": Elementwise(2, _BITS),
    "xor": Elementwise(2, _BITS),
    "not": Elementwise(1, _BITS),
    # A count that is negative or too large shifts every bit out. `shr` keeps the sign of a signed dtype.
    "shl": Elementwise(2, _INTEGER),
    "shr": Elementwise(2, _INTEGER),
    "eq": Elementwise(2, _ANY, compares=True),
    "ne": Elementwise(2, _ANY, compares=True),
    "lt": Elementwise(2, _ANY, compares=True),
    "le": Elementwise(2, _ANY, compares=True),
    "where": Elementwise(3, _ANY, moves=True),  # the first operand is bool
    # These two take their dtype from the result.
    "convert": Elementwise(1, _ANY, moves=True),
    "bitcast": Elementwise(1, _NUMBER, moves=True),
}

# Kept whole through fusion, then expanded into instructions by the function of the same name in `opset.math`.
FUNCTIONS = {
    "exp": Elementwise(1, _FLOAT, cost=14),
    "expm1": Elementwise(1, _FLOAT, cost=20),
    "log": Elementwise(1, _FLOAT, cost=24),
    "log2": Elementwise(1, _FLOAT, cost=24),
    "log10": Elementwise(1, _FLOAT, cost=24),
    "log1p": Elementwise(1, _FLOAT, cost=30),
    "pow": Elementwise(2, _FLOAT, cost=70),
    "sin": Elementwise(1, _FLOAT, cost=24),
    "cos": Elementwise(1, _FLOAT, cost=24),
    "tan": Elementwise(1, _FLOAT, cost=32),
    "asin": Elementwise(1, _FLOAT, cost=28),
    "acos": Elementwise(1, _FLOAT, cost=28),
    "atan": Elementwise(1, _FLOAT, cost=28),
    "atan2": Elementwise(2, _FLOAT, cost=40),
    "sinh": Elementwise(1, _FLOAT, cost=32),
    "cosh": Elementwise(1, _FLOAT, cost=26),
    "tanh": Elementwise(1, _FLOAT, cost=22),
    "asinh": Elementwise(1, _FLOAT, cost=48),
    "acosh": Elementwise(1, _FLOAT, cost=44),
    "atanh": Elementwise(1, _FLOAT, cost=40),
    "erf": Elementwise(1, _FLOAT, cost=32),
    "erfc": Elementwise(1, _FLOAT, cost=56),
    "hypot": Elementwise(2, _FLOAT, cost=20),
}

# The sum of the products of the four bytes of two int32. They are signed, but for the first operand of `usdot`.
# No operator decomposes into these: the pass `pack-bytes` makes them, for the CPUs that have them.
BYTE_DOTS = {"sdot": Elementwise(2, _INTEGER), "usdot": Elementwise(2, _INTEGER)}

ELEMENTWISE = INSTRUCTIONS | FUNCTIONS | BYTE_DOTS

REDUCTIONS = ("add", "mul", "max", "min")


def identity_of(reduction: str, dtype: DType) -> float:
    """The value that leaves a reduction's accumulator as it is."""
    return dtype.cast({"add": 0, "mul": 1, "max": dtype.lowest, "min": dtype.highest}[reduction])


def reduction_for(reduction: str, dtype: DType) -> str:
    """Bools have no arithmetic: their sum is their maximum, and their product their minimum."""
    return {"add": "max", "mul": "min"}.get(reduction, reduction) if dtype.is_bool else reduction
