"""Runs NumPy's own tests, from its installed package, with their imports of numpy answered by `opweave.numpy`.

python tools/numpy_suite.py [--fuse always] [--list] [files...]

Each file runs on NumPy first, and only the tests that pass there count. It needs pytest and hypothesis.
"""

import argparse
import builtins
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np

FILES = [f"_core/tests/test_{it}.py" for it in ("numeric", "indexing", "umath", "shape_base", "einsum")]
FILES += [f"lib/tests/test_{it}.py" for it in ("function_base", "nanfunctions", "histograms", "arraysetops")]
FILES += [f"lib/tests/test_{it}.py" for it in ("twodim_base", "index_tricks", "shape_base")]
FILES += ["linalg/tests/test_linalg.py", "fft/tests/test_pocketfft.py"]
_outcomes = {}


def pytest_configure(config):
    """This file is also the plugin of the runs that it starts."""
    if os.environ["NUMPY_SUITE_LIBRARY"] == "numpy":
        return
    ours, usual = import_module("opweave.numpy"), builtins.__import__

    def swapped(name, globals=None, locals=None, fromlist=(), level=0):
        is_test = (globals or {}).get("__name__", "").rpartition(".")[2].startswith("test_")
        if level or not is_test or name.partition(".")[0] != "numpy":
            return usual(name, globals, locals, fromlist, level)
        module = usual(f"opweave.{name}", globals, locals, fromlist)
        return module if fromlist else ours

    builtins.__import__ = swapped


def pytest_collection_modifyitems(items):
    for number, item in enumerate(items):
        # A test's name may hold the repr of a function, so its place in the file stands for it.
        item.user_properties.append(("place", number))


def pytest_runtest_logreport(report):
    if report.when == "call" or report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = " ".join(crash.message.split())[:200] if crash else ""
        _outcomes[dict(report.user_properties)["place"]] = report.nodeid.partition("::")[2], report.outcome, message


def pytest_unconfigure():
    Path(os.environ["NUMPY_SUITE_REPORT"]).write_text(json.dumps(_outcomes))


def outcomes(file, library, fuse):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        variables = {"NUMPY_SUITE_LIBRARY": library, "NUMPY_SUITE_REPORT": str(report), "OPWEAVE_FUSE": fuse}
        variables["NPY_AVAILABLE_MEM"] = "4GB"  # NumPy skips its tests that need more
        variables["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        options = ["-q", "--tb=line", "-p", "numpy_suite", "-p", "no:cacheprovider", "-c", os.devnull]
        command = [sys.executable, "-m", "pytest", *options, str(Path(np.__file__).parent / file)]
        run = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        if not report.exists() or run.returncode not in (0, 1):
            sys.exit(f"{file} on {library}:\n{run.stdout[-3000:]}{run.stderr[-3000:]}")
        return json.loads(report.read_text())


def main(options):
    total = passed = 0
    for file in [it for it in FILES if not options.files or any(name in it for name in options.files)]:
        counted = [place for place, (_, it, _) in outcomes(file, "numpy", "auto").items() if it == "passed"]
        ours = outcomes(file, "opweave.numpy", options.fuse)
        failed = [it for place in counted if (it := ours.get(place, ("?", "missing", "")))[1] != "passed"]
        print(f"{file:36}{len(counted) - len(failed):6} of {len(counted)}", flush=True)
        for name, _, message in failed if options.list else ():
            print(f"    {name}: {message}")
        total, passed = total + len(counted), passed + len(counted) - len(failed)
    print(f"{passed} of {total} pass, which is {passed / total:.1%}, on NumPy {np.__version__}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", help="parts of the files' names; all of them by default")
    parser.add_argument("--fuse", choices=["auto", "always"], default="auto")
    parser.add_argument("--list", action="store_true", help="name each test that fails")
    main(parser.parse_args())
