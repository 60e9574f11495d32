"""Keeps what was read from immutable files, up to a size, and drops the least recently used."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
ITEM_OVERHEAD_BYTES = 1024


class Cache:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.size = capacity, 0
        self._items: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            item = self._items.get(key)
            if item is None:
                return None
            self._items.move_to_end(key)
            return item[0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        size += ITEM_OVERHEAD_BYTES
        with self._lock:
            if size > self.capacity // 2 or key in self._items:
                return
            self._items[key] = value, size
            self.size += size
            while self.size > self.capacity:
                self.size -= self._items.popitem(last=False)[1][1]

    def fetch(self, key: Hashable, load: Callable[[], tuple[T, int]]) -> T:
        """`load` returns a value and its size."""
        value: T | None = self.get(key)
        if value is None:
            value, size = load()
            self.put(key, value, size)
        return value

    def clear(self) -> None:
        with self._lock:
            self._items.clear()
            self.size = 0
