"""Steps that add views, pointwise work, reductions and writes to a draft."""

from random_programs.values import DTYPES, kind_of, magnitude, require


def view(draft):
    x = draft.pick()
    if draft.rng.random() < 0.15:
        draft.define(f"xp.broadcast_to({x}, ({draft.rng.choice('c23')}, *{x}.shape))")
    else:
        draft.define(draft.viewed(x), x in draft.same_strides)


def reshape(draft):
    x = draft.pick()
    shapes = ["(-1,)", f"{x}.shape[::-1]", f"(-1, {x}.shape[-1])", f"({x}.shape[0], -1)", "(-1, 2)", "(3, -1)"]
    shapes += [f"({x}.shape[-1], 1, -1)", "(b, -1)", "(-1, c, a)", f"(*{x}.shape[:-1], 2, -1)"]
    is_view = x in draft.same_strides and draft.first(x).size > 1
    draft.define(f"xp.reshape({x}, {draft.rng.choice(shapes)}{'' if is_view else ', copy=True'})", is_view)


def unary(draft):
    x = draft.operand()
    floats = ["-{}", "xp.sqrt(abs({}))", "xp.floor({})", "xp.round({})", "xp.square({})", "xp.sign({})"]
    parts = ["-{}", "xp.conj({}).copy()", "xp.real({}).copy()", "xp.imag({}).copy()"]
    forms = {"b": ["~{}"], "f": floats, "c": parts}.get(draft.kind(x), ["-{}", "~{}", "abs({})"])
    draft.define(draft.rng.choice(forms).format(x))


def move(draft):
    x = draft.operand()
    axis, rank = draft.axis(x), draft.first(x).ndim
    ends = [(draft.rng.randrange(3), draft.rng.randrange(3)) for _ in range(rank)]
    mode = draft.rng.choice(["constant", "edge", "reflect", "wrap"])
    forms = [f"xp.flip({x}, axis={axis}).copy()", f"xp.roll({x}, 2, axis={axis})", f"xp.roll({x}, -1)"]
    forms += [f"xp.repeat({x}, 2, axis={axis})", f"xp.tile({x}, (2, 1))"]
    forms += [f"xp.pad({x}, {ends}, mode='{mode}')"] * all(min(it.shape) > 2 for it in draft.values(x))
    forms += [f"xp.tril({x}, k=1)", f"xp.triu({x})"] * (rank > 1)
    draft.define(draft.rng.choice(forms))


def transcendental(draft):
    x = draft.tamed(draft.operand(), 8)
    require(draft.first(x).dtype in ("float32", "float64"))
    forms = ["xp.tanh({})", "xp.sin({})", "xp.cos({})", "xp.exp({} * 0.25)", "xp.log(xp.square({}) + 1)"]
    draft.define_inexact(draft.rng.choice([*forms, *["softmax({}, -1)"] * draft.first(x).ndim]).format(x))


def binary(draft):
    rng, x = draft.rng, draft.operand()
    dtype = draft.first(x).dtype
    y = draft.number(dtype) if rng.random() < 0.2 else draft.partner(x, dtype.name)
    x, y = rng.sample([x, y], 2)
    comparison = f"{x} {rng.choice(['==', '!='] + ['<', '<=', '>', '>='] * (dtype.kind not in 'bc'))} {y}"
    forms = [f"{x} {draft.operator(dtype)} {y}", comparison, f"xp.maximum({x}, {y})", f"xp.minimum({x}, {y})"]
    draft.define(forms[0] if draft.is_smooth else rng.choices(forms, [12, 1, *[dtype.kind != "c"] * 2])[0])


def where(draft):
    x = draft.operand()
    draft.define(f"xp.where({draft.partner(x, 'bool', False)}, {x}, {draft.partner(x, draft.first(x).dtype.name)})")


def cast(draft):
    x, dtype = draft.operand(), draft.rng.choice(DTYPES)
    require(draft.first(x).dtype != dtype)
    draft.define(draft.converted(x, dtype))


def _total_dtype(draft, x):
    """The libraries widen small integers differently, so it is given. A complex step keeps its own."""
    return f"{x}.dtype" if draft.is_smooth else "xp.int32" if draft.kind(x) == "b" else f"xp.{draft.first(x).dtype}"


