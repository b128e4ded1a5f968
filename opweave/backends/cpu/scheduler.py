"""The native side of the runtime, written in LLVM IR so that it needs no C compiler: a thread pool and a plan runner.

A job is a kernel, its arguments and a number of parts. The caller publishes it by setting `UNCLAIMED`, and then takes
parts itself, so a job finishes even if no worker ever wakes. Whoever lowers `UNCLAIMED` from above zero owns a part,
and only then reads the job, which cannot be replaced until that part is `FINISHED`.

The parts are dealt into a run for each thread, which takes from its own before it helps with another. So from one
kernel to the next, a core mostly meets the data that is in its cache.

Kernels keep rows and tiles on the stack, more than a thread that we did not start may have room for. So the caller
moves to a stack of the pool's for the length of a plan.
"""

from __future__ import annotations

import time

from opweave.backends.llvm.builder import I1, I32, I64, POINTER, VOID, Function, Module, Value, constant

# The pool, as 64-bit words. Those that are written often have a cache line each.
UNCLAIMED, FINISHED, KERNEL, ARGUMENTS, PARTS, THREADS, SLEEPERS, MUTEX, CONDITION = 0, 8, 16, 17, 18, 19, 24, 32, 48
# The top of the stack for callers, and the mutex that lets one of them in at a time.
STACK, CALLER = 64, 72
# How many runs the job has, and then for each run how many of its parts are taken.
RUNS, TAKEN = 20, 96
_MOST_RUNS, _WORDS_PER_RUN = 64, 16
POOL_WORDS = TAKEN + _MOST_RUNS * _WORDS_PER_RUN

EXPORTS = ("run", "work", "copy")

# Long enough to bridge the Python between two launches, short enough to leave an idle machine idle.
_NANOSECONDS_BEFORE_SLEEP = 3_000_000
_SPINS_BEFORE_YIELD = 1024


def _number(value: int) -> Value:
    return constant(I64, value)


def _word(f: Function, words: Value, number: Value | int) -> Value:
    return f.load(I64, f.offset(words, "i64", number))


class _Pool:
    def __init__(self, f: Function, address: Value) -> None:
        self.f = f
        self.address = address

    def field(self, number: Value | int) -> Value:
        return self.f.offset(self.address, "i64", number)

    def read(self, number: int) -> Value:
        return self.f.emit(I64, f"load atomic i64, {self.field(number)} seq_cst, align 8")

    def write(self, number: Value | int, value: Value, ordering: str = "monotonic") -> None:
        self.f.do(f"store atomic {value}, {self.field(number)} {ordering}, align 8")

    def add(self, number: Value | int, amount: int) -> Value:
        """Gives the value from before."""
        return self.f.emit(I64, f"atomicrmw add {self.field(number)}, i64 {amount} seq_cst")

    def pthread(self, function: str, *fields: int) -> None:
        self.f.call(I32, f"pthread_{function}", *map(self.field, fields))

    def has_work_for(self, worker: Value) -> Value:
        is_open = self.f.compare("sgt", self.read(UNCLAIMED), 0)
        return self.f.binary("and", is_open, self.f.compare("slt", worker, self.read(THREADS)))


def _pause(f: Function) -> None:
    if f.module.triple.startswith("x86"):
        f.call(VOID, "llvm.x86.sse2.pause")
    else:
        f.call(VOID, "llvm.aarch64.isb", constant(I32, 15))


def _call_kernel(f: Function, kernel: Value, arguments: Value, part: Value, parts: Value) -> None:
    f.call(VOID, f.cast("inttoptr", kernel, "ptr"), f.cast("inttoptr", arguments, "ptr"), part, parts)


def _taken(f: Function, run: Value) -> Value:
    return f.binary("add", f.binary("mul", run, _WORDS_PER_RUN), TAKEN)


def _now(f: Function, timespec: Value) -> Value:
    f.call(I32, "clock_gettime", constant(I32, time.CLOCK_MONOTONIC), timespec)
    return f.binary("add", f.binary("mul", _word(f, timespec, 0), 10**9), _word(f, timespec, 1))


def _take_parts(module: Module) -> None:
    f = module.function("take_parts", [POINTER, I64])
    pool, thread = _Pool(f, f.parameters[0]), f.parameters[1]
    with f.repeat() as leave_if:
        leave_if(f.compare("sle", pool.add(UNCLAIMED, -1), 0))
        parts, runs = pool.read(PARTS), pool.read(RUNS)
        # As many claims succeed as there are parts, so one of the runs has a part left.
        with f.count(_number(0), runs) as tried:
            run = f.binary("urem", f.binary("add", thread, tried.counter), runs)
            start, stop = (f.binary("udiv", f.binary("mul", parts, n), runs) for n in (run, f.binary("add", run, 1)))
            part = f.binary("add", start, pool.add(_taken(f, run), 1))
            with f.when(is_free := f.compare("slt", part, stop)):
                _call_kernel(f, pool.read(KERNEL), pool.read(ARGUMENTS), part, parts)
            tried.counter = f.select(is_free, runs, tried.counter)
        pool.add(FINISHED, 1)


