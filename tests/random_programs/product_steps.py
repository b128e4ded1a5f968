"""Steps that add matrix products, convolutions, pooling and attention to a draft."""

from random_programs.array_steps import assign
from random_programs.values import Unsuitable, require

_ROWS = ["a", "b", "c", "a", "b", "c", 1, 3, 8, 20, 50]


def _factor(draft, least_rank, limit=100):
    x = draft.operand()
    require(draft.kind(x) != "b" and draft.first(x).ndim >= least_rank)
    tamed = draft.tamed(x, limit)
    return x if tamed == x and x in draft.live else draft.define(tamed)


def _with_prologue(draft, x):
    dtype = draft.first(x).dtype
    if draft.rng.random() < 0.75:
        return x
    other = draft.rng.choice([draft.literal(2, dtype), draft.shaped([f"{x}.shape[-1]"], dtype.name)])
    return f"({x} {draft.rng.choice('+-*')} {other})"


def _rows_like(draft, x, limit=100):
    """Rows as long as those of `x`, in a batch that broadcasts with its batch: old ones if there are any, or new."""
    rng, dtype, rank = draft.rng, draft.first(x).dtype, draft.first(x).ndim
    for _ in range(rng.choice([0, 0, 4])):
        try:
            y = rng.choice(["{}", "{}.mT"]).format(draft.operand())
            pairs = list(zip(draft.values(x), draft.values(y)))
            require(all(it.ndim > 1 and it.shape[-1] == own.shape[-1] and it.dtype == dtype for own, it in pairs))
            return draft.tamed(y, limit)
        except Unsuitable:
            continue
    batch = [rng.choice([f"{x}.shape[{axis}]"] * 3 + ["1"]) for axis in range(rank - 2)]
    batch = rng.choice([batch, batch, [], [rng.choice("2c"), *batch]])
    return _with_prologue(draft, draft.shaped([*batch, rng.choice(_ROWS), f"{x}.shape[-1]"], dtype.name))


def _with_epilogue(draft, product):
    rng, value = draft.rng, draft.first(product)
    if rng.random() < 0.6 or not value.ndim:
        return product
    bias = draft.shaped([f"{product}.shape[-1]"] if rng.random() < 0.5 else ["1"], value.dtype.name)
    forms = [f"{product} + {bias}", f"{draft.viewed(product)} * {draft.literal(2, value.dtype)}"]
    return rng.choice(forms + [f"xp.maximum({product}, {bias})"] * (value.dtype.kind != "c" and not draft.is_smooth))


def _finish(draft, expression):
    """A product is usually dropped at once, so that it is fused into its users and never stored."""
    product = draft.define(expression)
    if (followed := _with_epilogue(draft, product)) != product:
        draft.define(followed)
        draft.add(f"del {draft.live.pop(-2)}")


def matmul(draft):
    rng, x = draft.rng, _factor(draft, 1)
    y = _rows_like(draft, x)
    if rng.random() < 0.1:
        vector = draft.shaped([f"{x}.shape[{(axis := rng.choice([-1, -2]))}]"], draft.first(x).dtype.name)
        _finish(draft, f"xp.matmul({x}, {vector})" if axis == -1 else f"xp.matmul({vector}, {x})")
    elif rng.random() < 0.3 and draft.first(x).ndim > 1:
        _finish(draft, f"xp.matmul({y}, {x}.mT)")
    else:
        _finish(draft, f"xp.matmul({_with_prologue(draft, x)}, {y}.mT)")


def matmul_in_place(draft):
    """The target is often a factor too."""
    rng, x = draft.rng, _factor(draft, 2)
    target = draft.index(x) if rng.random() < 0.5 else x
    dtype = draft.first(x).dtype.name
    require(draft.first(target).ndim > 1)
    rows, columns, inner = f"{target}.shape[-2]", f"{target}.shape[-1]", rng.choice(_ROWS)
    pairs = [(draft.shaped([rows, inner], dtype), draft.shaped([inner, columns], dtype))] * 2
    pairs += [(target, draft.shaped([columns, columns], dtype)), (draft.shaped([rows, rows], dtype), target)]
    assign(draft, target, "xp.matmul({}, {})".format(*rng.choice(pairs)), rng.choice(["", "+", "-", "*"]))


