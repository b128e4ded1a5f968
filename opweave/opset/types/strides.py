"""Strides, in elements, by PyTorch's rules."""

from collections.abc import Sequence

Ints = tuple[int, ...]


def contiguous(shape: Sequence[int]) -> Ints:
    return dense(shape, range(len(shape)))


def dense(shape: Sequence[int], order: Sequence[int]) -> Ints:
    """Strides without gaps, where `order` lists the axes from outermost to innermost."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def is_contiguous(shape: Ints, strides: Ints) -> bool:
    return 0 in shape or all(
        extent == 1 or stride == expected for extent, stride, expected in zip(shape, strides, contiguous(shape))
    )


def memory_order(strides: Ints) -> Ints:
    """The axes of a dense tensor, from outermost to innermost."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def broadcast(shape: Ints, strides: Ints, target: Ints) -> Ints:
    added = len(target) - len(shape)
    return (0,) * added + tuple(
        stride if extent == wanted else 0 for extent, stride, wanted in zip(shape, strides, target[added:])
    )


def like_operands(shape: Ints, operands: Sequence[Ints]) -> Ints:
    """Dense strides that order the axes as the operands' broadcast strides do. The first with an opinion wins."""

    def belongs_inside(axis: int, other: int) -> bool | None:
        for strides in operands:
            mine, theirs = abs(strides[axis]), abs(strides[other])
            if mine and theirs and mine != theirs:
                return mine < theirs
        return None

    inner_first = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1]
    for start in range(1, len(inner_first)):
        moving = start
        for place in reversed(range(start)):
            verdict = belongs_inside(inner_first[moving], inner_first[place])
            if verdict is False:
                break
            if verdict:
                inner_first[place], inner_first[moving] = inner_first[moving], inner_first[place]
                moving = place
    placed = reversed(inner_first)
    return dense(shape, [next(placed) if extent > 1 else axis for axis, extent in enumerate(shape)])


def reshaped(shape: Ints, strides: Ints, target: Ints) -> Ints | None:
    """Strides that show the same elements in the shape `target`, or None if that takes a copy."""
    if is_contiguous(shape, strides):
        return contiguous(target)
    runs: list[tuple[int, int]] = []  # (elements, stride) of each evenly spaced run of axes
    for extent, stride in zip(shape, strides):
        if extent != 1:
            joins = runs and runs[-1][1] == extent * stride
            runs.append((runs.pop()[0] * extent if joins else extent, stride))
    result = []
    left, step = runs.pop()
    for extent in reversed(target):
        if left == 1 and extent != 1:
            left, step = runs.pop()
        if left % extent:
            return None
        result.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(result))


def may_overlap(shape: Ints, strides: Ints) -> bool:
    """False if no two indexes can name the same element."""
    reach = 0
    for stride, extent in sorted((abs(stride), extent) for extent, stride in zip(shape, strides) if extent > 1):
        if stride <= reach:
            return 0 not in shape
        reach += stride * (extent - 1)
    return False


def span(shape: Ints, strides: Ints) -> tuple[int, int]:
    """The lowest and the highest position that a tensor with elements reaches, from its first element."""
    reaches = [stride * (extent - 1) for extent, stride in zip(shape, strides)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)
