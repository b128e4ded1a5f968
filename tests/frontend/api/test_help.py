"""What a user is told by `help`, and on asking for a name that is not there."""

import inspect
import pydoc
import re
import subprocess
import sys

import numpy as np
import pytest

import opweave as ow
from opweave.opset.entries import OpsetError
from opweave.opset.registry import OPERATORS

OWNERS = [ow, ow.linalg, ow.fft, ow.random, ow.nn, ow.autograd, ow.nested, ow.quantized, ow.sharded, ow.sparse]
OWNERS += [ow.Tensor, ow.random.Generator]


def public_members(owner):
    names = getattr(owner, "__all__", None) or [name for name in dir(owner) if not name.startswith("_")]
    return {name: getattr(owner, name) for name in [*names, *(ow._LAZY_NAMES if owner is ow else ())]}


@pytest.mark.parametrize("owner", OWNERS, ids=lambda it: it.__name__)
def test_everything_public_says_what_it_does(owner):
    members = {name: it for name, it in public_members(owner).items() if callable(it) or isinstance(it, property)}
    assert members
    assert not [name for name, it in members.items() if not re.sub(r"Calls `.*`\.", "", it.__doc__ or "").strip()]
    for member in filter(callable, members.values()):
        # Python's exceptions have no signature.
        if not (inspect.isclass(member) and issubclass(member, Exception)):
            inspect.signature(member)


def test_each_operator_with_a_public_name_has_a_sentence_of_its_own():
    docs = {op.name: op.doc for op in OPERATORS.with_public_names()}
    assert not [name for name, doc in docs.items() if not re.fullmatch(r"[A-Z].*\.", doc)]
    assert len(set(docs.values())) == len(docs)


def test_each_form_has_the_sentence_and_the_schema():
    op, tensor = OPERATORS["aten.sub.Tensor"], ow.Tensor
    assert ow.subtract.__doc__ == tensor.sub.__doc__ == tensor.__sub__.__doc__ == f"{op.doc}\n\nCalls `{op.schema}`."
    assert tensor.sub_.__doc__.startswith(f"{op.doc} In place") and tensor.__isub__.__doc__ == tensor.sub_.__doc__
    assert tensor.__rsub__.__doc__.startswith(f"{op.doc} This tensor is the second")
    for shown in (ow.subtract, ow.ones(2).sub, ow.ops.aten.sub.Tensor, ow.ops.aten.sub.out):
        assert op.doc in pydoc.render_doc(shown)


def test_a_librarys_doc_is_optional():
    with ow.Library("documented") as library:
        bare = library.define("bare(Tensor self) -> Tensor", composite=lambda x: x * 2)
        twice = library.define("twice(Tensor self) -> Tensor", composite=lambda x: x * 2, doc="Each element doubled.")
        assert bare(ow.ones(1)).tolist() == twice(ow.ones(1)).tolist() == [2]
        assert "Each element doubled." in pydoc.render_doc(twice)
        with pytest.raises(OpsetError, match="doc must be a string"):
            library.define("wrong(Tensor self) -> Tensor", composite=lambda x: x, doc=3)


@pytest.mark.parametrize("path", ["array", "histogram", "ndarray", "polynomial", "linalg.cond", "random.rand"])
def test_a_name_of_numpys_points_to_where_it_is(path):
    with pytest.raises(AttributeError, match=r"has no attribute .*; it is in opweave\.numpy") as caught:
        eval(f"ow.{path}")
    statement, expression = re.findall("`(.*?)`", str(caught.value))
    assert expression == f"np.{path}"
    exec(f"{statement}; {expression}", {})


@pytest.mark.parametrize("module", [ow, ow.linalg, ow.fft, ow.random], ids=lambda it: it.__name__)
@pytest.mark.parametrize("name", ["nonsense", "float_", "_core", "__wrapped__"])
def test_any_other_name_gets_the_plain_message(module, name):
    with pytest.raises(AttributeError) as caught:
        getattr(module, name)
    assert str(caught.value) == f"module {module.__name__!r} has no attribute {name!r}"


def test_fft_lacks_no_name_of_numpys():
    assert set(np.fft.__all__) <= set(ow.fft.__all__)


def test_asking_for_a_name_imports_nothing():
    program = """
import sys, opweave as ow, opweave.linalg, opweave.random
before = set(sys.modules)
assert not any(hasattr(ow, name) for name in ("array", "testing", "ma", "f2py", "str", "nonsense"))
assert not hasattr(ow.linalg, "cond") and not hasattr(ow.random, "__wrapped__")
assert set(sys.modules) == before
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)
