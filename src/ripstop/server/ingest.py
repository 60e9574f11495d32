"""What every door does with a request once it has read it: check it, and commit it with whatever else is waiting."""

import asyncio
import time
from collections import Counter
from itertools import islice, repeat
from typing import Protocol

from ripstop.doors.intake import Parcel, unpack, unwrap
from ripstop.errors import RipstopError, TooLarge
from ripstop.limits import REQUEST_COPIES_MAX, KiB
from ripstop.memory.ledger import PATIENCE_S, Lease, Ledger, out_of_memory
from ripstop.otlp.batch import Batch
from ripstop.protocol.shipment import Shipment
from ripstop.server.latencies import Latencies
from ripstop.server.workers import Workers

INLINE_BYTES_MAX = 256 * KiB  # checking this much takes no longer than handing it to a thread
TIDYING_BYTES = 512 * KiB  # a rush of larger leases touches 100 MiB of holes in the heap within 0.1 s
USUAL_GROWTH = 8
SPARE_BYTES_MAX = 16 * KiB  # a lease this small is not worth trimming
# A commit costs more CPU than a small request does, so when this many share one, the next waits a moment for company.
CROWD, GATHERING_S, SMALL_COMMIT_BYTES = 3, 0.002, 64 * KiB


class Sink(Protocol):
    """A store, or an agent's spool."""

    ledger: Ledger
    counters: Counter[str]

    def append(self, batches: list[Batch]) -> list[RipstopError | None]: ...


class Ingest:
    def __init__(self, sink: Sink, size_max: int) -> None:
        self._sink, self.size_max, self._loop = sink, size_max, asyncio.get_running_loop()
        self._unwrappers = Workers("unwrap", 2)
        self._committer = Workers("commit", 1)
        self._waiting: list[tuple[list[Batch], asyncio.Future[RipstopError | None]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._stalled = False
        self.acks = Latencies()  # from when a request has been read until it is durable

    def lease(self) -> Lease:
        return self._sink.ledger.lease("intake")

    async def make_room(self, lease: Lease, size: int) -> None:
        """Of the requests that already hold memory only one may wait for more, so they never wait for each other."""
        if size > TIDYING_BYTES:
            lease.ledger.tidy()
        if size <= lease.size or lease.resize(size):
            return
        holding, deadline = lease.size > 0, time.monotonic() + PATIENCE_S
        if holding and self._stalled:
            raise out_of_memory()
        self._stalled |= holding
        try:
            while (self._stalled and not holding) or not lease.resize(size):
                if time.monotonic() > deadline:
                    raise out_of_memory()
                await asyncio.sleep(0.01)
        finally:
            self._stalled &= not holding

    async def accept(self, parcel: Parcel, lease: Lease) -> None:
        """Return once the request is durable."""
        size, began = len(parcel.body), time.monotonic()
        batch = self._unwrap_here(parcel, lease) or await self._unwrappers.run(unwrap, parcel, self.size_max, lease)
        if lease.size > SPARE_BYTES_MAX:
            held = size + len(batch.patch) + len(batch.payload) * (batch.payload is not parcel.body)
            lease.resize(min(lease.size, held))
        await self._commit([batch], began)

    def _unwrap_here(self, parcel: Parcel, lease: Lease) -> Batch | None:
        """Return None for one that proves large, or would have to wait for memory."""
        size, size_max = len(parcel.body), min(self.size_max, INLINE_BYTES_MAX)
        bare = not parcel.encoding and parcel.form == "protobuf"  # any other grows, by how much is not yet known
        if size * (1 if bare else USUAL_GROWTH) > size_max:
            return None
        try:
            return (
                unwrap(parcel, size_max, lease)
                if lease.resize(REQUEST_COPIES_MAX * (size if bare else size_max))
                else None
            )
        except TooLarge:
            return None

    async def accept_shipments(self, shipments: list[Shipment], lease: Lease) -> None:
        began = time.monotonic()
        await self._commit(await self._unwrappers.run(unpack, shipments, self.size_max, lease), began)

    async def _commit(self, batches: list[Batch], began: float) -> None:
        outcome = self._loop.create_future()
        self._waiting.append((batches, outcome))
        self._committing = self._committing or asyncio.create_task(self._commit_waiting())
        if refusal := await outcome:
            raise refusal
        self.acks.add(time.monotonic() - began)

    def count_rejection(self, error: RipstopError) -> None:
        self._sink.counters[f"rejected_{error.code}"] += 1

    async def _commit_waiting(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            batches = [batch for sent, _ in group for batch in sent]
            try:
                refusals = iter(await self._committer.run(self._sink.append, batches))
            except Exception as error:
                refusals = repeat(RipstopError(f"the commit failed: {error!r}"))
            for sent, outcome in group:
                refused = [*filter(None, islice(refusals, len(sent))), None]
                if not outcome.done():
                    outcome.set_result(refused[0])
            small = sum(len(batch.payload) for batch in batches) < SMALL_COMMIT_BYTES
            if small and len(group) + len(self._waiting) >= CROWD:
                await asyncio.sleep(GATHERING_S)
        self._committing = None

    async def close(self) -> None:
        if self._committing:
            await self._committing
        await self._unwrappers.close()
        await self._committer.close()
