import pytest

from opweave.opset.schema import SchemaError, parse_schema


@pytest.mark.parametrize(
    "text",
    [
        "aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor",
        "add_.Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)",
        "max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
        "split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]",
        "index(Tensor self, Tensor?[] indices, int[2]? pad=[0, 1], float eps=1e-05) -> ()",
        'f(*, str mode="a, \\"b)", MemoryFormat format=contiguous_format) -> (Tensor out)',
        "f() -> int",
    ],
)
def test_a_schema_prints_back_unchanged(text):
    assert str(parse_schema(text)) == text


def test_the_parts():
    schema = parse_schema("ns::f.out(Tensor?[] xs, int[2]? pad=[0, 1], *, Tensor(a!) out) -> Tensor(a!)")
    xs, pad, out = schema.arguments
    assert (schema.namespace, schema.name, schema.overload, schema.positional_count) == ("ns", "f", "out", 2)
    assert (xs.type.is_list, xs.type.is_optional, pad.type.is_optional, pad.default) == (True, False, True, (0, 1))
    assert out.keyword_only and out.type.is_written and schema.returns[0].type.alias == "a!"


@pytest.mark.parametrize(
    ("text", "message", "column"),
    [
        ("", "expected an operator name", 0),
        ("f(Tensr x) -> Tensor", "unknown type 'Tensr'", 2),
        ("f(Tensor) -> Tensor", "expected an argument name", 8),
        ("f(int x, int x) -> int", "'x' is declared twice", 9),
        ("f(int x int y) -> int", "expected ','", 8),
        ("f(int x)", "expected '->'", 8),
        ("f() -> int x=1", "a return value has no default", 13),
        ("f() -> int, int", "expected the end of the schema", 10),
    ],
)
def test_an_error_points_at_its_place(text, message, column):
    with pytest.raises(SchemaError) as raised:
        parse_schema(text)
    assert str(raised.value).splitlines() == [message, f"  {text}", " " * (column + 2) + "^"]


def test_torchs_native_functions_print_back_unchanged():
    torch = pytest.importorskip("torch")
    # The rest are TorchScript's builtins, which have types of their own.
    native = set(torch._C._dispatch_get_all_op_names())
    schemas = [it for it in torch._C._jit_get_all_schemas() if f"{it.name}.{it.overload_name}".rstrip(".") in native]
    texts = [str(it) for it in schemas if it.name.startswith("aten::")]
    texts = [text for text in texts if "Dict(" not in text and "__torch__" not in text]
    assert len(texts) > 2000
    assert [str(parse_schema(text)) for text in texts] == texts
