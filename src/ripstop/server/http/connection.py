"""One HTTP connection: it reads no further than there is memory for, and serves its requests in turn."""

import asyncio
import logging
import math
import time
from typing import TYPE_CHECKING, cast

from ripstop import limits
from ripstop.limits import KiB
from ripstop.server.http.parser import RequestParser
from ripstop.server.http.request import Request

if TYPE_CHECKING:
    from ripstop.server.http.connections import Connections

# A connection is blocked while its buffer holds more than this.
UNSENT_BYTES_MAX = 4 * KiB
# Most senders write a head and a body apart. A request with a body this small is not begun until it has that too.
AWAITED_BODY_BYTES_MAX = 4 * KiB
# The rest of a refused body is read for this long, since a sender that is cut off would not see the refusal.
LINGER_S = 10
log = logging.getLogger(__name__)


class Connection(asyncio.BufferedProtocol):
    transport: asyncio.Transport
    peer: str | None  # its address

    def __init__(self, connections: "Connections") -> None:
        self.is_closed = False  # any thread may read this
        self.head_deadline = time.monotonic() + limits.BODY_SILENCE_S
        self._connections = connections
        self._loop = asyncio.get_running_loop()
        self._parser = RequestParser(self)
        self._request: Request | None = None  # that is being served
        self._unparsed = b""
        self._is_reading = True
        self._waiter: asyncio.Future[None] | None = None  # on which the task waits for anything to happen
        self._lag_s = 0.0
        self._blocked_since: float | None = None

    async def _serve(self) -> None:
        requests = self._parser.requests
        try:
            while not self.is_closed:
                if self._request or not requests:
                    await self._next_event()
                    continue
                request = self._request = requests.popleft()
                self.head_deadline = math.inf
                self._lag_s = 0.0
                if not request.is_answered:
                    await self._connections.handle(request)
                self._connections.mark_idle(self)
                if not request.is_whole:
                    await self._discard_body(request)
                if self._blocked_since is not None:  # a sender that never reads would fill the buffer without end
                    await self.drain()
                if not request.keep_alive or self._connections.is_closing:
                    break
                del request  # or an idle connection would keep it
                self._request = None
                if not self._is_reading and not self._parser.is_ahead():
                    self._receive(memoryview(b""))
        except (ConnectionError, TimeoutError):
            pass
        except Exception:
            log.exception("a connection met a fault")
        finally:
            self._request = None
            self.transport.close()

    def _offer_at_once(self) -> bool:
        """Have the one request that is waiting served without this connection's task, if it can be."""
        requests = self._parser.requests
        request = requests[0]
        is_ready = request.is_whole and not request.is_answered and not self._request
        if not (is_ready and self._connections.take_at_once(request)):
            return False
        self._request = requests.popleft()
        self.head_deadline = math.inf
        return True

    def end_taken(self, request: Request) -> None:
        """End a request that was taken at once. If anything more is to be done, the task does it."""
        self._request = None
        if self.is_closed:
            return
        is_usual = request.is_answered and request.keep_alive and self._is_reading and self._blocked_since is None
        if is_usual and not self._connections.is_closing and not self._parser.requests:
            self._connections.mark_idle(self)
        else:
            self._parser.requests.appendleft(request)
            self._wake()

    async def _discard_body(self, request: Request) -> None:
        async with asyncio.timeout(LINGER_S):
            while not request.is_whole:
                await self.read_more(request.body_size)

    def _next_event(self) -> asyncio.Future[None]:
        if self.is_closed:
            raise ConnectionResetError("the connection has closed")
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def read_more(self, allowed_size: int) -> asyncio.Future[None]:
        """Let the body of the request grow to about this size, and wait for something to happen."""
        assert self._request
        self._request.allowed_size = allowed_size
        self._set_reading(True)
        return self._next_event()

    def take_unparsed(self) -> bytes:
        """Return what has come since an upgrade, or since the last call."""
        if self.is_closed:
            raise ConnectionResetError("the connection has closed")
        unparsed = self._unparsed
        self._unparsed = b""
        self._set_reading(True)
        return unparsed

    def write(self, data: bytes) -> None:
        """Raise ConnectionError if the peer has gone."""
        if self.transport.is_closing():
            raise ConnectionResetError("the connection has closed")
        self.transport.write(data)

    async def drain(self) -> None:
        """Wait until the peer has read nearly all that was written."""
        while self._blocked_since is not None:
            await self._next_event()

    def mark_busy(self) -> None:
        """Keep it from being closed as idle, until its request ends."""
        self._connections.idle.pop(self, None)

    def begin_overdue(self) -> bool:
        """Serve a request whose small body has yet to come, if there is one. It is then timed as any other is."""
        is_overdue = bool(self._parser.requests) and not self._request
        if is_overdue:
            self._wake()
        return is_overdue

    def close_if_unused(self) -> None:
        if not self._request:
            self.transport.close()

    def lag_s(self) -> float:
        """Return how far the peer has fallen behind the slowest rate at which a response may be read."""
        if self._blocked_since is None:
            return self._lag_s
        return self._lag_s + time.monotonic() - self._blocked_since

    def note_sent(self, size: int) -> None:
        """Credit the peer with what it has read. A quick start earns no right to stall later."""
        self._lag_s = max(0, self._lag_s - size / limits.READER_BYTES_PER_S_MIN)

    def drop_slow_reader(self) -> None:
        log.warning("closed a connection whose reader was %.0f s behind", self.lag_s())
        self.abort()

    def abort(self) -> None:
        self._connections.remove(self)
        self.transport.abort()

    def _receive(self, data: memoryview) -> None:
        """Parse what can be, and stop reading if more is held than a lease covers."""
        parser = self._parser
        left = parser.parse(memoryview(self._unparsed + data) if self._unparsed else data)
        self._unparsed = bytes(left) if left else b""
        if parser.head_bytes and not parser.has_ended:
            self._bound_head()
        if len(parser.requests) == 1 and not left and self._offer_at_once():
            self._set_reading(True)
            return
        incoming = parser.incoming
        is_unleased = incoming and incoming.body_size - incoming.allowed_size >= self._connections.read_bytes
        is_queued = self._request and parser.requests
        self._set_reading(not (left or is_unleased or is_queued))
        is_next = not self._request and parser.requests and parser.requests[0] is incoming
        if not (is_next and _has_small_body(parser.requests[0])):
            self._wake()

    def _bound_head(self) -> None:
        if self._parser.head_bytes > min(limits.HEAD_BYTES_MAX, 2 * self._connections.read_bytes):
            self.abort()
        elif not self._request:
            self.head_deadline = min(self.head_deadline, time.monotonic() + limits.BODY_SILENCE_S)

    def _set_reading(self, is_reading: bool) -> None:
        if is_reading == self._is_reading or self.transport.is_closing():
            return
        self._is_reading = is_reading
        if is_reading:
            self.transport.resume_reading()
        else:
            self.transport.pause_reading()

    # The transport calls the rest.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(UNSENT_BYTES_MAX)
        self.peer, *_ = transport.get_extra_info("peername") or [None]
        self._connections.add(self, self._loop.create_task(self._serve()))

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True
        self._connections.remove(self)
        self._parser.close()
        self._unparsed = b""
        self._wake()

    def get_buffer(self, _: int) -> memoryview:
        incoming = self._parser.incoming
        leased_bytes = incoming.allowed_size - incoming.body_size if incoming else 0
        return self._connections.read_buffer[: max(self._connections.read_bytes, leased_bytes)]

    def buffer_updated(self, size: int) -> None:
        self._receive(self._connections.read_buffer[:size])

    def pause_writing(self) -> None:
        self._blocked_since = time.monotonic()
        self._connections.add_blocked(self)

    def resume_writing(self) -> None:
        self._lag_s = self.lag_s()
        self._blocked_since = None
        self._connections.blocked.discard(self)
        self._wake()


def _has_small_body(request: Request) -> bool:
    return 0 < request.announced_size <= AWAITED_BODY_BYTES_MAX and "expect" not in request.headers
