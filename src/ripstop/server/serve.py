"""Runs a store behind its doors until the process is told to stop."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack
from functools import partial

import uvloop

from ripstop.client.remote import sign_in_address
from ripstop.protocol.roles import READERS
from ripstop.query.syntax import parse_filter
from ripstop.server.access import Access
from ripstop.server.api_routes import Api
from ripstop.server.console_routes import Console
from ripstop.server.grpc_door import GrpcDoor
from ripstop.server.http import HttpDoor, Route, Routes, as_text
from ripstop.server.ingest import Ingest
from ripstop.server.listeners import Address, Listening, open_grpc, open_http
from ripstop.server.loki_routes import Loki
from ripstop.server.openapi import describe
from ripstop.server.otlp_routes import otlp_routes
from ripstop.server.prometheus import expose
from ripstop.server.tempo_routes import tempo_routes
from ripstop.server.vitals import Vitals
from ripstop.store.store import Store
from ripstop.store.tokens import digest_of
from ripstop.system.disk import allow_all_descriptors
from ripstop.system.folder import settle_admin_token

log = logging.getLogger(__name__)


def serve(store: Store, listening: Listening, greet: bool) -> None:
    """To `greet` is to print an address that signs in to the console."""
    allow_all_descriptors()
    uvloop.run(_serve(store, listening, greet))


async def _serve(store: Store, listening: Listening, greet: bool) -> None:
    stopping, tls = asyncio.Event(), listening.tls
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    admin_token = settle_admin_token(store.disk, store.folder)
    access = Access(admin_token, store.tokens, store.catalog.checkpoint.secret)
    ingest = Ingest(store, store.settings.request_bytes_max)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(ingest.close)
        routes = _routes(stack, store, ingest, access, stopping)
        http_door = HttpDoor(routes, access, listening.is_local(listening.http), store.ledger, bool(tls))
        http = await open_http(stack, http_door, listening.http, "--listen", tls)
        grpc_door = GrpcDoor(ingest, access, listening.is_local(listening.grpc))
        grpc = await open_grpc(stack, grpc_door, listening.grpc, "--grpc-listen", tls)
        scheme, nearest = "https" if tls else "http", {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
        store.lock.announce(url := f"{scheme}://{Address(nearest, http.port)}", tls.certificate if tls else "")
        log.info("serving %s on %s://%s, and OTLP over gRPC on %s", store.folder, scheme, http, grpc)
        if greet:
            code = access.sessions.codes.issue(digest_of(admin_token.encode()))
            print(f"The console: {sign_in_address(url, code)}", flush=True)
        parse_filter("any")  # which builds the parser, for 15 ms that the first query would pay
        gc.freeze()  # or every full collection would walk all that the libraries made as they loaded
        gc.set_threshold(20_000)
        await stopping.wait()
        log.info("stopping")


def _routes(stack: AsyncExitStack, store: Store, ingest: Ingest, access: Access, stopping: asyncio.Event) -> Routes:
    api, vitals = Api(store, ingest, access), Vitals(store, ingest)
    stack.push_async_callback(api.close)
    stack.callback(asyncio.create_task(vitals.keep_sampling()).cancel)
    routes = otlp_routes(ingest) | api.routes() | Console(ingest, access).routes()
    routes |= tempo_routes(ingest, api, routes.pop("/api/traces"))
    routes |= Loki(store, ingest, api, access, stopping).routes()
    return routes | {
        "/api/vitals": Route("GET", READERS, vitals.answer),
        "/api/openapi.json": Route("GET", READERS, describe),
        "/metrics": Route("GET", READERS, partial(expose, store, ingest, api), as_text),
    }
