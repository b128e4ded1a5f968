from dataclasses import dataclass

from xdsl.passes import ModulePass

from opweave.plugins import call, find, producer, replace


@dataclass(frozen=True)
class MergeExps(ModulePass):
    """exp(a) * exp(b) becomes exp(a + b), which saves an exp and cannot overflow halfway."""

    name = "merge-exps"
    stage = "graph"

    def apply(self, ctx, module):
        for product in find(module, "aten.mul.Tensor"):
            exps = [producer(factor, "aten.exp") for factor in product.operands]
            if len(exps) == 2 and all(exp and exp.operands[0].type == product.type for exp in exps):
                total = call("aten.add.Tensor", exps[0].operands[0], exps[1].operands[0], like=product)
                replace(product, call("aten.exp", total, like=product))