def _reduced(draft, x, keepdims, kinds):
    kind = "sum" if draft.is_smooth or draft.kind(x) == "c" else draft.rng.choice(kinds)
    given = f", dtype={_total_dtype(draft, x)}" if kind in ("sum", "prod") else ""
    return f"xp.{kind}({x}, axis={draft.axes(x)}, keepdims={keepdims}{given})"


def reduce(draft):
    kinds = ["sum", "sum", "sum", "prod", "max", "min", "mean", "argmax", "argmin", "any", "all"]
    draft.define(_reduced(draft, draft.operand(), draft.rng.random() < 0.5, kinds))


def normalise(draft):
    x = draft.pick()
    dtype = draft.first(x).dtype
    total = draft.converted(_reduced(draft, x, True, ["sum", "max", "min"]), dtype.name)
    draft.define(f"{x} {draft.operator(dtype)} {total}")


def costly_rows(draft):
    """A value that both a reduction and its consumer need, and that is worth keeping between their loops."""
    x = draft.define(f"xp.floor(xp.sqrt(abs({draft.converted(draft.pick(), 'float32')})) / 0.3)")
    require(draft.first(x).ndim)
    draft.define(f"{x} - xp.max({x}, axis=-1, keepdims=True)")
    draft.add(f"del {draft.live.pop(-2)}")


def siblings(draft):
    x = draft.pick()
    require(draft.kind(x) != "c")
    axes, keepdims = draft.axes(x), draft.rng.random() < 0.5
    for kind in draft.rng.sample(["max", "min", "any", "all"], 2):
        draft.define(f"xp.{kind}({x}, axis={axes}, keepdims={keepdims})")


def variance(draft):
    x = draft.pick()
    require(all(kind_of(it.dtype) == "f" and it.size and magnitude(it) < 100 for it in draft.values(x)))
    draft.define_inexact(f"xp.var(xp.astype({x}, xp.float64), axis={draft.axes(x)})")


def scan(draft):
    x = draft.operand()
    kind = "sum" if draft.kind(x) == "c" or draft.is_smooth else draft.rng.choice(["sum", "sum", "sum", "prod"])
    options = f"axis={draft.axis(x)}, dtype={_total_dtype(draft, x)}, include_initial={draft.rng.random() < 0.2}"
    draft.define(f"xp.cumulative_{kind}({x}, {options})")


def sort(draft):
    x = draft.operand()
    require(draft.kind(x) != "c")
    draft.define(f"xp.{draft.rng.choice(['sort', 'argsort'])}({x}, axis={draft.axis(x)})")


def _shifted_pair(draft, x):
    before = ":, " * draft.axis(x)
    pair = draft.rng.choice([("1:", ":-1"), ("2:", ":-2"), (":", "::-1"), (":-1:2", "1::2"), (":", ":1")])
    return [f"{x}[{before}{part}]" for part in draft.rng.sample(pair, 2)]


def stencil(draft):
    x = draft.pick()
    draft.define(f" {draft.operator(draft.first(x).dtype)} ".join(_shifted_pair(draft, x)))


def join(draft):
    rng, x = draft.rng, draft.operand()
    dtype, rank = draft.first(x).dtype.name, draft.first(x).ndim
    others = [f"xp.broadcast_to({draft.partner(x, dtype, False)}, {x}.shape)" for _ in range(rng.choice([1, 1, 2, 4]))]
    parts = ", ".join(rng.sample([x, *others], len(others) + 1))
    draft.define(f"xp.{rng.choice(['concat', 'stack'])}([{parts}], axis={rng.randint(-1, rank)})")


def create(draft):
    x = draft.pick()
    dtype = draft.first(x).dtype
    ramp = f"xp.astype(xp.reshape(xp.arange({x}.size), {x}.shape), xp.{dtype})"
    forms = [f"xp.zeros_like({x})", f"xp.full_like({x}, {draft.rng.randrange(2)})", ramp, f"{x}.copy()"]
    draft.define(draft.rng.choice(forms))


def draw(draft):
    x = draft.pick()
    draft.define(f"xp.astype(draw({draft.seed()}, {x}.shape), xp.{draft.first(x).dtype})")


