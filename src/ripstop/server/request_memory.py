"""Leases memory to requests as their bodies arrive, without blocking the event loop."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from ripstop.limits import KiB
from ripstop.memory.ledger import PATIENCE_S, Lease, Ledger, out_of_memory
from ripstop.protocol.roles import PRINCIPAL

TIDYING_BYTES = 512 * KiB  # a rush of larger leases touches 100 MiB of holes in the heap within 0.1 s
POLL_EVERY_S = 0.01


class RequestMemory:
    """Of the requests that already hold memory only one may wait for more, so they never wait for each other.

    While requests wait, a new one also gives way to those of any token that has sent less lately.
    """

    def __init__(self, ledger: Ledger, sent_by: Callable[[str], int] = lambda token: 0) -> None:
        self._ledger = ledger
        self._sent_by = sent_by
        self._waiting: Counter[str] = Counter()  # requests, by token
        self._holder_is_waiting = False

    def lease(self) -> Lease:
        return Lease(self._ledger, "intake")

    @property
    def is_contended(self) -> bool:
        return bool(self._waiting)

    async def grow(self, lease: Lease, size: int) -> None:
        """Grow the lease to at least this size, waiting a while for room."""
        if size > TIDYING_BYTES:
            self._ledger.tidy()
        if size <= lease.size:
            return
        gives_way = self._waiting and lease.size == 0 and self._has_lighter_waiting()
        if not gives_way and lease.resize(size):
            return
        waiter = Counter([PRINCIPAL.get().name])
        self._waiting += waiter
        try:
            await self._wait_for_room(lease, size)
        finally:
            self._waiting -= waiter

    def _has_lighter_waiting(self) -> bool:
        own = self._sent_by(PRINCIPAL.get().name)
        return any(self._sent_by(token) < own for token in self._waiting)

    async def _wait_for_room(self, lease: Lease, size: int) -> None:
        deadline = time.monotonic() + PATIENCE_S
        if lease.size == 0:
            while self._holder_is_waiting or self._has_lighter_waiting() or not lease.resize(size):
                await _pause_until(deadline)
            return
        if self._holder_is_waiting:
            raise out_of_memory()
        self._holder_is_waiting = True
        try:
            while not lease.resize(size):
                await _pause_until(deadline)
        finally:
            self._holder_is_waiting = False


async def _pause_until(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise out_of_memory()
    await asyncio.sleep(POLL_EVERY_S)
