"""Reads an HTTP request's body within a lease of memory."""

import asyncio
import time

from aiohttp import web

from ripstop import limits
from ripstop.doors.compression import too_large
from ripstop.errors import BadInput, Timeout
from ripstop.limits import KiB
from ripstop.memory.ledger import Lease
from ripstop.server.http.connections import READ_BYTES_MIN, connection_of
from ripstop.server.request_memory import RequestMemory

FIRST_LEASE_BYTES_MAX = 512 * KiB  # past this, a sender is given memory only as its bytes arrive


async def read_body(request: web.BaseRequest, size_max: int, memory: RequestMemory, lease: Lease) -> bytes:
    """Return the whole body. The lease grows to cover its parts and their joined copy."""
    announced = request.content_length or 0
    if announced > size_max:
        raise too_large(size_max)
    await memory.grow(lease, min(2 * announced, FIRST_LEASE_BYTES_MAX))
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or aiohttp would take the response for begun
    content = request.content
    parts = []
    size = 0
    began = time.monotonic()
    while not content.at_eof():
        part = content.read_nowait()
        if not part:
            leased = min(announced or size_max, lease.size) - size
            if leased > READ_BYTES_MIN:
                connection_of(request).leased_bytes = leased
            part = await _wait_for_part(request, began + size / limits.BODY_BYTES_PER_S_MIN)
        parts.append(part)
        size += len(part)
        if size > size_max:
            raise too_large(size_max)
        await memory.grow(lease, 2 * size)
    return b"".join(parts)


async def _wait_for_part(request: web.BaseRequest, due: float) -> bytes:
    """Return the next bytes, which a sender at the slowest allowed rate would have sent by `due`."""
    overdue_s = max(0, time.monotonic() - due)
    try:
        async with asyncio.timeout(limits.BODY_SILENCE_S - overdue_s):
            return await request.content.readany()
    except TimeoutError:
        raise Timeout("the body stopped coming, or came too slowly") from None
    except web.RequestPayloadError as error:
        raise BadInput(f"the body is malformed: {error}") from None


def content_type_of(request: web.BaseRequest) -> str:
    media_type, _, _ = request.headers.get("content-type", "").partition(";")
    return media_type.strip().lower()


def encoding_of(request: web.BaseRequest) -> str:
    return request.headers.get("content-encoding", "").strip().lower().removeprefix("identity")
