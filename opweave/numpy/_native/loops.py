"""Runs the inner loop of a ufunc over small stored arrays, in LLVM IR.

NumPy takes longer to choose a loop and set up its iterator than the loop takes on a thousand elements. It also copies
the rows of a slice through a buffer, and makes a call for each row however short. This does none of that, and has
NumPy's bits and warnings, since the loops are the same. It declines whatever needs a cast or is not laid out row-major.
"""

from __future__ import annotations

from collections.abc import Callable

from opweave.backends.llvm.builder import I1, I32, I64, POINTER, VOID, Module, Type, Value, constant
from opweave.numpy._native.writer import NULL, Writer, number

# The words of a loop's record. Those that are of its operands come in threes, with the result after the last input.
_RECORD = ["code", "data", "name", "inputs", "settings", "identity", "dtypes", "", "", "itemsizes", "", ""]

_MOST_AXES = 8
# An axis is its extent, and each operand's stride along it.
_AXIS = Type("i64", 4)
# Rows shorter than this are walked across. NumPy sums so few in order, and so the bits stay the same.
_SHORT_ROW = 8
# Other threads may run during a loop over this many elements.
_RELEASES_THE_GIL = 1 << 13
_ROW_MAJOR, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_YES, _NO = constant(I1, 1), constant(I1, 0)


class _Writer(Writer):
    def word(self, words: Value, at: Value | int, kind: Type = I64) -> Value:
        return self.f.load(kind, self.f.offset(words, "i64", at))

    def set_word(self, words: Value, at: Value | int, value: Value) -> None:
        self.f.store(value, self.f.offset(words, "i64", at))

    def field(self, record: Value, name: str, at: Value | int = 0, kind: Type = POINTER) -> Value:
        return self.word(self.f.offset(record, "i64", _RECORD.index(name)), at, kind)

    def axis(self, axes: Value, at: Value | int) -> Value:
        return self.f.offset(axes, str(_AXIS), at)

    def has(self, array: Value, flag: int) -> Value:
        return self.f.compare("ne", self.f.binary("and", self.f.load(I32, self.place(array, "flags"), 4), flag), 0)

    def writes_strided(self, record: Value) -> Value:
        """Whether a loop can be trusted to. NumPy's `negative` and `isfinite` then give wrong values."""
        is_binary = self.f.compare("eq", self.field(record, "inputs", kind=I64), 2)
        return self.any(is_binary, self.exists(self.field(record, "settings")))

    def magnitude(self, x: Value) -> Value:
        return self.f.intrinsic("smax", x, self.f.binary("sub", number(0), x))

    def new_axes(self) -> Value:
        axes = self.f.stack_slot(f"[{_MOST_AXES} x {_AXIS}]", 8)
        with self.f.count(number(0), number(_MOST_AXES)) as loop:
            self.f.store(Value(_AXIS, "<i64 1, i64 0, i64 0, i64 0>"), self.axis(axes, loop.counter))
        return axes

    def new_result(self, record: Value, rank: Value, shape: Value) -> Value:
        dtype = self.hold(self.field(record, "dtypes", self.field(record, "inputs", kind=I64)))
        rank, no_flags = self.f.cast("trunc", rank, "i32"), constant(I32, 0)
        return self.api("PyArray_NewFromDescr", self["numpys"], dtype, rank, shape, NULL, NULL, no_flags, NULL)


def _record_for(module: Module) -> None:
    """The record that `table` has for two operands' dtypes or classes, or null. See `_loops.Loops`."""
    w = _Writer(module, "record_for", [POINTER] * 3)
    (table, *operands), f = w.parameters, w.f
    for x in operands:
        [kind] = f.choose(w.is_a(x, "numpys"), lambda x=x: [w.get(x, "dtype")], lambda x=x: [w.get(x, "type")])  # type: ignore[misc]
        table = w.api("PyObject_GetItem", table, kind)
        w.give_if(w.is_null(table), table)
        w.drop(table)  # The table keeps it.
        w.give_if(w.same(table, "None"), NULL)
    record = w.get(table, "data")
    # Our own math depends on the settings, and reports no floating-point errors.
    with f.when(w.exists(settings := w.field(record, "settings"))):
        is_lenient = f.compare("eq", w.current("errstate"), w.api("PyList_GetItem", w["lenient"], number(0)))
        w.give(
            f.select(w.all(is_lenient, f.compare("eq", w.get(w.current("active"), "settings"), settings)), record, NULL)
        )
    w.give(record)


