"""Each mistake that the simulator reports, planted beside the correct code that it must let pass."""

import numpy as np
import pytest
from ptx_harness import kernel_of, run

from opweave.testing.ptx import Memory, SimulationError, launch, parse_module

DECLARATIONS = """.shared .align 16 .b8 tile[256];
    .extern .shared .align 16 .b8 dynamic[]; .const .b32 table[2] = {1, 2};"""
# %r1 points at the thread's own word of the tile, %r2 at its neighbour's, and %r3 at one of the other warp.
SETUP = """.local .align 8 .b8 depot[8]; mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0;
    xor.b32 %r2, %t, 1; mad.lo.u32 %r2, %r2, 4, %r0; xor.b32 %r3, %t, 32; mad.lo.u32 %r3, %r3, 4, %r0;
    mad.wide.u32 %d0, %t, 4, %base; setp.lt.u32 %p0, %t, 16; setp.lt.u32 %p1, %t, 32;"""
FILL = "st.shared.b32 [%r1], %t;"
COPY = "cp.async.ca.shared.global [%r1], [%d0], 4;"


def run_planted(code):
    run(kernel_of(SETUP + code, DECLARATIONS), np.zeros(64, np.int32), grid=3, block=64, shared=8)


# The first of the two choices in <...|...> is right, and the second is the mistake.
@pytest.mark.parametrize(
    ("code", "report"),
    [
        ("ld.global.b32 %r4, [%d0+<0|4>];", r"out-of-bounds global.*offset 256 of 256 bytes"),
        ("st.global.b32 [%d0+<0|-4>], 1;", r"out-of-bounds global.*offset -4"),
        ("st.global.b32 [<%d0|%d5>], 1;", "out-of-bounds global.*no live allocation"),
        ("st.shared.b32 [%r1+<0|4>], 1;", "out-of-bounds shared.*offset 256 of tile"),
        ("st.shared.b32 [dynamic+<4|8>], 1;", "out-of-bounds shared.*of dynamic"),
        ("st.local.b32 [depot+<4|8>], 1;", "out-of-bounds local"),
        ("ld.const.b32 %r4, [table+<4|8>];", "out-of-bounds const"),
        ("ld.param.b32 %r4, [pointer+<4|8>];", "out-of-bounds param"),
        ("cvta.shared.u64 %d1, tile; st<|.global>.b32 [%d1], 1;", "out-of-bounds global"),
        ("cvta.const.u64 %d1, table; <ld.b32 %r4, [%d1]|st.b32 [%d1], 1>;", "read-only const"),
        ("ld<.const|>.b32 %r4, [table];", "is in the const state space"),
        ("ld.global.v4.b32 {%r4, %r5, %r6, %r7}, [%base+<16|8>];", "misaligned global access of 16"),
        ("st.shared.b32 [tile+<4|2>], 1;", "misaligned shared"),
        ("st.local.b16 [depot+<2|1>], 1;", "misaligned local"),
        ("cp.async.ca.shared.global [%r1], [%base+<4|2>], 4;", "misaligned global"),
        (f"<|@%p0> {FILL} ld.shared.b32 %r4, [%r1];", r"(?s)uninitialised shared.*thread \(16, 0, 0\)"),
        ("st.local.<b32|b16> [depot], 1; ld.local.b32 %r4, [depot];", "uninitialised local"),
        (f"<{FILL}|> red.shared.add.u32 [%r1], 1;", "uninitialised shared"),
        (f"{FILL} <bar.sync 0;|> ld.shared.b32 %r4, [%r2];", "race with another thread's write"),
        (f"{FILL} <bar.sync 0;|> ld.shared.b8 %r4, [%r2+3];", "race with another thread's write"),
        (f"{FILL} bar.sync 0; ld.shared.b32 %r4, [%r3]; <bar.sync 0;|> {FILL}", "race with another thread's read"),
        (f"{FILL} <bar.sync 0;|> st.shared.b32 [%r2], 1;", "race with another thread's write"),
        ("st.shared.b32 [tile], <1|%t>;", "race between writes"),
        (f"{FILL} bar.warp.sync -1; ld.shared.b32 %r4, [<%r2|%r3>];", "race with another thread's write"),
        (f"{FILL} <bar.warp.sync -1|shfl.sync.idx.b32 %r4, 0, 0, 31, -1>; ld.shared.b32 %r4, [%r2];", "race"),
        (f"{FILL} bar.sync 0; red.shared.add.u32 [tile], 1; <bar.sync 0;|> ld.shared.b32 %r4, [tile];", "atomic"),
        (f"{COPY} <cp.async.commit_group;|> cp.async.wait_group 0; ld.shared.b32 %r4, [%r1];", "not been waited for"),
        (f"{COPY} bar.sync 0; cp.async.wait_all; ld.shared.b32 %r4, [<%r1|%r2>];", "another thread's write"),
        ("<|@%p0> bar.sync 0;", "divergent barrier"),
        ("@<%p1|%p0> ret; bar.sync 0;", "divergent barrier"),
        ("@%p1 bra other; <|bar.sync 0; ret;> other: bar.sync 0;", "divergent barrier"),
        ("@%p0 shfl.sync.bfly.b32 %r4, %t, <8|16>, 31, 0xFFFF;", "divergent shuffle"),
        ("@%p0 shfl.sync.bfly.b32 %r4, %t, 1, 31, <0xFFFF|-1>; bar.sync 0;", "divergent warp instruction"),
        ("vote.sync.any.pred %p2, %p0, <-1|0xFFFF>;", "not in its member mask"),
        (f"{FILL} bar.sync 0; @<%p1|%p0> ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r4}}, [tile];", "divergent warp"),
        ("<ret;|> trap;", "trapped"),
        ("ret; <add|frobnicate>.s32 %r4, %t, 1;", "unknown instruction"),
        ("add<|.wide>.s32 %r4, %t, 1;", "unknown modifier .wide"),
        ("add.<s32|b32> %r4, %t, 1;", "does not take this type"),
        ("fma<.rn|>.f32 %r4, %t, %t, %t;", "missing modifier"),
        ("cvt<|.rn>.f64.f32 %d1, %t;", "unknown modifier .rn"),
        ("add.s32 %r4, %t<, 1|>;", "expected 3 operands"),
        ("add.s32 %r4, %t, <%r1|%d0>;", "has 64 bits"),
        ("add.s32 %r4, %t, <%r7|%r8>;", "%r8 is neither"),
        ("bra <end|nowhere>; end:", "unknown label"),
        ("<|.frobnicate 1;>", "unknown directive"),
    ],
)
def test_planted_mistake(code, report):
    before, choices, after = code.replace(">", "<").split("<")
    right, wrong = choices.split("|")
    run_planted(before + right + after)
    with pytest.raises(SimulationError, match=report):
        run_planted(before + wrong + after)


