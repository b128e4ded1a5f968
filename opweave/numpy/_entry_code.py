"""The operators and indexing of `ndarray` for small stored arrays, as CPython slots in LLVM IR.

NumPy reads an element in 60 ns, and a Python method that only forwards to it takes three times that. Each slot here
checks that its operands' leases hold and that the result is small, calls NumPy, and wraps what it gives. In every
other case it calls the Python function of the same name, which can do everything.

The code is the same for every Python: it finds objects, functions and offsets in a table, which `_entry` fills.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opweave.backends.llvm.builder import I1, I32, I64, POINTER, VOID, Function, Module, Type, Value, constant

# Each slot of a binary operator, with the name that CPython's functions have for it.
BINARY = {"add": "Add", "sub": "Subtract", "mul": "Multiply", "truediv": "TrueDivide", "floordiv": "FloorDivide"}
BINARY |= {"mod": "Remainder", "and": "And", "or": "Or", "xor": "Xor", "lshift": "Lshift", "rshift": "Rshift"}
UNARY = {"neg": "Negative", "invert": "Invert", "abs": "Absolute"}

FUNCTIONS = ["Py_IncRef", "Py_DecRef", "PyType_GenericAlloc", "PyType_IsSubtype", "PyObject_Vectorcall", "PyTuple_Size"]
FUNCTIONS += ["PyTuple_GetItem", "PyContextVar_Get", "PyLong_AsSsize_t", "PyLong_FromLong", "PyObject_RichCompare"]
FUNCTIONS += ["PyObject_GetItem", "PyObject_SetItem", "PyNumber_MatrixMultiply", "PyNumber_Power"]
FUNCTIONS += ["PyErr_Fetch", "PyErr_Restore"]
FUNCTIONS += [f"PyNumber_{it}" for it in (*BINARY.values(), *UNARY.values())]
FUNCTIONS += [f"PyNumber_InPlace{it}" for it in BINARY.values()]
FIELDS = ["array", "lease", "source", "can_read", "can_write", "small", "type", "ndim", "shape"]
OBJECTS = ["ours", "numpys", "integer", "generic", "int", "float", "complex", "bool", "tuple", "slice"]
OBJECTS += ["None", "True", "Ellipsis", "2", "own_lease", "UNSHARED", "active", "acquire", "release"]
# The Python functions that do the rest.
GENERAL = [*BINARY, *(f"i{it}" for it in BINARY), *UNARY, "pow", "matmul", "compare", "getitem", "setitem"]
TABLE = [*FUNCTIONS, *FIELDS, *OBJECTS, *GENERAL]
EXPORTS = ["table", "call", *(f"slot_{name}" for name in GENERAL)]

MOST_ARGUMENTS = 8
# An array is small up to this many times the size that a tensor is. Its loops are mostly made of slices, which NumPy
# takes in a fiftieth of the time that recording them does.
SMALL_FACTOR = 8
# NumPy lets other threads run during a loop over more elements than this.
_KEEPS_THE_GIL = 500
_NULL = Value(POINTER, "null")


def _number(value: int) -> Value:
    return constant(I64, value)


class _Writer:
    """One function that runs with the GIL. Objects are borrowed, unless a method says that they are new."""

    def __init__(self, module: Module, name: str, parameters: list[Type], result: Type = POINTER) -> None:
        self.f: Function = module.function(name, parameters, result)
        self.f.is_internal = name not in EXPORTS
        self.parameters = self.f.parameters

    def __getitem__(self, name: str) -> Value:
        return self.f.load(POINTER, self.f.offset(Value(POINTER, "@table"), "ptr", TABLE.index(name)))

    def place(self, owner: Value, field: str) -> Value:
        return self.f.offset(owner, "i8", self.f.cast("ptrtoint", self[field], "i64"))

    def get(self, owner: Value, field: str) -> Value:
        return self.f.load(POINTER, self.place(owner, field))

    def put(self, owner: Value, field: str, value: Value) -> None:
        """Into a slot that is empty."""
        self.f.store(self.hold(value), self.place(owner, field))

    def api(self, name: str, *arguments: Value, gives: Type = POINTER) -> Value:
        return self.f.call(gives, self[name], *arguments)

    def own(self, name: str, *arguments: Value, gives: Type = POINTER) -> Value:
        return self.f.call(gives, name, *arguments)

    def hold(self, value: Value) -> Value:
        self.api("Py_IncRef", value, gives=VOID)
        return value

    def drop(self, *values: Value) -> None:
        for value in values:
            self.api("Py_DecRef", value, gives=VOID)

    def same(self, value: Value, *names: str) -> Value:
        return self.any(*(self.f.compare("eq", value, self[name]) for name in names))

    def is_a(self, value: Value, *names: str) -> Value:
        return self.same(self.get(value, "type"), *names)

    def derives_from(self, value: Value, name: str) -> Value:
        return self.f.compare("ne", self.api("PyType_IsSubtype", self.get(value, "type"), self[name], gives=I32), 0)

    def is_null(self, value: Value) -> Value:
        return self.f.compare("eq", value, _NULL)

    def exists(self, value: Value) -> Value:
        return self.f.compare("ne", value, _NULL)

    def any(self, first: Value, *others: Value) -> Value:
        return self.f.binary("or", first, self.any(*others)) if others else first

    def all(self, first: Value, *others: Value) -> Value:
        return self.f.binary("and", first, self.all(*others)) if others else first

    def give(self, value: Value) -> None:
        self.f.give(value)

    def give_if(self, condition: Value, value: Value) -> None:
        with self.f.when(condition):
            self.give(value)

    def python(self, function: Value, *arguments: Value) -> Value:
        """A new object."""
        stack = self.f.stack_slot(f"[{max(len(arguments), 1)} x ptr]", 8)
        for number, argument in enumerate(arguments):
            self.f.store(argument, self.f.offset(stack, "ptr", number))
        return self.api("PyObject_Vectorcall", function, stack, _number(len(arguments)), _NULL)

    def small(self) -> Value:
        return self.own("small", gives=I64)

    def is_small(self, a: Value, b: Value) -> Value:
        return self.f.compare("slt", self.own("broadcast_size", a, b, gives=I64), self.small())

    @contextmanager
    def holding(self, *values: Value) -> Iterator[None]:
        """While NumPy runs, another thread may give an array of ours other memory."""
        for value in values:
            self.hold(value)
        yield
        self.drop(*values)

    @contextmanager
    def small_operands(self, a: Value, b: Value) -> Iterator[tuple[Value, Value]]:
        x, y = self.own("operand", a), self.own("operand", b)
        with self.f.when(self.all(self.exists(x), self.exists(y))), self.f.when(self.is_small(x, y)):
            yield x, y

    def give_wrapped(self, function: str, *arguments: Value) -> None:
        with self.holding(*[it for it in arguments if it.type == POINTER]):
            result = self.api(function, *arguments)
        self.give(self.own("wrapped", result))


def _small(module: Module) -> None:
    """As `_recording.small`."""
    w = _Writer(module, "small", [], I64)
    w.api("PyContextVar_Get", w["active"], _NULL, found := w.f.stack_slot(POINTER, 8), gives=I32)
    scope = w.f.load(POINTER, found)
    limit = w.api("PyLong_AsSsize_t", w.get(scope, "small"), gives=I64)
    w.drop(scope)
    w.give(w.f.binary("mul", limit, SMALL_FACTOR))


def _operand(module: Module) -> None:
    """What NumPy is to be given for an array or a number, or null."""
    w = _Writer(module, "operand", [POINTER])
    [x] = w.parameters
    with w.f.when(w.is_a(x, "ours")):
        w.give(w.f.select(w.same(w.get(w.get(x, "lease"), "can_read"), "True"), w.get(x, "array"), _NULL))
    w.give_if(w.is_a(x, "float", "int", "numpys", "bool", "complex"), x)
    w.give(w.f.select(w.derives_from(x, "generic"), x, _NULL))


def _broadcast_size(module: Module) -> None:
    """Of two operands. If they do not broadcast, it is some number, and NumPy will say so."""
    w = _Writer(module, "broadcast_size", [POINTER, POINTER], I64)
    f = w.f

    def rank(x: Value) -> Value:
        read = lambda: [f.cast("sext", f.load(I32, w.place(x, "ndim"), 4), "i64")]  # noqa: E731
        return f.choose(w.is_a(x, "numpys"), read, lambda: [_number(0)])[0]

    def extent(x: Value, axis: Value) -> Value:
        read = lambda: [f.load(I64, f.offset(w.get(x, "shape"), "i64", axis))]  # noqa: E731
        return f.choose(f.compare("sge", axis, 0), read, lambda: [_number(1)])[0]

    ranks = list(map(rank, w.parameters))
    with f.count(_number(0), f.intrinsic("smax", *ranks), carried=[_number(1)]) as loop:
        from_the_end = f.binary("add", loop.counter, 1)
        extents = [extent(x, f.binary("sub", own, from_the_end)) for x, own in zip(w.parameters, ranks)]
        # Held below 2**31 each, the product cannot overflow.
        factors = (f.intrinsic("smin", it, _number(1 << 30)) for it in (loop.carried[0], f.intrinsic("smax", *extents)))
        loop.carried = [f.binary("mul", *factors)]
    w.give(loop.results[0])


def _new_array(module: Module) -> None:
    """A new array of ours, which takes over the reference to NumPy's."""
    w = _Writer(module, "new_array", [POINTER] * 3)
    array, lease, source = w.parameters
    new = w.api("PyType_GenericAlloc", w["ours"], _number(0))
    with w.f.when(w.is_null(new)):
        w.drop(array)
        w.give(new)
    w.f.store(array, w.place(new, "array"))
    w.put(new, "lease", lease)
    w.put(new, "source", source)
    w.give(new)


