from functools import partial

import pytest
import yaml

import opweave as ow
from opweave.opset.entries import Deferred, OpsetError, load_entries
from opweave.opset.registry import OPERATORS

ENTRY = {"schema": "my::f(Tensor self) -> Tensor", "tags": ["pointwise"], "primitive": "neg", "function": "f"}


def load(**changes):
    entry = {name: value for name, value in (ENTRY | changes).items() if value is not None}
    [operator] = load_entries(yaml.dump([entry]))
    return operator


def test_an_entry_becomes_an_operator():
    assert (load().name, load().function) == ("my.f", ["f"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"colour": "red"}, "unknown field 'colour'"),
        ({"tags": ["pointy"]}, "unknown tag 'pointy'"),
        ({"promotion": "up"}, "unknown promotion 'up'"),
        ({"accepts": "all"}, "'all'"),
        ({"primitive": "frob"}, "unknown primitive 'frob'"),
        ({"primitive": None}, "no decomposition rule"),
        ({"decomposition": "pointwise.square"}, "a primitive and a decomposition"),
        ({"tags": []}, "no shape rule"),
        ({"shape": "shape_rules.missing"}, "no rule shape_rules.missing"),
        ({"shape": 3}, "no rule 3"),
        ({"offsets": ["start"]}, "unknown argument 'start'"),
        ({"tags": ["view"]}, "alias annotation"),
        ({"schema": "my::f(Tensr self) -> Tensor"}, "unknown type 'Tensr'"),
    ],
)
def test_a_bad_entry_fails_to_load_by_name(changes, message):
    with pytest.raises(OpsetError, match=f"my::f.*{message}"):
        load(**changes)


def test_an_operator_is_declared_once():
    with pytest.raises(OpsetError, match=r"aten\.neg is declared twice"):
        OPERATORS.register(load(schema="aten::neg(Tensor self) -> Tensor", derivative="none"))


def test_every_entry_is_reachable_in_each_form_that_it_declares():
    for op in OPERATORS.values():
        overloads = getattr(getattr(ow.ops, op.schema.namespace), op.schema.name)
        assert repr(getattr(overloads, op.schema.overload or "default")) == str(op.schema)
        assert set(op.function) <= set(ow.__all__) and set(op.method) <= set(dir(ow.Tensor))


def test_every_rule_that_an_entry_names_exists():
    rules = [rule for op in OPERATORS.values() for rule in (*vars(op).values(), *op.kernels.values())]
    for_kinds = [rule for op in OPERATORS.values() for rule in op.kinds.values()]
    rules += [it for rule in for_kinds for it in ((rule.func, *rule.args) if isinstance(rule, partial) else (rule,))]
    assert {callable(rule.function) for rule in rules if isinstance(rule, Deferred)} == {True}


def test_aten_schemas_are_torchs():
    torch = pytest.importorskip("torch")
    theirs = set(map(str, torch._C._jit_get_all_schemas()))
    assert {str(op.schema) for op in OPERATORS.values() if op.schema.namespace == "aten"} - theirs == set()
