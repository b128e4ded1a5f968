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

FILES = sorted((Path(__file__).parent / "filecheck").glob("*.mlir"))
PASSES = {entry.module_pass.name: entry for entry in built_in_passes()}


def passes_of(path):
    command = re.match(r"// RUN: opweave opt -p '([a-z,-]+)' %s \| filecheck %s\n", path.read_text())
    assert command, f"{path.name} does not begin with a RUN line"
    return command[1].split(",")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(path, tmp_path):
    module = parse_module(path.read_text(), path.name)
    verify(module, stage_of(module))
    run_passes(module, [PASSES[name] for name in passes_of(path)], verify_each=True)
    text = print_module(module)
    assert print_module(parse_module(text)) == text

    output = tmp_path / "output.mlir"
    output.write_text(text)
    options = parse_argv_options(["filecheck", str(path), "--input-file", str(output)])
    assert Matcher.from_opts(options).run() == 0, text


def test_every_pass_has_a_file():
    assert {name for path in FILES for name in passes_of(path)} == set(PASSES)
