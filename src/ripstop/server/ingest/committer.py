"""What every door does with a request once it has read it: check it, and commit it with whatever else is waiting."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from ripstop.doors.intake import RawRequest, decode_request
from ripstop.doors.shipments import admit_shipments
from ripstop.errors import RipstopError, TooLarge
from ripstop.limits import REQUEST_COPIES_MAX, KiB
from ripstop.memory.ledger import Lease, Ledger
from ripstop.otlp.batch import Batch
from ripstop.protocol.roles import PRINCIPAL, Principal
from ripstop.protocol.shipment import Shipment
from ripstop.server.http.door import ErrorBody, ErrorFormat
from ripstop.server.http.request import Request
from ripstop.server.ingest.group_commit import GroupCommitter, OnEnd
from ripstop.server.ingest.policy import SenderPolicy
from ripstop.server.request_memory import RequestMemory
from ripstop.server.workers import Workers

INLINE_BYTES_MAX = 256 * KiB  # checking this much takes no longer than handing it to a thread
USUAL_GROWTH = 8  # of a body that is compressed, or is not OTLP protobuf
SPARE_BYTES_MAX = 16 * KiB  # a lease this small is not worth trimming
INLINE_WORK_BYTES = REQUEST_COPIES_MAX * INLINE_BYTES_MAX

Decode = Callable[[RawRequest, int, Lease], Batch]


class Sink(Protocol):
    """Where Batches are made durable: a store, or an agent's spool."""

    ledger: Ledger
    counters: Counter[str]

    def append(self, batches: list[Batch]) -> list[RipstopError | None]: ...


class Ingest:
    """Decodes requests into Batches, and commits those that wait together with one sync."""

    def __init__(self, sink: Sink, size_max: int, policy: SenderPolicy | None = None) -> None:
        """Without a policy, no sender may have a token."""
        self.size_max = size_max
        self._inline_size_max = min(size_max, INLINE_BYTES_MAX)
        self.ledger = sink.ledger
        self.counters = sink.counters
        self.memory = RequestMemory(sink.ledger, policy.sent_by) if policy else RequestMemory(sink.ledger)
        self._policy = policy
        self._loop = asyncio.get_running_loop()
        self._decoders = Workers("decode", 2)
        self._commits = GroupCommitter(sink.append)
        self.acks = self._commits.acks
        # All the requests that are taken at once share a lease, which also has room to decode the next.
        self._shared_lease = self.memory.lease()
        self._shared_bytes = 0

    async def accept(self, request: RawRequest, lease: Lease, decode: Decode = decode_request) -> int:
        """Return how many records the request held, once it is durable."""
        began = time.monotonic()
        sender = PRINCIPAL.get()
        self._check_rate(sender)
        decode = self._within_scope(sender, decode)
        batch = self._decode_inline(request, lease, decode)
        if batch is None:
            batch = await self._decoders.run(decode, request, self.size_max, lease)
        if lease.size > SPARE_BYTES_MAX:
            lease.resize(min(lease.size, _bytes_held(request, batch)))
        await self._commit([batch], sender, began)
        return batch.records

    def accept_at_once(self, request: RawRequest, sender: Principal, on_end: OnEnd) -> bool:
        """Put a small request in the next commit. Return False, with nothing done, if it would have to wait."""
        began = time.monotonic()
        if not self._seems_small(request) or self.memory.is_contended:
            return False
        if self._policy and self._policy.rates.rate_of(sender):
            return False
        self._check_rate(sender)
        lease = self._shared_lease
        needed = self._shared_bytes + INLINE_WORK_BYTES
        if needed > lease.size and not lease.resize(needed + INLINE_BYTES_MAX):
            return False
        try:
            batch = self._within_scope(sender, decode_request)(request, self._inline_size_max, lease)
        except Exception:
            self._release_shared(0)
            raise
        batch.token = sender.name
        held = _bytes_held(request, batch)
        self._shared_bytes += held
        self._commits.add([batch], len(batch.payload), began, partial(self._end_at_once, held, on_end))
        return True

    def _end_at_once(self, held: int, on_end: OnEnd, refusal: RipstopError | None) -> None:
        self._release_shared(held)
        on_end(refusal)

    def _release_shared(self, size: int) -> None:
        self._shared_bytes -= size
        if not self._shared_bytes:
            self._shared_lease.resize(0)

    def _check_rate(self, sender: Principal) -> None:
        if self._policy:
            self._policy.rates.check(sender)

    def _within_scope(self, sender: Principal, decode: Decode) -> Decode:
        return partial(self._decode_in_scope, sender, decode) if sender.scope else decode

    def _decode_in_scope(self, sender: Principal, decode: Decode, *arguments: Any) -> Batch:
        batch = decode(*arguments)
        self._check_scope(sender, [batch])
        return batch

    def _check_scope(self, sender: Principal, batches: list[Batch]) -> None:
        assert self._policy, "only a server has tokens"
        for batch in batches:
            self._policy.scopes.check(sender.scope, batch)

    def _seems_small(self, request: RawRequest) -> bool:
        return len(request.body) * (USUAL_GROWTH if request.may_grow else 1) <= self._inline_size_max

    def _decode_inline(self, request: RawRequest, lease: Lease, decode: Decode) -> Batch | None:
        """Decode a small request in the event loop. Return None if it proves large, or would wait for memory."""
        size_max = self._inline_size_max
        largest_size = size_max if request.may_grow else len(request.body)
        if not self._seems_small(request) or not lease.resize(REQUEST_COPIES_MAX * largest_size):
            return None
        try:
            return decode(request, size_max, lease)
        except TooLarge:
            return None

    async def accept_shipments(self, shipments: list[Shipment], lease: Lease) -> None:
        """Return once they are all durable."""
        began = time.monotonic()
        sender = PRINCIPAL.get()
        self._check_rate(sender)
        batches = await self._decoders.run(admit_shipments, shipments, self.size_max, lease)
        if sender.scope:
            await self._decoders.run(self._check_scope, sender, batches)
        await self._commit(batches, sender, began)

    async def _commit(self, batches: list[Batch], sender: Principal, began: float) -> None:
        size = 0
        for batch in batches:
            batch.token = sender.name
            size += len(batch.payload)
        if self._policy and (delay_s := self._policy.rates.charge(sender, size)):
            await asyncio.sleep(delay_s)
            began += delay_s  # which is the sender's doing, and says nothing of the store
        outcome: asyncio.Future[RipstopError | None] = self._loop.create_future()
        self._commits.add(batches, size, began, partial(_settle, outcome))
        if refusal := await outcome:
            raise refusal

    def count_refusal(self, error: RipstopError) -> None:
        self.counters[f"rejected_{error.code}"] += 1

    def counting(self, format_error: ErrorFormat) -> ErrorFormat:
        """Make a route's error format count each refusal too, whatever step it came from."""

        def count_and_format(request: Request, error: RipstopError) -> ErrorBody:
            self.count_refusal(error)
            return format_error(request, error)

        return count_and_format

    async def close(self) -> None:
        await self._commits.close()
        await self._decoders.close()


def _bytes_held(request: RawRequest, batch: Batch) -> int:
    converted = 0 if batch.payload is request.body else len(batch.payload)
    return len(request.body) + converted + len(batch.patch)


def _settle(outcome: asyncio.Future[RipstopError | None], refusal: RipstopError | None) -> None:
    if not outcome.done():  # its request's task may have been cancelled
        outcome.set_result(refusal)
