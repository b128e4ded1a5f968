"""Fit the polynomials of `opweave.opset.rules.math`, and write them and its constants to `coefficients.py`.

Run it as `python tools/fit_polynomials.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
from mpmath import mpf

mp.mp.dps = 90

OUTPUT = Path(__file__).parent.parent / "opweave" / "opset" / "rules" / "math" / "coefficients.py"
PRECISION = {"float32": 24, "float64": 53}
NODES = 160
REWEIGHTINGS = 25
TURN_WORDS = 20


@dataclass(frozen=True)
class Fit:
    """A polynomial P close to `target`. `weight` turns an error in P into the relative error of the final result."""

    name: str
    formula: str
    terms: int
    interval: tuple[mpf, mpf]
    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]


def odd_fit(name: str, function: Callable[[mpf], mpf], label: str, terms: int, reach: mpf) -> Fit:
    return Fit(
        name,
        f"{label} = r + r**3 P(r**2)",
        terms,
        (mpf(0), reach**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def even_fit(name: str, function: Callable[[mpf], mpf], label: str, terms: int, reach: mpf) -> Fit:
    return Fit(
        name,
        f"{label} = 1 + r**2 P(r**2)",
        terms,
        (mpf(0), reach**2),
        lambda z: (function(mp.sqrt(z)) - 1) / z,
        lambda z: z / function(mp.sqrt(z)),
    )


def fits(dtype: str) -> list[Fit]:
    def terms(single: int, double: int) -> int:
        return single if dtype == "float32" else double

    def log_of_ratio(s: mpf) -> mpf:
        return 2 * mp.atanh(s / 2)

    def flattened_erfc(x: mpf) -> mpf:
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)

    # A range reduction picks its multiple with a rounded constant, so the remainder can overshoot a little.
    ln2, pi = mp.ln2 * mpf("1.001"), mp.pi * mpf("1.004")
    ratio_reach = 2 * (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)
    # Without a floor under its weight, the fit of erf would run wild where erfc is below an ULP.
    erfc_floor = mpf(2) ** (3 - PRECISION[dtype])
    log_without_division = Fit(
        "LOG",
        "log(1 + f) = f + f**2 P(f)",
        8,
        (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
    )
    return [
        Fit(
            "EXP",
            "exp(r) = 1 + r P(r)",
            terms(7, 13),
            (-ln2, ln2),
            lambda r: mp.expm1(r) / r,
            lambda r: r / mp.exp(r),
        ),
        Fit(
            "EXPM1",
            "expm1(r) = r + r**2 P(r)",
            terms(5, 10),
            (-ln2 / 2, ln2 / 2),
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r),
        ),
        Fit(
            "EXP2M1",
            "2**r - 1 = r P(r)",
            terms(6, 11),
            (mpf(-0.5), mpf(0.5)),
            lambda r: (2**r - 1) / r,
            lambda r: r / (2**r - 1),
        ),
        log_without_division if dtype == "float32" else odd_fit("LOG", mp.atanh, "atanh(r)", 7, ratio_reach / 2),
        Fit(
            "PRECISE_LOG",
            "log((2 + s) / (2 - s)) = s + s**3 / 12 + s**5 P(s**2)",
            terms(3, 7),
            (mpf(0), ratio_reach**2),
            lambda z: (log_of_ratio(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 12) / z**2,
            lambda z: z**2,
        ),
        odd_fit("SIN", mp.sin, "sin(r)", terms(4, 8), pi / 2),
        even_fit("COT", lambda r: r * mp.cot(r), "r cot(r)", terms(4, 9), pi / 4 * mpf("1.004")),
        odd_fit("ASIN", mp.asin, "asin(r)", terms(5, 12), mpf(0.5)),
        odd_fit("ATAN", mp.atan, "atan(r)", terms(8, 19), mpf(1)),
        odd_fit("SINH", mp.sinh, "sinh(r)", terms(2, 5), ln2 / 2),
        even_fit("COSH", mp.cosh, "cosh(r)", terms(3, 5), ln2 / 2),
        even_fit("COTH", lambda r: r * mp.coth(r), "r coth(r)", terms(2, 5), ln2 / 4),
        Fit(
            "ERF",
            "log2(erfc(x)) = x P(x)",
            terms(8, 24),
            (mpf(0), mpf(terms(4, 6))),
            lambda x: mp.log(mp.erfc(x), 2) / x,
            lambda x: x * mp.ln2 * (mp.erfc(x) + erfc_floor) / mp.erf(x),
        ),
        Fit(
            "ERFC",
            "(1 + 2x) exp(x**2) erfc(x) = 1 + P((x - 3) / (x + 3))",
            terms(11, 23),
            (mpf(-1), mpf(terms(15, 25)) / terms(27, 31)),
            lambda q: flattened_erfc(3 * (1 + q) / (1 - q)) - 1,
            lambda q: mpf(1),
        ),
    ]


def rounded(number: mpf, bits: int, rounding: str = "n") -> mpf:
    return mpf(number, prec=bits, rounding=rounding)


def solve(fit: Fit, bits: int) -> tuple[list[mpf], mpf]:
    """Near-minimax coefficients of `bits` bits, lowest power first, and their worst relative error.

    This is Lawson's algorithm: least squares, repeated with more emphasis on the nodes where the error is large.
    """
    low, high = fit.interval
    nodes = [(low + high) / 2 + (high - low) / 2 * mp.cospi((i + mpf(0.5)) / NODES) for i in range(NODES)]
    weights = [abs(fit.weight(x)) for x in nodes]
    targets = [fit.target(x) for x in nodes]
    powers = [[x**power for x in nodes] for power in range(2 * fit.terms - 1)]

    def errors(coefficients: list[mpf]) -> list[mpf]:
        return [w * abs(mp.fdot(coefficients, row) - y) for w, y, row in zip(weights, targets, zip(*powers))]

    def least_squares(emphasis: list[mpf], fixed: list[mpf]) -> list[mpf]:
        moments = [mp.fdot(emphasis, row) for row in powers]
        emphasised = [e * y for e, y in zip(emphasis, targets)]
        free = range(len(fixed), fit.terms)
        gram = mp.matrix([[moments[i + j] for j in free] for i in free])
        right = [mp.fdot(emphasised, powers[i]) - mp.fdot(fixed, moments[i:]) for i in free]
        return list(mp.lu_solve(gram, right))

    emphasis = [w**2 for w in weights]
    for _ in range(REWEIGHTINGS):
        misses = errors(least_squares(emphasis, []))
        worst = max(misses)
        emphasis = [e * miss / worst for e, miss in zip(emphasis, misses)]
    # Rounding one coefficient at a time lets the later ones make up for it.
    coefficients: list[mpf] = []
    for _ in range(fit.terms):
        coefficients.append(rounded(least_squares(emphasis, coefficients)[0], bits))
    return coefficients, max(errors(coefficients))


def split(number: mpf, widths: list[int]) -> list[mpf]:
    """Parts of the given widths in bits that add up to `number`. All are positive, which keeps -0 and inf intact."""
    parts: list[mpf] = []
    for width in widths:
        parts.append(rounded(number - sum(parts), width, "d"))
    return parts


def constants(dtype: str) -> list[tuple[str, str, list[mpf]]]:
    bits = PRECISION[dtype]
    exponent_bits = 8 if dtype == "float32" else 11
    return [
        ("LN2", "log(2); the first part times any exponent is exact", split(mp.ln2, [bits - exponent_bits, bits])),
        ("LOG10_2", "log10(2)", split(mp.log10(2), [bits, bits])),
        ("PI", "pi", split(mp.pi, [bits, bits, bits])),
        ("TWELFTH", "1 / 12", split(mpf(1) / 12, [bits, bits])),
    ]


def turn_words() -> list[int]:
    with mp.workprec(64 * TURN_WORDS + 64):
        fixed_point = int(mp.ldexp(1 / (2 * mp.pi), 64 * (TURN_WORDS - 1)))
    return [(fixed_point >> (64 * word)) % 2**64 for word in reversed(range(TURN_WORDS))]


def table(name: str, rows: dict[str, tuple[str, list[mpf]]]) -> list[str]:
    lines = ["", f"{name}: Table = {{"]
    for dtype, (comment, numbers) in rows.items():
        lines += [f"    # {comment}", f"    {dtype}: (", *(f"        {float(n)!r}," for n in numbers), "    ),"]
    return [*lines, "}"]


def main() -> None:
    tables: dict[str, dict[str, tuple[str, list[mpf]]]] = {}
    for dtype, bits in PRECISION.items():
        for name, meaning, parts in constants(dtype):
            tables.setdefault(name, {})[dtype] = (meaning, parts)
        for fit in fits(dtype):
            coefficients, error = solve(fit, bits)
            comment = f"{fit.formula}, with a relative error of 2**{float(mp.log(error, 2)):.1f}"
            tables.setdefault(fit.name, {})[dtype] = (comment, coefficients)
            print(f"{dtype} {fit.terms:2} terms: {comment}")
    lines = [
        '"""Constants in parts, largest first, and polynomials, lowest power first.',
        "",
        "Generated by `tools/fit_polynomials.py`. Do not edit.",
        '"""',
        "",
        "from opweave.opset.types.dtypes import DType, float32, float64",
        "",
        "Table = dict[DType, tuple[float, ...]]",
    ]
    for name, rows in tables.items():
        lines += table(name, rows)
    lines += ["", "# The bits of 1 / (2 pi). The binary point follows the first word.", "TURNS_PER_RADIAN = ("]
    lines += [*(f"    0x{word:016X}," for word in turn_words()), ")"]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
