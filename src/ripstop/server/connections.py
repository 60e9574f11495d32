"""Bounds what HTTP connections hold before their requests have leased anything: their number, bytes and time."""

import asyncio
import logging
import resource
import time
from collections.abc import Awaitable, Callable
from typing import Any, cast

from aiohttp import StreamReader, web

from ripstop.limits import BODY_SILENCE_S, HEAD_BYTES_MAX, IDLE_CONNECTION_S, KiB, MiB
from ripstop.memory.ledger import Ledger

CONNECTION_BYTES, TLS_CONNECTION_BYTES = 16 * KiB, 96 * KiB  # as measured, with a read waiting
# Every connection may read once before its request is given room, so the more there are, the less each reads.
READS_BYTES, READ_BYTES_MIN, READ_BYTES_MAX = 8 * MiB, 4 * KiB, 256 * KiB
HOLDER = "connections"
QUIET = logging.Logger("aiohttp", logging.CRITICAL + 1)  # it would log a malformed request's bytes, tokens and all


class Connections:
    """They take at most a quarter of the budget. Past that, a new one replaces the one that has been idle longest."""

    def __init__(
        self, handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], ledger: Ledger, tls: bool
    ) -> None:
        self.server = web.Server(
            handle,
            request_factory=self._begin,
            logger=QUIET,
            access_log=None,
            auto_decompress=False,
            read_bufsize=READ_BYTES_MIN // 2,
        )
        self._loop, self._lease = asyncio.get_running_loop(), ledger.lease(HOLDER)
        self._each_bytes = TLS_CONNECTION_BYTES if tls else CONNECTION_BYTES
        self._most = min(ledger.budget // 4 // self._each_bytes, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        self._open: dict[web.RequestHandler, Connection] = {}
        self.idle: dict[Connection, float] = {}  # since when, longest first
        self.space, self.read_bytes = memoryview(bytearray(READ_BYTES_MAX)), READ_BYTES_MAX

    def __call__(self) -> "Connection":
        return Connection(self, self.server())

    def add(self, connection: "Connection") -> None:
        if len(self._open) >= self._most:
            next(iter(self.idle), connection).abort()
        if not connection.transport.is_closing():
            self._open[connection.handler], self.idle[connection] = connection, time.monotonic()
            self._fit()

    def remove(self, connection: "Connection") -> None:
        self._open.pop(connection.handler, None)
        self.idle.pop(connection, None)
        self._fit()

    def serve(self, request: web.BaseRequest) -> None:
        """Its sender has been let in, so the connection is left alone until `rest`."""
        if connection := self._open.get(request.protocol):
            self.idle.pop(connection, None)

    def rest(self, request: web.BaseRequest) -> None:
        if connection := self._open.get(request.protocol):
            self.idle.setdefault(connection, time.monotonic())
            connection.room = 0

    async def keep_reaping(self) -> None:
        while True:
            await asyncio.sleep(1)
            now = time.monotonic()
            for connection, since in list(self.idle.items()):
                if now > min(since + IDLE_CONNECTION_S, connection.head_due):
                    connection.abort()
            self._fit()

    def _fit(self) -> None:
        self._lease.resize(len(self._open) * self._each_bytes)  # if requests hold it all just now, then at the next try
        self.read_bytes = min(max(READ_BYTES_MIN, READS_BYTES // (len(self._open) or 1)), READ_BYTES_MAX)

    def _begin(self, message: Any, body: StreamReader, handler: web.RequestHandler, *rest: Any) -> web.BaseRequest:
        if connection := self._open.get(handler):
            connection.body, connection.head_bytes, connection.head_due = body, 0, float("inf")
        return web.BaseRequest(message, body, handler, rest[0], rest[1], self._loop)


class Connection(asyncio.BufferedProtocol):
    """It stands between a socket and aiohttp's handler, which bounds neither the whole of a head nor its time."""

    transport: asyncio.Transport

    def __init__(self, all: Connections, handler: web.RequestHandler) -> None:
        self._all, self.handler = all, handler
        self.body: StreamReader | None = None  # of the last request
        self.room = 0  # bytes still to come for which that request has leased memory
        self.head_bytes, self.head_due = 0, time.monotonic() + BODY_SILENCE_S

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.handler.connection_made(transport)
        self._all.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._all.remove(self)
        self.handler.connection_lost(error)

    def abort(self) -> None:
        self._all.remove(self)
        self.transport.abort()

    def get_buffer(self, _: int) -> memoryview:
        return self._all.space[: max(self._all.read_bytes, self.room)]

    def buffer_updated(self, size: int) -> None:
        between_requests, self.room = self.body is None or self.body.is_eof(), self.room - size
        self.handler.data_received(bytes(self._all.space[:size]))
        if between_requests and self in self._all.idle and not self.handler._messages:  # so no head has ended
            self.head_bytes += size
            self.head_due = min(self.head_due, time.monotonic() + BODY_SILENCE_S)
            if self.head_bytes > min(HEAD_BYTES_MAX, 2 * self._all.read_bytes):
                self.abort()

    def pause_writing(self) -> None:
        self.handler.pause_writing()

    def resume_writing(self) -> None:
        self.handler.resume_writing()


def offer_room(request: web.BaseRequest, size: int) -> None:
    """Let its connection read this much more at once, however many others are open."""
    if size > READ_BYTES_MIN and request.transport:
        connection = request.transport.get_protocol()
        if isinstance(connection, Connection):  # TLS lets go of it a moment before it hears of the close
            connection.room = size
