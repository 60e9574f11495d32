"""Whom a query runs for: the memory that they were given, and whether they are still there."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ripstop.common.units import format_size
from ripstop.errors import Unavailable
from ripstop.limits import MEMORY_BYTES, MiB
from ripstop.memory.allocator import TRIM_EVERY_S, Trimmer
from ripstop.memory.cache import Cache
from ripstop.memory.ledger import Lease, Ledger

VISITING_BYTES = 24 * MiB  # a source being read and searched on each of two threads
RUNTIME_BYTES = 64 * MiB  # less than the libraries take, so that pages are given back well before the bound


class Caller(NamedTuple):
    lease: Lease
    gone: Callable[[], bool]
    began: float

    def check(self) -> None:
        """Called between sources. A long search churns the cache, which leaves holes in the heap."""
        if time.monotonic() - self.began > TRIM_EVERY_S:
            self.lease.ledger.tidy()
        if self.gone():
            raise Unavailable("the caller has gone, so the query was stopped")

    def hold(self, size: int) -> None:
        """Make room for this much of an answer, in steps, so that small answers never touch the ledger again."""
        if size > self.lease.size - VISITING_BYTES + MiB:
            try:
                self.lease.require(VISITING_BYTES + size + MiB)
            except Unavailable:
                raise Unavailable(
                    f"this answer needs over {format_size(size)} of memory, and the budget has not that much free; "
                    "try again shortly, narrow the question, or raise --memory"
                ) from None


CALLER: ContextVar[Caller] = ContextVar("caller")


class Budgeted:
    """A memory budget, with the cache that lives in it."""

    def __init__(self, memory: int = MEMORY_BYTES) -> None:
        self.ledger = Ledger(memory)
        self.ledger.tidy = Trimmer(memory + RUNTIME_BYTES).tick
        self.cache = Cache(self.ledger, memory // 2)

    @contextmanager
    def querying(self, gone: Callable[[], bool] = lambda: False) -> Iterator[None]:
        with self.ledger.lease("queries") as lease:
            lease.require(VISITING_BYTES)
            CALLER.set(Caller(lease, gone, time.monotonic()))
            yield
