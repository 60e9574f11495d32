"""Whom a query runs for: the memory that they were given, and whether they are still there."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from ripstop.allocator import TRIM_EVERY_S, Trimmer
from ripstop.errors import Unavailable
from ripstop.ledger import Lease
from ripstop.limits import MiB

VISITING_BYTES = 16 * MiB  # a source being read on each of two threads


class Caller(NamedTuple):
    lease: Lease
    gone: Callable[[], bool]
    trimmer: Trimmer
    began: float

    def check(self) -> None:
        """Called between sources. A long search churns the cache, which leaves holes in the heap."""
        if time.monotonic() - self.began > TRIM_EVERY_S:
            self.trimmer.tick()
        if self.gone():
            raise Unavailable("the caller has gone, so the query was stopped")

    def hold(self, size: int) -> None:
        """Make room for this much of an answer, in steps, so that small answers never touch the ledger again."""
        if size > self.lease.size - VISITING_BYTES + MiB:
            self.lease.require(VISITING_BYTES + size + MiB)


CALLER: ContextVar[Caller] = ContextVar("caller")