def _lay(module: Module) -> None:
    """Broadcast an array onto the axes, as an operand. Says whether it fits, and lies in their order.

    A target must have the axes' shape, and no element twice.
    """
    w = _Writer(module, "lay", [POINTER, I64, I64, POINTER, I1], I1)
    (axes, rank, operand, array, is_target), f = w.parameters, w.f
    own_rank = w.rank(array)
    with f.count(number(0), own_rank, carried=[f.cast("zext", is_target, "i64")]) as loop:
        from_the_end, [least] = f.binary("add", loop.counter, 1), loop.carried
        own, axis = f.binary("sub", own_rank, from_the_end), w.axis(axes, f.binary("sub", rank, from_the_end))
        extent, common = w.word(w.get(array, "shape"), own), w.word(axis, 0)
        is_single = f.compare("eq", extent, 1)
        fits = w.any(f.compare("eq", extent, common), f.compare("eq", common, 1), f.select(is_target, 0, is_single))
        step = w.magnitude(stride := f.select(is_single, 0, w.word(w.get(array, "strides"), own)))
        is_still = f.select(is_target, is_single, f.compare("eq", step, 0))
        # NumPy's AVX-512 math has other bits on a backward step, which its iterator avoids when there are several axes.
        is_forward = w.any(f.compare("sge", stride, 0), f.compare("eq", rank, 1))
        is_in_order = w.all(is_forward, w.any(is_still, f.compare("sge", step, least)))
        w.give_if(w.negation(w.all(fits, f.compare("ne", extent, 0), is_in_order)), _NO)
        w.set_word(axis, 0, f.intrinsic("smax", extent, common))
        w.set_word(axis, f.binary("add", operand, 1), stride)
        loop.carried = [f.select(is_still, least, f.select(is_target, f.binary("mul", step, extent), step))]
    w.give(w.has(array, _ALIGNED))


def _is_in_the_way(module: Module) -> None:
    """Whether writing the result could change an element of an input before that is read."""
    w = _Writer(module, "is_in_the_way", [POINTER, POINTER, I64, POINTER, I64], I1)
    (record, axes, rank, addresses, operand), f = w.parameters, w.f
    both = (operand, w.field(record, "inputs", kind=I64))
    starts = [w.word(addresses, at) for at in both]
    ends = [f.binary("add", start, w.field(record, "itemsizes", at, I64)) for start, at in zip(starts, both)]
    is_same = w.all(f.compare("eq", *starts), f.compare("eq", *ends))
    with f.count(number(0), rank, carried=[is_same, *starts, *ends]) as loop:
        axis, (is_same, *bounds) = w.axis(axes, loop.counter), loop.carried
        spans = [
            f.binary("mul", w.word(axis, f.binary("add", at, 1)), f.binary("sub", w.word(axis, 0), 1)) for at in both
        ]
        moves = [f.intrinsic(pick, span, number(0)) for pick in ("smin", "smax") for span in spans]
        loop.carried = [w.all(is_same, f.compare("eq", *spans)), *(f.binary("add", *it) for it in zip(bounds, moves))]
    is_same, low, other_low, high, other_high = loop.results
    w.give(w.all(w.negation(is_same), f.compare("slt", low, other_high), f.compare("slt", other_low, high)))


def _sweep(module: Module) -> None:
    """Call the loop along the last axis, for each index of those before it."""
    w = _Writer(module, "sweep", [POINTER] * 6, VOID)
    (record, axis, last, *addresses), f = w.parameters, w.f

    def along() -> list[Value]:
        arguments = f.stack_slot("[3 x ptr]", 8)
        for at, address in enumerate(addresses):
            w.set_word(arguments, at, address)
        f.call(VOID, w.field(record, "code"), arguments, axis, f.offset(axis, "i64", 1), w.field(record, "data"))
        return []

    def across() -> list[Value]:
        with f.count(number(0), w.word(axis, 0), carried=addresses) as loop:
            w.own("sweep", record, w.axis(axis, 1), last, *loop.carried, gives=VOID)
            loop.carried = [f.offset(it, "i8", w.word(axis, at)) for at, it in enumerate(loop.carried, 1)]
        return []

    f.choose(f.compare("eq", axis, last), along, across)


