"""Steps that add a random function to a draft, and call it through `jit`, `vmap` or a derivative."""

import numpy as np

from random_programs import array_steps, product_steps
from random_programs.draft import Draft
from random_programs.values import require


def _function(draft, example, may_write=False, is_smooth=False):
    """Its body is a draft of its own, on copies of the variables. Its parameter is like `example`."""
    name = f"f{len(draft.lines)}"
    body = Draft(draft.rng, draft.sizes, draft.dtype, prefix="x")
    body.is_smooth = is_smooth
    captured = [it for it in draft.live[-3:] if not is_smooth or draft.first(it).dtype == "float64"]
    for inner, outer in zip(body.runs, draft.runs):
        for variable, expression in {"x": example, **{it: it for it in captured}}.items():
            inner.names[variable] = copy = np.array(value := outer.value(expression))
            copy.flags.writeable = may_write and value.flags.writeable
    body.live = [*captured, "x"]
    steps = array_steps.SMOOTH | product_steps.SMOOTH if is_smooth else array_steps.IN_FUNCTIONS | product_steps.ALL
    body.extend(steps, draft.rng.randint(1, 6))
    require(body.lines)
    # NumPy would give a scalar, where opweave gives an array that can be written to.
    lines = [
        line.replace(" = ", " = xp.asarray(", 1) + ")" if _defines_scalar(body, line) else line for line in body.lines
    ]
    draft.add("\n    ".join([f"def {name}(x):", *lines, f"return {body.live[-1]}"]))
    return name


def _defines_scalar(body, line):
    variable = body.runs[0].names.get(line.partition(" = ")[0])
    return variable is not None and variable.ndim == 0


def jit(draft):
    x = draft.pick()
    function = _function(draft, x, may_write=True)
    draft.add(f"{function} = xp.jit({function})")
    for argument in [x, draft.rng.choice([x, f"{x}.copy()", f"xp.flip({x}).copy()"])]:
        draft.define(f"{function}({argument})", writes=True)


def vmap(draft):
    x = draft.pick()
    axis = draft.axis(x)
    require(all(0 < value.shape[axis] <= 70 for value in draft.values(x)))
    function = _function(draft, f"{x}[{':, ' * axis}0, ...]")
    mapped = f"xp.vmap({function}, {axis}, {draft.rng.choice([0, 0, -1])})"
    draft.define(f"{f'xp.jit({mapped})' if draft.rng.random() < 0.2 else mapped}({x}).copy()")


def derivative(draft):
    x = draft.define(f"xp.astype({draft.tamed(draft.pick(), 8)}, xp.float64)")
    function = _function(draft, x, is_smooth=True)
    function = f"xp.jit({function})" if draft.rng.random() < 0.2 else function
    draft.add(f"read({draft.rng.choice(['push', 'pull', 'pull'])}({function}, {x}, {draft.seed()}), exact=False)")


ALL = {jit: 1, vmap: 1, derivative: 1}
