"""Recognises a request whose head is that of the last one on its connection, but for the length of its body.

Most senders repeat their heads so. Two comparisons then do the work of llhttp and of a dozen calls that it makes.
"""

import re
from typing import TYPE_CHECKING, Self

from ripstop.limits import KiB
from ripstop.server.http.request import Request

if TYPE_CHECKING:
    from ripstop.server.http.connection import Connection

KEPT_HEAD_BYTES_MAX = 1 * KiB
DIGITS_MAX = 9
HEAD_END = b"\r\n\r\n"
LENGTH_HEADER = re.compile(rb"\r\ncontent-length: (\d+)\r\n", re.IGNORECASE)


class RepeatedHead:
    """A head that llhttp has accepted, cut at the digits of its Content-Length."""

    def __init__(self, before: bytes, after: bytes, request: Request) -> None:
        self._before = before
        self._after = after
        self._size = len(before) + len(after)
        self._method = request.method
        self._target = request.target
        self._headers = request.headers.copy()

    @classmethod
    def of(cls, request: Request, beginning: bytes) -> Self | None:
        """Return the head of a request that began with these bytes, if they hold it all and it has a length."""
        lines, end, _ = beginning.partition(HEAD_END)
        head = lines + end
        length = LENGTH_HEADER.search(head) if end else None
        return cls(head[: length.start(1)], head[length.end(1) :], request) if length else None

    def match(self, data: memoryview, connection: "Connection") -> tuple[Request, int] | None:
        """Return the request that these bytes begin, and the size of its head, if that is this one."""
        beginning = data[: self._size + DIGITS_MAX].tobytes()
        if not beginning.startswith(self._before):
            return None
        digits, found, _ = beginning[len(self._before) :].partition(self._after)
        if not (found and digits.isdigit()):
            return None
        headers = self._headers.copy()
        headers["content-length"] = digits.decode()
        return Request(connection, self._method, self._target, headers, True), self._size + len(digits)
