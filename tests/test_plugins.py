import ctypes
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.passes import ModulePass

import opweave as ow
from opweave import backends, plugins
from opweave.plugins import PluginError, find, operands, prims, replace

X = np.arange(1, 7, dtype=np.float32)


def make_pass(apply, name="test-pass", **place):
    return type("TestPass", (ModulePass,), {"name": name, "apply": lambda self, ctx, module: apply(module), **place})


@dataclass(frozen=True)
class ScaleSums(ModulePass):
    name = "scale-sums"
    stage = "prims"
    factor: int = 2

    def apply(self, ctx, module):
        for op in find(module, "prims.add"):
            x, y = operands(op)
            replace(op, (x + y) * self.factor)


def add_to_sub(module):
    for op in find(module, "aten.add.Tensor", "prims.add"):
        x, y = operands(op)
        replace(op, x - y)


@pytest.mark.parametrize(
    "place",
    [
        *({"stage": stage} for stage in ("graph", "prims", "fused", "loops")),
        {"after": "decompose"},
        {"before": "fuse"},
        {"after": "fast-math"},
        {"after": "vectorize"},
    ],
    ids=str,
)
@pytest.mark.parametrize("fuse", ["auto", "never"])
def test_a_pass_applies_to_eager_calls_wherever_it_runs(place, fuse):
    x = ow.asarray(X)
    with ow.context(plugins=[make_pass(add_to_sub, **place)], fuse=fuse):
        changed = x * x + x
    np.testing.assert_array_equal(changed, X * X - X)
    np.testing.assert_array_equal(x * x + x, X * X + X)


def test_a_plugin_binds_when_an_op_is_recorded():
    x = ow.asarray(X)
    before = x + x
    with ow.context(plugins=[ScaleSums()]):
        inside = before + x
    np.testing.assert_array_equal(inside + x, (2 * X + X) * 2 + X)


def test_options_are_part_of_the_key():
    x = ow.asarray(X)
    for factor in (2, 3, 2):
        with ow.context(plugins=[ScaleSums(factor)]):
            np.testing.assert_array_equal(x + x, 2 * X * factor)


def test_the_same_plugin_compiles_once():
    x, counts = ow.asarray(X), []
    for _ in range(3):
        with ow.context(plugins=[ScaleSums(5)]):
            ow.evaluate(x + x)
        counts.append(ow.stats()["graphs_compiled"])
    assert counts[0] == counts[2]


def test_a_pass_can_replace_a_decomposition():
    def hard_sigmoid(module):
        for op in find(module, "aten.sigmoid"):
            [x] = operands(op)
            replace(op, prims.minimum(x * 0.25 + 0.5, 1))

    with ow.context(plugins=[make_pass(hard_sigmoid, stage="graph")]):
        np.testing.assert_array_equal(ow.asarray(X).sigmoid(), np.minimum(X / 4 + 0.5, 1))


def test_a_pass_can_change_loops():
    def read_backwards(module):
        for load in find(module, "loop.load"):
            load.position = 5 - load.position

    with ow.context(plugins=[make_pass(read_backwards, stage="loops")]):
        np.testing.assert_array_equal(-ow.asarray(X), -X[::-1])


def test_passes_can_name_each_other():
    ran = []
    last = make_pass(lambda module: ran.append("last"), "last", after="first")
    first = make_pass(lambda module: ran.append("first"), "first", stage="fused")
    with ow.context(plugins=[last, first]):
        ow.evaluate(-ow.asarray(X))
    assert ran == ["first", "last"]


@irdl_op_definition
class CubeOp(IRDLOperation):
    name = "toy.cube"
    x = operand_def()
    result = result_def()


def raise_to_cube(module):
    for op in find(module, "aten.neg"):
        cube = CubeOp.create(operands=op.operands, result_types=op.result_types)
        op.parent.insert_op_before(cube, op)
        replace(op, cube.result)


def lower_cube(module):
    for op in find(module, "toy.cube"):
        [x] = operands(op)
        replace(op, x * x * x)


RaiseToCube = make_pass(raise_to_cube, "raise-to-cube", stage="graph", dialects=[Dialect("toy", [CubeOp])])


def test_a_plugin_can_add_a_dialect_with_its_lowering():
    with ow.context(plugins=[RaiseToCube, make_pass(lower_cube, stage="prims")]):
        np.testing.assert_array_equal(-(ow.asarray(X) + 1) * 2, (X + 1) ** 3 * 2)


