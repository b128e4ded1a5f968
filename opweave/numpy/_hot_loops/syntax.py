"""Puts a hook in each loop of a program, and remembers the syntax trees that the hook may want to compile.

for i in items: ...          for i in __opweave_loop__["for 1"](items): ...
for i in zip(a, b): ...      for i in __opweave_loop__["call 2"](zip, a, b): ...
while test: ...              for () in __opweave_loop__["while 3"](): if not test: break; ...
"""

from __future__ import annotations

import ast
import inspect
import itertools
import linecache
import os
import sys
import weakref
from collections.abc import Iterator
from functools import cache, cached_property
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from opweave.numpy._hot_loops.liveness import Liveness, read_in

HOOK = "__opweave_loop__"
# It is a global, so that a function which is pickled by value takes it along. `%timeit` puts this inside a function.
_BINDING = f"(lambda: 0).__globals__[{HOOK!r}] = __import__('{__package__}.hooks', fromlist=['hooks']).hooks"
# These read a function's bytecode or source, and would not know the hook.
_COMPILERS = frozenset(("numba", "cython", "taichi", "triton", "torch", "pythran", "dace", "warp", "jax", "tensorflow"))
_SEE_ALL_VARIABLES = frozenset(("locals", "vars", "eval", "exec", "dir", "breakpoint"))
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
# Code can be pickled and sent to another process, where a key must not mean another loop.
_keys = map(f"{os.urandom(6).hex()} {{}}".format, itertools.count())

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Hooked(NamedTuple):
    loop: ast.For
    function: Function | None


class Definition:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.body = body

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body)


loops: dict[str, Hooked] = {}
_trees: weakref.WeakKeyDictionary[CodeType, ast.Module] = weakref.WeakKeyDictionary()


def in_scope(*nodes: ast.AST) -> Iterator[ast.AST]:
    """These nodes and all inside them, but not inside a function or a class."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            waiting += ast.iter_child_nodes(node)


def has_copied_variables(frame: Any) -> bool:
    """Before 3.13, `f_locals` copies a function's variables to a dict, which then keeps each of them alive."""
    return bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED) and sys.version_info < (3, 13)


def has_private_names(statement: ast.AST) -> bool:
    """Inside a class, Python would mangle them. Those of the statements inside this one do not count."""
    parts = (it for it in ast.iter_child_nodes(statement) if not isinstance(it, ast.stmt))
    names = (getattr(it, "id", None) or getattr(it, "attr", "") for part in parts for it in ast.walk(part))
    return any(name.startswith("__") and not name.endswith("__") for name in names)


def has_break(*statements: ast.stmt) -> bool:
    return any(
        isinstance(it, ast.Break) or (isinstance(it, ast.If) and has_break(*it.body, *it.orelse)) for it in statements
    )


def has_jump(*statements: ast.stmt) -> bool:
    """Out of these statements, and not only out of a loop among them."""
    jumps = ast.Break | ast.Continue | ast.Return
    return any(
        isinstance(it, jumps) or (isinstance(it, ast.If) and has_jump(*it.body, *it.orelse)) for it in statements
    )


def key_of(loop: ast.For) -> str | None:
    match loop.iter:
        case ast.Call(func=ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(key)))) if name == HOOK:
            return key
    return None


def form_of(key: str) -> str:
    return key.partition(" ")[0]


def subject_of(loop: ast.For) -> ast.expr | None:
    """What it iterates over, or None if it was a `while`."""
    if not (key_of(loop) and isinstance(loop.iter, ast.Call)):
        return loop.iter
    subject, *operands = *loop.iter.args, None
    return ast.Call(subject, operands[:-1], []) if operands[:-1] else subject  # type: ignore[arg-type]


def add_hooks(tree: ast.Module) -> None:
    """Changes the tree in place."""
    nodes = list(ast.walk(tree))
    imported = [it.module or "" for it in nodes if isinstance(it, ast.ImportFrom)]
    imported += [alias.name for it in nodes if isinstance(it, ast.Import) for alias in it.names]
    if not _COMPILERS.isdisjoint(name.partition(".")[0] for name in imported):
        return
    count = len(loops)
    _hook_scope(tree, None)
    for function in (it for it in nodes if isinstance(it, ast.FunctionDef | ast.AsyncFunctionDef)):
        if function.name != "__del__" and _SEE_ALL_VARIABLES.isdisjoint(read_in(function)):
            _hook_scope(function, function)
    if len(loops) > count:
        first = next(at for at, it in enumerate(tree.body) if not _must_come_first(it))
        tree.body.insert(first, binding := ast.parse(_BINDING).body[0])
        for node in ast.walk(binding):
            ast.copy_location(node, tree.body[first + 1])