def _wrapped(module: Module) -> None:
    """What the user gets for a new object from NumPy, or for an error."""
    w = _Writer(module, "wrapped", [POINTER])
    [result] = w.parameters
    w.give_if(w.is_null(result), result)
    with w.f.when(w.is_a(result, "numpys")):
        w.give(w.own("new_array", result, w["UNSHARED"], w["None"]))
    w.give(result)


def _is_basic(module: Module) -> None:
    """Whether an index is made of integers, slices, None and an ellipsis."""
    w = _Writer(module, "is_basic", [POINTER], I1)
    [key], f = w.parameters, w.f
    w.give_if(w.is_a(key, "int", "slice"), constant(I1, 1))
    with f.when(w.is_a(key, "tuple")):
        with f.count(_number(0), w.api("PyTuple_Size", key, gives=I64)) as loop:
            entry = w.api("PyTuple_GetItem", key, loop.counter)
            w.give_if(w.is_a(entry, "tuple"), constant(I1, 0))
            w.give_if(f.binary("xor", w.own("is_basic", entry, gives=I1), 1), constant(I1, 0))
        w.give(constant(I1, 1))
    w.give(w.any(w.same(key, "None", "Ellipsis"), w.derives_from(key, "integer")))


def _getitem(module: Module) -> None:
    w = _Writer(module, "slot_getitem", [POINTER, POINTER])
    (x, key), f = w.parameters, w.f
    array = w.own("operand", x)
    with f.when(w.all(w.exists(array), f.compare("sgt", w.small(), 0))):
        with f.when(w.own("is_basic", key, gives=I1)):
            # The bound of a slice may run Python, which may end the lease. The view then finds that out like any other.
            with w.holding(array, lease := w.get(x, "lease")):
                result = w.api("PyObject_GetItem", array, key)
                is_view = f.choose(w.is_null(result), lambda: [constant(I1, 0)], lambda: [w.is_a(result, "numpys")])[0]
                [result] = f.choose(is_view, lambda: [w.own("new_view", x, lease, result)], lambda: [result])
            w.give(result)
        with f.when(w.is_a(key, "ours")), f.when(w.exists(index := w.own("operand", key))):
            w.give_wrapped("PyObject_GetItem", array, index)
    w.give(w.python(w["getitem"], x, key))


