import fuzzing
import pytest

import opweave as ow
from opweave.ir import text
from opweave.opset.entries import OpsetError
from opweave.opset.schema import SchemaError, parse_schema

ENTRY = "- schema: f(Tensor x) -> Tensor\n"
LAUGHS = "".join(f"  - &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_damaged_input_gives_a_result_or_a_clear_error(target, tmp_path):
    accepted, faults = fuzzing.fuzz(target, 200, tmp_path)
    assert not faults and 0 < accepted < 200


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (f"{ENTRY}  samples:\n  - &a0 [0]\n{LAUGHS}", "aliases stand for too much"),
        (f"{ENTRY}  samples: &a [*a]", "aliases stand for too much"),
        (f"{ENTRY}  schema: g(Tensor x) -> Tensor", "(?s)'schema' is given twice.*line 2"),
        (f"{ENTRY}  out: 2020-13-45", "month"),
        (f"{ENTRY}  dispatch: [cpu]", "dispatch must be a mapping"),
        (f"{ENTRY}  tags: [[view]]", "unknown tag"),
        (f"{ENTRY}  specialize: {{x: 2}}", "a list of numbers"),
        ("[" * 5000, "may nest 32 deep"),
        ("#" * (5 << 20), "may hold 4,194,304 bytes"),
    ],
    ids=range(9),
)
def test_a_library_file_is_refused(tmp_path, content, problem):
    (path := tmp_path / "ops.yaml").write_text(content)
    with ow.Library("refused") as library, pytest.raises(OpsetError, match=problem):
        library.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_library_file_as_windows_writes_it(tmp_path, encoding):
    (path := tmp_path / "ops.yaml").write_text(f"# é\n{ENTRY}", encoding, newline="\r\n")
    with ow.Library("windows") as library:
        assert library.load(path) == [ow.ops.windows.f.default]


@pytest.mark.parametrize("arguments", ["int[99999999999] n=1", ", ".join(f"int n{n}" for n in range(2000))], ids=[0, 1])
def test_a_huge_schema_is_refused(arguments):
    with pytest.raises(SchemaError):
        parse_schema(f"f({arguments}) -> Tensor")


def test_a_huge_file_of_ir_is_refused_before_it_is_parsed(monkeypatch):
    with pytest.raises(text.MalformedIR, match=":524289:1: a file may hold 524,288 ops"):
        text.parse_module("%0 = nonsense\n" * (text.MOST_OPS + 1))
    monkeypatch.setattr(text, "MOST_BYTES", 3 << 20)
    with pytest.raises(text.MalformedIR, match="may hold 3,145,728 bytes"):
        ow.load("/dev/zero")
