"""The tensor: a name for the current version of some storage, or a view of such a name.

Recorded values never change. A write makes a new version and points the base tensor at it, and a view is applied anew
to its base's current version whenever it is read. So every view sees a write, and nothing recorded earlier does.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from opweave.frontend.core.tensor_methods import TensorMethods
from opweave.opset.errors import with_article
from opweave.opset.types.dtypes import DType
from opweave.opset.types.tensors import TensorType
from opweave.runtime.graph.nodes import Call, Node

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


class Tensor(TensorMethods):
    """An array whose operations are recorded, and run as compiled kernels when a value is needed."""

    # `_node` is None where the fast paths must not tread. Only then is `_link` set.
    __slots__ = ("__weakref__", "_last_read", "_link", "_node")
    _node: Node | None
    _link: Alias | Shared | Wrapped
    # Of a view, and set with `_link`. While its base stays the same, its readers share a node, and so one load.
    _last_read: weakref.ref[Node] | None

    # Subclasses of NumPy's array that have operators of their own then leave `array + tensor` to us.
    __array_priority__ = 1000

    @property
    def _type(self) -> TensorType:
        return (self._node or self._link).type

    @property
    def shape(self) -> tuple[int, ...]:
        return self._type.shape

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def device(self) -> str:
        return self._type.device

    @property
    def ndim(self) -> int:
        return self._type.ndim

    @property
    def size(self) -> int:
        return self._type.size

    @property
    def nbytes(self) -> int:
        return self._type.nbytes

    def stride(self) -> tuple[int, ...]:
        """How many elements apart neighbours lie in storage, along each axis."""
        return self._type.strides

    def storage_offset(self) -> int:
        if self._node is None and type(self._link) is Wrapped:
            part = self._link.parts[0]
            return part.storage_offset() * part.dtype.itemsize // self.dtype.itemsize
        return alias_of(self).offset

    def is_contiguous(self) -> bool:
        return self._type.is_contiguous


def holding(node: Node) -> Tensor:
    tensor = Tensor()
    tensor._node = node
    return tensor


def linked(link: Alias | Shared | Wrapped) -> Tensor:
    tensor = Tensor()
    tensor._node = tensor._last_read = None
    tensor._link = link
    return tensor


def is_wrapped(value: object) -> bool:
    if type(value) is not Tensor or value._node is not None:
        return False
    link = value._link
    if type(link) is Alias and link.base._node is None and type(outer := link.base._link) is Wrapped:
        # Its base has been wrapped in place. A base keeps no list of its views, so each finds out when it is used.
        outer.key.adopt(value)
    return type(value._link) is Wrapped


def alias_of(tensor: Tensor) -> Alias:
    """Any tensor as a view. A base is a view of itself, with no steps."""
    if tensor._node is None:
        if type(link := tensor._link) is Alias:
            return link
        if type(link) is Wrapped:
            raise TypeError(f"{with_article(link.key.name)} tensor has no storage of its own")
    return Alias(tensor, (), tensor._type, 0)
