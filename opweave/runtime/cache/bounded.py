"""A cache that cannot grow without end."""

from collections import deque
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class BoundedCache(dict[Key, Item], Generic[Key, Item]):
    """A dict that forgets its oldest entries once their weights pass a limit. A lookup costs what it does in a dict."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._room = limit
        self._by_age: deque[tuple[Key, int]] = deque()

    def remember(self, key: Key, item: Item, weight: int = 1) -> Item:
        # No lock: each step is atomic, and an entry has an age only once it is there to be forgotten.
        self._room -= weight
        while self._room < 0:
            try:
                oldest, freed = self._by_age.popleft()
            except IndexError:
                break
            self._room += freed
            self.pop(oldest, None)
        self[key] = item
        self._by_age.append((key, weight))
        return item
