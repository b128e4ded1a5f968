"""`ow.nn` and the torch back end against eager PyTorch, on drawn arguments. OPWEAVE_TEST_ALL=1 draws many more."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import opweave as ow

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

MORE = 10 if os.environ.get("OPWEAVE_TEST_ALL") == "1" else 1
QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


class Draws:
    def __init__(self, data):
        self.data, self.rng = data, np.random.default_rng(data.draw(st.integers(0, 99)))

    def one(self, *choices):
        return self.data.draw(st.sampled_from(choices))

    def flag(self):
        return self.one(False, True)

    def sizes(self, count, least=1, most=5):
        return tuple(self.data.draw(st.integers(least, most)) for _ in range(count))

    def floats(self, *shape):
        """Half of the time they are whole, so that they tie and lie on kinks."""
        values = self.rng.normal(size=shape) * 2
        return np.asarray(values.round() if self.flag() else values)

    def maybe(self, *shape):
        return self.floats(*shape) if self.flag() else None

    def reduction(self):
        return {"reduction": self.one("mean", "sum", "none")}


def interpolate(draw):
    mode = draw.one("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")
    rank = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(mode) or draw.one(2, 1, 3)
    options = {"mode": mode, "align_corners": draw.flag() if mode.endswith(("linear", "cubic")) else None}
    if draw.flag():
        options["size"] = draw.sizes(rank, most=9)
    else:
        options["scale_factor"] = tuple(draw.one(1.2, 2.1, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0) for _ in range(rank))
        options["recompute_scale_factor"] = draw.one(None, True)
    return "interpolate", [draw.floats(1, draw.one(1, 4), *draw.sizes(rank))], options


def grid_sample(draw):
    options = {"mode": draw.one("bilinear", "nearest", "bicubic"), "align_corners": draw.flag()}
    options["padding_mode"] = draw.one("zeros", "border", "reflection")
    return "grid_sample", [draw.floats(1, 2, *draw.sizes(2)), draw.floats(1, 2, 3, 2) / 2], options


def pad(draw):
    rank, mode = draw.one(1, 2, 3), draw.one("constant", "reflect", "replicate", "circular")
    return "pad", [draw.floats(1, 2, *draw.sizes(rank, 3, 4)), draw.sizes(2 * rank, -1, 2), mode], {}


def pooling(draw):
    rank, kind = draw.one(1, 2, 3), draw.one("avg", "max", "adaptive_avg", "adaptive_max")
    name, x = f"{kind}_pool{rank}d", draw.floats(*draw.one((2,), (1, 2)), *draw.sizes(rank, most=7))
    if kind.startswith("adaptive"):
        return name, [x, draw.sizes(rank)], {}
    size = draw.sizes(rank, most=3)
    padding = tuple(draw.one(0, it // 2) for it in size)
    own = {"count_include_pad": draw.flag()} if kind == "avg" else {"dilation": draw.one(1, 2)}
    return name, [x, size, draw.sizes(rank, most=3), padding], {"ceil_mode": draw.flag(), **own}


def convolution(draw):
    rank, groups = draw.one(1, 2), draw.one(1, 2)
    x, weight = draw.floats(1, 2, *draw.sizes(rank, 2, 6)), draw.floats(2, 2 // groups, *draw.sizes(rank, most=3))
    options = {"groups": groups, "dilation": draw.one(1, 2), "stride": draw.one(1, 2, 3)}
    if draw.flag():
        return f"conv{rank}d", [x, weight, draw.maybe(2)], {"padding": draw.one(0, 1, 3, "same", "valid"), **options}
    options |= {"padding": draw.one(0, 1), "output_padding": draw.one(0, 1)}
    return f"conv_transpose{rank}d", [x, weight, draw.maybe(2)], options


def attention(draw):
    queries, keys, heads = draw.one(1, 3, 9), draw.one(1, 4), draw.one(1, 2)
    q, k, v = draw.floats(1, 2, queries, 2), draw.floats(1, heads, keys, 2), draw.floats(1, heads, keys, 2)
    options = {"enable_gqa": heads == 1, "scale": draw.one(None, 0.125, 2.0)}
    visible = draw.rng.random((queries, keys)) < 0.5
    masks = [{}, {"is_causal": True}, {"attn_mask": visible}, {"attn_mask": np.where(visible, 0.5, -np.inf)}]
    return "scaled_dot_product_attention", [q, k, v], options | masks[draw.one(0, 1, 2, 3)]


def norm(draw):
    x, eps = draw.floats(draw.one(1, 3), 4, draw.one(1, 2)), draw.one(1e-5, 0.5)
    match name := draw.one("layer_norm", "rms_norm", "group_norm", "batch_norm", "normalize", "cosine_similarity"):
        case "layer_norm" | "rms_norm":
            shape = x.shape[draw.one(1, 2) :]
            return name, [x, shape, draw.maybe(*shape)], {"eps": eps}
        case "group_norm":
            return name, [x, draw.one(1, 2, 4), draw.floats(4), draw.maybe(4)], {"eps": eps}
        case "batch_norm":
            return name, [x, None, None, draw.maybe(4), draw.maybe(4), True], {"eps": eps}
        case "normalize":
            return name, [x, draw.one(2, 1, 0.5, 3, np.inf), draw.one(1, -1)], {"eps": eps}
    # Below `eps`, PyTorch differentiates the norm as if it were not clamped.
    return name, [x, draw.floats(*x.shape[draw.one(0, 1) :]), draw.one(1, -1)], {"eps": 1e-5}


def activation(draw):
    x = draw.floats(2, 4) * draw.one(1, 3, 400)
    plain = ("relu", "relu6", "gelu", "silu", "mish", "sigmoid", "tanh", "hardswish", "hardsigmoid", "glu")
    numbers = {"leaky_relu": 1, "elu": 1, "softplus": 2, "hardtanh": 2}
    name = draw.one(*plain, *numbers, "softmax", "log_softmax")
    rest = [draw.one(0, -1)] if "softmax" in name else [draw.one(1, -2, 0, 0.5) for _ in range(numbers.get(name, 0))]
    return name, [x, *rest], {}


def distance_loss(draw):
    name, shape = draw.one("mse_loss", "l1_loss", "smooth_l1_loss"), draw.sizes(draw.one(0, 1, 2), 0, 3)
    own = {"beta": draw.one(1.0, 0.0, 2.0)} if name == "smooth_l1_loss" else {}
    return name, [draw.floats(*shape), draw.floats(*shape)], draw.reduction() | own


def binary_loss(draw):
    x, target = draw.floats(2, 3) * draw.one(1, 400), draw.floats(2, 3).clip(0, 1)
    options = draw.reduction() | {"weight": draw.maybe(3)}
    if draw.flag():
        return "binary_cross_entropy", [x.clip(0, 1), target], options
    return "binary_cross_entropy_with_logits", [x, target], options | {"pos_weight": draw.maybe(3)}


def class_loss(draw):
    batch, places = draw.one(((), ()), ((3,), ()), ((0,), ()), ((2,), (2,)))
    x, labels = draw.floats(*batch, 3, *places) * draw.one(1, 400), draw.rng.integers(0, 3, batch + places)
    options = draw.reduction() | {"weight": abs(draw.floats(3)) if draw.flag() else None}
    if draw.flag():
        return "nll_loss", [x, np.asarray(labels)], options | {"ignore_index": draw.one(-100, 0, 1)}
    options["label_smoothing"] = draw.one(0.0, 0.25, 1.0)
    if draw.flag():
        return "cross_entropy", [x, abs(draw.floats(*x.shape))], options
    return "cross_entropy", [x, np.asarray(labels)], options | {"ignore_index": draw.one(-100, 0, 1)}


FAMILIES = [interpolate, grid_sample, pad, pooling, convolution, attention, norm, activation]
FAMILIES += [distance_loss, binary_loss, class_loss]


def weights_for(shape):
    return np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape)


def outcome(function, tensor, args, options):
    """The result, and the gradient of each positional float tensor."""

    def converted(value):
        return tensor(value) if isinstance(value, np.ndarray) else value

    inputs = [converted(it) for it in args]
    leaves = [x.requires_grad_() for x, it in zip(inputs, args) if getattr(it, "dtype", None) == np.float64]
    result = function(*inputs, **{name: converted(it) for name, it in options.items()})
    result.backward(tensor(weights_for(tuple(result.shape))))
    return [np.asarray(result.detach()), *(np.zeros(x.shape) if x.grad is None else np.asarray(x.grad) for x in leaves)]


def compare(family, data, make_function, tensor):
    name, args, options = family(Draws(data))
    eager = getattr(torch.nn.functional, name)
    try:
        expected = outcome(eager, torch.tensor, args, options)
    except (RuntimeError, ValueError, IndexError):
        assume(False)
    found = outcome(make_function(name), tensor, args, options)
    what = f"{name} of {[getattr(it, 'shape', it) for it in args]} with {options}"
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-9, atol=1e-9, strict=True, err_msg=what)
    if options.get("mode", "").startswith("nearest") and "scale_factor" in options:
        return  # PyTorch's backward pass picks other elements than its forward pass did.
    for ours, theirs in zip(found[1:], expected[1:]):
        known = np.isfinite(theirs)
        np.testing.assert_allclose(ours[known], theirs[known], rtol=1e-7, atol=1e-7, err_msg=f"a gradient of {what}")


@pytest.mark.parametrize("family", FAMILIES)
@settings(QUICK, max_examples=15 * MORE)
@given(data=st.data())
def test_nn(family, data):
    compare(family, data, lambda name: getattr(ow.nn, name), ow.asarray)


@pytest.mark.parametrize("family", FAMILIES)
@settings(QUICK, max_examples=2 * MORE)
@given(data=st.data())
def test_torch_backend(family, data):
    def compiled(name):
        torch._dynamo.reset()
        eager = getattr(torch.nn.functional, name)
        return torch.compile(lambda *args, **options: eager(*args, **options), backend="opweave")

    compare(family, data, compiled, torch.tensor)
