"""How the kinds of tensor find an operator's rule."""

import subprocess
import sys

import numpy as np
import pytest

import opweave as ow
from opweave.opset.entries import OpsetError


def test_importing_opweave_imports_no_kind():
    code = "import sys, opweave; print([name for name in sys.modules if '.frontend.kinds' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_library_names_its_rules_by_the_released_fields():
    with ow.Library("ruled") as library:
        total = library.define(
            "total(Tensor self) -> Tensor",
            nesting=lambda op, x: ow.nested.values(x).sum(),
            dispatch={"sparse": lambda x: ow.sparse.values(x).sum()},
        )
        assert float(total(ow.nested.from_list([np.ones(2), np.ones(3)]))) == 5
        assert float(total(ow.sparse.from_dense(np.eye(3)))) == 3
        with pytest.raises(TypeError, match=r"ruled\.total: not defined for quantized tensors"):
            total(ow.quantized.quantize(ow.ones(3)))
        with pytest.raises(OpsetError, match="unknown field 'sparse'"):
            library.define("other(Tensor self) -> Tensor", sparse=lambda op, x: x)
