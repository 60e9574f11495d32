"""Sends a generator's items as MessagePack, each after its length. A length of zero marks the end."""

import asyncio
import logging
from collections.abc import Generator

import msgspec
from aiohttp import web

from ripstop.protocol.shipment import MEDIA_TYPE, SHIPMENT_BYTES, Item
from ripstop.server.workers import Workers

log = logging.getLogger(__name__)


async def stream_items(request: web.BaseRequest, items: Generator[Item], workers: Workers) -> web.StreamResponse:
    """A failure before the first bytes is an ordinary error. After them, the stream ends without its mark."""
    response = web.StreamResponse(headers={"Content-Type": MEDIA_TYPE})
    try:
        part = await workers.run(_next_part, items)
        await response.prepare(request)
        try:
            while part:
                await response.write(part)
                part = await workers.run(_next_part, items)
            await response.write(bytes(4))
        except ConnectionError:
            pass
        except Exception:
            log.exception("%s failed part of the way", request.path)
    finally:
        if not items.gi_running:  # type: ignore[attr-defined]
            items.close()
    return response


async def send_within(request: web.BaseRequest, response: web.Response, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await response.prepare(request)
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()


def _next_part(items: Generator[Item]) -> bytearray:
    part, encoder = bytearray(), msgspec.msgpack.Encoder()
    while len(part) < SHIPMENT_BYTES and (item := next(items, None)):
        start = len(part)
        encoder.encode_into(item, part, start + 4)
        part[start : start + 4] = (len(part) - start - 4).to_bytes(4)
    return part
