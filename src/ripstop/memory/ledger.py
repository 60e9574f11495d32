"""The process's one memory budget. Every leased byte has a named holder."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Self

from ripstop.errors import Unavailable

PATIENCE_S = 2.0  # well inside the ten seconds after which the OpenTelemetry SDKs give up


class Ledger:
    def __init__(self, budget: int) -> None:
        self.budget = self.free = budget
        self.shed: Callable[[int], None] = lambda size: None  # asks the cache to give this much back
        self.tidy: Callable[[], None] = lambda: None  # gives freed pages back to the system, if many are resident
        self._held: Counter[str] = Counter()
        self._lock, self._waiting = threading.Lock(), 0
        self._changed = threading.Condition(self._lock)

    def lease(self, holder: str) -> "Lease":
        return Lease(self, holder)

    def statistics(self) -> dict[str, int]:
        with self._lock:
            return dict(self._held)

    def charge(self, holder: str, size: int) -> bool:
        """Take only what is free. A negative size gives back."""
        with self._lock:
            if size > self.free:
                return False
            if self._held[holder] + size < 0:
                raise RuntimeError(f"{holder} gave back more memory than it held")
            self.free -= size
            self._held[holder] += size
            if size < 0 and self._waiting:
                self._changed.notify_all()
            return True

    def wait(self, seconds: float) -> None:
        with self._changed:
            self._waiting += 1
            self._changed.wait(seconds)
            self._waiting -= 1


class Lease:
    """It starts empty, and is given back on leaving a `with` block."""

    def __init__(self, ledger: Ledger, holder: str) -> None:
        self.ledger, self._holder, self.size = ledger, holder, 0

    def resize(self, size: int) -> bool:
        """Return False, and change nothing, if the budget has no room even without the cache."""
        ledger, more = self.ledger, size - self.size
        if not ledger.charge(self._holder, more):
            ledger.shed(more - ledger.free)
            if not ledger.charge(self._holder, more):
                return False
        self.size = size
        return True

    def require(self, size: int, patience_s: float = PATIENCE_S) -> None:
        """Grow to at least this size, waiting a while for room."""
        deadline = time.monotonic() + patience_s
        while size > self.size and not self.resize(size):
            if time.monotonic() > deadline:
                raise out_of_memory()
            self.ledger.wait(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resize(0)


def out_of_memory() -> Unavailable:
    return Unavailable("the memory budget is fully in use; try again shortly")


class Account:
    """A lease that never falls below a reserve, and what its holder does with it. Each byte is in one of three."""

    def __init__(self, lease: Lease, reserve: int) -> None:
        self.lease, self.reserve = lease, reserve
        self.allocated = self.reserved = self.overhead = 0
        lease.require(reserve, patience_s=0)

    def change(self, allocated: int = 0, reserved: int = 0, overhead: int = 0) -> bool:
        """Make all these changes or, if the budget has no room, none."""
        after = self.allocated + allocated, self.reserved + reserved, self.overhead + overhead
        if min(after) < 0:
            raise RuntimeError("more memory was given back than was taken")
        size = max(self.reserve, sum(after))
        if size != self.lease.size and not self.lease.resize(size):
            return False
        self.allocated, self.reserved, self.overhead = after
        return True
