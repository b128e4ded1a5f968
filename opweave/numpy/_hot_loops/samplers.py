"""How NumPy and Python make numbers of a generator's raw words. Like `linear_systems`, these are traced, not called.

`used[0]` counts the words taken from `words[1:]`. PCG64 gives 32 bits at a time too, and saves the other half of its
word for the next such draw: `words[0] + spare[0]` is that half plus 1, or 0 if there is none.
"""

from __future__ import annotations

from typing import Any

# These take counts up to here, so that no product leaves 62 bits.
LARGEST_COUNT = 1 << 28


def _next(words: Any, used: Any) -> Any:
    used[0] += 1
    return words[used[0]]


def twister_random(words: Any, used: Any, spare: Any) -> float:
    high = float(_next(words, used) >> 5)
    return (high * 2.0**26 + float(_next(words, used) >> 6)) * 2.0**-53


def pcg_random(words: Any, used: Any, spare: Any) -> float:
    return float(_next(words, used) >> 11) * 2.0**-53


def _ones_up_to(x: int) -> int:
    for shift in (1, 2, 4, 8, 16):
        x |= x >> shift
    return x


def legacy_below(words: Any, used: Any, spare: Any, count: int) -> int:
    """Takes the low bits until they are in range."""
    mask, x = _ones_up_to(count - 1), count if count > 1 else 0
    while x >= count:
        x = int(_next(words, used)) & mask
    return x


def python_below(words: Any, used: Any, spare: Any, count: int) -> int:
    """Takes the high bits until they are in range."""
    scale, x = _ones_up_to(count) + 1, count
    while x >= count:
        x = int(_next(words, used)) * scale >> 32
    return x


def pcg_below(words: Any, used: Any, spare: Any, count: int) -> int:
    """Lemire's multiplication, which rejects the few products that would bias it."""
    product, is_wanted = 0, count > 1
    while is_wanted:
        half, saved = int(words[0]) + int(spare[0]) - 1, 0
        if half < 0:
            word = _next(words, used)
            half, saved = int(word & 0xFFFFFFFF), int(word >> 32) + 1
        spare[0] = saved - int(words[0])
        product = half * count
        is_wanted = product & 0xFFFFFFFF < ((1 << 32) - count) % count
    return product >> 32
