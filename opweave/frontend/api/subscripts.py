"""Reads the subscripts of `einsum`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

# A letter, or for an axis under an ellipsis its place from the ellipsis's end: -1, -2, ...
Label = str | int

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _labels(term: str, hidden: int) -> list[Label]:
    match = _TERM.fullmatch(term)
    if not match:
        raise ValueError(f"the subscripts {term!r} must be letters, with at most one '...'")
    return [*match[1], *(range(-hidden, 0) if match[2] else ()), *match[3]]


def parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """A label for each axis of each operand, and of the result."""
    if not isinstance(subscripts, str):
        raise TypeError(f"the subscripts must be a string, not {type(subscripts).__name__}")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"{subscripts!r} has subscripts for {len(terms)} operands, not {len(ranks)}")
    hidden = [rank - len(_labels(term, 0)) for term, rank in zip(terms, ranks)]
    inputs = list(map(_labels, terms, hidden))
    for term, labels, rank in zip(terms, inputs, ranks):
        if len(labels) != rank:
            raise ValueError(f"the subscripts {term!r} do not fit an operand of {rank} dimensions")
    uses = Counter(label for labels in inputs for label in labels if isinstance(label, str))
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter, count in uses.items() if count == 1))
    output = _labels(wanted, max(hidden))
    if max(hidden) and "..." not in wanted:
        raise ValueError(f"the output {wanted!r} needs a '...' for the axes that the operands have under theirs")
    for label in output:
        if isinstance(label, str) and (label not in uses or output.count(label) > 1):
            raise ValueError(f"the output's subscript {label!r} must be in an operand, and in the output only once")
    return inputs, output