def einsum(draft):
    rng, x = draft.rng, _factor(draft, 1)
    own = "ijklm"[: draft.first(x).ndim]
    extents = {letter: f"{x}.shape[{axis}]" for axis, letter in enumerate(own)}
    extents |= {letter: rng.choice(_ROWS) for letter in "pq"}
    terms = [own, *("".join(rng.sample(list(extents), rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 1, 2])))]
    others = [draft.shaped(map(extents.get, term), draft.first(x).dtype.name) for term in terms[1:]]
    # Halves would be rounded between two contractions.
    require(len(terms) == 2 or draft.first(x).dtype.itemsize > 2)
    letters = "".join(terms)
    kept = [it for it in sorted(set(letters)) if rng.random() < (0.9 if letters.count(it) == 1 else 0.25)]
    output = "".join(rng.sample(kept, len(kept)))
    _finish(draft, f"xp.einsum('{','.join(terms)}->{output}', {x}, {', '.join(others)})")


def distances(draft):
    """Products that are spelled as a broadcast and a reduction."""
    rng, x = draft.rng, _factor(draft, 2)
    require(draft.kind(x) != "c")
    terms = ["p * q", "(p - q) * (p - q)", "p * q * q", "p + q"]
    terms += ["abs(p - q)", "xp.minimum(p, q)", "xp.where(p < q, p, q + q)"] * (not draft.is_smooth)
    fold = "sum" if draft.is_smooth else rng.choice(["sum", "sum", "max", "min", "argmin"])
    axis = rng.choice([-1, -1, -1, (-1, -2), -2])
    term = f"(lambda p, q: {rng.choice(terms)})(*pairwise({x}, {_rows_like(draft, x)}))"
    given = f", dtype=xp.{draft.first(x).dtype}" if fold == "sum" and not draft.is_smooth else ""
    _finish(draft, f"xp.{fold}({term}, axis={axis}{given})")


def _images(draft, rank):
    x = _factor(draft, 2)
    require(draft.kind(x) == "f" and (missing := rank - draft.first(x).ndim) >= 0)
    return f"{x}[{draft.rng.choice(['', ':, '])}{'None, ' * missing}...]"


def convolution(draft):
    rng, count = draft.rng, draft.rng.randint(1, 2)
    x = _images(draft, count + 2)
    groups = rng.choice([1, 1, 1, 2, f"{x}.shape[1]"])
    shape = [f"{groups} * {rng.choice([1, 2, 5, 17, 'c'])}", f"({x}.shape[1] // {groups})"]
    weight = draft.shaped([*shape, *rng.choices([1, 2, 3, 3, 5], k=count)], draft.first(x).dtype.name)
    options = {"stride": [1, 1, 2, 3], "padding": [0, 0, 1, 2], "dilation": [1, 1, 1, 2]}
    drawn = {name: rng.choice(it) if count == 1 else tuple(rng.choices(it, k=2)) for name, it in options.items()}
    given = ", ".join(f"{name}={value}" for name, value in drawn.items())
    _finish(draft, f"xp.nn.conv{count}d({x}, {weight}, {given}, groups={groups})")


def pooling(draft):
    rng, x = draft.rng, _images(draft, 4)
    size = tuple(rng.choices([1, 2, 3, 5], k=2))
    arguments = f"{x}, {size}, {tuple(rng.choices([1, 2, 3], k=2))}, {tuple(rng.randint(0, n // 2) for n in size)}"
    if draft.is_smooth or (rng.random() < 0.5 and draft.first(x).dtype.itemsize > 2):
        draft.define_inexact(f"xp.nn.avg_pool2d({arguments})")
    else:
        draft.define(f"xp.nn.max_pool2d({arguments})")


