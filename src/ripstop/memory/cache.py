"""Keeps what was read from immutable files, in memory that nothing else wants, and drops the least recently used."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ripstop.memory.ledger import Ledger

T = TypeVar("T")
HOLDER = "cache"
ITEM_OVERHEAD_BYTES = 2048  # a column is several Python, NumPy and Arrow objects


class Cache:
    """Holds up to `capacity` bytes, and gives them back whenever a lease needs them. Any thread may use it."""

    def __init__(self, ledger: Ledger, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._ledger = ledger
        self._items: OrderedDict[Hashable, Any] = OrderedDict()  # the least recently used first
        self._sizes: dict[Hashable, int] = {}
        self._bulky: OrderedDict[Hashable, None] = OrderedDict()
        self._bulky_size = 0
        self._lock = threading.RLock()
        ledger.shed = self.shed

    @property
    def is_roomy(self) -> bool:
        return self.size < self.capacity // 4

    def recurs(self, key: Hashable, size: int = 0) -> bool:
        """Note that this key was asked for, and say whether it also was a short while ago."""
        again = self.get(key) is not None
        if not again:
            self.put(key, True, size)
        return again

    def get(self, key: Hashable) -> Any:
        """Return the value, or None."""
        # No lock is needed: each step is atomic, and an item that goes between the two is simply a miss.
        try:
            self._items.move_to_end(key)
            return self._items[key]
        except KeyError:
            return None

    def put(self, key: Hashable, value: object, size: int, bulky: bool = False) -> None:
        """Keep the value if there is room.

        Bulky items share a quarter of the room, so that one search through text does not flush all else.
        """
        size += ITEM_OVERHEAD_BYTES
        with self._lock:
            if size > self.capacity // 2 or key in self._items:
                return
            while bulky and self._bulky and self._bulky_size + size > self.capacity // 4:
                self.discard(next(iter(self._bulky)))
            self.shed(size - min(self.capacity - self.size, self._ledger.free))
            if self._ledger.charge(HOLDER, size):
                self._items[key] = value
                self._sizes[key] = size
                self.size += size
                if bulky:
                    self._bulky[key] = None
                    self._bulky_size += size

    def fetch(self, key: Hashable, load: Callable[[], tuple[T, int]]) -> T:
        """Return the value, loading and keeping it if need be. `load` returns a value and its size."""
        value: T | None = self.get(key)
        if value is None:
            value, size = load()
            self.put(key, value, size)
        return value

    def demote(self, key: Hashable) -> None:
        """Make an item the first to go when room is needed."""
        with self._lock:
            if key in self._items:
                self._items.move_to_end(key, last=False)

    def discard(self, key: Hashable) -> None:
        with self._lock:
            if key in self._items:
                del self._items[key]
                self._release(key)

    def shed(self, size: int) -> None:
        """Give back at least this much, or everything."""
        with self._lock:
            target = self.size - size
            while self.size > max(0, target):
                key, _ = self._items.popitem(last=False)
                self._release(key)

    def _release(self, key: Hashable) -> None:
        size = self._sizes.pop(key)
        self.size -= size
        if key in self._bulky:
            del self._bulky[key]
            self._bulky_size -= size
        self._ledger.charge(HOLDER, -size)
