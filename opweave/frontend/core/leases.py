"""Grants and ends the leases under which tensors use their memory directly, as NumPy arrays."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from opweave.frontend.core.tensor import (
    NO_LEASE,
    UNSHARED,
    Alias,
    Lease,
    Shared,
    Tensor,
    Wrapped,
    base_of,
    link_of,
    owning,
)
from opweave.opset.types import strides
from opweave.opset.types.dtypes import bfloat16
from opweave.runtime.graph import evaluation, retention
from opweave.runtime.graph.evaluation import lock
from opweave.runtime.graph.nodes import UNREFERENCED, Node, leaf, owns_its_buffer, reference_counts
from opweave.runtime.memory.buffers import adopted, direct
from opweave.runtime.signals import new_lock

_forks: list[None] = []
os.register_at_fork(after_in_child=lambda: _forks.append(None))


def write_lock(base: Tensor) -> Any:
    """Threads may write different parts of one tensor, and each write must build on the one before."""
    known = getattr(base, "_write_lock", None)
    # The thread that held a lock does not come along into a forked child.
    if known is None or known[0] != len(_forks):
        with lock:
            if getattr(base, "_write_lock", None) is known:
                base._write_lock = len(_forks), new_lock()
    return base._write_lock[1]


def array_of(x: Tensor) -> np.ndarray | None:
    """The tensor's elements, to be read at once. None unless they are stored in the host's memory."""
    if x._lease.can_read:
        return x._array
    link = None if x._node else link_of(x)
    if type(link) is Wrapped:
        return None
    lease = _lease_of(link.base if type(link) is Alias else x)
    if lease is None or type(link) is not Alias:
        return lease.memory if lease else None
    layout, size = link.type, link.type.dtype.itemsize
    steps = None if layout.is_contiguous else [step * size for step in layout.strides]
    array = np.ndarray(layout.shape, lease.memory.dtype, lease.memory, link.offset * size * (layout.size > 0), steps)
    if steps and strides.may_overlap(layout.shape, layout.strides):
        array.flags.writeable = False
    x._array, x._base, x._lease = array, link.base, lease
    return array


def borrow(x: Tensor) -> tuple[np.ndarray, Lease] | None:
    """`array_of(x)`, and a lease that a view or an array of another face can share."""
    with lock:
        if array_of(x) is None:
            return None
        if x._lease is UNSHARED:
            x._lease = Lease(x._array, True)
        return x._array, x._lease


def tensor_on(array: np.ndarray, lease: Lease, base: Tensor | None) -> Tensor:
    """For an array of another face: a view of `base`, or without one the base that takes over the lease's memory."""
    tensor = owning(array)
    tensor._lease, tensor._base = lease, base
    return tensor


def _lease_of(base: Tensor) -> Lease | None:
    node = base._node or (base._link.node if type(base._link) is Shared else None)
    if not base._lease.can_read and not (node and node.call is node.type):
        return None
    with lock:
        if base._lease is UNSHARED:
            base._lease = Lease(base._array, True)
        elif not base._lease.can_read:
            if (
                node is None
                or node.type.device != "cpu"
                or node.type.dtype is bfloat16
                or base._node not in (node, None)
            ):
                return None
            base._array, base._base = direct(node.buffer, node.type), None
            base._lease = Lease(base._array, False)
        return base._lease


def writable_array_of(x: Tensor, may_copy: bool) -> np.ndarray | None:
    """The same, to be written at once by a thread that holds `write_lock`.

    If anything needs the old values, the storage moves to a copy, or without `may_copy` this gives None.
    """
    array = array_of(x)
    if array is None or x._lease.can_write or type((base := base_of(x))._link) is Shared:
        return array
    # Saving the small slices that are still to be read costs less than a copy of the whole.
    evaluation.evaluate(retention.pending_slices(base._node) if base._node else ())
    with lock:
        lease = base._lease
        # Taken away first, so that no other thread can come by it after the count.
        lease.node, base._node = base._node, None
        if lease.node is None or (
            reference_counts([lease.node])[0] == UNREFERENCED + 1 and owns_its_buffer(lease.node)
        ):
            lease.can_write = True
            if lease.node:
                lease.node.buffer.packed = None
            return array
        base._node, lease.node = lease.node, None
    if not (may_copy or lease.memory.nbytes < retention.LARGE_BYTES):
        return None
    copy = lease.memory.copy()
    with lock:
        _end(lease)
        base._array, base._lease, base._node = copy, UNSHARED, None
    return array_of(x)


def node_of(base: Tensor) -> Node:
    """The version of a base that has no node. Once the graph can see the memory, it may no longer be written."""
    if type(base._link) is Shared:
        return base._link.node
    with lock:
        if base._node is None:
            if base._lease is UNSHARED:
                base._lease = Lease(base._array, False)
            lease = base._lease
            node = lease.node or leaf(base._type, adopted(base._array))
            lease.can_write, lease.node, base._node = False, None, node
        return base._node


def revoke(tensor: Tensor, is_partial: bool = False) -> None:
    """Call this once a tensor has its new node or link. If it was a base, its views' arrays are out of date too.

    After a partial write, which as a rule is made in place, a base keeps its array to take views of.
    """
    if (lease := tensor._lease) is not NO_LEASE:
        with lock:
            if lease is not UNSHARED and tensor._base is None:
                _end(lease)
            if not is_partial or lease is UNSHARED:
                tensor._lease, tensor._array = NO_LEASE, None  # type: ignore[assignment]


def _end(lease: Lease) -> None:
    lease.can_read = lease.can_write = False
    lease.node = None