def gather(draft):
    rng, x = draft.rng, draft.operand()
    axis, rank = draft.axis(x), draft.first(x).ndim
    shape = rng.choice(["(a,)", "(c, 2)", "(9,)", "()"])
    draft.require_few(f"{x}.size // {x}.shape[{axis}] * max(a, b, c)")

    def places(axis, shape):
        return f"places({rng.randrange(1000)}, {shape}, {x}.shape[{axis}])"

    forms = [f"{x}[{':, ' * axis}{places(axis, shape)}].copy()", f"xp.take({x}, {places(axis, '(b,)')}, axis={axis})"]
    forms += [f"xp.take_along_axis({x}, {places(axis, f'{x}.shape')}, axis={axis})"]
    forms += [f"{x}[{places(0, shape)}, ..., {places(-1, shape)}].copy()"] * (rank > 1)
    if draft.prefix == "v":
        forms += [f"{x}[{draft.new(f'{x}.shape[:{axis + 1}]', 'bool')}]"]
    if not draft.is_smooth and draft.kind(x) != "c":
        forms += [f"xp.take_along_axis({x}, xp.argmax({x}, axis={axis}, keepdims=True), axis={axis})"]
    draft.define(rng.choice(forms))


def _writable(draft):
    x = draft.pick()
    require(all(value.flags.writeable for value in draft.values(x)))
    # A complex step cannot be written to a real array.
    return draft.define(f"{x} + {draft.prefix}.sum() * 0") if draft.is_smooth else x


def scatter(draft):
    rng, x = draft.rng, _writable(draft)
    axis, dtype = draft.axis(x), draft.first(x).dtype
    # A GPU keeps the order of writes to one element only when asked to, so these positions are all different.
    index = f"xp.argsort(places({rng.randrange(1000)}, {x}.shape[{axis}], 99), axis=0)[::{rng.randint(1, 2)}]"
    target = f"{x}[{':, ' * axis}{index}]"
    form = rng.choice(["set", "add", "mask"])
    if form == "add":
        index = f"places({rng.randrange(1000)}, {rng.choice([f'{x}.shape[0]', 'a', 'c'])}, {x}.shape[0])"
        draft.require_few(f"{x}[0].size * {index}.size")
        value = draft.tamed(draft.partner(f"{x}[{index}]", dtype.name, False), 1000)
        draft.add(f"add_at({x}, {index}, {value})", writes=True)
    elif form == "mask":
        draft.add(f"{x}[{draft.new(f'{x}.shape[:{axis + 1}]', 'bool')}] = {draft.number(dtype)}", writes=True)
    else:
        operator = rng.choice(["", draft.operator(dtype)])
        # NumPy does not look for overlap here.
        draft.add(f"{target} {operator}= {draft.partner(target, dtype.name, False)}.copy()", writes=True)


def write(draft):
    rng, x = draft.rng, _writable(draft)
    dtype = draft.first(x).dtype
    if rng.random() < 0.3:
        target, value = _shifted_pair(draft, x)
        value += rng.choice(["", f" {draft.operator(dtype)} {draft.number(dtype)}"])
    else:
        target = draft.index(x) if rng.random() < 0.7 else x
        value = draft.number(dtype) if rng.random() < 0.2 else draft.partner(target, dtype.name, False)
    assign(draft, target, value, rng.choice(["", draft.operator(dtype)]))


def shift_in_place(draft):
    """A write overlaps its source, in a buffer that nothing else needs."""
    x = draft.define(f"{draft.pick()}.copy()")
    assign(draft, *_shifted_pair(draft, x), draft.rng.choice(["", draft.operator(draft.first(x).dtype)]))


def assign(draft, target, value, operator):
    require(draft.first(value).ndim <= draft.first(target).ndim)
    # In a function, NumPy's scalars stay scalars, and a bare `x += y` would make `x` a local name.
    is_bare = "[" not in target and (not operator or draft.prefix != "v")
    draft.add(f"{target}{'[...]' * is_bare} {operator}= {value}", writes=True)


def read(draft):
    draft.add(f"read({draft.pick()})")


def drop(draft):
    require(len(draft.live) > 1)
    draft.add(f"del {draft.live.pop(draft.rng.randrange(len(draft.live) - 1))}")


SMOOTH = {view: 4, reshape: 3, stencil: 2, join: 2, move: 1.5, write: 5, binary: 6, where: 1, transcendental: 0.7}
SMOOTH |= {reduce: 4, normalise: 3, scan: 1.5, gather: 1.5, scatter: 1.5}
IN_FUNCTIONS = SMOOTH | {unary: 2, cast: 2, create: 1, siblings: 1, sort: 0.4, shift_in_place: 1}
ALL = IN_FUNCTIONS | {costly_rows: 1, variance: 0.3, draw: 0.3, read: 0.5, drop: 2}
