from dataclasses import dataclass

from xdsl.passes import ModulePass

from opweave.plugins import find, operands, prims, replace


@dataclass(frozen=True)
class QuickPow(ModulePass):
    """Lowers x ** y to exp(y * log(x)). That loses a few bits, and more as the result moves away from 1."""

    name = "quick-pow"
    stage = "loops"
    # Results beyond e ** limit and e ** -limit take the exact way.
    limit: int = 20

    def apply(self, ctx, module):
        for op in find(module, "prims.pow"):
            replace(op, *self.power(*operands(op)))

    def power(self, x, y):
        exponent = y * prims.log(x)
        # False for a NaN too, which is what a negative base gives.
        is_usual = abs(exponent) < self.limit
        return x.builder.rarely(~is_usual, lambda: [prims.power(x, y)], [prims.exp(exponent)])