def _arranged(module: Module) -> None:
    """Merge the axes that can be, and make a long one the last. Gives that."""
    w = _Writer(module, "arranged", [POINTER, POINTER, I64])
    (record, axes, rank), f = w.parameters, w.f
    with f.count(number(1), rank, carried=[axes]) as loop:
        [last], axis = loop.carried, w.axis(axes, loop.counter)
        extent, before = w.word(axis, 0), w.word(last, 0)
        follows = [f.compare("eq", w.word(last, at), f.binary("mul", w.word(axis, at), extent)) for at in (1, 2, 3)]
        merges, is_single = w.any(w.all(*follows), f.compare("eq", before, 1)), f.compare("eq", extent, 1)
        target = f.select(w.any(merges, is_single), last, w.axis(last, 1))
        with f.when(w.negation(is_single)):
            f.store(f.load(_AXIS, axis), target)
            w.set_word(target, 0, f.select(merges, f.binary("mul", before, extent), extent))
        loop.carried = [target]
    [last], result = loop.results, f.binary("add", w.field(record, "inputs", kind=I64), 1)
    is_short = f.compare("slt", w.word(last, 0), _SHORT_ROW)
    with f.when(w.all(is_short, w.writes_strided(record))), f.count(number(0), rank) as loop:
        axis = w.axis(axes, loop.counter)
        is_longer = w.all(f.compare("ult", axis, last), f.compare("sgt", w.word(axis, 0), w.word(last, 0)))
        with f.when(w.all(is_longer, f.compare("ne", w.word(axis, result), 0))):
            longer = f.load(_AXIS, axis)
            f.store(f.load(_AXIS, last), axis)
            f.store(longer, last)
    w.give(last)


def _finished(w: _Writer, record: Value, result: Value, lets_others_run: Value, run: Callable[[], object]) -> Value:
    """`result`, a new array that `run` fills, or null if that ends in an error."""
    f = w.f
    [thread] = f.choose(lets_others_run, lambda: [w.api("PyEval_SaveThread")], lambda: [NULL])
    w.api("PyUFunc_getfperr", gives=I32)  # which also clears the flags
    run()
    flags = w.api("PyUFunc_getfperr", gives=I32)
    with f.when(lets_others_run):
        w.api("PyEval_RestoreThread", thread, gives=VOID)
    with f.when(f.compare("ne", flags, 0)):
        w.api("PyUFunc_GiveFloatingpointErrors", w.field(record, "name"), flags, gives=I32)
    with f.when(has_failed := w.exists(w.api("PyErr_Occurred"))):
        w.drop(result)
    return f.select(has_failed, NULL, result)


def _swept(w: _Writer, record: Value, axes: Value, rank: Value, addresses: list[Value]) -> Callable[[], object]:
    return lambda: w.own("sweep", record, axes, w.own("arranged", record, axes, rank), *addresses, gives=VOID)


def _placed(module: Module) -> None:
    """The address of an input, laid onto the axes. A number is converted into `room`. Null if it does not fit."""
    w = _Writer(module, "placed", [POINTER, POINTER, I64, I64, POINTER, POINTER])
    (record, axes, rank, operand, x, room), f = w.parameters, w.f
    dtype = w.field(record, "dtypes", operand)
    with f.when(w.is_a(x, "numpys")):
        fits = w.all(f.compare("eq", w.get(x, "dtype"), dtype), w.own("lay", axes, rank, operand, x, _NO, gives=I1))
        w.give(f.select(fits, w.get(x, "data"), NULL))
    with f.when(w.is_a(x, "int")):
        # To NumPy a longer one is an object.
        w.api("PyLong_AsLongLongAndOverflow", x, overflow := f.stack_slot(I32, 4), gives=I64)
        w.give_if(f.compare("ne", f.load(I32, overflow, 4), 0), NULL)
    with f.when(f.compare("slt", w.api("PyArray_Pack", dtype, room, x, gives=I32), 0)):
        w.api("PyErr_Clear", gives=VOID)
        w.give(NULL)
    w.give(room)


