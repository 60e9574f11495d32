"""Reads an HTTP request's body within a lease of memory."""

import asyncio
import time

from aiohttp import web

from ripstop.doors.intake import too_large
from ripstop.errors import BadInput, Timeout
from ripstop.limits import BODY_BYTES_PER_S_MIN, BODY_SILENCE_S, KiB
from ripstop.memory.ledger import Lease
from ripstop.server.connections import offer_room
from ripstop.server.ingest import Ingest

FIRST_LEASE_BYTES_MAX = 512 * KiB  # past this, a sender is given memory only as its bytes arrive


async def read_body(request: web.BaseRequest, size_max: int, ingest: Ingest, lease: Lease) -> bytes:
    """The lease covers the parts and their joined copy."""
    announced, content = request.content_length or 0, request.content
    if announced > size_max:
        raise too_large(size_max)
    await ingest.make_room(lease, min(2 * announced, FIRST_LEASE_BYTES_MAX))
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    parts, size, began = [], 0, time.monotonic()
    while not content.at_eof():
        if not (part := content.read_nowait()):
            offer_room(request, min(announced or size_max, lease.size) - size)
            part = await _next_part(request, began + size / BODY_BYTES_PER_S_MIN)
        parts.append(part)
        size += len(part)
        if size > size_max:
            raise too_large(size_max)
        await ingest.make_room(lease, 2 * size)
    return b"".join(parts)


async def _next_part(request: web.BaseRequest, paid_until: float) -> bytes:
    try:
        async with asyncio.timeout(BODY_SILENCE_S + min(0, paid_until - time.monotonic())):
            return await request.content.readany()
    except TimeoutError:
        raise Timeout("the body stopped coming, or came too slowly") from None
    except web.RequestPayloadError as error:
        raise BadInput(f"the body is malformed: {error}") from None


def type_of(request: web.BaseRequest) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def encoding_of(request: web.BaseRequest) -> str:
    return request.headers.get("content-encoding", "").strip().lower().removeprefix("identity")
