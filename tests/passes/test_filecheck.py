"""Runs the `// RUN:` line of each file in `filecheck/`, without starting a process for it."""

import re
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options

from opweave.ir.stages import stage_of, verify
from opweave.ir.text import parse_module, print_module
from opweave.passes.pipeline import built_in_passes
from opweave.passes.running import run_passes
from opweave.tools.file_pipelines import parse_pipeline

FILES = sorted((Path(__file__).parent / "filecheck").glob("*.mlir"))


def passes_of(path):
    command = re.match(r"// RUN: opweave opt --target avx2 -p '(.+)' %s \| filecheck %s\n", path.read_text())
    assert command, f"{path.name} does not begin with a RUN line"
    return parse_pipeline(command[1], [], "avx2")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(path, tmp_path):
    module = parse_module(path.read_text(), path.name)
    verify(module, stage_of(module))
    run_passes(module, passes_of(path), verify_each=True)
    text = print_module(module)
    assert print_module(parse_module(text)) == text

    output = tmp_path / "output.mlir"
    output.write_text(text)
    options = parse_argv_options(["filecheck", str(path), "--input-file", str(output)])
    assert Matcher.from_opts(options).run() == 0, text


def test_every_pass_has_a_file():
    tested = {entry.module_pass.name for path in FILES for entry in passes_of(path)}
    assert tested == {entry.module_pass.name for entry in built_in_passes()}