def _elementwise(module: Module) -> None:
    """A new reference to NumPy's array of the results, null on an error, or a borrowed None.

    `owner` is null, or our array that is to have the results. A unary loop is given its operand twice.
    """
    w = _Writer(module, "elementwise", [POINTER] * 4)
    (record, x, y, owner), f = w.parameters, w.f
    [target] = f.choose(has_target := w.exists(owner), lambda: [w.get(owner, "array")], lambda: [x])
    rank = f.intrinsic("smax", f.intrinsic("smax", w.rank(x), w.rank(y)), w.rank(target))
    w.give_if(f.compare("sgt", rank, _MOST_AXES), w["None"])
    inputs, axes, rooms = w.field(record, "inputs", kind=I64), w.new_axes(), f.stack_slot("[2 x i256]", 16)
    addresses, shape = f.stack_slot("[3 x ptr]", 8), f.stack_slot(f"[{_MOST_AXES} x i64]", 8)
    w.set_word(addresses, 2, NULL)
    with f.count(number(0), inputs) as loop:
        operand, room = f.select(f.compare("eq", loop.counter, 0), x, y), f.offset(rooms, "i256", loop.counter)
        w.give_if(w.is_null(address := w.own("placed", record, axes, rank, loop.counter, operand, room)), w["None"])
        w.set_word(addresses, loop.counter, address)
    with f.count(number(0), rank, carried=[number(1)]) as sizes:
        w.set_word(shape, sizes.counter, extent := w.word(w.axis(axes, sizes.counter), 0))
        sizes.carried = [f.binary("mul", sizes.carried[0], extent)]

    def given() -> list[Value]:
        # Converting a number may have let another thread run. From here on none does.
        is_ours = w.all(f.compare("eq", w.get(owner, "array"), target), w.can(owner, "can_write"))
        w.give_if(w.negation(is_ours), w["None"])
        fits = w.all(
            f.compare("eq", w.get(target, "dtype"), w.field(record, "dtypes", inputs)), w.has(target, _WRITEABLE)
        )
        fits = w.all(
            fits, f.compare("eq", w.rank(target), rank), w.own("lay", axes, rank, inputs, target, _YES, gives=I1)
        )
        w.give_if(w.negation(w.all(fits, w.any(w.has(target, _ROW_MAJOR), w.writes_strided(record)))), w["None"])
        w.set_word(addresses, inputs, w.get(target, "data"))
        with f.count(number(0), inputs) as loop:
            w.give_if(w.own("is_in_the_way", record, axes, rank, addresses, loop.counter, gives=I1), w["None"])
        return [w.hold(target)]

    def new() -> list[Value]:
        w.give_if(w.is_null(result := w.new_result(record, rank, shape)), NULL)
        w.own("lay", axes, rank, inputs, result, _YES, gives=I1)
        w.set_word(addresses, inputs, w.get(result, "data"))
        return [result]

    [result] = f.choose(has_target, given, new)
    lets_others_run = f.select(has_target, 0, f.compare("sge", sizes.results[0], _RELEASES_THE_GIL))
    run = _swept(w, record, axes, rank, [w.word(addresses, at, POINTER) for at in range(3)])
    w.give(_finished(w, record, result, lets_others_run, run))


