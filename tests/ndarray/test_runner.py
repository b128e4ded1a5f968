"""`python -m opweave.numpy` does what `python` does, but for the program's own imports of NumPy."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

import opweave.numpy as ours
from opweave.numpy._runner import command, program
from opweave.numpy._runner.source import compile_source

ROOT = Path(ours.__file__).parents[2]
USES_NUMPY = "import numpy as np\nUSES = np.__name__\n"
DESCRIBES_ITSELF = '''"""Its docstring."""
import pickle, sys
import numpy as np

class Point:
    pass

print(sorted(it for it in globals() if it.startswith("__")), __builtins__.__name__)
print(__name__, __doc__, __package__, globals().get("__file__"), __spec__ and (__spec__.name, __spec__.origin))
print(sys.argv, sys.path, vars(sys.modules["__main__"]) is globals())
print(type(pickle.loads(pickle.dumps(Point()))) is Point, np.arange(3.0).sum())
print("uses", np.__name__)
'''


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        return tmp_path / name

    return write


@pytest.fixture
def python(tmp_path):
    def python(*arguments, stdin="", path=()):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, *path)))}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        line = [sys.executable, *arguments]
        done = subprocess.run(
            line, cwd=tmp_path, env=variables, input=stdin, capture_output=True, text=True, timeout=90
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return python


@pytest.fixture
def as_python(python):
    """Runs a program both ways. Only its lines `uses numpy` may differ, and they must."""

    def as_python(*arguments, flags=(), **options):
        expected = python(*flags, *arguments, **options)
        found = python(*flags, "-m", "opweave.numpy", *arguments, **options)
        assert found == expected._replace(out=expected.out.replace("uses numpy", "uses opweave.numpy"))
        return found

    return as_python


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import numpy", {"numpy": ours}),
        ("import os, numpy as np, sys", {"os": os, "np": ours, "sys": sys}),
        ("import numpy.linalg", {"numpy": ours}),
        ("import numpy.linalg as la, numpy.fft", {"la": ours.linalg, "numpy": ours}),
        ("from numpy import sin, linalg as la", {"sin": ours.sin, "la": ours.linalg}),
        ("from numpy.linalg import norm", {"norm": ours.linalg.norm}),
        ("def f():\n import numpy.fft\n return numpy\nnp = f()\ndel f", {"np": ours}),
        ("try:\n import numpy_of_another as np\nexcept ImportError as e:\n n = e.name", {"n": "numpy_of_another"}),
        ("text = 'import numpy'", {"text": "import numpy"}),
        ("# coding: cp1252\r\nimport numpy\r\nprice = '€'\r\n".encode("cp1252"), {"numpy": ours, "price": "€"}),
        ("import numpy\nprice = '€'".encode("utf-8-sig"), {"numpy": ours, "price": "€"}),
        pytest.param("import numpy\nn = " + "+".join(["True"] * 2000), {"numpy": ours, "n": 2000}, id="long formula"),
    ],
)
def test_imports_bind_the_same_names_to_our_modules(source, expected):
    names = {}
    exec(compile_source(source, "script.py"), names)
    del names["__builtins__"]
    assert names == expected


def test_a_star_import_gives_our_functions():
    names = {}
    exec(compile_source("from numpy.linalg import *", "script.py"), names)
    assert names["solve"] is ours.linalg.solve


def test_the_runners_own_future_imports_do_not_reach_the_program():
    names = {}
    exec(compile_source("x: int = 1", "script.py"), names)
    assert names["__annotations__"] == {"x": int}


@pytest.mark.parametrize(
    "line", ["./app/../link.py", "-m app.script", "-mapp", "app", "app.zip", "-c", "-", "-P app/script.py"]
)
def test_the_main_module_is_as_under_python(line, write, as_python, tmp_path):
    (tmp_path / "link.py").symlink_to(write("app/script.py", DESCRIBES_ITSELF))
    write("app/__main__.py", DESCRIBES_ITSELF)
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", DESCRIBES_ITSELF + "import inner.part\nprint('uses', inner.part.USES)")
        archive.writestr("inner/__init__.py", "")
        archive.writestr("inner/part.py", USES_NUMPY)
    flags = ["-P"] * line.startswith("-P")
    words = line.split()[len(flags) :] + [DESCRIBES_ITSELF] * (line == "-c")
    outcome = as_python(*words, "--help", "-m", "--", "two words", flags=flags, stdin=DESCRIBES_ITSELF)
    assert outcome.code == 0 and outcome.out.endswith("uses opweave.numpy\n")


ENDINGS = {
    "an exception": (1, "import helper\ntry:\n    helper.fail()\nfinally:\n    {}['key']"),
    "a syntax error": (1, "x = (1,\n"),
    "a syntax error in a module": (
        1,
        "import traceback\ntry:\n    import broken\nexcept SyntaxError:\n    traceback.print_exc()\nimport broken",
    ),
    "a message": (1, "sys.exit('no good')"),
    "an exit code": (3, "atexit.register(lambda: print(np.pi, __name__))\nsys.exit(3)"),
    "Ctrl-C": (-2, "atexit.register(print, 'at exit')\nsignal.raise_signal(signal.SIGINT)"),
    "its own hook": (1, "import traceback\nsys.excepthook = lambda *error: traceback.print_tb(error[2])\n1 / 0"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_program_ends_as_under_python(ending, write, as_python):
    code, text = ENDINGS[ending]
    write("helper.py", "from numpy import (\n    pi,\n)\n\ndef fail():\n    return pi + None")
    write("broken.py", "import numpy\nreturn 1")
    start = "import atexit, signal, sys, numpy as np\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    write("script.py", start + text)
    assert as_python("script.py").code == code


@pytest.mark.parametrize(("line", "code"), [("missing.py", 2), ("-m missing", 1), ("-m failing", 1)])
def test_a_missing_program_or_failing_module_is_reported_as_by_python(line, code, write, as_python):
    write("failing.py", "import numpy\n1 / 0")
    assert as_python(*line.split()).code == code


@pytest.mark.parametrize(("line", "code"), [("--help", 0), ("-h", 0), ("", 2), ("-m", 2), ("-u script.py", 2)])
def test_usage(line, code, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["opweave.numpy", *line.split()])
    with pytest.raises(SystemExit) as stopped:
        command.main()
    assert stopped.value.code == code
    assert "usage: python -m opweave.numpy" in capsys.readouterr()[bool(code)]


def test_only_the_programs_own_modules_get_ours_and_no_bytecode_is_shared(write, python, tmp_path):
    own = ["app/helper.py", "app/package/__init__.py", "app/package/numpy.py", "app/spread/part.py", "lib/shared.py"]
    for name in [*own, "app/.venv/site-packages/library.py", "app/vendored/__init__.py"]:
        write(name, USES_NUMPY)
    write("app/package/relative.py", "from .numpy import USES")
    write("app/vendored-1.0.dist-info/RECORD", "vendored/__init__.py,,\n")
    write(
        "app/script.py",
        """
        import sys
        sys.path += ["lib", "app/.venv/site-packages"]
        import helper, package.relative, spread.part, shared, library, vendored
        print(*{it.USES for it in (helper, package, package.relative, spread.part, shared)})
        print(library.USES, vendored.USES, {"typer", "xdsl", "IPython"} & set(sys.modules))
        """,
    )
    with_ours = Outcome(0, "opweave.numpy\nnumpy numpy set()\n", "")
    assert python("-m", "opweave.numpy", "app/script.py") == with_ours
    assert {it.name.split(".")[0] for it in tmp_path.rglob("*.pyc")} == {"library", "__init__"}
    assert python("app/script.py").out == "numpy\nnumpy numpy set()\n"
    assert python("-m", "opweave.numpy", "app/script.py") == with_ours


def test_an_installed_package_is_the_programs_own_when_it_is_run(write, python, tmp_path):
    for name in ("tool/__init__.py", "tool/part.py", "library.py"):
        write(f"site-packages/{name}", USES_NUMPY)
    write("site-packages/tool/__main__.py", "import tool.part, library\nprint(tool.USES, tool.part.USES, library.USES)")
    outcome = python("-m", "opweave.numpy", "-m", "tool", path=[tmp_path / "site-packages"])
    assert outcome == (0, "opweave.numpy opweave.numpy numpy\n", "")


def test_of_editable_projects_only_the_one_that_holds_the_script_is_its_own(write, tmp_path, monkeypatch):
    for name, folder in {"mine": "my project", "other": "other", "inner": "my project/venv/src/inner"}.items():
        origin = {"dir_info": {"editable": True}, "url": (tmp_path / folder).as_uri()}
        write(f"site-packages/{name}-1.dist-info/direct_url.json", json.dumps(origin))
    write("site-packages/wheel-1.dist-info/direct_url.json", '{"archive_info": {}, "url": "file:///wheel.whl"}')
    write("site-packages/paths.pth", f"# note\n\nimport os\n{tmp_path}/legacy\n{tmp_path}/my project/src\n")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.setattr(program, "_editable_projects", program._editable_projects.__wrapped__)
    folders = ["my project/src", "elsewhere", "other/src", "my project/venv/src/inner", "legacy"]
    files = [str(write(f"{folder}/module.py", "")) for folder in folders]
    running = program.Program(str(tmp_path / "my project/scripts/train.py"))
    assert [running.owns("module", file) for file in files] == [True, True, False, False, False]


def test_the_standard_library_and_opweave_are_never_the_programs_own():
    assert not program.Program(str(ROOT), "json").owns("json", json.__file__)
    assert not program.Program(str(ROOT), "opweave").owns("opweave.numpy", ours.__file__)


WITH_CHILDREN = """
    import concurrent.futures, dataclasses, multiprocessing, sys
    import numpy as np
    import helper

    @dataclasses.dataclass
    class Result:
        total: float
        text: str

    def work(x):
        return Result(float((x * 2).sum()), f"uses {np.__name__} uses {helper.USES} in {__name__} {sys.argv[1:]}")

    def delegate(x):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(work, (x,))

    if __name__ == "__main__":
        multiprocessing.set_forkserver_preload(["__main__", "helper"])
        for method in sys.argv[1:]:
            context = multiprocessing.get_context(method.removeprefix("nested-"))
            with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
                result = executor.submit(delegate if "nested" in method else work, np.arange(4.0)).result()
            print(type(result) is Result, result)
"""


@pytest.mark.parametrize("line", ["script.py fork forkserver nested-spawn", "-m script spawn"])
def test_child_processes_run_the_same_program(line, write, as_python):
    write("helper.py", USES_NUMPY)
    write("script.py", WITH_CHILDREN)
    outcome = as_python(*line.split())
    assert outcome.code == 0 and 'True Result(total=12.0, text="uses opweave.numpy uses opweave.numpy' in outcome.out
