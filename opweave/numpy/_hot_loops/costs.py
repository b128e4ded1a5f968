"""What Python and NumPy take to run a loop, in rough nanoseconds. It is worked out from the source and from shapes."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

from opweave.numpy._array import ndarray
from opweave.numpy._recording import SMALL_ARRAY

FOR_A_CALL = 500
_FOR_AN_OPERATION, _FOR_AN_ELEMENT = 80, 0.4
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Compare, ast.AugAssign)


def of_elements(count: int) -> float:
    """Work on large arrays is fused without a compiled loop too."""
    return count * _FOR_AN_ELEMENT if count < SMALL_ARRAY else 10 * FOR_A_CALL


def of_leaving_blas(count: int) -> float:
    """Our product of a large factor whose size changes is slower than NumPy's."""
    return count * 0.1 if count >= SMALL_ARRAY else 0


def of_source(nodes: Sequence[ast.AST]) -> float:
    """As if every operand were a number."""
    operations, calls = (sum(isinstance(it, kinds) for it in nodes) for kinds in (_OPERATIONS, ast.Call))
    return _FOR_AN_OPERATION * (1 + operations) + FOR_A_CALL * calls


def of_arrays(nodes: Sequence[ast.AST], variables: Mapping[str, Any]) -> float:
    """What the operands that are arrays, or slices of them, add to that."""
    operands = [it for node in nodes if isinstance(node, ast.BinOp) for it in (node.left, node.right)]
    return math.fsum(of_elements(_size(it, variables)) for it in operands)


def _size(operand: ast.expr, variables: Mapping[str, Any]) -> int:
    parts: list[ast.expr] = []
    if isinstance(operand, ast.Subscript):
        parts, operand = operand.slice.elts if isinstance(operand.slice, ast.Tuple) else [operand.slice], operand.value
    if not isinstance(operand, ast.Name) or type(array := variables.get(operand.id)) is not ndarray:
        return 0
    kept = [extent for extent, part in zip(array.shape, parts) if _is_most_of_an_axis(part)]
    return math.prod([*kept, *array.shape[len(parts) :]])


def _is_most_of_an_axis(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) and not any(isinstance(it, ast.Name) for it in ast.walk(part))