def _new_view(module: Module) -> None:
    """As `ndarray._view`, given the lease that `x` had. It takes over the reference to `part`."""
    w = _Writer(module, "new_view", [POINTER] * 3)
    (x, lease, part), f = w.parameters, w.f
    source = w.get(x, "source")
    source = f.select(w.is_a(source, "ours"), source, x)
    with f.when(w.same(lease, "UNSHARED")):
        own = w.python(w["own_lease"], x)
        with f.when(w.is_null(own)):
            w.drop(part)
            w.give(own)
        view = w.own("new_array", part, own, source)
        w.drop(own)
        w.give(view)
    w.give(w.own("new_array", part, lease, source))


def _setitem(module: Module) -> None:
    w = _Writer(module, "slot_setitem", [POINTER] * 3, I32)
    (x, key, value), f = w.parameters, w.f
    lease = w.get(x, "lease")
    with f.when(w.all(w.exists(value), w.same(w.get(lease, "can_write"), "True"))):
        source = w.own("operand", value)
        with f.when(w.all(w.exists(source), f.compare("sgt", w.small(), 0), w.own("is_basic", key, gives=I1))):
            with w.holding(array := w.get(x, "array"), source):
                status = w.api("PyObject_SetItem", array, key, source, gives=I32)
                # Another thread may have shown this memory to the graph meanwhile. Then the write is made again.
                is_kept = f.compare("eq", w.get(x, "array"), array)
                is_kept = w.all(is_kept, w.same(w.get(w.get(x, "lease"), "can_write"), "True"))
            w.give_if(w.any(is_kept, f.compare("ne", status, 0)), status)
    # Without a value it is `del`.
    general = lambda *arguments: lambda: [w.python(w["setitem"], x, key, *arguments)]  # noqa: E731
    [result] = f.choose(w.exists(value), general(value), general())
    w.give_if(w.is_null(result), constant(I32, -1))
    w.drop(result)
    w.give(constant(I32, 0))