def _modified(draft, scores, extents, dtype):
    """Scaled, biased or masked."""
    rng = draft.rng
    rows, columns = f"xp.arange({extents[0]})[:, None]", f"xp.arange({extents[1]})"
    masks = [f"{rows} >= {columns}", f"abs({rows} - {columns}) < 40", f"{columns} >= {extents[1]} // 2"]
    masks += [draft.shaped(extents, "bool"), draft.shaped(extents[1:], "bool"), draft.shaped([extents[0], 1], "bool")]
    mask, filler = rng.choice(masks), rng.choice(["-xp.inf"] * 3 * (not draft.is_smooth) + ["-1024.0"])
    scaled = f"{scores} * {rng.choice([0.125, 0.03125, 1.0, -0.25])}"
    bias = draft.shaped(rng.choice([extents, extents[1:]]), dtype)
    masked = [f"xp.where({mask}, {scaled}, {filler})", f"xp.where(~({mask}), {filler}, {scaled} + {bias})"]
    return rng.choice([scores, scaled, scaled, f"{scaled} + {bias}", *masked, *masked])


def attention(draft):
    rng, query = draft.rng, _factor(draft, 2, limit=8)
    dtype = draft.first(query).dtype
    require(draft.kind(query) == "f")
    key = draft.define(_rows_like(draft, query, limit=8))
    extents = [f"{key}.shape[{axis}]" for axis in range(draft.first(key).ndim - 1)]
    value = key if rng.random() < 0.2 else draft.shaped([*extents, rng.choice(_ROWS)], dtype.name)
    batch = f"xp.prod(xp.asarray(xp.broadcast_shapes({query}.shape[:-2], {key}.shape[:-2]), xp.int64))"
    draft.require_few(f"{batch} * {query}.shape[-2] * 4 * max({key}.shape[-2], {value}.shape[-1])")
    if dtype.itemsize == 2 or rng.random() < 0.15:
        require(draft.first(query).shape[:-2] == draft.first(key).shape[:-2])
        options = f"is_causal={rng.random() < 0.5}, scale=0.125"
        draft.define_inexact(f"xp.nn.scaled_dot_product_attention({query}, {key}, {value}, {options})")
        return
    softmax = rng.choice(["softmax", "softmax", "xp.nn.softmax"])
    logits = _modified(draft, f"xp.matmul({query}, {key}.mT)", [f"{query}.shape[-2]", f"{key}.shape[-2]"], dtype.name)
    weights = f"{softmax}({logits}, -1)"
    if not draft.is_smooth and rng.random() < 0.15:
        # The softmax is in a higher precision than the products, or the scores pass through one.
        widened = f"xp.astype({logits}, xp.float64)"
        forms = [f"xp.astype({softmax}({widened}, -1), xp.{dtype})", f"{softmax}(xp.astype({widened}, xp.{dtype}), -1)"]
        weights = rng.choice(forms)
    forms = [f"{weights} @ {value}"] * 6 + [f"({value}.mT @ {softmax}(({logits}).mT, -2))"]
    forms += [f"{softmax}({logits}, -2) @ {value}", f"{weights}[..., ::-1, :] @ {value}"]
    forms += [f"{weights}[..., 1:, :] @ {value}", f"{weights}[..., ::-1] @ {value}"]
    forms += [f"(lambda w: w @ {value} + w[..., :1])({weights})", f"(lambda w: w @ {value} - w @ -{value})({weights})"]
    result = f"({rng.choice(forms)})"
    followed = [result, result, f"{draft.viewed(result)} * 2", f"{result} + {query}[..., :1]"]
    draft.define_inexact(rng.choice(followed))


ALL = {matmul: 5, matmul_in_place: 1.5, einsum: 2, distances: 1.5, convolution: 2, pooling: 0.7, attention: 3}
SMOOTH = {step: weight for step, weight in ALL.items() if step is not matmul_in_place}
