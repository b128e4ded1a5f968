"""What the slots and the functions share: looking at operands, and making arrays of ours."""

from __future__ import annotations

from opweave.backends.llvm.builder import I1, I64, POINTER, VOID, Module, Value, constant
from opweave.numpy._native.writer import NULL, SMALL_FACTOR, Writer, number


def _small(module: Module) -> None:
    """As `_recording.small`."""
    w = Writer(module, "small", [], I64)
    limit = w.api("PyLong_AsSsize_t", w.get(w.current("active"), "small"), gives=I64)
    w.give(w.f.binary("mul", limit, SMALL_FACTOR))


def _operand(module: Module) -> None:
    """What NumPy is to be given for an array or a number, or null."""
    w = Writer(module, "operand", [POINTER])
    [x] = w.parameters
    with w.f.when(w.is_a(x, "ours")):
        w.give(w.f.select(w.can(x, "can_read"), w.get(x, "array"), NULL))
    w.give_if(w.is_a(x, "float", "int", "numpys", "bool", "complex"), x)
    w.give(w.f.select(w.derives_from(x, "generic"), x, NULL))


def _broadcast_size(module: Module) -> None:
    """Of two operands. If they do not broadcast, it is some number, and NumPy will say so."""
    w = Writer(module, "broadcast_size", [POINTER, POINTER], I64)
    f = w.f

    def extent(x: Value, axis: Value) -> Value:
        read = lambda: [f.load(I64, f.offset(w.get(x, "shape"), "i64", axis))]  # noqa: E731
        return f.choose(f.compare("sge", axis, 0), read, lambda: [number(1)])[0]

    ranks = list(map(w.rank, w.parameters))
    with f.count(number(0), f.intrinsic("smax", *ranks), carried=[number(1)]) as loop:
        from_the_end = f.binary("add", loop.counter, 1)
        extents = [extent(x, f.binary("sub", own, from_the_end)) for x, own in zip(w.parameters, ranks)]
        # Held below 2**31 each, the product cannot overflow.
        factors = (f.intrinsic("smin", it, number(1 << 30)) for it in (loop.carried[0], f.intrinsic("smax", *extents)))
        loop.carried = [f.binary("mul", *factors)]
    w.give(loop.results[0])


def _new_array(module: Module) -> None:
    """A new array of ours, which takes over the reference to NumPy's."""
    w = Writer(module, "new_array", [POINTER] * 3)
    array, lease, source = w.parameters
    new = w.api("PyType_GenericAlloc", w["ours"], number(0))
    with w.f.when(w.is_null(new)):
        w.drop(array)
        w.give(new)
    w.f.store(array, w.place(new, "array"))
    w.put(new, "lease", lease)
    w.put(new, "source", source)
    w.give(new)


def _wrapped(module: Module) -> None:
    """What the user gets for a new object from NumPy, or for an error."""
    w = Writer(module, "wrapped", [POINTER])
    [result] = w.parameters
    w.give_if(w.is_null(result), result)
    with w.f.when(w.is_a(result, "numpys")):
        w.give(w.own("new_array", result, w["UNSHARED"], w["None"]))
    w.give(result)


def _is_basic(module: Module) -> None:
    """Whether an index is made of integers, slices, None and an ellipsis."""
    w = Writer(module, "is_basic", [POINTER], I1)
    [key], f = w.parameters, w.f
    w.give_if(w.is_a(key, "int", "slice"), constant(I1, 1))
    with f.when(w.is_a(key, "tuple")):
        with f.count(number(0), w.api("PyTuple_Size", key, gives=I64)) as loop:
            entry = w.api("PyTuple_GetItem", key, loop.counter)
            w.give_if(w.is_a(entry, "tuple"), constant(I1, 0))
            w.give_if(w.negation(w.own("is_basic", entry, gives=I1)), constant(I1, 0))
        w.give(constant(I1, 1))
    w.give(w.any(w.same(key, "None", "Ellipsis"), w.derives_from(key, "integer")))


def _lease_to(module: Module) -> None:
    """As `_array.leased`. Without memory it does nothing, and Python goes on to raise the error."""
    w = Writer(module, "lease_to", [POINTER], VOID)
    [x], f = w.parameters, w.f
    lease = w.api("PyType_GenericAlloc", w.get(w["UNSHARED"], "type"), number(0))
    with f.when(w.is_null(lease)):
        w.api("PyErr_Clear", gives=VOID)
    with f.when(w.exists(lease)):
        w.put(lease, "memory", w.get(x, "array"))
        for field, value in {"can_read": "True", "can_write": "True", "node": "None", "loan": "None"}.items():
            w.put(lease, field, w[value])
        # The garbage collector may have let another thread be quicker.
        is_first = w.same(old := w.get(x, "lease"), "UNSHARED")
        f.store(f.select(is_first, lease, old), w.place(x, "lease"))
        w.drop(f.select(is_first, old, lease))


def _new_view(module: Module) -> None:
    """As `ndarray._view`. It takes over the reference to `part`."""
    w = Writer(module, "new_view", [POINTER] * 3)
    (x, part, of), f = w.parameters, w.f
    with f.when(w.same(w.get(x, "lease"), "UNSHARED")):
        w.own("lease_to", x, gives=VOID)
    lease, source = w.get(x, "lease"), w.get(x, "source")
    with f.when(w.any(w.same(lease, "UNSHARED"), f.compare("ne", w.get(x, "array"), of))):
        view = w.python(w["view"], x, part, of)
        w.drop(part)
        w.give(view)
    with w.holding(lease, source := f.select(w.is_a(source, "ours"), source, x)):
        view = w.own("new_array", part, lease, source)
    w.give(view)


def write(module: Module) -> None:
    for part in (_small, _operand, _broadcast_size, _new_array, _wrapped, _is_basic, _lease_to, _new_view):
        part(module)