def _work(module: Module) -> None:
    """A worker's thread. Its argument is two words: the pool's address, and its own number from 1."""
    f = module.function("work", [POINTER], POINTER)
    pool, worker = _Pool(f, f.load(POINTER, f.parameters[0])), _word(f, f.parameters[0], 1)
    timespec, last_job = f.emit(POINTER, "alloca [2 x i64]"), f.emit(POINTER, "alloca i64")
    with f.repeat():
        f.store(_now(f, timespec), last_job)
        with f.repeat() as leave_if:
            with f.count(_number(0), _number(_SPINS_BEFORE_YIELD)) as spin:
                with f.when(found := pool.has_work_for(worker)):
                    f.call(VOID, "take_parts", pool.address, worker)
                    f.store(_now(f, timespec), last_job)
                _pause(f)
                spin.counter = f.select(found, 0, spin.counter)
            idle = f.binary("sub", _now(f, timespec), f.load(I64, last_job))
            leave_if(f.compare("sgt", idle, _NANOSECONDS_BEFORE_SLEEP))
            f.call(I32, "sched_yield")
        pool.pthread("mutex_lock", MUTEX)
        # Counted before the last look, so that a caller either sees a sleeper or has its job seen.
        pool.add(SLEEPERS, 1)
        with f.when(f.binary("xor", pool.has_work_for(worker), 1)):
            pool.pthread("cond_wait", CONDITION, MUTEX)
        pool.add(SLEEPERS, -1)
        pool.pthread("mutex_unlock", MUTEX)


def _share(module: Module) -> None:
    f = module.function("share", [POINTER, I64, I64, I64, I64])
    address, kernel, arguments, parts, threads = f.parameters
    pool = _Pool(f, address)
    runs = f.intrinsic("smin", threads, _number(_MOST_RUNS))
    for field, value in {KERNEL: kernel, ARGUMENTS: arguments, PARTS: parts, THREADS: threads, RUNS: runs}.items():
        pool.write(field, value)
    with f.count(_number(0), runs) as run:
        pool.write(_taken(f, run.counter), _number(0))
    pool.write(FINISHED, _number(0))
    pool.write(UNCLAIMED, parts, "seq_cst")
    with f.when(f.compare("sgt", pool.read(SLEEPERS), 0)):
        pool.pthread("mutex_lock", MUTEX)
        pool.pthread("mutex_unlock", MUTEX)
        pool.pthread("cond_broadcast", CONDITION)
    f.call(VOID, "take_parts", address, _number(0))
    with f.repeat() as leave_if:
        with f.count(_number(0), _number(_SPINS_BEFORE_YIELD)):
            leave_if(f.compare("eq", pool.read(FINISHED), parts))
            _pause(f)
        # The worker that has the last part may be waiting for this very core.
        f.call(I32, "sched_yield")


def _run(module: Module) -> None:
    f = module.function("run", [POINTER, POINTER])
    pool = _Pool(f, f.load(POINTER, f.parameters[0]))
    pool.pthread("mutex_lock", CALLER)
    own_stack = f.call(POINTER, "llvm.stacksave.p0")
    # With an allocation whose size is unknown, LLVM reaches this frame through the frame pointer, which stays.
    unsized = f.emit(POINTER, f"alloca i64, {_word(f, f.parameters[0], 1)}")
    f.do(f"store volatile i64 0, {unsized}")
    f.call(VOID, "llvm.stackrestore.p0", f.load(POINTER, pool.field(STACK)))
    f.call(VOID, "walk_table", *f.parameters)
    f.call(VOID, "llvm.stackrestore.p0", own_stack)
    pool.pthread("mutex_unlock", CALLER)


def _walk_table(module: Module) -> None:
    """Runs a plan on a frame. The plan is a table of words, which `device.launcher` lays out."""
    f = module.function("walk_table", [POINTER, POINTER])
    table, frame = f.parameters
    pool, threads, arguments, constants, patches, launches, end = (_word(f, table, number) for number in range(7))

    def row(start: Value, width: int) -> list[Value]:
        return [_word(f, f.offset(table, "i64", start), column) for column in range(width)]

    count = f.binary("sub", constants, arguments)
    with f.count(arguments, constants) as loop:
        f.store(_word(f, table, f.binary("add", loop.counter, count)), f.offset(table, "i64", loop.counter))
    with f.count(patches, launches, 3) as loop:
        place, slot, factor = row(loop.counter, 3)
        term = f.binary("mul", _word(f, frame, slot), factor)
        f.store(f.binary("add", _word(f, table, place), term), f.offset(table, "i64", place))
    with f.count(launches, end, 3) as loop:
        kernel, first, parts = row(loop.counter, 3)
        given = f.cast("ptrtoint", f.offset(table, "i64", first), "i64")
        with f.when(f.compare("eq", parts, 1)):
            _call_kernel(f, kernel, given, _number(0), parts)
        with f.when(f.compare("ne", parts, 1)):
            f.call(VOID, "share", f.cast("inttoptr", pool, "ptr"), kernel, given, parts, threads)


def _copy(module: Module) -> None:
    f = module.function("copy", [POINTER, I64, I64])
    words, part, parts = f.parameters
    share = f.binary("add", f.binary("udiv", count := _word(f, words, 2), parts), 1)
    start, stop = (f.intrinsic("smin", f.binary("mul", share, n), count) for n in (part, f.binary("add", part, 1)))
    source, target = (f.offset(f.load(POINTER, f.offset(words, "i64", number)), "i8", start) for number in (0, 1))
    f.call(VOID, "llvm.memcpy.p0.p0.i64", target, source, f.binary("sub", stop, start), constant(I1, 0))


def write_scheduler(module: Module) -> None:
    for write in (_take_parts, _work, _share, _walk_table, _run, _copy):
        write(module)
