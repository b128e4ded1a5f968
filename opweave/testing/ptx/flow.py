"""Basic blocks, the order that makes threads reconverge, and when each register dies."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from opweave.testing.ptx.syntax import Statement
from opweave.testing.ptx.threads import Reader, Register, Step


@dataclass(slots=True)
class Operation:
    statement: Statement
    run: Step
    reads: set[Register]
    writes: set[Register]
    last_uses: tuple[Register, ...] = ()


@dataclass(eq=False)
class BasicBlock:
    operations: list[Operation] = field(default_factory=list)
    may_proceed: Reader | None = None
    """Set if threads meet at the first operation."""
    successors: list[BasicBlock] = field(default_factory=list)
    """Empty if threads exit here."""
    selector: Reader | None = None
    """Picks each lane's successor if there are several."""
    selector_reads: set[Register] = field(default_factory=set)
    writes: set[Register] = field(default_factory=set)
    rank: int = 0


def analyse(entry: BasicBlock) -> None:
    blocks = _reverse_postorder(entry)
    _rank(blocks)
    _mark_last_uses(blocks)


def _reverse_postorder(entry: BasicBlock) -> list[BasicBlock]:
    finished, seen, path = [], {entry}, [(entry, iter(entry.successors))]
    while path:
        block, successors = path[-1]
        successor = next((successor for successor in successors if successor not in seen), None)
        if successor is None:
            finished.append(block)
            path.pop()
        else:
            seen.add(successor)
            path.append((successor, iter(successor.successors)))
    return finished[::-1]


def _rank(blocks: list[BasicBlock]) -> None:
    """Puts both arms of a branch before their join, and all of a loop before what follows it.

    The lowest rank runs first, so threads that are ahead wait for the rest. Only speed depends on that.
    """
    position = {block: index for index, block in enumerate(blocks)}
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    enclosing_loops = defaultdict(list)
    for start, header in enumerate(blocks):
        loop, frontier = set(), list(predecessors[header])
        while frontier:
            block = frontier.pop()
            if position[block] >= start and block not in loop:
                loop.add(block)
                enclosing_loops[block].append(start)
                frontier += predecessors[block]
    for rank, block in enumerate(sorted(blocks, key=lambda block: [*enclosing_loops[block], position[block]])):
        block.rank = rank


def _mark_last_uses(blocks: list[BasicBlock]) -> None:
    """PTX seldom reuses a register. Dropping the dead ones keeps a batch in the processor's cache."""
    live_in: dict[BasicBlock, set[Register]] = {}

    def live_out(block: BasicBlock) -> set[Register]:
        return block.selector_reads.union(*(live_in[successor] for successor in block.successors))

    for block in blocks:
        live_in[block] = set()
        for operation in block.operations:
            live_in[block] |= operation.reads - block.writes
            block.writes |= operation.writes
    has_changed = True
    while has_changed:
        has_changed = False
        for block in reversed(blocks):
            if passing := live_out(block) - block.writes - live_in[block]:
                live_in[block] |= passing
                has_changed = True
    for block in blocks:
        live = live_out(block)
        for operation in reversed(block.operations):
            operation.last_uses = tuple((operation.reads | operation.writes) - live)
            live -= operation.writes
            live |= operation.reads
