"""What the command line can look at: a script, `module:function`, or a one-line expression."""

from __future__ import annotations

import ast
import contextlib
import contextvars
import importlib
import linecache
import os
import pkgutil
import re
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from opweave.frontend.core import storage, trees
from opweave.frontend.core.dispatcher import asarray
from opweave.frontend.core.tensor import Face, Tensor, alias_of
from opweave.opset.errors import PluginError, unknown
from opweave.opset.types import dtypes
from opweave.opset.types.dtypes import DType
from opweave.runtime.graph.nodes import is_pending, walk
from opweave.runtime.settings import Scope, active
from opweave.runtime.stats import counters
from opweave.tools.file_kinds import instead_of_python, looks_like_a_file

_FUNCTION = re.compile(r"(.+\.py|[\w.]+):([\w.]+)")
_ARGUMENT = re.compile(r"\s*(?:(\w+)\s*[=:]\s*)?(?:(\w+)\[([^\]]*)\]|([\w.+-]++))\s*(?:[,;]|$|(?=[\w-]))")
_EXPRESSION_FILE = "<expression>"
_DEFAULT_ARGUMENT = "f32[64,128]"
_PACKAGE = str(Path(__file__).parents[1]) + os.sep


class SubjectError(ValueError):
    """The user's own code is missing, or raised."""


