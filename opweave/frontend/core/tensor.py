"""The tensor: a name for the current version of some storage, or a view of such a name.

Recorded values never change. A write makes a new version and points the base tensor at it, and a view is applied anew
to its base's current version whenever it is read. So every view sees a write, and nothing recorded earlier does.

Small work goes round the graph. A tensor whose values are in the host's memory may hold a NumPy array on them, under a
lease that ends when its base gets another version. A tensor that such work made has only that array, until the graph
needs a node for it.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opweave.frontend.core.tensor_methods import TensorMethods
from opweave.opset.errors import with_article
from opweave.opset.registry import OPERATORS
from opweave.opset.types.dtypes import BY_NUMPY, DType
from opweave.opset.types.tensors import TensorType, tensor_type
from opweave.runtime.cache.bounded import BoundedCache
from opweave.runtime.graph.calls import interned
from opweave.runtime.graph.nodes import OFFSET, Call, Node
from opweave.runtime.memory.buffers import address_of
from opweave.runtime.settings import active

if TYPE_CHECKING:
    from opweave.frontend.core.keys import Key


class ViewStep(NamedTuple):
    call: Call
    numbers: tuple[Any, ...]


class Alias(NamedTuple):
    """A view of `base`, which is row-major and is no view itself."""

    base: Tensor
    steps: tuple[ViewStep, ...]
    type: TensorType
    offset: int


class Shared(NamedTuple):
    """Storage whose memory another library sees too. It has one version, which is written in place."""

    node: Node
    type: TensorType


class Wrapped(NamedTuple):
    """A tensor of another kind, which has no storage of its own. Its key computes with its parts."""

    key: Key
    type: TensorType
    parts: Sequence[Tensor]
    details: Any = None  # hashable, since `jit` keys on it


class Lease:
    """The right to use NumPy arrays on the memory that a base has now. The base and its views hold the same one.

    They may write while the graph cannot see the memory. The base's node, if it had one, then waits here.
    """

    __slots__ = ("can_read", "can_write", "loan", "memory", "node")

    def __init__(self, memory: Any, can_write: bool) -> None:
        self.memory = memory  # the base's own array
        self.can_read = True
        self.can_write = can_write
        self.node: Node | None = None
        self.loan: Any = None  # a weak reference that lives while another library has an array on the memory


NO_LEASE = Lease(None, False)
NO_LEASE.can_read = False
# Held by each new array that has no views yet, which saves it an object.
UNSHARED = Lease(None, True)


class Tensor(TensorMethods):
    """An array whose large operations are recorded, and run as compiled kernels when a value is needed."""

    __slots__ = ("__weakref__", "_array", "_base", "_last_read", "_lease", "_link", "_node", "_write_lock")
    _node: Node | None  # the version of a plain base, if the graph has seen it
    _link: Alias | Shared | Wrapped | None
    # Of a view, and set with `_link`. While its base stays the same, its readers share a node, and so one load.
    _last_read: weakref.ref[Node] | None
    _lease: Lease
    # These two are set if the lease can be read, or if there is neither a node nor a link.
    _array: np.ndarray
    _base: Tensor | None
    _write_lock: tuple[int, Any]  # of a base, once it has been written

    # Subclasses of NumPy's array that have operators of their own then leave `array + tensor` to us.
    __array_priority__ = 1000

    @property
    def _type(self) -> TensorType:
        known = self._node or self._link
        return known.type if known else type_of_array(self._array)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return known.type.shape if (known := self._node or self._link) else self._array.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return known.type.dtype if (known := self._node or self._link) else BY_NUMPY[self._array.dtype]

    @property
    def device(self) -> str:
        """Where the elements are stored, such as "cpu"."""
        return known.type.device if (known := self._node or self._link) else "cpu"

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return known.type.ndim if (known := self._node or self._link) else self._array.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return known.type.size if (known := self._node or self._link) else self._array.size

    @property
    def nbytes(self) -> int:
        """The number of elements times the bytes in each."""
        return self._type.nbytes

    def stride(self) -> tuple[int, ...]:
        """How many elements apart neighbours lie in storage, along each axis."""
        return self._type.strides

    def storage_offset(self) -> int:
        """How many elements past the start of its storage the first element lies."""
        if type(self._link) is Wrapped:
            part = self._link.parts[0]
            return part.storage_offset() * part.dtype.itemsize // self.dtype.itemsize
        return alias_of(self).offset

    def is_contiguous(self) -> bool:
        """Whether the elements lie in storage in row-major order, without gaps."""
        return self._type.is_contiguous


class Face:
    """An array of another class, with other meanings, that can show the same storage as a tensor."""

    __slots__ = ()
    dtype: Any
    ndim: Any
    shape: Any

    def as_tensor(self) -> Tensor:
        """The tensor on the same storage."""
        raise NotImplementedError

    def showing(self, tensor: Any) -> Face:
        """An array of this class on another tensor."""
        raise NotImplementedError

    def recorded_tensors(self) -> list[Tensor]:
        """That tensor, if any work on it can be pending."""
        raise NotImplementedError


def type_of_array(array: np.ndarray) -> TensorType:
    if array.flags.c_contiguous:
        return tensor_type(BY_NUMPY[array.dtype], array.shape, "cpu")
    shape, size = array.shape, array.itemsize
    steps = tuple([step // size if extent > 1 else 1 for step, extent in zip(array.strides, shape)])
    return tensor_type(BY_NUMPY[array.dtype], shape, "cpu", steps)


def holding(node: Node) -> Tensor:
    tensor = Tensor()
    tensor._node = node
    tensor._link = None
    tensor._lease = NO_LEASE
    return tensor


def linked(link: Alias | Shared | Wrapped) -> Tensor:
    tensor = Tensor()
    tensor._node = tensor._last_read = None
    tensor._link = link
    tensor._lease = NO_LEASE
    return tensor


def owning(array: np.ndarray) -> Tensor:
    """A base on a row-major array that nothing else will use."""
    tensor = Tensor()
    tensor._node = tensor._link = tensor._base = None
    tensor._array = array
    tensor._lease = UNSHARED
    return tensor


def viewing_array(source: Tensor, array: np.ndarray) -> Tensor:
    """The view of a tensor that is this view of its array."""
    if (lease := source._lease) is UNSHARED:
        lease = source._lease = Lease(source._array, True)
    view = Tensor()
    view._node = view._link = None
    view._array = array
    view._lease = lease
    view._base = source if source._base is None else source._base
    return view


def link_of(tensor: Tensor) -> Alias | Shared | Wrapped | None:
    """None for a plain base. A view that is only an array gets its link here: one step, whatever slices made it."""
    if tensor._link is None and tensor._node is None and (base := tensor._base) is not None:
        array, whole = tensor._array, base._type
        key = (whole, array.shape, array.strides, active.get().settings)
        if (call := _strided.get(key)) is None:
            layout = type_of_array(array)
            arguments = (whole, layout.shape, layout.strides, OFFSET)
            call = _strided.remember(key, interned(_STRIDED, arguments, layout, key[-1]))
        offset = (address_of(array) - address_of(tensor._lease.memory)) // array.itemsize if array.size else 0
        steps = (ViewStep(call, (offset,)),) if offset or call.type is not whole else ()
        tensor._last_read, tensor._link = None, Alias(base, steps, call.type, offset)
    return tensor._link


_STRIDED = OPERATORS["opweave.strided"]
_strided: BoundedCache[tuple[Any, ...], Call] = BoundedCache(1 << 12)


def is_wrapped(value: object) -> bool:
    if type(value) is not Tensor or value._node is not None:
        return False
    link = value._link
    if type(link) is Wrapped:
        return True
    base = value._base if link is None else link.base if type(link) is Alias else None
    if base is None or type(outer := base._link) is not Wrapped:
        return False
    # Its base has been wrapped in place. A base keeps no list of its views, so each finds out when it is used.
    link_of(value)
    outer.key.adopt(value)
    return True


def alias_of(tensor: Tensor) -> Alias:
    """Any tensor as a view. A base is a view of itself, with no steps."""
    if tensor._node is None:
        if type(link := tensor._link or link_of(tensor)) is Alias:
            return link
        if type(link) is Wrapped:
            raise TypeError(f"{with_article(link.key.name)} tensor has no storage of its own")
    return Alias(tensor, (), tensor._type, 0)


def base_of(tensor: Tensor) -> Tensor:
    """As `alias_of(tensor).base`, without working out the view."""
    if tensor._node is None and tensor._link is None:
        return tensor if tensor._base is None else tensor._base
    return alias_of(tensor).base