def _reduced(module: Module) -> None:
    """The same for a reduction of an array along `axis`, or along all if that is negative."""
    w = _Writer(module, "reduced", [POINTER, POINTER, I64, I1])
    (record, x, chosen, keeps_axes), f = w.parameters, w.f
    is_whole, axes, rank = f.compare("slt", chosen, 0), w.new_axes(), w.rank(x)
    # The order of a sum of all of a strided array is up to NumPy's buffers.
    is_plain = w.any(w.negation(is_whole), w.has(x, _ROW_MAJOR), f.compare("eq", rank, 1))
    w.give_if(w.negation(w.all(is_plain, f.compare("sle", rank, _MOST_AXES), f.compare("sgt", rank, 0))), w["None"])
    w.give_if(w.is_null(w.own("placed", record, axes, rank, number(1), x, NULL)), w["None"])
    shape = f.stack_slot(f"[{_MOST_AXES} x i64]", 8)

    def each_axis(step: Callable[[Value, Value, Value], None]) -> Value:
        with f.count(number(0), rank, carried=[number(0)]) as loop:
            is_reduced = w.any(is_whole, f.compare("eq", loop.counter, chosen))
            step(w.axis(axes, loop.counter), is_reduced, place := loop.carried[0])
            is_kept = w.any(keeps_axes, w.negation(is_reduced))
            loop.carried = [f.binary("add", place, f.cast("zext", is_kept, "i64"))]
        return loop.results[0]

    kept = each_axis(lambda axis, is_reduced, at: w.set_word(shape, at, f.select(is_reduced, 1, w.word(axis, 0))))
    w.give_if(w.is_null(result := w.new_result(record, kept, shape)), NULL)
    w.api("PyArray_FillWithScalar", result, w.field(record, "identity"), gives=I32)

    def stride(axis: Value, is_reduced: Value, at: Value) -> None:
        with f.when(w.all(w.negation(is_reduced), f.compare("ne", w.word(axis, 0), 1))):
            for operand in (1, 3):
                w.set_word(axis, operand, w.word(w.get(result, "strides"), at))

    each_axis(stride)
    is_long = f.compare("sge", w.own("broadcast_size", x, x, gives=I64), _RELEASES_THE_GIL)
    run = _swept(w, record, axes, rank, [w.get(it, "data") for it in (result, x, result)])
    w.give(_finished(w, record, result, is_long, run))


def _multiplied(module: Module) -> None:
    """The same for a product of vectors or matrices."""
    w = _Writer(module, "multiplied", [POINTER] * 3)
    (record, x, y), f = w.parameters, w.f
    for at, it in enumerate((x, y)):
        w.give_if(f.compare("ugt", f.binary("sub", w.rank(it), 1), 1), w["None"])
        fits = w.all(f.compare("eq", w.get(it, "dtype"), w.field(record, "dtypes", at)), w.has(it, _ALIGNED))
        w.give_if(w.negation(fits), w["None"])
    has_rows, has_columns = (f.compare("eq", w.rank(it), 2) for it in (x, y))

    def axis(array: Value, at: Value | int, is_there: Value = _YES) -> list[Value]:
        read = lambda: [w.word(w.get(array, name), at) for name in ("shape", "strides")]  # noqa: E731
        return f.choose(is_there, read, lambda: [number(1), number(0)])

    first = f.cast("zext", has_rows, "i64")
    (m, x_m), (k, x_k), (other_k, y_k), (n, y_n) = (
        axis(x, 0, has_rows),
        axis(x, first),
        axis(y, 0),
        axis(y, 1, has_columns),
    )
    size = f.binary("mul", m, n)
    is_small = w.all(f.compare("slt", size, w.small()), f.compare("ne", work := f.binary("mul", size, k), 0))
    w.give_if(w.negation(w.all(f.compare("eq", k, other_k), is_small)), w["None"])

    def words(*values: Value) -> Value:
        stack = f.stack_slot(f"[{len(values)} x i64]", 8)
        for at, value in enumerate(values):
            w.set_word(stack, at, value)
        return stack

    rank = f.binary("add", first, f.cast("zext", has_columns, "i64"))
    w.give_if(w.is_null(result := w.new_result(record, rank, words(f.select(has_rows, m, n), n))), NULL)
    steps = (x_m, x_k, y_k, y_n, axis(result, 0, has_rows)[1], axis(result, first, has_columns)[1])
    arguments = (
        words(*(w.get(it, "data") for it in (x, y, result))),
        words(number(1), m, k, n),
        words(*[number(0)] * 3, *steps),
    )
    run = lambda: f.call(VOID, w.field(record, "code"), *arguments, w.field(record, "data"))  # noqa: E731
    w.give(_finished(w, record, result, f.compare("sge", work, _RELEASES_THE_GIL), run))


def write(module: Module) -> None:
    for part in (_record_for, _lay, _is_in_the_way, _sweep, _arranged, _placed, _elementwise, _reduced, _multiplied):
        part(module)
