"""Counts the presses of Ctrl-C while a long plan runs, in LLVM IR.

Python's own handler only notes that a signal came, for when the native call returns. So for the length of such a plan
ours stands in front of it. It passes on every press but the one that stops the plan, which is left to the caller.
"""

from __future__ import annotations

import signal

from opweave.backends.llvm.builder import I1, I32, I64, POINTER, VOID, Function, Module, Value, constant

_PRESSES_TO_STOP = 2
# Room for a `struct sigaction`. Its first word is the handler, on Linux, macOS and FreeBSD alike.
_ACTION = "[32 x i64]"
_NULL = Value(POINTER, "null")


def _variable(module: Module, name: str) -> Value:
    module.declarations[f"@{name}"] = f"@{name} = internal global i64 0, align 64"
    return Value(POINTER, f"@{name}")


def no_presses(module: Module) -> Value:
    """The count for a plan that nothing stops."""
    return _variable(module, "no_presses")


def may_go_on(f: Function, presses: Value) -> Value:
    """Once this is false it stays so, and so no kernel reads what a skipped part should have written."""
    return f.compare("slt", f.emit(I64, f"load atomic i64, {presses} monotonic, align 8"), _PRESSES_TO_STOP)


def write_watched_run(module: Module, run: str) -> None:
    """`i64 run_watched(table, frame, i64 earlier_presses)` calls `run(table, frame, presses)`. It gives 1 if stopped.

    Only the main thread may call it.
    """
    presses, previous = _variable(module, "presses"), _variable(module, "previous_handler")
    f = module.function("count_press", [I32, POINTER, POINTER])
    with f.when(f.compare("ne", f.emit(I64, f"atomicrmw add {presses}, i64 1 seq_cst"), _PRESSES_TO_STOP - 1)):
        f.call(VOID, f.load(POINTER, previous), *f.parameters)

    f = module.function("run_watched", [POINTER, POINTER, I64], I64)
    table, frame, earlier = f.parameters
    number, theirs, ours = constant(I32, signal.SIGINT), f.stack_slot(_ACTION, 16), f.stack_slot(_ACTION, 16)
    f.do(f"store atomic {earlier}, {presses} seq_cst, align 8")
    f.call(I32, "sigaction", number, _NULL, theirs)
    handler, counter = f.load(I64, theirs), f.cast("ptrtoint", Value(POINTER, "@count_press"), "i64")
    # 0 and 1 are SIG_DFL and SIG_IGN. Ours is already there in a child that another thread forked during a plan.
    is_chained = f.binary("and", f.compare("ugt", handler, 1), f.compare("ne", handler, counter))
    with f.when(is_chained):
        f.store(handler, previous)
        f.call(VOID, "llvm.memcpy.p0.p0.i64", ours, theirs, constant(I64, 256), constant(I1, 0))
        f.store(counter, ours)
        f.call(I32, "sigaction", number, ours, _NULL)
    f.call(VOID, run, table, frame, presses)
    with f.when(is_chained):
        f.call(I32, "sigaction", number, theirs, _NULL)
    f.give(f.select(may_go_on(f, presses), 0, constant(I64, 1)))
