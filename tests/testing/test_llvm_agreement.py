"""The same LLVM IR, compiled for this processor and as PTX for the simulator, gives the same bits."""

import ctypes
import itertools
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from ptx_harness import edge_values, run, same_bits

from opweave.testing.ptx import parse_module

COUNT = 1024
INTEGERS = {f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)}
FLOATS = {"half": np.dtype(np.float16), "float": np.dtype(np.float32), "double": np.dtype(np.float64)}
DTYPES = {**INTEGERS, **FLOATS}
VECTORS = {"i8": 4, "i16": 2, "half": 2, "float": 2}


def integer_snippets(t, bits, splat):
    """Each computes %r from %a, %b and %c, all of type t."""
    for op in ("add", "sub", "mul", "and", "or", "xor"):
        yield f"%r = {op} {t} %a, %b"
    for op in ("sdiv", "udiv", "srem", "urem"):
        yield f"%e = and {t} %b, {splat(-4)}\n%d = or {t} %e, {splat(2)}\n%r = {op} {t} %a, %d"
        yield f"%r = {op} {t} %a, {splat(7)}"
    for op in ("shl", "lshr", "ashr"):
        yield f"%n = and {t} %b, {splat(bits - 1)}\n%r = {op} {t} %a, %n"
    for op in ("lshr", "ashr"):
        yield f"%s = shl {t} %a, {splat(2)}\n%r = {op} {t} %s, {splat(5)}"
        yield f"%s = {op} {t} %a, {splat(3)}\n%r = and {t} %s, {splat(15)}"
    for op in ("smin", "smax", "umin", "umax", "sadd.sat", "usub.sat"):
        yield f"%r = call {t} @llvm.{op}({t} %a, {t} %b)"
    for op in ("abs", "ctlz", "cttz"):
        yield f"%r = call {t} @llvm.{op}({t} %a, i1 false)"
    for op in ("ctpop", "bitreverse", *["bswap"] * (bits > 8)):
        yield f"%r = call {t} @llvm.{op}({t} %a)"
    for op in ("fshl", "fshr"):
        yield f"%r = call {t} @llvm.{op}({t} %a, {t} %b, {t} %c)"
    yield f"%p = mul {t} %a, %b\n%r = add {t} %p, %c"
    for relation in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"):
        yield f"%p = icmp {relation} {t} %a, %b\n%r = select {flags(t)} %p, {t} %c, {t} {splat(1)}"
    wide = t.replace(f"i{bits}", f"i{2 * bits}")
    for extend in ("sext", "zext"):
        yield (
            f"%x = {extend} {t} %a to {wide}\n%y = {extend} {t} %b to {wide}\n%p = mul {wide} %x, %y\n"
            f"%s = add {wide} %p, %y\n%h = lshr {wide} %s, {splat(bits, f'i{2 * bits}')}\n%r = trunc {wide} %h to {t}"
        )


def float_snippets(t, bits, splat):
    for op in ("fadd", "fsub", "fmul", "fdiv"):
        yield f"%r = {op} {t} %a, %b"
    yield f"%r = fneg {t} %a"
    yield f"%r = fdiv {t} {splat(1.0)}, %a"
    for op in ("fabs", "sqrt", "floor", "ceil", "trunc", "roundeven"):
        yield f"%r = call {t} @llvm.{op}({t} %a)"
    for op in ("copysign", "minimum", "maximum"):
        yield f"%r = call {t} @llvm.{op}({t} %a, {t} %b)"
    if bits > 16:
        yield f"%r = call {t} @llvm.fma({t} %a, {t} %b, {t} %c)"
        yield f"%p = fmul {t} %a, %b\n%n = fneg {t} %p\n%r = call {t} @llvm.fma({t} %a, {t} %b, {t} %n)"
    for relation in ("ord", "uno", *map("".join, itertools.product("ou", ("eq", "ne", "lt", "le", "gt", "ge")))):
        yield f"%p = fcmp {relation} {t} %a, %b\n%r = select {flags(t)} %p, {t} %c, {t} {splat(1.0)}"


def flags(t):
    return f"{t[:5]}i1>" if t[0] == "<" else "i1"


def conversion_snippets(source, result):
    narrows = DTYPES[result].itemsize < DTYPES[source].itemsize
    if source in FLOATS and result in INTEGERS:
        return [f"%r = call {result} @llvm.{op}.sat({source} %a)" for op in ("fptosi", "fptoui")]
    if source in FLOATS:
        ops = ["fptrunc" if narrows else "fpext"]
    else:
        ops = ["sitofp", "uitofp"] if result in FLOATS else ["trunc"] if narrows else ["sext", "zext"]
    return [f"%r = {op} {source} %a to {result}" for op in ops]


