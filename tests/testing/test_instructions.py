"""Forms that neither compiler's samples reach, with values worked out from the PTX ISA."""

import numpy as np
import pytest
from ptx_harness import kernel_of, run

PAIRS = "mov.b32 %r1, 0x40003C00; mov.b32 %r2, 0x3C004000;"  # (1, 2) and (2, 1) in f16, the low half first


def words_after(code, threads=1, declarations=""):
    """What each thread leaves in %r0."""
    words = np.zeros(threads, np.uint32)
    kernel = kernel_of(f"{code} mad.wide.u32 %d7, %t, 4, %base; st.global.b32 [%d7], %r0;", declarations)
    run(kernel, words, block=threads)
    return words.tolist()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("shl.b32 %r0, 1, 32;", 0),
        ("shr.s32 %r0, -8, 200;", 0xFFFFFFFF),
        ("shr.u16 %h0, 8, 65537; cvt.u32.u16 %r0, %h0;", 0),
        ("shf.l.clamp.b32 %r0, 5, 6, 40;", 5),
        ("bfe.s32 %r0, 0x80000000, 28, 8;", 0xFFFFFFF8),
        ("bfe.s32 %r0, -1, 4, 0;", 0),
        ("bfe.u32 %r0, 0xF0000000, 28, 8;", 0xF),
        ("bfi.b32 %r0, 0xABC, 0x11111111, 24, 12;", 0xBC111111),
        ("bfind.s32 %r0, -16;", 3),
        ("bfind.shiftamt.u32 %r0, 0;", 0xFFFFFFFF),
        ("bmsk.wrap.b32 %r0, 33, 2;", 6),
        ("szext.clamp.s32 %r0, 0x1F0, 8;", 0xFFFFFFF0),
        ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x8174;", 0xFF117744),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;", 0x1A),
        ("add.sat.s32 %r0, 0x7FFFFFFF, 1;", 0x7FFFFFFF),
        ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r2, -1, 0; addc.u32 %r0, 4, 0;", 5),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 4, 0;", 3),
        ("sad.s32 %r0, -3, 4, 10;", 17),
        ("dp4a.s32.u32 %r0, 0x02FF, 0xFF03, 1;", 508),
        ("cvt.sat.u8.s32 %r0, 300;", 255),
        ("cvt.s8.s32 %r0, 0x180;", 0xFFFFFF80),
        ("cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3F802000),
        ("cvt.rn.bf16x2.f32 %r0, 1.0, -2.0;", 0x3F80C000),
        ("cvt.rn.relu.f16x2.f32 %r0, 1.0, -2.0;", 0x3C000000),
        ("cvt.rn.satfinite.f16x2.f32 %r0, 1e9, 0fFF800000;", 0x7BFFFBFF),
        ("add.f32 %r0, 0f7F800000, 0fFF800000;", 0x7FFFFFFF),
        ("add.sat.f32 %r0, 0fFFC00000, 1.0;", 0),
        ("mul.ftz.f32 %r0, 0f80000001, 1e20;", 0x80000000),
        ("min.f32 %r0, 0f7FC00000, 2.0;", 0x40000000),
        ("max.NaN.f32 %r0, 2.0, 0f7FC00000;", 0x7FFFFFFF),
        ("div.approx.f32 %r0, 0f7F000000, 0f7F000000;", 0),
        ("ex2.approx.ftz.f32 %r0, -130.0;", 0),
        ("testp.subnormal.f32 %p0, 0f00000001; selp.b32 %r0, 1, 2, %p0;", 1),
        ("setp.eq.s32 %p2, 0, 1; setp.lt.and.s32 %p0|%p1, 2, 1, !%p2; selp.b32 %r0, 1, 2, %p1;", 1),
        ("slct.u32.s32 %r0, 1, 2, -1;", 2),
        ("set.lt.f32.s32 %r0, -1, 0;", 0x3F800000),
        (f"{PAIRS} set.lt.u32.f16x2 %r0, %r1, %r2;", 0x0000FFFF),
        (f"{PAIRS} fma.rn.bf16x2 %r0, %r1, %r1, %r2;", 0x40804000),
        ("mov.b64 %d0, {1, 2}; mov.b64 {_, %r0}, %d0;", 2),
        ("mov.u32 %r0, 010; { .reg .b32 %r0; mov.u32 %r0, 2; }", 8),
    ],
)
def test_value(code, expected):
    assert words_after(code) == [expected]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("shfl.sync.idx.b32 %r0, %t, 2, 0x181F, -1;", lambda t: t // 8 * 8 + 2),
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", lambda t: t ^ 5),
        (
            "shfl.sync.down.b32 %r1|%p0, %t, 3, 31, -1; selp.b32 %r0, %r1, 99, %p0;",
            lambda t: t + 3 if t % 32 < 29 else 99,
        ),
        ("setp.lt.u32 %p0, %t, 40; vote.sync.all.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;", lambda t: t < 32),
        ("redux.sync.add.u32 %r0, %t, -1;", lambda t: sum(range(t // 32 * 32, t // 32 * 32 + 32))),
        ("and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;", lambda t: 0x55555555 << t % 2),
        ("mov.u32 %r0, %lanemask_lt;", lambda t: 2 ** (t % 32) - 1),
        ("mov.u32 %r0, 0; setp.lt.u32 %p0, %t, 4; @%p0 activemask.b32 %r0;", lambda t: 15 * (t < 4)),
        ("setp.eq.u32 %p0, %t, 63; bar.red.or.pred %p1, 0, %p0; selp.b32 %r0, 1, 0, %p1;", lambda t: 1),
    ],
)
def test_value_across_threads(code, expected):
    assert words_after(code, 64) == [expected(t) for t in range(64)]


@pytest.mark.parametrize(
    ("atomic", "expected"),
    [("add.u32 %r1, [cell], %t", 2023), ("max.s32 %r1, [cell], %t", 63), ("inc.u32 %r1, [cell], 9", 1)],
)
def test_atomics_on_a_table_of_the_module(atomic, expected):
    code = f"atom.global.{atomic}; bar.sync 0; ld.global.u32 %r0, [cell];"
    assert words_after(code, 64, ".global .u32 cell = 7;") == [expected] * 64


def test_each_atomic_sees_another_value_and_not_in_the_order_of_threads():
    tickets = words_after("atom.add.u32 %r0, [cell], 1;", 64, ".global .u32 cell;")
    assert sorted(tickets) == list(range(64)) != tickets


def test_a_contended_loop_of_compare_and_swap():
    code = """mov.u32 %r1, 0;
        retry: mov.u32 %r0, %r1; add.u32 %r2, %r0, 1; atom.global.cas.b32 %r1, [cell], %r0, %r2;
        setp.ne.u32 %p0, %r1, %r0; @%p0 bra retry;"""
    assert sorted(words_after(code, 64, ".global .u32 cell;")) == list(range(64))


def test_a_float_atomic_flushes_subnormals_in_global_memory_alone():
    code = "st.{0}.b32 [cell], 0; red.{0}.add.f32 [cell], 0f00000001; ld.{0}.b32 %r0, [cell];"
    results = [words_after(code.format(space), 1, f".{space} .f32 cell;") for space in ("global", "shared")]
    assert results == [[0], [1]]


def test_a_short_cp_async_fills_with_zeros():
    code = """cp.async.ca.shared.global [cell], [table], 4, 3; cp.async.wait_all; ld.shared.b32 %r0, [cell];"""
    assert words_after(code, 1, ".shared .b32 cell; .global .align 4 .b8 table[3] = {1, 2, 3};") == [0x030201]


def test_stmatrix_stores_two_elements_of_a_row_from_each_lane():
    code = """mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 16, %r1; stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r2], {%t};
        bar.sync 0; mad.lo.u32 %r2, %t, 4, %r1; ld.shared.b32 %r0, [%r2];"""
    assert words_after(code, 32, ".shared .align 16 .b8 tile[128];") == list(range(32))
