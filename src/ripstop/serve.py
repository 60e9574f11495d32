"""Puts a server together from its routes and doors, and runs it until the process is told to stop."""

import asyncio
import gc
import logging
import signal
from contextlib import AsyncExitStack
from functools import partial

import uvloop

from ripstop.alerts.delivery.settings import DeliverySettings
from ripstop.client.remote import sign_in_address
from ripstop.common import deferred
from ripstop.console.files import file_routes
from ripstop.console.sessions import Sessions
from ripstop.console.sign_in import sign_in_routes
from ripstop.protocol.roles import ANYONE, READERS, SCOPED_READERS
from ripstop.query.filter.parser import parse_filter
from ripstop.server.access import Access, keep_saving_uses
from ripstop.server.alerting import NO_RULES, Alerting, RuleSettings
from ripstop.server.hangup import Hangup
from ripstop.server.http.door import HttpDoor, Route, Routes, as_text
from ripstop.server.http.request import Request
from ripstop.server.ingest.batches import batch_routes
from ripstop.server.ingest.committer import Ingest
from ripstop.server.ingest.elasticsearch import elasticsearch_routes
from ripstop.server.ingest.grpc import GrpcDoor
from ripstop.server.ingest.lines import lines_routes
from ripstop.server.ingest.loki import loki_push_routes
from ripstop.server.ingest.otlp import otlp_routes
from ripstop.server.ingest.policy import SenderPolicy
from ripstop.server.ingest.remote_write import remote_write_routes
from ripstop.server.listeners import Listening, open_grpc, open_http
from ripstop.server.monitoring.history import PipelineHistory
from ripstop.server.monitoring.readiness import answer_ready
from ripstop.server.notifying import NO_DELIVERY, start_alerting
from ripstop.server.query.api import api_routes
from ripstop.server.query.lanes import Lanes
from ripstop.server.query.loki import loki_routes
from ripstop.server.query.openapi import describe
from ripstop.server.query.prometheus import prometheus_routes
from ripstop.server.query.rule_lists import rule_list_routes
from ripstop.server.query.streams import StreamSender
from ripstop.server.query.tails import Tails
from ripstop.server.query.tempo import tempo_routes
from ripstop.server.syslog.door import open_syslog
from ripstop.server.syslog.settings import SyslogSettings
from ripstop.store.restoring import adopt_backup
from ripstop.store.served import ServedStore
from ripstop.store.tokens import digest_of
from ripstop.system.disk import allow_all_descriptors
from ripstop.system.folder import settle_admin_token

log = logging.getLogger(__name__)


def serve(
    store: ServedStore,
    listening: Listening,
    print_console_address: bool,
    syslog: SyslogSettings | None = None,
    rules: RuleSettings = NO_RULES,
    delivery: DeliverySettings = NO_DELIVERY,
) -> None:
    """Serve the store until SIGTERM or SIGINT."""
    allow_all_descriptors()
    uvloop.run(_serve(store, listening, print_console_address, syslog, rules, delivery))


async def _serve(
    store: ServedStore,
    listening: Listening,
    print_console_address: bool,
    syslog: SyslogSettings | None,
    rules: RuleSettings,
    delivery: DeliverySettings,
) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    admin_token = settle_admin_token(store.disk, store.folder)
    if warning := adopt_backup(store):
        log.warning("%s", warning)
    sessions = Sessions(store.secret)
    access = Access(admin_token, store.tokens, sessions.find, listening.sign_in_proxy)
    ingest = Ingest(store, store.settings.request_bytes_max, SenderPolicy(store))
    tls = listening.tls
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(keep_saving_uses(store.tokens))
        stack.push_async_callback(ingest.close)
        lanes = Lanes(store)
        stack.push_async_callback(lanes.close)
        alerting = Alerting(store, rules)
        stack.callback(alerting.close)
        hangup = Hangup()
        stack.push_async_callback(hangup.close)
        hangup.reloads.append(alerting.reload)
        routes = {
            **otlp_routes(ingest),
            **loki_push_routes(ingest),
            **lines_routes(ingest),
            **elasticsearch_routes(ingest),
            **remote_write_routes(ingest),
            **batch_routes(ingest, store.focus),
            **_query_routes(stack, store, access, ingest, lanes, stopping),
            **_monitoring_routes(stack, store, ingest, lanes),
            **file_routes(),
            **sign_in_routes(sessions, access, ingest.memory),
        }
        http_door = HttpDoor(
            routes, access, listening.is_local(listening.http), store.ledger, bool(tls), listening.origins
        )
        http = await open_http(stack, http_door, listening.http, "--listen", tls)
        grpc_door = GrpcDoor(ingest, access, listening.is_local(listening.grpc))
        grpc = await open_grpc(stack, grpc_door, listening.grpc, "--grpc-listen", tls)
        if syslog:
            await open_syslog(stack, ingest, syslog)
        scheme = "https" if tls else "http"
        url = f"{scheme}://{http.from_this_host()}"
        await start_alerting(stack, store, alerting, delivery, rules.interval, http, tls)
        store.lock.announce(url, tls.certificate if tls else "")
        if tls:
            tls.on_renewal = lambda: store.lock.announce(url, tls.certificate)
            hangup.reloads.append(tls.reload)
            stack.enter_context(tls.watching())
        hangup.start()
        log.info("serving %s on %s://%s, and OTLP over gRPC on %s", store.folder, scheme, http, grpc)
        if print_console_address:
            code = sessions.codes.issue(digest_of(admin_token.encode()))
            print(f"The console: {sign_in_address(url, code)}", flush=True)
        _warm_up(store)
        await stopping.wait()
        log.info("stopping")


def _query_routes(
    stack: AsyncExitStack, store: ServedStore, access: Access, ingest: Ingest, lanes: Lanes, stopping: asyncio.Event
) -> Routes:
    streams = StreamSender(store.ledger)
    stack.push_async_callback(streams.close)
    routes = api_routes(store, ingest.memory, lanes, streams)
    routes |= tempo_routes(lanes, routes.pop("/api/traces"))
    routes |= rule_list_routes(store, lanes)  # before the routes that take all other paths of those APIs
    routes |= loki_routes(ingest.memory, lanes, Tails(store, access, lanes.query, stopping))
    routes |= prometheus_routes(ingest.memory, lanes)
    routes["/api/openapi.json"] = Route("GET", SCOPED_READERS, describe)
    return routes


def _monitoring_routes(stack: AsyncExitStack, store: ServedStore, ingest: Ingest, lanes: Lanes) -> Routes:
    async def expose_metrics(request: Request) -> None:
        from ripstop.server.monitoring.prometheus import expose

        await expose(store, ingest, lanes, request)

    history = PipelineHistory(store, ingest.acks, lanes)
    sampling = asyncio.create_task(history.keep_sampling())
    stack.callback(sampling.cancel)
    return {
        "/ready": Route("GET", ANYONE, partial(answer_ready, store), as_text),
        "/metrics": Route("GET", READERS, expose_metrics, as_text),
        "/api/vitals": Route("GET", READERS, history.answer),
    }


def _warm_up(store: ServedStore) -> None:
    """Do what the first query would otherwise have to wait for."""
    if store.last_batch:  # or else no query is likely soon
        deferred.load_for_queries()
        parse_filter("any")  # which builds the parser
        store.open_newest()
    gc.freeze()  # or every full collection would walk all that the libraries made as they loaded
    gc.set_threshold(20_000)
