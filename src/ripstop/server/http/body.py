"""Reads an HTTP request's body within a lease of memory."""

import asyncio
import time

from ripstop import limits
from ripstop.doors.compression import too_large
from ripstop.errors import Timeout
from ripstop.limits import KiB
from ripstop.memory.ledger import Lease
from ripstop.server.http.request import Request
from ripstop.server.request_memory import RequestMemory

FIRST_LEASE_BYTES_MAX = 512 * KiB  # past this, a sender is given memory only as its bytes arrive


async def read_body(request: Request, size_max: int, memory: RequestMemory, lease: Lease) -> bytes:
    """Return the whole body. The lease grows to cover its parts and their joined copy."""
    if not request.is_whole:
        await _wait_for_body(request, size_max, memory, lease)
    if request.fault:
        raise request.fault
    if request.body_size > size_max:
        raise too_large(size_max)
    await memory.grow(lease, 2 * request.body_size)
    body = b"".join(request.body_parts)
    request.body_parts.clear()
    return body


async def _wait_for_body(request: Request, size_max: int, memory: RequestMemory, lease: Lease) -> None:
    announced = request.announced_size
    if announced > size_max:
        raise too_large(size_max)
    await memory.grow(lease, min(2 * announced, FIRST_LEASE_BYTES_MAX))
    if request.headers.pop("expect", "").lower() == "100-continue":
        request.connection.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    began = time.monotonic()
    while request.body_size <= size_max:
        await memory.grow(lease, 2 * request.body_size)
        if request.is_whole:
            return
        due = began + request.body_size / limits.BODY_BYTES_PER_S_MIN
        await _wait_for_part(request, min(announced or size_max, lease.size), due)


async def _wait_for_part(request: Request, allowed_size: int, due: float) -> None:
    """Wait for the next bytes, which a sender at the slowest allowed rate would have sent by `due`."""
    overdue_s = max(0, time.monotonic() - due)
    try:
        async with asyncio.timeout(limits.BODY_SILENCE_S - overdue_s):
            await request.connection.read_more(allowed_size)
    except TimeoutError:
        raise Timeout("the body stopped coming, or came too slowly") from None
