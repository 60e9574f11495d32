"""Runs a store behind its doors until the process is told to stop."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack

import uvloop

from ripstop.folder import settle_admin_token
from ripstop.server.access import Access, is_loopback
from ripstop.server.api_routes import Api
from ripstop.server.grpc_door import GrpcDoor
from ripstop.server.http import HttpDoor
from ripstop.server.ingest import Ingest
from ripstop.server.listeners import Address, open_grpc, open_http
from ripstop.server.otlp_routes import otlp_routes
from ripstop.store.store import Store

log = logging.getLogger(__name__)


def serve(store: Store, http_address: Address, grpc_address: Address) -> None:
    uvloop.run(_serve(store, http_address, grpc_address))


async def _serve(store: Store, http_address: Address, grpc_address: Address) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    access, ingest = (
        Access(settle_admin_token(store.disk, store.folder)),
        Ingest(store, store.settings.request_bytes_max),
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(ingest.close)
        api = Api(store, ingest, access)
        stack.push_async_callback(api.close)
        routes = otlp_routes(ingest, access, is_loopback(http_address.host)) | api.routes()
        http_address = await open_http(stack, HttpDoor(routes), http_address, "--listen")
        grpc_door = GrpcDoor(ingest, access, is_loopback(grpc_address.host))
        grpc_address = await open_grpc(stack, grpc_door, grpc_address, "--grpc-listen")
        nearest = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http_address.host, http_address.host)
        store.lock.announce(f"http://{Address(nearest, http_address.port)}")
        log.info("serving %s on http://%s, and OTLP over gRPC on %s", store.folder, http_address, grpc_address)
        gc.freeze()  # or every full collection would walk all that the libraries made as they loaded
        gc.set_threshold(20_000)
        await stopping.wait()
        log.info("stopping")
