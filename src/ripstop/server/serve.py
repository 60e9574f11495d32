"""Runs a store behind its doors until the process is told to stop."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack
from typing import NamedTuple

import uvloop
from aiohttp import web

from ripstop.errors import BadInput, RipstopError
from ripstop.folder import settle_admin_token
from ripstop.server.access import Access, is_loopback
from ripstop.server.grpc_door import GrpcDoor
from ripstop.server.http import HttpDoor
from ripstop.server.ingest import Ingest
from ripstop.store.store import Store

GRACE_S = 5
log = logging.getLogger(__name__)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise BadInput(f"{text!r} is not an address to listen on; write one like 127.0.0.1:4318 or [::1]:4318")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def serve(store: Store, http_address: Address, grpc_address: Address) -> None:
    uvloop.run(_serve(store, http_address, grpc_address))


async def _serve(store: Store, http_address: Address, grpc_address: Address) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    access, ingest = Access(settle_admin_token(store.disk, store.folder)), Ingest(store)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(ingest.close)
        http_address = await _open_http(stack, HttpDoor(ingest, access, is_loopback(http_address.host)), http_address)
        grpc_address = await _open_grpc(stack, GrpcDoor(ingest, access, is_loopback(grpc_address.host)), grpc_address)
        nearest = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http_address.host, http_address.host)
        store.lock.announce(f"http://{Address(nearest, http_address.port)}")
        log.info("serving %s on http://%s, and OTLP over gRPC on %s", store.folder, http_address, grpc_address)
        gc.freeze()  # or every full collection would walk all that the libraries made as they loaded
        gc.set_threshold(20_000)
        await stopping.wait()
        log.info("stopping")


async def _open_http(stack: AsyncExitStack, door: HttpDoor, address: Address) -> Address:
    stack.push_async_callback(door.close)
    runner = web.ServerRunner(web.Server(door.handle, access_log=None, auto_decompress=False), shutdown_timeout=GRACE_S)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, *address, backlog=4096).start()
    except OSError as error:
        raise RipstopError(f"cannot listen on {address} ({error.strerror}); choose another with --listen") from None
    return Address(address.host, runner.addresses[0][1])


async def _open_grpc(stack: AsyncExitStack, door: GrpcDoor, address: Address) -> Address:
    try:
        port = door.server.add_insecure_port(str(address))
    except RuntimeError:
        raise RipstopError(f"cannot listen on {address}; choose another with --grpc-listen") from None
    await door.server.start()
    stack.push_async_callback(door.server.stop, GRACE_S)
    return Address(address.host, port)
