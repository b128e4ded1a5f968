"""The caches that repeat a call without the dispatcher. A newly registered kernel must empty them all."""

from __future__ import annotations

import weakref
from typing import Any

from opweave.runtime.cache.bounded import BoundedCache

_memos: weakref.WeakValueDictionary[int, BoundedCache[Any, Any]] = weakref.WeakValueDictionary()


def new_memo(limit: int) -> BoundedCache[Any, Any]:
    memo: BoundedCache[Any, Any] = BoundedCache(limit)
    _memos[id(memo)] = memo
    return memo


def forget_all() -> None:
    for memo in list(_memos.values()):
        memo.clear()
