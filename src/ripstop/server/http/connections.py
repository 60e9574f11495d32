"""Bounds what HTTP connections hold outside any request's lease: their number, their buffers and their time."""

import asyncio
import time
from collections.abc import Callable

from ripstop import limits
from ripstop.limits import KiB, MiB
from ripstop.memory.ledger import Ledger
from ripstop.server.descriptors import descriptor_limit
from ripstop.server.http.connection import Connection
from ripstop.server.http.request import Handler, Request

# As measured, with a read waiting.
CONNECTION_BYTES = 16 * KiB
TLS_CONNECTION_BYTES = 96 * KiB
# Every connection may read once before its request has a lease, so the more there are, the less each reads.
ALL_READS_BYTES = 8 * MiB
READ_BYTES_MIN = 4 * KiB
READ_BYTES_MAX = 256 * KiB
# A response is written this much at a time, so that is what a blocked connection's buffer holds.
WRITE_BYTES_MAX = 64 * KiB
REAP_EVERY_S = 1


class Connections:
    """Makes and tracks a listener's connections.

    They take at most a quarter of the budget and half of the descriptors. Past that, a new one replaces the one that
    has been idle longest.
    """

    def __init__(self, handle: Handler, take_at_once: Callable[[Request], bool], ledger: Ledger, tls: bool) -> None:
        """A whole request is first offered to `take_at_once`. One that it takes must be ended with `end_taken`."""
        self.handle = handle
        self.take_at_once = take_at_once
        self.is_closing = False
        self._lease = ledger.lease("connections")
        self._bytes_each = TLS_CONNECTION_BYTES if tls else CONNECTION_BYTES
        self._open_max = min(ledger.budget // 4 // self._bytes_each, descriptor_limit() // 2)
        self._open: set[Connection] = set()
        self._tasks: set[asyncio.Task[None]] = set()  # one may outlast its connection
        self.idle: dict[Connection, float] = {}  # since when, longest first
        self.blocked: set[Connection] = set()  # waiting for their peers to read
        self.read_buffer = memoryview(bytearray(READ_BYTES_MAX))
        self.read_bytes = READ_BYTES_MAX

    def __call__(self) -> Connection:
        return Connection(self)

    def add(self, connection: Connection, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        if len(self._open) >= self._open_max:
            longest_idle = next(iter(self.idle), connection)
            longest_idle.abort()
        if not connection.transport.is_closing():
            self._open.add(connection)
            self.idle[connection] = time.monotonic()
            self._book_memory()

    def mark_idle(self, connection: Connection) -> None:
        """One that has served only strangers stays as idle as it was."""
        if connection in self._open:
            self.idle.setdefault(connection, time.monotonic())

    def add_blocked(self, connection: Connection) -> None:
        if len(self.blocked) >= limits.BLOCKED_READERS_MAX:
            max(self.blocked, key=Connection.lag_s).abort()
        self.blocked.add(connection)

    def remove(self, connection: Connection) -> None:
        self._open.discard(connection)
        self.idle.pop(connection, None)
        self.blocked.discard(connection)
        self._book_memory()

    async def keep_reaping(self) -> None:
        """Close the connections that are idle, or are slow to send a head or to read a response."""
        while True:
            await asyncio.sleep(REAP_EVERY_S)
            now = time.monotonic()
            for connection, since in list(self.idle.items()):
                if connection.begin_overdue():
                    continue
                if now > since + limits.IDLE_CONNECTION_S or now > connection.head_deadline:
                    connection.abort()
            for connection in list(self.blocked):
                if connection.lag_s() > limits.READER_LAG_S:
                    connection.drop_slow_reader()
            self._book_memory()

    async def close(self, grace_s: float) -> None:
        """Let the requests that have begun end, for at most this long."""
        self.is_closing = True
        for connection in list(self._open):
            connection.close_if_unused()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace_s)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _book_memory(self) -> None:
        size = len(self._open) * self._bytes_each + len(self.blocked) * WRITE_BYTES_MAX
        self._lease.resize(size)  # if requests hold it all just now, then at the next try
        share = ALL_READS_BYTES // max(1, len(self._open))
        self.read_bytes = min(max(READ_BYTES_MIN, share), READ_BYTES_MAX)
