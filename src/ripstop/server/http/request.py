"""An HTTP request, from when its head has been read."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote

from ripstop.errors import RipstopError

if TYPE_CHECKING:
    from ripstop.server.http.connection import Connection

Headers = tuple[tuple[str, str], ...]
REPEAT_SEPARATOR = "\n"  # between the values of a header that came more than once. No value can hold it.


class Request:
    """The parser adds to its body as that arrives. Its handler answers through `responses`."""

    body_size = 0  # so far
    allowed_size = 0  # of the body, for which its handler has memory
    is_whole = False
    is_upgraded = False  # what follows it on the connection is not HTTP
    is_answered = False
    fault: RipstopError | None = None  # with which it is to be refused
    sharing_headers: Headers = ()  # which let a web page read the response

    def __init__(
        self, connection: "Connection", method: str, target: str, headers: dict[str, str], keep_alive: bool
    ) -> None:
        """The names of the `headers` are in lower case."""
        self.connection = connection
        self.method = method
        self.target = target
        self.raw_path, _, self._raw_query = target.partition("?")
        self.path = unquote(self.raw_path) if "%" in self.raw_path else self.raw_path
        self.headers = headers
        self.keep_alive = keep_alive
        self.announced_size = int(headers.get("content-length", 0))
        self.body_parts: list[bytes] = []

    def parameters(self) -> list[tuple[str, str]]:
        """Return those in its address, in order."""
        return parse_qsl(self._raw_query, keep_blank_values=True)

    def query(self) -> dict[str, str]:
        """Return the first value of each parameter."""
        return dict(reversed(self.parameters()))

    def content_type(self) -> str:
        media_type, _, _ = self.headers.get("content-type", "").partition(";")
        return media_type.strip().lower()

    def content_encoding(self) -> str:
        return self.headers.get("content-encoding", "").strip().lower().removeprefix("identity")


Handler = Callable[[Request], Awaitable[None]]