def _must_come_first(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")


def _hook_scope(scope: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef, function: Function | None) -> None:
    for owner in [scope, *(it for it in in_scope(*scope.body) if not isinstance(it, (*_FUNCTIONS, ast.ClassDef)))]:
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(owner, field, None)
            for number, loop in enumerate(statements if isinstance(statements, list) else ()):
                if isinstance(loop, ast.For | ast.While) and _is_candidate(loop):
                    statements[number] = hooked = _hooked(loop)  # type: ignore[index]
                    loops[str(key_of(hooked))] = Hooked(hooked, function)


def _is_candidate(loop: ast.For | ast.While) -> bool:
    is_new = isinstance(loop, ast.While) or subject_of(loop) is loop.iter
    is_written_out = isinstance(loop, ast.For) and isinstance(loop.iter, ast.Tuple | ast.List | ast.Constant)
    pauses = any(isinstance(it, ast.Yield | ast.YieldFrom | ast.Await) for it in in_scope(loop))
    return is_new and not (loop.orelse or is_written_out or pauses)


def _taken_apart(subject: ast.expr) -> list[ast.expr]:
    """The hook could not look inside an iterator, so it makes these itself."""
    match subject:
        case ast.Call(func=ast.Name(id="enumerate" | "zip" | "reversed"), args=[_, *_] as operands, keywords=[]):
            return [subject] if any(isinstance(it, ast.Starred) for it in operands) else [subject.func, *operands]
    return [subject]


def _hooked(loop: ast.For | ast.While) -> ast.For:
    """It shares the list of the old loop's statements, which may yet get hooks of their own."""
    model = loop.iter if isinstance(loop, ast.For) else loop.test
    arguments = _taken_apart(loop.iter) if isinstance(loop, ast.For) else []
    key = f"{('while', 'for', 'call')[min(len(arguments), 2)]} {next(_keys)}"
    hook = ast.Subscript(ast.Name(HOOK, ast.Load()), ast.Constant(key), ast.Load())
    new = ast.copy_location(ast.For(ast.Tuple([], ast.Store()), ast.Call(hook, arguments, []), loop.body, []), loop)
    added: list[ast.AST] = [new.iter, *ast.walk(hook)]
    if isinstance(loop, ast.For):
        new.target = loop.target
    else:
        test = ast.If(ast.UnaryOp(ast.Not(), loop.test), [ast.Break()], [])
        added += [new.target, test, test.test, *test.body]
        loop.body.insert(0, test)
    for node in added:
        ast.copy_location(node, model)
    return new


def remember(code: CodeType, tree: ast.Module) -> None:
    """So that a loop can be traced into the functions of this module."""
    _trees[code] = tree
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            remember(constant, tree)


@cache
def remember_module(module: ModuleType) -> None:
    add_hooks(tree := ast.parse(inspect.getsource(module)))  # which turns each `while` into a `for`
    for function in filter(inspect.isfunction, vars(module).values()):
        remember(function.__code__, tree)


def definition_of(code: CodeType) -> Definition | None:
    if (tree := _trees.get(code)) is None:
        # A notebook keeps the text of each cell, with no time of change since it cannot change.
        entry: Any = linecache.cache.get(code.co_filename, ())
        if len(entry) != 4 or entry[1] is not None:
            return None
        try:
            add_hooks(tree := ast.parse("".join(entry[2])))
        except SyntaxError:
            return None
        _trees[code] = tree

    def is_it(node: ast.FunctionDef | ast.Lambda) -> bool:
        first = min(it.lineno for it in (node, *getattr(node, "decorator_list", ())))
        return (getattr(node, "name", "<lambda>"), first) == (code.co_name, code.co_firstlineno)

    found = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef | ast.Lambda) and is_it(it)]
    is_generator = any(isinstance(it, ast.Yield | ast.YieldFrom) for node in found for it in ast.walk(node))
    if len(found) != 1 or is_generator:
        return None
    [node] = found
    return Definition([ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body)