def element_function(snippets, source, result):
    """Row n of the output holds what snippet n computes."""
    lines = ["define void @element(ptr %in, ptr %out, i32 %i) {"]
    for row, name in enumerate("abc"):
        lines += [f"%{name}.at = getelementptr [{COUNT} x {source}], ptr %in, i32 {row}, i32 %i"]
        lines += [f"%{name}.in = load {source}, ptr %{name}.at"]
    for row, snippet in enumerate(snippets):
        lines += [re.sub(r"%(\w)", lambda m, row=row: f"%{m[1]}.{'in' if m[1] in 'abc' else row}", snippet)]
        lines += [f"%at.{row} = getelementptr [{COUNT} x {result}], ptr %out, i32 {row}, i32 %i"]
        lines += [f"store {result} %r.{row}, ptr %at.{row}"]
    return "\n".join([*lines, "ret void }"])


def on_simulator(function, inputs, outputs, target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(target, "+ptx80")
    module = llvm.parse_assembly(f"""{function}
        define ptx_kernel void @kernel(ptr %in, ptr %out) {{
            %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
            call void @element(ptr %in, ptr %out, i32 %i)
            ret void }}""")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    run(parse_module(machine.emit_assembly(module)).kernels["kernel"], inputs, outputs, block=COUNT)


def on_processor(function, inputs, outputs):
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=0
    )
    with llvm.create_mcjit_compiler(llvm.parse_assembly(function), machine) as engine:
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
        element, pointers = signature(engine.get_function_address("element")), (inputs.ctypes.data, outputs.ctypes.data)
        for index in range(COUNT):
            element(*pointers, index)


def check(snippets, source, result, width=1, target="sm_80"):
    function = element_function(snippets, *(t if width == 1 else f"<{width} x {t}>" for t in (source, result)))
    inputs = edge_values(DTYPES[source], 3, COUNT * width)
    simulated, expected = np.zeros((2, len(snippets), COUNT * width), DTYPES[result])
    on_simulator(function, inputs, simulated, target)
    on_processor(function, inputs, expected)
    assert [snippet for snippet, a, b in zip(snippets, simulated, expected) if not same_bits(a, b)] == []


@pytest.mark.parametrize(
    ("element", "width", "target"),
    [(element, 1, "sm_80") for element in DTYPES] + [(*vector, "sm_90") for vector in VECTORS.items()],
)
def test_arithmetic(element, width, target):
    def splat(value, type=element):
        return value if width == 1 else f"splat ({type} {value})"

    t = element if width == 1 else f"<{width} x {element}>"
    snippets = (integer_snippets if element in INTEGERS else float_snippets)(t, 8 * DTYPES[element].itemsize, splat)
    check(list(snippets), element, element, width, target)


# The processor has no instruction from double to half.
@pytest.mark.parametrize(("source", "result"), sorted(set(itertools.permutations(DTYPES, 2)) - {("double", "half")}))
def test_conversions(source, result):
    check(conversion_snippets(source, result), source, result)


def test_a_switch_in_a_loop_that_threads_leave_at_different_times():
    cases = range(12)
    function = f"""define void @element(ptr %in, ptr %out, i32 %i) {{
        entry:
            %at = getelementptr i32, ptr %in, i32 %i
            %first = load i32, ptr %at
            br label %loop
        loop:
            %rest = phi i32 [%first, %entry], [%next, %latch]
            %total = phi i32 [1, %entry], [%sum, %latch]
            %digit = and i32 %rest, 15
            switch i32 %digit, label %latch [{" ".join(f"i32 {n}, label %case{n}" for n in cases)}]
        {" ".join(f"case{n}: %term{n} = mul i32 %total, {2 * n + 3} br label %latch" for n in cases)}
        latch:
            %sum = phi i32 [%rest, %loop], {", ".join(f"[%term{n}, %case{n}]" for n in cases)}
            %next = lshr i32 %rest, 4
            %done = icmp eq i32 %next, 0
            br i1 %done, label %end, label %loop
        end:
            %to = getelementptr i32, ptr %out, i32 %i
            store i32 %sum, ptr %to
            ret void }}"""
    inputs, (simulated, expected) = edge_values(np.dtype(np.int32), 1, COUNT), np.zeros((2, COUNT), np.int32)
    on_simulator(function, inputs, simulated, "sm_80")
    on_processor(function, inputs, expected)
    assert same_bits(simulated, expected)
