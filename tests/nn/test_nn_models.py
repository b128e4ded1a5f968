"""Attention, convolutions and recurrent layers, against PyTorch."""

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.ir.text import print_module
from opweave.passes.running import run_passes
from opweave.tools.observing import on_first_run, pipeline_of

torch = pytest.importorskip("torch")
tree = pytest.importorskip("torch.utils._pytree")


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def ours(value):
    return tree.tree_map_only(torch.Tensor, lambda x: ow.asarray(x.detach().numpy()), value)


def assert_close(actual, expected):
    for got, wanted in zip(tree.tree_leaves(actual), tree.tree_leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(got), wanted.detach().numpy(), rtol=1e-4, atol=1e-5, strict=True)


VISIBLE = (normal(40, 110) > 0) & (torch.arange(40) != 7)[:, None]
ATTENTION = {
    "causal": (4, {"is_causal": True, "scale": 0.4}),
    "bool mask": (4, {"attn_mask": VISIBLE}),
    "additive mask": (4, {"attn_mask": normal(4, 40, 110).where(VISIBLE, -torch.inf)}),
    "grouped": (2, {"attn_mask": normal(2, 4, 1, 110) > 0, "enable_gqa": True}),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_tiled(name):
    heads, options = ATTENTION[name]
    operands, texts = (normal(2, 4, 40, 16), normal(2, heads, 110, 16), normal(2, heads, 110, 24)), []

    def lower(run):
        passes = pipeline_of(run.planned)
        names = [entry.module_pass.name for entry in passes]
        run_passes(module := run.module(), passes[: names.index("find-products") + 1])
        texts.append(print_module(module))

    with on_first_run(lower), counted() as growth:
        ow.evaluate(actual := ow.nn.scaled_dot_product_attention(*ours(operands), **ours(options)))
    assert_close(actual, torch.nn.functional.scaled_dot_product_attention(*operands, **options))
    # A mask takes one more to find the queries that see no key, and joining the groups may take another.
    assert 'role = "attention"' in texts[0] and growth["kernels_launched"] <= 1 + ("attn_mask" in options) + (heads < 4)


@pytest.mark.parametrize(("queries", "keys", "value_heads"), [(1, 33, 2), (3, 0, 2), (0, 3, 2), (2, 5, 3)])
def test_attention_of_few_tokens(queries, keys, value_heads):
    operands = normal(1, 6, queries, 8), normal(1, 2, keys, 8), normal(1, value_heads, keys, 4)
    expected = torch.nn.functional.scaled_dot_product_attention(
        operands[0], *(x.repeat_interleave(6 // x.shape[1], 1) for x in operands[1:])
    )
    assert_close(ow.nn.scaled_dot_product_attention(*ours(operands), enable_gqa=True), expected)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv1d", [(4, 9), (6, 2, 4), (6,)], {"padding": "same", "groups": 2}),
        ("conv2d", [(2, 3, 8, 7), (5, 3, 2, 3)], {"padding": "same", "dilation": (1, 2)}),
        ("conv3d", [(1, 2, 5, 6, 4), (3, 2, 2, 3, 1)], {"stride": 2, "padding": (0, 1, 0)}),
        ("conv_transpose1d", [(4, 5), (4, 3, 3), (6,)], {"stride": 2, "output_padding": 1, "groups": 2}),
        ("conv_transpose2d", [(1, 2, 4, 3), (2, 3, 3, 2)], {"stride": (2, 1), "padding": 1}),
        ("conv_transpose3d", [(1, 2, 2, 3, 2), (2, 1, 2, 2, 2)], {"dilation": 2}),
    ],
)
def test_convolutions(name, shapes, options):
    operands = [normal(*shape) for shape in shapes]
    expected = getattr(torch.nn.functional, name)(*operands, **options)
    assert_close(getattr(ow.nn, name)(*ours(operands), **options), expected)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_recurrent_layers(name):
    torch.manual_seed(0)
    function, x = getattr(ow.nn, name.lower()), normal(3, 5, 4)
    layer = getattr(torch.nn, name)(4, 6, num_layers=2, bidirectional=True, batch_first=True)
    state = (normal(4, 3, 6), normal(4, 3, 6) * 2) if name == "LSTM" else normal(4, 3, 6)
    assert_close(function(*ours((x, layer.state_dict(), state)), batch_first=True), layer(x, state))
    layer = getattr(torch.nn, name)(4, 6, bias=False)
    assert_close(function(*ours((x[0], layer.state_dict()))), layer(x[0]))
    cell = getattr(torch.nn, f"{name}Cell")(4, 6)
    assert_close(getattr(ow.nn, f"{name.lower()}_cell")(*ours((x[0], None, *cell.parameters()))), cell(x[0]))


def test_steps_and_lengths_compile_nothing():
    torch.manual_seed(0)
    layer = torch.nn.LSTM(16, 64)
    weights = ours(layer.state_dict())
    for length in (9, 10, 30):
        with counted() as growth:
            assert_close(ow.nn.lstm(ours(x := normal(length, 16, 16)), weights), layer(x))
    assert growth["graphs_compiled"] == 0 and growth["kernels_launched"] <= 4 * length + 8


def test_errors_name_the_cause():
    x = ow.ones((1, 2, 3, 4))
    with pytest.raises(ValueError, match="does not broadcast to the scores"):
        ow.nn.scaled_dot_product_attention(x, x, x, ow.ones((3, 4)))
    with pytest.raises(ValueError, match="conv2d: padding='same' needs a stride of 1"):
        ow.nn.conv2d(x, x, padding="same", stride=2)
    with pytest.raises(ValueError, match="gru: the weights lack weight_hh_l0"):
        ow.nn.gru(x[0], {"weight_ih_l0": x[0, 0]})
