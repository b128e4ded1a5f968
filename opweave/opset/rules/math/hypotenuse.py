"""hypot."""

import math

from opweave.opset.builder import Value
from opweave.opset.prims import fma, sqrt, where
from opweave.opset.rules.math.floats import format_of


def hypot(x: Value, y: Value) -> Value:
    form = format_of(x)
    # A sum of squares above this has lost nothing that matters to underflow.
    small = 2.0 ** (form.fraction_bits + 4 - form.bias)
    total = fma(x, x, y * y)

    def rescaled() -> list[Value]:
        scale = where(total < 1.0, 1 / small, x.like(small))
        scaled_x, scaled_y = x * scale, y * scale
        length = sqrt(fma(scaled_x, scaled_x, scaled_y * scaled_y)) / scale
        # An infinity wins even over NaN.
        return [where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, length)]

    return x.builder.rarely(~((total > small) & (total < math.inf)), rescaled, [sqrt(total)])[0]