def random_array(dtype: DType, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Positive and near 1, so that roots, logarithms and quotients stay finite."""
    if dtype.is_float:
        return np.asarray(rng.uniform(0.25, 1.75, shape), dtype.numpy)
    return np.asarray(rng.integers(0, 2, shape) if dtype.is_bool else rng.integers(1, 10, shape), dtype.numpy)


def parse_arguments(specs: Sequence[str]) -> list[tuple[str | None, Any]]:
    """Random tensors and Python numbers, perhaps named, from text such as `f32[64,128], scale=0.5`."""
    rng = np.random.default_rng(0)
    arguments: list[tuple[str | None, Any]] = []
    for text in filter(None, map(str.strip, specs)):
        position = 0
        while position < len(text):
            found = _ARGUMENT.match(text, position)
            if found is None:
                raise SubjectError(f"cannot read the argument {text[position:]!r}; write it like f32[64,128] or 0.5")
            name, dtype, shape, number = found.groups()
            arguments.append((name, _number(number) if number else _tensor(dtype, shape, rng)))
            position = found.end()
    return arguments


def _number(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise SubjectError(f"the argument {text!r} is neither a number nor a type like f32[64,128] or f32[]") from None


def _tensor(dtype_name: str, shape: str, rng: np.random.Generator) -> Tensor:
    dtype = (dtypes.BY_IR_NAME | dtypes.BY_NAME).get(dtype_name)
    if dtype is None:
        raise SubjectError(unknown("dtype", dtype_name, dtypes.BY_IR_NAME))
    sizes = [size.strip() for size in shape.split(",") if size.strip()]
    if not all(size.isdecimal() for size in sizes):
        raise SubjectError(f"the sizes in {dtype_name}[{shape}] must be whole numbers")
    return asarray(random_array(dtype, tuple(map(int, sizes)), rng))


def is_script(subject: str) -> bool:
    is_file = subject.endswith(".py") or os.path.isfile(subject) or looks_like_a_file(subject)
    return is_file and not _FUNCTION.fullmatch(subject)


def check_kind(subject: str) -> None:
    """Refuse a file that is not Python, given alone or as `file:function`."""
    for name in (subject, subject.rpartition(":")[0]):
        # A folder may have the name of a package, or of an expression's only variable.
        is_path = os.path.isfile(name) or (os.path.isdir(name) and "/" in name)
        if is_path and (complaint := instead_of_python(name)):
            raise SubjectError(complaint)


def load_callable(subject: str, specs: Sequence[str]) -> tuple[Callable[..., Any], list[Any], dict[str, Any]]:
    """The function that `module:function`, `file.py:function` or an expression stands for, and its arguments."""
    arguments = parse_arguments(specs)
    positional = [value for name, value in arguments if name is None]
    named = {name: value for name, value in arguments if name is not None}
    if found := _FUNCTION.fullmatch(subject):
        with as_users_code():
            return _imported(*found.groups()), positional, named
    return _expression(subject.strip(), positional, named)


def _imported(place: str, name: str) -> Callable[..., Any]:
    if place.endswith(".py"):
        try:
            members = _run_file(place, run_name="__opweave__")
        except SystemExit:
            raise SubjectError(f'{place} exits when imported; put that under if __name__ == "__main__"') from None
    else:
        sys.path.insert(0, os.getcwd())
        members = vars(importlib.import_module(place))
    first, *rest = name.split(".")
    if first not in members:
        raise SubjectError(f"{place}: {unknown('function', first, (key for key in members if key[0] != '_'))}")
    return reduce(getattr, rest, members[first])


def _expression(text: str, positional: list[Any], named: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    """Its free names are its parameters, in order of appearance. A lambda has its own."""
    import builtins

    package = sys.modules["opweave"]
    scope = {name: getattr(package, name) for name in package.__all__} | {"ow": package, "xp": package, "np": np}
    try:
        tree = ast.parse(text, _EXPRESSION_FILE, "eval")
    except SyntaxError as error:
        raise SubjectError(f"{text!r} is no file, no module:function and no expression: {error.msg}") from None
    if isinstance(tree.body, ast.Lambda):
        free, source = [argument.arg for argument in tree.body.args.args], text
    else:
        uses = sorted((node for node in ast.walk(tree) if isinstance(node, ast.Name)), key=lambda it: it.col_offset)
        bound = {node.id for node in uses if isinstance(node.ctx, ast.Store)}
        known = ({*scope, *vars(builtins)} | bound) - set(named)
        free = list(dict.fromkeys(node.id for node in uses if node.id not in known))
        source = f"lambda {', '.join(free)}: ({text})"
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in free:
                raise SubjectError(unknown("function", node.func.id, scope))
    unnamed = [name for name in free if name not in named]
    if not positional:
        positional = [value for _, value in parse_arguments([_DEFAULT_ARGUMENT] * len(unnamed))]
    if len(positional) != len(unnamed):
        raise SubjectError(
            f"the expression takes {', '.join(unnamed) or 'nothing'}, but --args gives {len(positional)}"
        )
    linecache.cache[_EXPRESSION_FILE] = (len(text), None, text.splitlines(keepends=True), _EXPRESSION_FILE)
    values = named | dict(zip(unnamed, positional))
    return eval(compile(source, _EXPRESSION_FILE, "eval"), scope), [values[name] for name in free], {}


def try_subject(
    subject: str,
    specs: Sequence[str] = (),
    argv: Sequence[str] = (),
    after_call: Callable[..., object] | None = None,
    numpy: bool = False,
) -> SubjectError | None:
    """Run it so that its work is evaluated. If it fails, that is its work so far, and this gives the error.

    If it is a function and returns, `after_call` is then given it, its arguments and its keyword arguments.
    With `numpy`, a script runs as under `python -m opweave.numpy`.
    """
    check_kind(subject)
    if specs and is_script(subject):
        raise SubjectError(f"--args is for a function; name one, as in {subject}:main")
    if numpy and not is_script(subject):
        raise SubjectError(f"--numpy is for a script, and {subject} is not one")
    # The settings in force become the process's own, so that its threads have them, and it may call `set_default`.
    outside = contextvars.Context()
    process = outside.run(active.get)
    defaults = process.settings
    Scope.__init__(process, active.get().settings)
    try:
        with (
            contextlib.chdir(os.getcwd()),
            _with_our_numpy(subject) if numpy else contextlib.nullcontext(),
            as_users_code(),
        ):
            outside.run(_run, subject, specs, argv, after_call, numpy)
    except SubjectError as error:
        return error
    finally:
        Scope.__init__(process, defaults)
    return None


def _with_our_numpy(script: str) -> contextlib.AbstractContextManager[None]:
    from opweave.numpy._runner import processes, program

    return processes.running(program.Program(os.path.abspath(script)))


def _run(
    subject: str, specs: Sequence[str], argv: Sequence[str], after_call: Callable[..., object] | None, numpy: bool
) -> None:
    plans, threads = counters.plans_bound, set(threading.enumerate())
    try:
        if not is_script(subject):
            function, args, kwargs = load_callable(subject, specs)
            results = list(map(_with_work_behind, _tensors_in(function(*args, **kwargs))))
            storage.evaluate(results, _tensors_in([args, kwargs]))
            if after_call:
                if counters.plans_bound == plans:
                    # It only hands on its arguments, which is a function too.
                    storage.evaluate([result.clone() for result in results])
                after_call(function, args, kwargs)
            return
        variables = list(_run_file(subject, "__main__", argv, numpy).values())
    except SystemExit as exit:
        if exit.code not in (None, 0):
            raise SubjectError(f"{subject} exited with {exit.code!r}") from None
        variables = _variables_at(exit)
    except Exception as error:
        with contextlib.suppress(Exception):  # the first error is the one to report
            _evaluate_last_ops(_variables_at(error))
        raise
    for thread in set(threading.enumerate()) - threads:
        # As Python does at exit. Only then does an executor tell its idle workers to end.
        if not thread.daemon and not (getattr(thread, "_target", None) or thread).__module__.startswith("concurrent."):
            thread.join()
    if counters.plans_bound == plans:
        # It read nothing, so what it was after is what its last ops gave.
        _evaluate_last_ops(variables)


def _variables_at(error: BaseException) -> list[Any]:
    """Of each frame of the user's that the exception left."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if _is_users(frame.f_code.co_filename)]
    return [value for frame in frames for value in frame.f_locals.values()]


def _evaluate_last_ops(variables: list[Any]) -> None:
    shown = [x for value in variables if issubclass(type(value), Face) for x in value.recorded_tensors()]
    storage.evaluate(_unused([value for value in (*variables, *shown) if type(value) is Tensor]))


def _run_file(path: str, run_name: str, argv: Sequence[str] = (), numpy: bool = False) -> dict[str, Any]:
    if not os.path.isfile(path):
        raise SubjectError(f"{path}: no such file")
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    outer, sys.argv = sys.argv, [path, *argv]
    try:
        # The main module of a zip file is imported, as the script's other modules are.
        if numpy and not pkgutil.get_importer(path):
            from opweave.numpy._runner.scripts import new_main, run_source

            run_source(main := new_main(), Path(path).read_bytes(), path)
            return vars(main)
        return runpy.run_path(path, run_name=run_name)
    finally:
        sys.argv = outer


def _tensors_in(tree: Any) -> list[Tensor]:
    leaves: list[Any] = []
    trees.flatten(tree, leaves)
    return [leaf for leaf in leaves if type(leaf) is Tensor]


def _with_work_behind(result: Tensor) -> Tensor:
    """A view of an argument runs nothing, so show what reading its elements would."""
    base = alias_of(result).base
    return result if base is result or is_pending(storage.real_version(base)) else result.clone()


def _unused(tensors: list[Tensor]) -> list[Tensor]:
    versions = [storage.real_version(alias_of(tensor).base) for tensor in tensors]
    order, _, _ = walk(list(dict.fromkeys(versions)))
    used = {arg for node in order for arg in node.args}
    return [tensor for tensor, node in zip(tensors, versions) if is_pending(node) and node not in used]


@contextlib.contextmanager
def as_users_code() -> Iterator[None]:
    """Report an exception by the user's own line, and not by a traceback through ours."""
    try:
        yield
    except (SubjectError, PluginError):
        raise
    except Exception as error:
        theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
        place = f"{theirs[-1].filename}:{theirs[-1].lineno}: " if theirs else ""
        line = f"\n  {theirs[-1].line}" if theirs and theirs[-1].line else ""
        raise SubjectError(f"{place}{type(error).__name__}: {error}{line}") from error


def _is_users(file: str) -> bool:
    return not file.startswith((_PACKAGE, "<frozen", ast.__file__, contextlib.__file__, importlib.__file__))