def retype(module):
    for op in find(module, "prims.neg"):
        op.operands = [operands(op)[0].to(ow.float64).handle]


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (make_pass(lambda module: 1 / 0, stage="prims"), "'test-pass'.* raised ZeroDivisionError.*test_plugins.py"),
        (make_pass(retype, stage="prims"), "'test-pass'.* left invalid IR: prims.neg"),
        (make_pass(retype), "'test-pass'.* must say where it runs"),
        (make_pass(retype, stage="prim"), "'test-pass'.* did you mean prims"),
        (make_pass(retype, after="simplfy"), "'test-pass'.* did you mean simplify"),
        (make_pass(lambda module: find(module, "aten.ep"), stage="graph"), "'test-pass'.* did you mean aten.exp"),
        (RaiseToCube, "'raise-to-cube'.*toy.cube"),
    ],
)
def test_a_faulty_plugin_is_named_and_spoils_nothing_else(plugin, message):
    x = ow.asarray(X)
    with ow.context(plugins=[plugin]):
        y = -x
    with pytest.raises(PluginError, match=message):
        ow.evaluate(y)
    np.testing.assert_array_equal(-x, -X)


def test_what_is_no_pass_is_refused(tmp_path):
    with pytest.raises(PluginError, match="not an xDSL ModulePass"):
        ow.context(plugins=[3])
    (broken := tmp_path / "broken.py").write_text("\nimport no_such_module\n")
    with pytest.raises(PluginError, match=r"broken.py failed to import: ModuleNotFoundError.*line 2"):
        ow.context(plugins=[broken])


PLUGIN = """
from xdsl.passes import ModulePass
from opweave.plugins import find, operands, replace
from amounts import EXTRA

class Shift(ModulePass):
    name = "shift"
    stage = "loops"

    def apply(self, ctx, module):
        for op in find(module, "prims.neg"):
            replace(op, operands(op)[0] + ({} + EXTRA))
"""


def python(program, folder):
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


def test_editing_a_plugin_or_what_it_imports_never_runs_a_stale_kernel(tmp_path):
    program = """import opweave as ow
with ow.context(plugins=["shift.py"]):
    print(float(-ow.asarray(1.0)), ow.stats()["graphs_compiled"])"""
    for own, imported, expected in [(1, 10, "12.0 1"), (1, 10, "12.0 0"), (2, 10, "13.0 1"), (2, 20, "23.0 1")]:
        (tmp_path / "shift.py").write_text(PLUGIN.format(own))
        (tmp_path / "amounts.py").write_text(f"EXTRA = {imported}")
        assert python(program, tmp_path) == expected


def test_a_plugin_file_that_is_edited_in_one_process_is_loaded_again(tmp_path):
    path = tmp_path / "shift.py"
    for amount in (1, 2):
        path.write_text(PLUGIN.format(amount).replace("from amounts import EXTRA", "EXTRA = 0"))
        with ow.context(plugins=[path]):
            assert float(-ow.asarray(1.0)) == 1 + amount


def install(folder, group, entry):
    (metadata := folder / "outside-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{entry}\n")


def test_an_installed_plugin_that_fails_to_import_is_named(tmp_path):
    install(tmp_path, "opweave.passes", "lost = no_such_module:Pass")
    message = python("import opweave as ow; print(ow.ones(3) + 1)", tmp_path)
    assert "PluginError: plugin 'lost' (no_such_module:Pass) failed to import" in message


class TinyBackend(plugins.Interpreter):
    """A back end on public names alone, with just the primitives that the test below needs."""

    def passes(self, options):
        return plugins.decomposing_passes()

    def run(self, module, arguments, symbols):
        [function] = find(module, "ow.func")
        values = dict(zip(function.body.args, arguments))
        primitives = {"prims.mul": np.multiply, "prims.sqrt": np.sqrt, "prims.sub": np.subtract}
        for op in list(function.body.ops)[:-1]:
            values[op.result] = primitives[op.name](*(values[operand] for operand in op.operands))
        return [values[result] for result in function.yielded]


def test_a_back_end_from_outside_runs_eager_code():
    plugins.register_backend("tiny", TinyBackend)
    x = ow.asarray(X, device="tiny")
    launched = ow.stats()["kernels_launched"]
    y = ow.sqrt(x * x * x) - x
    assert y.device == "tiny"
    np.testing.assert_array_equal(y, np.sqrt(X * X * X) - X)
    assert ow.stats()["kernels_launched"] == launched
    np.testing.assert_array_equal(y.to_device("cpu") + 1, np.sqrt(X * X * X) - X + 1)
    with pytest.raises(ValueError, match="cpu and tiny"):
        x + ow.asarray(X)
    with pytest.raises(ValueError, match="already has a back end"):
        plugins.register_backend("cpu", TinyBackend)


