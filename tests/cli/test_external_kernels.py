"""The tools, on a program that has external kernels between its graphs."""

import json

import pytest

SCRIPT = """
import opweave as ow

x = ow.asarray([[2.0, 1.0], [1.0, 3.0]]) * 2
print(ow.linalg.inv(x) + 1, ow.linalg.eigvals(x))
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    return path


@pytest.mark.parametrize("options", [("-s", "graph"), ("-s", "llvm"), ("--each-pass", "--check")])
def test_a_dump_shows_them(opweave, script, options):
    code, out, _ = opweave("dump", script, *options)
    assert code == 0 and "aten.linalg_inv" in out and "aten.linalg_eigvals" in out


def test_the_rest_of_a_dump_compiles_and_runs(opweave, script):
    assert opweave("dump", script, "-s", "graph", "-o", dumped := script.with_suffix(".mlir")).code == 0
    assert "matches reference" in opweave("run", dumped, "-f", "graph3", "--repeat", 1).out


def test_explain_times_them(opweave, script):
    graphs = json.loads(opweave("explain", script, "--json").out)["graphs"]
    first, inverse = graphs[:2]
    assert (inverse["origin"], inverse["ops"]) == ("external", ["aten.linalg_inv"])
    assert inverse["kernels"][0]["seconds"] > 0 and "external kernel" in first["ends"][0]
    assert opweave("explain", script, "--html", page := script.with_suffix(".html")).code == 0
    assert "linalg_inv" in page.read_text()
