"""The process's one memory budget. Every leased byte has a named holder."""

import threading
from collections import Counter
from typing import Self


class Ledger:
    def __init__(self, budget: int) -> None:
        self.budget = self.free = budget
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    def lease(self, holder: str) -> "Lease":
        return Lease(self, holder)

    def statistics(self) -> dict[str, int]:
        with self._lock:
            return dict(self._held)

    def _charge(self, holder: str, size: int) -> bool:
        with self._lock:
            if size > self.free:
                return False
            self.free -= size
            self._held[holder] += size
            return True


class Lease:
    """It starts empty, and is given back on leaving a `with` block."""

    def __init__(self, ledger: Ledger, holder: str) -> None:
        self._ledger, self._holder, self.size = ledger, holder, 0

    def resize(self, size: int) -> bool:
        """Return False, and change nothing, if the budget has no room."""
        granted = self._ledger._charge(self._holder, size - self.size)
        if granted:
            self.size = size
        return granted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resize(0)
