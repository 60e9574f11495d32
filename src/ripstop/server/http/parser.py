"""Turns the bytes of one connection into requests, with llhttp. It does no I/O."""

from collections import deque
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from ripstop import limits
from ripstop.errors import BadInput
from ripstop.limits import KiB
from ripstop.server.http.repeated_head import KEPT_HEAD_BYTES_MAX, RepeatedHead
from ripstop.server.http.request import REPEAT_SEPARATOR, Request

if TYPE_CHECKING:
    from ripstop.server.http.connection import Connection

STEP_BYTES = 4 * KiB  # parsed at once outside a body. As requests, they can take thirty times as much.
PART_BYTES_MIN = 1 * KiB  # shorter parts of a body are joined, or their overhead would outweigh them


class RequestParser:
    """Adds each request to `requests` as its head ends. One that is malformed has a `fault`, and is the last."""

    def __init__(self, connection: "Connection") -> None:
        self.requests: deque[Request] = deque()
        self.incoming: Request | None = None  # whose body is arriving
        self.head_bytes = 0  # parsed since a head or a part of a body last ended
        self.has_ended = False  # no more HTTP will come
        self._connection = connection
        self._llhttp = HttpRequestParser(self)
        self._target = b""
        self._headers: dict[str, str] = {}
        self._is_between_requests = True
        self._beginning = b""  # of the request whose head llhttp is parsing
        self._last_head: RepeatedHead | None = None
        self._counted: Request | None = None  # `incoming`, if it repeated that head. llhttp sees none of it

    def parse(self, data: memoryview) -> memoryview:
        """Return what is left for later, which is all that lies far behind a request that has yet to be taken."""
        while data and not self.has_ended and not self.is_ahead():
            if self._is_between_requests:
                data = self._begin_request(data)
            used = self._count_body(self._counted, data) if self._counted else self._parse_step(data)
            data = data[used:]
        return data

    def _begin_request(self, data: memoryview) -> memoryview:
        """Take its head if that repeats the last, and return the rest."""
        repeated = self._last_head and self._last_head.match(data, self._connection)
        if not repeated:
            self._beginning = data[:KEPT_HEAD_BYTES_MAX].tobytes()
            return data
        request, head_size = repeated
        self.requests.append(request)
        self.incoming = self._counted = request
        self._is_between_requests = False
        return data[head_size:]

    def _count_body(self, request: Request, data: memoryview) -> int:
        part = data[: request.announced_size - request.body_size].tobytes()
        if part:
            self.on_body(part)
        if request.body_size == request.announced_size:
            self._counted = None
            self.on_message_complete()
        return len(part)

    def _parse_step(self, data: memoryview) -> int:
        incoming = self.incoming
        size = max(STEP_BYTES, incoming.announced_size - incoming.body_size) if incoming else STEP_BYTES
        step = data[:size]
        self.head_bytes += len(step)
        return self._feed(step)

    def is_ahead(self) -> bool:
        """Is a whole request waiting to be taken?"""
        return bool(self.requests) and self.requests[0].is_whole

    def _feed(self, data: bytes | memoryview) -> int:
        """Return how many of the bytes were used."""
        try:
            self._llhttp.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._decline_upgrade()
            return int(upgrade.args[0])
        except HttpParserError as error:
            self._fail(f"the request is malformed: {error.__context__ or error}")
        return len(data)

    def _fail(self, fault: str) -> None:
        """End with a request that has this fault."""
        if self.has_ended:
            return
        request = self.incoming
        if request is None:
            request = Request(self._connection, "", "", {}, keep_alive=False)
            self.requests.append(request)
        request.fault = BadInput(fault)
        request.keep_alive = False
        request.is_whole = True
        self.incoming = None
        self.has_ended = True

    def close(self) -> None:
        """Free all that it holds now. It is in cycles, and would otherwise wait for a garbage collection."""
        self.has_ended = True
        self.requests.clear()
        self.incoming = self._counted = None
        del self._llhttp, self._connection

    def _decline_upgrade(self) -> None:
        """httptools skips the body of a request that offers HTTP/2, as Java's do. So parse its head again without."""
        if self.has_ended:
            return
        method = self._llhttp.get_method().decode()
        target = self._target.decode(errors="surrogateescape")
        lines = [f"{method} {target} HTTP/{self._llhttp.get_http_version()}"]
        for name, values in self._headers.items():
            if name != "upgrade":
                lines += (f"{name}: {value}" for value in values.split(REPEAT_SEPARATOR))
        head = "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
        self._target = b""
        self._headers = {}
        self._llhttp = HttpRequestParser(self)
        self._feed(head)

    # llhttp calls the rest.

    def on_message_begin(self) -> None:
        self._is_between_requests = False

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        key = name.decode().lower()
        text = value.decode("utf-8", "surrogateescape")
        headers = self._headers
        if key in headers:
            headers[key] += REPEAT_SEPARATOR + text
        elif len(headers) < limits.HEADERS_MAX:
            headers[key] = text
        else:
            raise ValueError(f"it has more than {limits.HEADERS_MAX} headers")

    def on_headers_complete(self) -> None:
        llhttp = self._llhttp
        method = llhttp.get_method().decode()
        is_upgraded = llhttp.should_upgrade()
        if is_upgraded and not _leaves_http(method, self._headers):
            return
        target = self._target.decode("utf-8", "replace")
        if target[0] != "/":  # it names the host too, as one that is meant for a proxy does
            target = urlsplit(target)._replace(scheme="", netloc="").geturl()
        keep_alive = llhttp.should_keep_alive() and not is_upgraded and llhttp.get_http_version() == "1.1"
        request = Request(self._connection, method, target, self._headers, keep_alive)
        request.is_upgraded = is_upgraded
        self._last_head = RepeatedHead.of(request, self._beginning) if keep_alive else None
        self._beginning = b""
        self.requests.append(request)
        self.incoming = request
        self.head_bytes = 0
        self._target = b""
        self._headers = {}

    def on_body(self, part: bytes) -> None:
        request = self.incoming
        assert request
        self.head_bytes = 0
        request.body_size += len(part)
        if request.is_answered:
            return
        parts = request.body_parts
        if parts and len(parts[-1]) < PART_BYTES_MIN:
            parts[-1] += part
        else:
            parts.append(part)

    def on_message_complete(self) -> None:
        if request := self.incoming:
            request.is_whole = True
            self._is_between_requests = True
            self.has_ended = not request.keep_alive
            self.incoming = None
            self.head_bytes = 0
            self._headers.clear()  # of any trailers


def _leaves_http(method: str, headers: dict[str, str]) -> bool:
    return method == "CONNECT" or (method == "GET" and headers["upgrade"].strip().lower() == "websocket")
