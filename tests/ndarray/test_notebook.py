"""`%load_ext opweave`. Timings are checked by the kernels that they launch."""

import sys

import numpy as np
import pytest

import opweave as ow
import opweave.numpy as ours
from opweave.frontend.core import storage

interactiveshell = pytest.importorskip("IPython.core.interactiveshell")
Config = pytest.importorskip("traitlets.config").Config

SIZE = 1 << 17


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.syspath_prepend(tmp_path)
    shell = interactiveshell.InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    yield shell
    shell.extension_manager.unload_extension("opweave")
    shell.reset()
    shell.cleanup()
    shell.clear_instance()


@pytest.fixture
def run(shell):
    def run(cell):
        outcome = shell.run_cell(cell)
        outcome.raise_error()
        return outcome.result

    return run


@pytest.fixture(params=["opweave.numpy", "opweave"])
def kernels(request, run):
    """Runs a cell, and gives how many kernels it launched. The array `x` is stored, and is large enough to record."""

    def kernels(cell):
        before = ow.stats()["kernels_launched"]
        run(cell)
        return ow.stats()["kernels_launched"] - before

    with ow.context(fuse="always"):
        run(f"%load_ext opweave\nimport opweave as ow, {request.param} as xp")
        run(f"x = xp.asarray([1.0] * {SIZE}, dtype=xp.float64)\ndef drop():\n    y = xp.exp(x) * 2 + x")
        yield kernels


def test_cells_import_ours_until_the_extension_is_unloaded(shell, run):
    names, finders, magic = shell.user_ns, [*sys.meta_path], shell.find_line_magic("timeit")
    run("import numpy as early, numpy.linalg as la, opweave.numpy as chosen")
    run("%load_ext opweave\nimport numpy as np\nfrom numpy import zeros\nx = np.ones(3)")
    assert (names["early"], names["la"], names["np"], names["zeros"]) == (ours, ours.linalg, ours, ours.zeros)
    assert type(names["x"]) is ours.ndarray
    run("%unload_ext opweave\n%load_ext opweave")
    assert run("def f():\n    import numpy\n    return numpy\nimport opweave.numpy as also\nf()") is ours
    run("%unload_ext opweave")
    run("import numpy as late")
    assert [names[it] for it in ("early", "la", "np", "late", "chosen", "also")] == [np, np.linalg, np, np, ours, ours]
    assert (sys.meta_path, shell.ast_transformers, shell.find_line_magic("timeit")) == (finders, [], magic)


def test_a_notebooks_own_modules_import_ours_and_libraries_do_not(run, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    for name in ("notebooks_helper.py", "site-packages/notebooks_library.py"):
        (tmp_path / name).write_text("import numpy as np")
    run("%load_ext opweave")
    run("import importlib, notebooks_helper, notebooks_library")
    assert run("notebooks_helper.np, importlib.reload(notebooks_helper).np, notebooks_library.np") == (ours, ours, np)


@pytest.mark.parametrize(
    "statement",
    [
        "xp.exp(x) * 2 + x",
        "y = xp.exp(x) * 2 + x",
        "y = x * 2; z = y + 1",
        "(x * 2)[1:] + 1",
        "xp.exp(x), xp.exp(x) + 1",
        "drop()",
        "global x; x += 1",
        "x[1:] += 1",
        "x[:] = xp.sqrt(x)",
    ],
)
def test_each_run_of_a_statement_is_one_fused_kernel(kernels, statement):
    assert kernels(f"%timeit -n 3 -r 2 {statement}") == 6
    assert kernels(f"%%timeit -n 3 -r 2\n{statement}") == 6
    assert kernels(f"%time {statement}") == 1
    assert kernels(f"%%time\npass\n{statement}") - ("z =" in statement) == 1  # The earlier `y` is stored first.


def test_a_statement_launches_what_it_would_with_evaluate(kernels, run):
    run("m = xp.reshape(x, (256, -1))")
    for statement in ["xp.sum(x * 2)", "xp.std(m, axis=0)", "m @ m.T + 1", "xp.argmax(m, axis=1)", "xp.roll(x, 1) + x"]:
        assert kernels(f"%timeit -n 2 -r 1 {statement}") == 2 * kernels(f"ow.evaluate({statement})") > 0


def test_results_that_a_loop_drops_all_run_and_do_not_pile_up(kernels, run):
    run("most = 0")
    before = ow.stats()["bytes_in_use"]
    loop = "for _ in range(50):\n    y = x * 2\n    most = max(most, ow.stats()['bytes_in_use'])"
    assert kernels(f"%%time\n{loop}") == 50
    assert run("most") - before <= 2 * 8 * SIZE


def test_timing_keeps_writes_in_place(kernels, run):
    def address():
        return storage.real_version(ow.asarray(run("x"))).buffer.address

    before = address()
    run("%timeit -n 1 -r 1 x[1:] += 1; x[0] = float(x[1]) + 1")
    assert (address(), run("float(x[0]), float(x[1])")) == (before, (3, 2))


@pytest.mark.parametrize("magic", ["%timeit -n 2 -r 1", "%time", "%%timeit -n 2 -r 1 a = x * 3; b = a + 1\n"])
def test_earlier_work_and_setup_run_before_the_clock_starts(kernels, run, magic):
    run("a = xp.exp(x); b = a + 1; counts = []\ndef note():\n    counts.append(ow.stats()['kernels_launched'])")
    kernels(f"{magic} note(); ow.evaluate(a, b); note()")
    assert len(set(run("counts"))) == 1


def test_an_error_in_earlier_work_is_left_for_its_reader(run):
    run("%load_ext opweave\nimport opweave as ow")
    run(f"wrong = ow.take(ow.ones({SIZE}), ow.arange({SIZE}) * 2)")
    assert run("%time 1 + 1") == 2
    with pytest.raises(IndexError):
        run("float(wrong[-1])")


def test_the_magics_keep_their_options_values_and_scopes(kernels, shell, run):
    assert run("%timeit -n 2 -r 3 -o -q x + 1").loops == 2
    assert float(run("%time x + 1")[0]) == 2
    assert run("%time y = x + 2") is None and run("float(y[0])") == 3
    assert run("def f(local):\n    found = %time local + 1\n    return found\nf(1)") == 2
    assert run("%%time\nimport numpy\nnumpy") is ours
    assert kernels("%%time\nx + 1\n%timeit -n 2 -r 1 x + 2\nx + 3") == 4
    assert "Time execution" in shell.find_line_magic("timeit").__doc__


@pytest.mark.parametrize("magic", ["%time", "%timeit"])
@pytest.mark.parametrize(("statement", "error"), [("x + 1; 1 / 0", ZeroDivisionError), ("x +", SyntaxError)])
def test_nothing_is_watched_after_a_timing_fails(kernels, shell, run, magic, statement, error):
    with pytest.raises(error):
        run(f"{magic} {statement}")
    assert kernels("y = x + 1\ndrop()") == 0
    assert not [name for name in shell.user_ns if "opweave" in name]


def test_a_loop_in_a_cell_compiles_with_a_function_from_another(shell, run, monkeypatch):
    monkeypatch.setattr("threading.enumerate", list)
    with ow.context(fuse="auto"):
        run("%load_ext opweave\nimport numpy as np\ndef step(x):\n    return (3 * x + 1) % 7")
        before = ow.stats()["loop_iterations_compiled"]
        run("x = np.arange(4)\nfor i in range(600_000):\n    x = step(x)")
    assert ow.stats()["loop_iterations_compiled"] - before > 500_000
    assert shell.user_ns["x"].tolist() == [0, 1, 2, 3]  # The map has a period of 6.
