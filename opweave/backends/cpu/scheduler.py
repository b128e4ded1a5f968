"""The native side of the runtime, written in LLVM IR so that it needs no C compiler: a thread pool and a plan runner.

A job is a kernel, its arguments and a number of parts. The caller publishes it by setting `UNCLAIMED`, and then takes
parts itself, so a job finishes even if no worker ever wakes. Whoever lowers `UNCLAIMED` from above zero owns a part,
and only then reads the job, which cannot be replaced until that part is `FINISHED`.

Kernels keep rows and tiles on the stack, more than a thread that we did not start may have room for. So the caller
moves to a stack of the pool's for the length of a plan.
"""

from __future__ import annotations

from opweave.backends.llvm.builder import I1, I32, I64, POINTER, VOID, Function, Module, Value, constant

# The pool, as 64-bit words. Those that are written often have a cache line each.
UNCLAIMED, FINISHED, KERNEL, ARGUMENTS, PARTS, THREADS, SLEEPERS, MUTEX, CONDITION = 0, 8, 16, 17, 18, 19, 24, 32, 48
# The top of the stack for callers, and the mutex that lets one of them in at a time.
STACK, CALLER = 64, 72
POOL_WORDS = 88

EXPORTS = ("run", "work", "copy")

# Roughly 0.3 ms: long enough to bridge the Python between two launches, short enough to leave an idle machine idle.
_SPINS_BEFORE_SLEEP = 8192


def _number(value: int) -> Value:
    return constant(I64, value)


def _word(f: Function, words: Value, number: Value | int) -> Value:
    return f.load(I64, f.offset(words, "i64", number))


class _Pool:
    def __init__(self, f: Function, address: Value) -> None:
        self.f = f
        self.address = address

    def field(self, number: int) -> Value:
        return self.f.offset(self.address, "i64", number)

    def read(self, number: int) -> Value:
        return self.f.emit(I64, f"load atomic i64, {self.field(number)} seq_cst, align 8")

    def write(self, number: int, value: Value, ordering: str = "monotonic") -> None:
        self.f.do(f"store atomic {value}, {self.field(number)} {ordering}, align 8")

    def add(self, number: int, amount: int) -> Value:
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


def _take_parts(module: Module) -> None:
    f = module.function("take_parts", [POINTER])
    pool = _Pool(f, f.parameters[0])
    with f.repeat() as leave_if:
        left = pool.add(UNCLAIMED, -1)
        leave_if(f.compare("sle", left, 0))
        parts = pool.read(PARTS)
        _call_kernel(f, pool.read(KERNEL), pool.read(ARGUMENTS), f.binary("sub", parts, left), parts)
        pool.add(FINISHED, 1)


def _work(module: Module) -> None:
    """A worker's thread. Its argument is two words: the pool's address, and its own number from 1."""
    f = module.function("work", [POINTER], POINTER)
    pool, worker = _Pool(f, f.load(POINTER, f.parameters[0])), _word(f, f.parameters[0], 1)
    with f.repeat():
        with f.count(_number(0), _number(_SPINS_BEFORE_SLEEP)) as spin:
            found = pool.has_work_for(worker)
            _pause(f)
            with f.when(found):
                f.call(VOID, "take_parts", pool.address)
            spin.counter = f.select(found, 0, spin.counter)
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
    for field, value in {KERNEL: kernel, ARGUMENTS: arguments, PARTS: parts, THREADS: threads}.items():
        pool.write(field, value)
    pool.write(FINISHED, _number(0))
    pool.write(UNCLAIMED, parts, "seq_cst")
    with f.when(f.compare("sgt", pool.read(SLEEPERS), 0)):
        pool.pthread("mutex_lock", MUTEX)
        pool.pthread("mutex_unlock", MUTEX)
        pool.pthread("cond_broadcast", CONDITION)
    f.call(VOID, "take_parts", address)
    with f.repeat() as leave_if:
        with f.count(_number(0), _number(_SPINS_BEFORE_SLEEP // 8)):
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