def _binary(module: Module, name: str) -> None:
    w = _Writer(module, f"slot_{name}", [POINTER, POINTER])
    with w.small_operands(*w.parameters) as (x, y):
        w.give_wrapped(f"PyNumber_{BINARY[name]}", x, y)
    w.give(w.python(w[name], *w.parameters))


def _in_place(module: Module, name: str) -> None:
    w = _Writer(module, f"slot_i{name}", [POINTER, POINTER])
    (a, b), f = w.parameters, w.f

    def update(unlock: Callable[[], None]) -> None:
        with f.when(w.same(w.get(w.get(a, "lease"), "can_write"), "True")), w.small_operands(a, b) as (x, y):
            with w.holding(x, y):
                result = w.api(f"PyNumber_InPlace{BINARY[name]}", x, y)
            unlock()
            w.give_if(w.is_null(result), result)
            w.drop(result)
            w.give(w.hold(a))
        unlock()

    def release() -> None:
        # Python must not be called while an error is set.
        error = [f.stack_slot(POINTER, 8) for _ in range(3)]
        w.api("PyErr_Fetch", *error, gives=VOID)
        w.drop(w.python(w["release"]))
        w.api("PyErr_Restore", *(f.load(POINTER, it) for it in error), gives=VOID)

    with w.small_operands(a, b) as (x, y):
        is_short = f.compare("sle", w.own("broadcast_size", x, y, gives=I64), _KEEPS_THE_GIL)
        with f.when(is_short):
            update(lambda: None)
        # Otherwise another thread could show the memory to the graph halfway through.
        with f.when(f.binary("xor", is_short, 1)):
            w.give_if(w.is_null(taken := w.python(w["acquire"])), taken)
            w.drop(taken)
            update(release)
    w.give(w.python(w[f"i{name}"], a, b))


def _unary(module: Module, name: str) -> None:
    w = _Writer(module, f"slot_{name}", [POINTER])
    with w.small_operands(w.parameters[0], w["2"]) as (x, _):
        w.give_wrapped(f"PyNumber_{UNARY[name]}", x)
    w.give(w.python(w[name], *w.parameters))