def test_one_instruction_may_reach_several_state_spaces():
    code = f"""{FILL} cvt.u64.u32 %d1, %r1; cvta.shared.u64 %d1, %d1; selp.b64 %d1, %d1, %d0, %p0;
        ld.b32 %r4, [%d1]; add.u32 %r4, %r4, 1; st.b32 [%d1], %r4; ld.shared.b32 %r5, [%r1];
        ld.global.b32 %r6, [%d0]; add.u32 %r6, %r6, %r5; st.global.b32 [%d0], %r6;"""
    words = np.full(64, 100, np.int32)
    run(kernel_of(SETUP + code, DECLARATIONS), words, block=64)
    assert words.tolist() == list(range(101, 165))


def test_a_report_names_the_instruction_and_the_thread():
    with pytest.raises(SimulationError) as error:
        run_planted("mov.u32 %r4, %ctaid.x; mad.wide.u32 %d1, %r4, 2, %base; ld.global.b32 %r4, [%d1];")
    assert "in test, line 12, `ld.global.b32 %r4, [%d1]`, thread (0, 0, 0) of block (1, 0, 0)" in str(error.value)


@pytest.mark.parametrize("text", ["", "hello", ".version 8.0\n.target sm_80\n.address_size 64\n.entry f() {"])
def test_text_that_is_no_module_is_refused(text):
    with pytest.raises(SimulationError):
        parse_module(text)


@pytest.mark.parametrize(
    "arguments",
    [{"grid": 0}, {"grid": (1, 65536)}, {"block": (64, 32)}, {"block": (1, 1, 65)}, {"shared": 228 * 1024}],
)
def test_a_launch_beyond_the_limits_is_refused(arguments):
    with pytest.raises(SimulationError, match="cannot launch"):
        run(kernel_of(""), np.zeros(1), **arguments)


def test_parameters_must_have_the_declared_sizes():
    with pytest.raises(SimulationError, match=r"\[8\] bytes, not \[4\]"):
        run(kernel_of(""), np.int32(0))


def test_global_memory_remembers_what_was_written():
    memory, kernel = Memory(), kernel_of("ld.global.b32 %r0, [%base];")
    first, second = memory.allocate(4), memory.allocate(4)

    def read_second():
        launch(kernel, (1, 1, 1), (1, 1, 1), 0, [np.uint64(second).tobytes()], memory)

    memory.fill(first, 7, 3)
    memory.copy(second, first, 4)
    with pytest.raises(SimulationError, match="uninitialised global"):
        read_second()
    memory.write(second + 3, b"\x01")
    read_second()
    assert memory.read(second, 4) == b"\x07\x07\x07\x01"
    memory.forget(second, 1)
    with pytest.raises(SimulationError, match="uninitialised global"):
        memory.read(second, 4)
    with pytest.raises(SimulationError, match="out-of-bounds"):
        memory.write(second + 1, bytes(4))
    memory.free(second)
    with pytest.raises(SimulationError, match="no live allocation"):
        read_second()
    with pytest.raises(SimulationError, match="no live allocation"):
        memory.free(second)