class NegatingKernels(plugins.KernelBackend):
    """A kernel back end on public names alone. Its one kind of kernel negates float32, and its code is the count."""

    def passes(self, options):
        return plugins.shared_passes()

    def identity(self, options):
        return "negating 1"

    def compile(self, module, options):
        [kernel] = find(module, "loop.kernel")
        [loop], [_] = find(module, "loop.parallel"), find(module, "prims.neg")
        key = f"negate {loop.stop}"
        return plugins.read_program(module, {kernel.symbol: key}), {key: lambda: str(loop.stop).encode()}

    def load(self, code):
        def negate(*addresses):
            source, target = (np.ctypeslib.as_array((ctypes.c_float * int(code)).from_address(at)) for at in addresses)
            np.negative(source, out=target)

        return negate

    def copy_kernel(self, cache):
        return lambda source, target, count: ctypes.memmove(target, source, count)

    def launcher(self, launches, threads, cache):
        def run(frame):
            words = memoryview(frame).cast("q")
            for launch in launches:
                launch.kernel(*(it.constant + sum(words[slot] * n for slot, n in it.terms) for it in launch.arguments))

        return run


def test_a_kernel_back_end_from_outside_gets_caches_and_memory_from_the_runtime(monkeypatch):
    monkeypatch.setattr(backends, "_factories", dict(backends._factories))  # `doctor` would try it on other kernels
    plugins.register_backend("negating_kernels", NegatingKernels)
    with ow.context(fuse="always"):
        x = ow.asarray(X, device="negating_kernels")
        np.testing.assert_array_equal(-x, -X)
        compiled = ow.stats()["kernels_compiled"]
        np.testing.assert_array_equal(-x, -X)
    assert ow.stats()["kernels_compiled"] == compiled


def test_a_back_end_arrives_by_entry_point(tmp_path):
    install(tmp_path, "opweave.backends", "doubling = doubling:Doubling")
    source = """
        from opweave.plugins import ReferenceBackend

        class Doubling(ReferenceBackend):
            def run(self, module, arguments, symbols):
                return [2 * result for result in super().run(module, arguments, symbols)]
    """
    (tmp_path / "doubling.py").write_text(textwrap.dedent(source))
    assert python("import opweave as ow; print(float(ow.asarray(3.0, device='doubling') + 1))", tmp_path) == "8.0"


def drop_results(module):
    for op in find(module, "ow.yield"):
        op.operands = []


@pytest.mark.parametrize(
    ("apply", "more", "message"),
    [
        (lambda module: sys.exit(), {}, "raised SystemExit"),
        (drop_results, {}, r"changed @main.* to @main.* -> \(\)"),
        (lambda module: module.ops.first.detach(), {}, "to nothing"),
        (lambda module: find(module, "sin"), {}, "unknown op .*aten.sin"),
        (lambda module: replace(next(find(module, "aten.sin")), 3), {}, "only by values of the IR"),
        (id, {"dialects": ["mine"]}, "must be a list of xDSL Dialects"),
        (id, {"name": "fuse"}, "the name of a built-in pass"),
    ],
)
def test_a_slip_in_a_pass_names_the_pass(apply, more, message):
    with ow.context(plugins=[make_pass(apply, stage="graph", **more)]):
        y = ow.sin(ow.asarray(X))
    with pytest.raises(PluginError, match=f"plugin pass .*{message}"):
        ow.evaluate(y)


def test_a_pass_without_apply_is_not_skipped(tmp_path):
    (file := tmp_path / "slip.py").write_text("from xdsl.passes import ModulePass\nclass P(ModulePass): name = 'p'")
    with pytest.raises(PluginError, match=r"abstract method.*apply"):
        ow.context(plugins=[file])


@pytest.mark.parametrize("package", ["", "mine"])
def test_editing_what_a_pass_imports_as_it_runs_runs_no_stale_kernel(tmp_path, package):
    (folder := tmp_path / package).mkdir(exist_ok=True)
    prefix = package and f"{package}."
    (folder / "swap.py").write_text(
        textwrap.dedent(f"""
            from xdsl.passes import ModulePass
            from opweave.plugins import call, find, replace
            class Swap(ModulePass):
                name, stage = "swap", "graph"
                def apply(self, ctx, module):
                    from {prefix}choice import NAME
                    for op in find(module, "aten.sin"):
                        replace(op, call(NAME, op.operands[0], like=op))
        """)
    )
    program = (
        f"import opweave as ow, {prefix}swap as s\nwith ow.context(plugins=s.Swap): print(float(ow.sin(ow.zeros(()))))"
    )
    environment = os.environ | {"OPWEAVE_CACHE_DIR": str(tmp_path / "cache")}
    for name, expected in (("aten.cos", 1), ("aten.tanh", 0)):
        (folder / "choice.py").write_text(f"NAME = {name!r}")
        assert (
            float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)) == expected
        )
