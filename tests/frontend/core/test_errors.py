"""A bad call raises at once, and names the op and the offending values."""

import pytest

import opweave as ow

aten = ow.ops.aten
CASES = [
    (lambda x: x + ow.ones(4), ValueError, r"add.*\(2, 3\) and \(4,\)"),
    (lambda x: x & x, TypeError, "bitwise_and.*float32"),
    (lambda x: -(x > 0), TypeError, "neg.*bool"),
    (lambda x: x < 1j, TypeError, "lt.*complex"),
    (lambda x: ow.exp("1"), TypeError, "exp.*str"),
    (lambda x: ow.where(x, x, x), TypeError, "where.*bool.*float32"),
    (lambda x: x + x.to_device("reference"), ValueError, "add.*cpu and reference"),
    (lambda x: ow.sum(x, axis=2), IndexError, "sum.*axis 2.*2 dimensions"),
    (lambda x: ow.sum(x, axis=(1, -1)), ValueError, r"sum.*\(1, -1\)"),
    (lambda x: ow.sum(x[0, 0], axis=0), ValueError, "sum.*axis 0"),
    (lambda x: ow.sum(x, axis=0.5), TypeError, r"sum.*0\.5"),
    (lambda x: ow.sum(x, axis=0, dim=1), TypeError, "sum.*axis.*dim"),
    (lambda x: ow.sum(x, axes=1), TypeError, "sum.*axes"),
    (lambda x: ow.sum(None), TypeError, "sum.*NoneType"),
    (lambda x: ow.max(x[:0], axis=0), ValueError, r"max.*\(0, 3\)"),
    (lambda x: ow.argmax(x, axis=(0, 1)), TypeError, r"argmax.*\(0, 1\)"),
    (lambda x: x.reshape(4, -1), ValueError, r"reshape.*\(2, 3\).*\(4, -1\)"),
    (lambda x: x.reshape(1.5), TypeError, r"reshape.*1\.5"),
    (lambda x: ow.reshape(x.T, 6, copy=False), ValueError, "reshape.*without a copy"),
    (lambda x: ow.permute_dims(x, (0,)), ValueError, r"permute.*\(0,\).*\(2, 3\)"),
    (lambda x: x.swapaxes(0, 2), ValueError, "swapaxes.*axis 2"),
    (lambda x: ow.squeeze(x, axis=1), ValueError, r"squeeze.*axis 1.*\(2, 3\)"),
    (lambda x: ow.broadcast_to(x, (3, 3)), ValueError, r"broadcast_to.*\(2, 3\).*\(3, 3\)"),
    (lambda x: ow.broadcast_shapes((-2,), (1,)), ValueError, r"broadcast_shapes.*\(-2,\)"),
    (lambda x: ow.concat([x, x.T]), ValueError, r"concat.*\(2, 3\) and \(3, 2\)"),
    (lambda x: ow.stack([x, x[0]]), ValueError, r"stack.*\(2, 3\) and \(3,\)"),
    (lambda x: ow.zeros((2, -1)), ValueError, r"full.*\(2, -1\)"),
    (lambda x: ow.zeros(2, dtype="datetime64"), TypeError, "full.*datetime64"),
    (lambda x: x.astype("text"), TypeError, "astype.*text"),
    (lambda x: ow.finfo(ow.int8), ValueError, "finfo.*int8"),
    (lambda x: ow.arange(0, 1, 0), ValueError, "arange.*zero"),
    (lambda x: ow.arange("3"), TypeError, "arange.*str"),
    (lambda x: ow.asarray([[1], [1, 2]]), ValueError, "asarray"),
    (lambda x: ow.asarray([300], dtype=ow.int8), OverflowError, "asarray.*300"),
    (lambda x: x[0, 3], IndexError, "index 3.*axis 1.*size 3"),
    (lambda x: x[0, 0, 0], IndexError, r"3 indexes.*\(2, 3\)"),
    (lambda x: x[[0.5]], IndexError, "list"),
    (lambda x: x.__setitem__(0, ow.ones(2)), ValueError, r"assign.*\(2,\).*\(3,\)"),
    (lambda x: x[0].add_(x), ValueError, r"add_.*\(2, 3\).*\(3,\)"),
    (lambda x: x.astype("int8").div_(2), TypeError, "div_.*float32.*int8"),
    (lambda x: x[0].expand(2, 3).fill_(1), ValueError, r"overlap.*\(0, 1\)"),
    (lambda x: x.astype("int8").fill_(ow.nan), OverflowError, "nan.*int8"),
    (lambda x: ow.full(2, 300.0, dtype=ow.int8), OverflowError, r"full.*300\.0.*int8"),
    (lambda x: float(x), TypeError, r"float.*\(2, 3\)"),
    (lambda x: aten.add.Tensor(x), TypeError, "add.*'other' is missing"),
    (lambda x: aten.gelu(x, approximate="fast"), ValueError, "gelu.*'fast'"),
    (lambda x: aten.nothing, AttributeError, r"aten\.nothing"),
]


@pytest.mark.parametrize(("call", "error", "message"), CASES, ids=[message for _, _, message in CASES])
def test_the_call_raises_and_changes_nothing(call, error, message):
    x = ow.zeros((2, 3))
    with pytest.raises(error, match=message):
        call(x)
    assert x.tolist() == [[0] * 3] * 2