def _power(module: Module) -> None:
    """Only a square is sure to have the same bits in NumPy as in a kernel."""
    w = _Writer(module, "slot_pow", [POINTER] * 3)
    a, b, modulus = w.parameters
    with w.f.when(w.all(w.same(b, "2"), w.same(modulus, "None"))), w.small_operands(a, b) as (x, y):
        w.give_wrapped("PyNumber_Power", x, y, modulus)
    w.give(w.python(w["pow"], a, b, modulus))


def _matmul(module: Module) -> None:
    w = _Writer(module, "slot_matmul", [POINTER, POINTER])
    x, y = (w.own("operand", it) for it in w.parameters)
    with w.f.when(w.all(w.exists(x), w.exists(y))), w.f.when(w.all(w.is_small(x, x), w.is_small(y, y))):
        w.give_wrapped("PyNumber_MatrixMultiply", x, y)
    w.give(w.python(w["matmul"], *w.parameters))


def _compare(module: Module) -> None:
    w = _Writer(module, "slot_compare", [POINTER, POINTER, I32])
    a, b, code = w.parameters
    with w.small_operands(a, b) as (x, y):
        w.give_wrapped("PyObject_RichCompare", x, y, code)
    # CPython keeps its small integers, so this cannot fail.
    result = w.python(w["compare"], a, b, number := w.api("PyLong_FromLong", w.f.cast("sext", code, "i64")))
    w.drop(number)
    w.give(result)


def _call(module: Module) -> None:
    """A function that gives new arrays and writes to none of its first few positional arguments.

    It is bound to a tuple of NumPy's function, the general one, and that count.
    """
    w = _Writer(module, "call", [POINTER, POINTER, I64, POINTER])
    (bound, given, count, names), f = w.parameters, w.f
    numpys, general, most = (w.api("PyTuple_GetItem", bound, _number(at)) for at in range(3))
    named = f.choose(w.exists(names), lambda: [w.api("PyTuple_Size", names, gives=I64)], lambda: [_number(0)])[0]
    total, stack = f.binary("add", count, named), f.stack_slot(f"[{MOST_ARGUMENTS} x ptr]", 8)

    def give_general_if(condition: Value) -> None:
        with f.when(condition):
            w.give(w.api("PyObject_Vectorcall", general, given, count, names))

    too_many = f.compare("sgt", count, w.api("PyLong_AsSsize_t", most, gives=I64))
    give_general_if(w.any(too_many, f.compare("eq", count, 0), f.compare("sgt", total, MOST_ARGUMENTS)))
    small = w.small()
    with f.count(_number(0), total) as loop:
        argument = f.load(POINTER, f.offset(given, "ptr", loop.counter))
        is_option = w.all(f.compare("sgt", loop.counter, 0), w.own("is_basic", argument, gives=I1))
        x = f.select(is_option, argument, w.own("operand", argument))
        give_general_if(w.is_null(x))
        give_general_if(w.all(f.compare("sge", loop.counter, count), w.is_a(x, "numpys")))  # as `out` is
        f.store(x, f.offset(stack, "ptr", loop.counter))
        with f.count(_number(0), f.binary("add", loop.counter, 1)) as earlier:
            other = f.load(POINTER, f.offset(stack, "ptr", earlier.counter))
            give_general_if(f.compare("sge", w.own("broadcast_size", other, x, gives=I64), small))
    for change in (w.hold, w.drop):
        with f.count(_number(0), total) as loop:
            change(f.load(POINTER, f.offset(stack, "ptr", loop.counter)))
        if change == w.hold:
            result = w.api("PyObject_Vectorcall", numpys, stack, count, names)
    w.give(w.own("wrapped", result))


def write_entry(module: Module) -> None:
    module.declarations["@table"] = f"@table = global [{len(TABLE)} x ptr] zeroinitializer"
    for write in (_small, _operand, _broadcast_size, _new_array, _wrapped, _is_basic, _new_view):
        write(module)
    for write in (_getitem, _setitem, _power, _matmul, _compare, _call):
        write(module)
    for name in BINARY:
        _binary(module, name)
        _in_place(module, name)
    for name in UNARY:
        _unary(module, name)
