"""Runs a store behind its doors until the process is told to stop."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack
from functools import partial

import uvloop

from ripstop.client.remote import sign_in_address
from ripstop.folder import settle_admin_token
from ripstop.roles import READERS
from ripstop.server.access import Access, is_loopback
from ripstop.server.api_routes import Api
from ripstop.server.console_routes import Console
from ripstop.server.grpc_door import GrpcDoor
from ripstop.server.http import HttpDoor, Route, as_text
from ripstop.server.ingest import Ingest
from ripstop.server.listeners import Address, open_grpc, open_http
from ripstop.server.loki_routes import Loki
from ripstop.server.openapi import describe
from ripstop.server.otlp_routes import otlp_routes
from ripstop.server.prometheus import expose
from ripstop.server.tempo_routes import tempo_routes
from ripstop.server.vitals import Vitals
from ripstop.store.store import Store

log = logging.getLogger(__name__)


def serve(store: Store, http_address: Address, grpc_address: Address, greet: bool) -> None:
    """To `greet` is to print an address that signs in to the console."""
    uvloop.run(_serve(store, http_address, grpc_address, greet))


async def _serve(store: Store, http_address: Address, grpc_address: Address, greet: bool) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    access = Access(settle_admin_token(store.disk, store.folder), store.catalog.checkpoint.secret)
    ingest = Ingest(store, store.settings.request_bytes_max)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(ingest.close)
        api, vitals = Api(store, ingest), Vitals(store, ingest)
        stack.push_async_callback(api.close)
        stack.callback(asyncio.create_task(vitals.keep_sampling()).cancel)
        routes = otlp_routes(ingest) | api.routes() | Console(ingest, access).routes()
        routes |= Loki(store, ingest, api, stopping).routes() | tempo_routes(ingest, api, routes.pop("/api/traces"))
        routes["/api/vitals"] = Route("GET", READERS, vitals.answer)
        routes["/api/openapi.json"] = Route("GET", READERS, describe)
        routes["/metrics"] = Route("GET", READERS, partial(expose, store, ingest, api), as_text)
        http_door = HttpDoor(routes, access, is_loopback(http_address.host))
        http_address = await open_http(stack, http_door, http_address, "--listen")
        grpc_door = GrpcDoor(ingest, access, is_loopback(grpc_address.host))
        grpc_address = await open_grpc(stack, grpc_door, grpc_address, "--grpc-listen")
        nearest = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http_address.host, http_address.host)
        store.lock.announce(url := f"http://{Address(nearest, http_address.port)}")
        log.info("serving %s on http://%s, and OTLP over gRPC on %s", store.folder, http_address, grpc_address)
        if greet:
            print(f"The console: {sign_in_address(url, access.sessions.codes.issue())}", flush=True)
        gc.freeze()  # or every full collection would walk all that the libraries made as they loaded
        gc.set_threshold(20_000)
        await stopping.wait()
        log.info("stopping")
