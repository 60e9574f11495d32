"""Commits all the Batches that are waiting with one sync."""

import asyncio
import time
from collections.abc import Callable

from ripstop.errors import RipstopError
from ripstop.limits import KiB
from ripstop.otlp.batch import Batch
from ripstop.server.failures import refusal_for
from ripstop.server.ingest.latencies import Latencies
from ripstop.server.workers import Workers

# A commit costs as much CPU as a small request does. When this many small ones share one, the next is delayed a moment
# so that more can join it.
GROUP_REQUESTS_MIN = 3
SMALL_REQUEST_BYTES = 48 * KiB
COMMIT_DELAY_S = 0.002
TURNS_TO_JOIN = 3  # of the event loop, in which a request is read, handled and added to those that wait

OnEnd = Callable[[RipstopError | None], None]  # is given the refusal, if there was one. It must not raise
Append = Callable[[list[Batch]], list[RipstopError | None]]


class GroupCommitter:
    """It belongs to the event loop. The syncs are on a thread of its own."""

    def __init__(self, append: Append) -> None:
        self.acks = Latencies()  # from when a request has been read until it is durable
        self._append = append
        self._thread = Workers("commit", 1)
        self._batches: list[Batch] = []
        self._requests: list[tuple[int, float, OnEnd]] = []  # each with where its Batches end, and when it began
        self._size = 0
        self._committing: asyncio.Task[None] | None = None

    def add(self, batches: list[Batch], size: int, began: float, on_end: OnEnd) -> None:
        """Put one request's Batches, which have so many bytes, in the next commit."""
        self._batches += batches
        self._requests.append((len(self._batches), began, on_end))
        self._size += size
        if self._committing is None:
            self._committing = asyncio.create_task(self._keep_committing())

    async def _keep_committing(self) -> None:
        while count := len(self._requests):
            is_small = self._size < SMALL_REQUEST_BYTES * count
            await self._commit_waiting()
            if is_small and count + len(self._requests) >= GROUP_REQUESTS_MIN:
                await _let_requests_gather()
        self._committing = None

    async def _commit_waiting(self) -> None:
        batches = self._batches
        requests = self._requests
        self._batches = []
        self._requests = []
        self._size = 0
        try:
            refusals = await self._thread.run(self._append, batches)
        except Exception as error:
            refusals = [refusal_for(error, "a commit")] * len(batches)
        has_refusals = any(refusals)
        now = time.monotonic()
        start = 0
        for end, began, on_end in requests:
            refusal = next(filter(None, refusals[start:end]), None) if has_refusals else None
            if refusal is None:
                self.acks.add(now - began)
            on_end(refusal)
            start = end

    async def close(self) -> None:
        if self._committing:
            await self._committing
        await self._thread.close()


async def _let_requests_gather() -> None:
    """Stop the event loop for a moment. To wake it for each packet would cost a fifth more CPU."""
    await asyncio.sleep(0)  # in which the last commit is acknowledged
    time.sleep(COMMIT_DELAY_S)
    for _ in range(TURNS_TO_JOIN):
        await asyncio.sleep(0)
