"""The route of a door whose answer says only that all was stored, such as OTLP's and Loki's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ripstop.doors.decoders import Decoder
from ripstop.doors.intake import RawRequest
from ripstop.errors import RipstopError
from ripstop.otlp.batch import Signal
from ripstop.protocol.roles import SENDERS, Principal
from ripstop.server.http.body import read_body
from ripstop.server.http.door import ErrorFormat, Route
from ripstop.server.http.request import Headers, Request
from ripstop.server.http.responses import begin_response
from ripstop.server.ingest.committer import Ingest


class PushFormat(NamedTuple):
    """How to read a request, and what to answer once it is stored."""

    decoder: Decoder
    status: int
    headers: Headers = ()
    content: bytes = b""
    implied_encoding: str = ""  # which the decoder undoes, whether or not a header names it


def push_route(
    ingest: Ingest, signal: Signal, format_of: Callable[[str], PushFormat], format_error: ErrorFormat
) -> Route:
    """`format_of` is given a request's content type, and may refuse it."""

    def raw_request(request: Request, format: PushFormat, body: bytes) -> RawRequest:
        return RawRequest(
            signal, body, request.content_encoding().removeprefix(format.implied_encoding), format.decoder
        )

    async def handle(request: Request) -> None:
        format = format_of(request.content_type())
        with ingest.memory.lease() as lease:
            body = await read_body(request, ingest.size_max, ingest.memory, lease)
            await ingest.accept(raw_request(request, format, body), lease)
        _acknowledge(request, format)

    def take_at_once(request: Request, sender: Principal) -> bool:
        format = format_of(request.content_type())
        raw = raw_request(request, format, b"".join(request.body_parts))
        return ingest.accept_at_once(raw, sender, partial(_end, request, format))

    return Route("POST", SENDERS, handle, ingest.counting(format_error), take_at_once)


def _acknowledge(request: Request, format: PushFormat) -> None:
    begin_response(request, format.status, format.headers, len(format.content), format.content)


def _end(request: Request, format: PushFormat, refusal: RipstopError | None) -> None:
    request.fault = refusal
    if not (refusal or request.connection.transport.is_closing()):
        _acknowledge(request, format)
    request.connection.end_taken(request)
