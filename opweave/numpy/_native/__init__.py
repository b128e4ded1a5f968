"""The native way into `ndarray`, through CPython's own interface.

NumPy reads an element in 60 ns, and a Python method that only forwards to it takes three times that. Each slot and
function here checks that its operands' leases hold and that the work is small, calls NumPy, and wraps what it gives.
In every other case it calls a Python function that can do everything.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from types import ModuleType
from typing import Any

from opweave.backends.cpu import device
from opweave.backends.cpu.target import target_named
from opweave.backends.cpu.ufuncs import numpy_function
from opweave.backends.llvm import machine
from opweave.numpy._native import arrays, functions, loops, shortcuts, slots
from opweave.numpy._native.writer import ANY_SIZE, EXPORTS, FUNCTIONS, NUMPY_FUNCTIONS, SLOTS, TABLE
from opweave.runtime.plan.programs import cached_code

# The numbers of the slots in CPython's typeslots.h.
_SLOTS = {"buffer": 1, "setitem": 3, "getitem": 5, "abs": 6, "add": 7, "and": 8, "floordiv": 12, "iadd": 14, "iand": 15}
_SLOTS |= {"ifloordiv": 16, "ilshift": 17, "imul": 18, "ior": 19, "imod": 21, "irshift": 22, "isub": 23}
_SLOTS |= {"itruediv": 24, "ixor": 25, "invert": 27, "lshift": 28, "mul": 29, "neg": 30, "or": 31, "pow": 33, "mod": 34}
_SLOTS |= {"rshift": 35, "sub": 36, "truediv": 37, "xor": 38, "assign_item": 39, "item": 44, "compare": 67}
_SLOTS |= {"matmul": 75}
_CAN_BE_A_BASE, _FAST_CALL_WITH_KEYWORDS = 1 << 10, 0x82
_WORD = ctypes.sizeof(ctypes.c_void_p)


class _Slot(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("function", ctypes.c_void_p))


class _Specification(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("sizes", ctypes.c_int * 2),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.POINTER(_Slot)),
    )


class _Method(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def _object_code() -> bytes:
    module = _host.new_module()
    module.declarations["@table"] = f"@table = global [{len(TABLE)} x ptr] zeroinitializer"
    for part in (arrays, functions, loops, shortcuts, slots):
        part.write(module)
    return _host.generate(str(module))


def _python_api(name: str, *arguments: Any) -> Any:
    device.keep_forever(arguments)  # CPython copies few of them.
    given = [ctypes.byref(it) if isinstance(it, ctypes.Structure) else it for it in arguments]
    return ctypes.PYFUNCTYPE(ctypes.py_object)((name, ctypes.pythonapi))(*given)


_host = target_named("host")
_library = device.link(cached_code(f"numpy entry {_host} LLVM {machine.VERSION}", _object_code), EXPORTS)
device.keep_forever(_library)
_table = (ctypes.c_size_t * len(TABLE)).from_address(_library["table"])
for _name in FUNCTIONS:
    _table[TABLE.index(_name)] = ctypes.cast(getattr(ctypes.pythonapi, _name), ctypes.c_void_p).value or 0
for _capsule, _places in NUMPY_FUNCTIONS.items():
    for _name, _place in _places.items():
        _table[TABLE.index(_name)] = numpy_function(_capsule, _place)

_slots = (_Slot * (len(SLOTS) + 1))(*[_Slot(_SLOTS[name], _library[f"slot_{name}"]) for name in SLOTS])
# No instance of it may be used before `supply` and `locate` have filled the table.
Operators: Any = _python_api(
    "PyType_FromSpec", _Specification(b"opweave.numpy.Operators", (0, 0), _CAN_BE_A_BASE, _slots)
)


def supply(objects: dict[str, Any]) -> None:
    device.keep_forever(objects)
    for name, value in objects.items():
        _table[TABLE.index(name)] = id(value)


def locate(probe: Any, names: dict[str, str]) -> None:
    """Find out where the instances of a class keep these slots, by filling those of a new one and looking."""
    words = (ctypes.c_size_t * (type(probe).__basicsize__ // _WORD)).from_address(id(probe))
    for field, slot in names.items():
        setattr(probe, slot, marker := object())
        _table[TABLE.index(field)] = _WORD * list(words).index(id(marker))


# An object's header ends with its type. NumPy's array goes on with these.
for _words, _name in enumerate(("type", "data", "ndim", "shape", "strides", "base", "dtype", "flags"), -1):
    _table[TABLE.index(_name)] = object.__basicsize__ + _WORD * _words


class _Closure(ModuleType):
    """What a built-in function is bound to. Only if that is a module does it print and pickle as a plain function."""

    __slots__ = ("values",)
    values: Any


locate(_Closure(""), {"closure": "values"})


def _builtin(code: str, like: Any, values: Any) -> Any:
    doc = like.__doc__ or ""
    if signature := getattr(like, "__text_signature__", None):
        doc = f"{like.__name__}{signature}\n--\n\n{doc}"
    definition = _Method(like.__name__.encode(), _library[code], _FAST_CALL_WITH_KEYWORDS, doc.encode())
    (bound := _Closure(like.__module__)).values = values
    return _python_api("PyCFunction_NewEx", definition, ctypes.py_object(bound), ctypes.py_object(like.__module__))


def function(
    numpys: Callable[..., Any],
    general: Callable[..., Any],
    only_read: int,
    limit: int = ANY_SIZE,
    shortcut: tuple[str, Any] = ("call", None),
) -> Any:
    """`general`, which is just `numpys` while its arrays are stored and broadcast to fewer elements than `limit`.

    It may write to any argument but its first `only_read` positional ones. `shortcut` is the entry of `shortcuts` to
    try first, and its table of loops.
    """
    return _builtin(shortcut[0], general, (numpys, general, only_read, limit, shortcut[1]))


def array_ufunc(general: Callable[..., Any], known: dict[Any, Any]) -> Any:
    """`general`, which for a call of a ufunc that is `known` is the function that it has there."""
    supply({"array_ufunc": general, "ufuncs": known, "__call__": "__call__"})
    return _builtin("on_ufunc", general, None)


def method(builtin: Callable[..., Any]) -> Any:
    """A built-in function does not bind to an instance by itself."""
    return _python_api("PyInstanceMethod_New", ctypes.py_object(builtin))
