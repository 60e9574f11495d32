"""Loki's HTTP API."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from ripstop.catalog.snapshot import Snapshot
from ripstop.doors.intake import Parcel
from ripstop.errors import NotFound, RipstopError, Unavailable
from ripstop.limits import API_REQUEST_BYTES_MAX, BODY_SILENCE_S, TAILS_MAX
from ripstop.loki import browsing, queries
from ripstop.loki.parameters import Parameters
from ripstop.otlp.batch import Signal
from ripstop.protocol.roles import READERS, SENDERS
from ripstop.server.access import Access
from ripstop.server.api_routes import Api
from ripstop.server.body import encoding_of, read_body, type_of
from ripstop.server.http import JSON, Route, Routes, as_text
from ripstop.server.ingest import Ingest
from ripstop.store.operations import parse_request
from ripstop.store.store import Store

ROOT = "/loki/api/v1/"
Call = Callable[[Snapshot, Parameters], object]
CALLS: dict[str, Call] = {
    "query": queries.query,
    "query_range": queries.query_range,
    "labels": browsing.labels,
    "label": browsing.labels,
    "label/*": browsing.label_values,
    "series": browsing.series,
    "index/stats": browsing.index_stats,
    "detected_fields": browsing.detected_fields,
    "detected_field/*": browsing.detected_field_values,
}
TAIL_EVERY_S, PING_EVERY_S = 0.1, 30


class Loki:
    def __init__(self, store: Store, ingest: Ingest, api: Api, access: Access, stopping: asyncio.Event) -> None:
        self._store, self._ingest, self._api, self._stopping = store, ingest, api, stopping
        self._access, self._tails = access, 0

    def routes(self) -> Routes:
        routes = {name: Route("GET, POST", READERS, partial(self._ask, call), as_text) for name, call in CALLS.items()}
        routes["push"] = Route("POST", SENDERS, self._push, self._explain_refusal)
        routes["tail"] = Route("GET", READERS, self._tail, as_text)
        routes["*"] = Route("GET, POST", READERS, _unsupported, as_text)
        return {ROOT + name: route for name, route in routes.items()}

    async def _push(self, request: web.BaseRequest) -> web.Response:
        """As in Loki, all but JSON is protobuf in snappy, whether or not a header says so."""
        form = "loki-json" if type_of(request) == JSON else "loki-protobuf"
        with self._ingest.lease() as lease:
            body = await read_body(request, self._ingest.size_max, self._ingest, lease)
            await self._ingest.accept(
                Parcel(Signal.logs, body, encoding_of(request).removeprefix("snappy"), form), lease
            )
        return web.Response(status=204)

    def _explain_refusal(self, request: web.BaseRequest, error: RipstopError) -> tuple[bytes, str]:
        self._ingest.count_rejection(error)
        return as_text(request, error)

    async def _ask(self, call: Call, request: web.BaseRequest) -> web.Response:
        with self._ingest.lease() as lease:
            form = await read_body(request, API_REQUEST_BYTES_MAX, self._ingest, lease) if request.body_exists else b""
            asked = _parameters(request, form)
            return await self._api.ask(request, lease, lambda snapshot: msgspec.json.encode(call(snapshot, asked)))

    async def _tail(self, request: web.BaseRequest) -> web.StreamResponse:
        if self._tails >= TAILS_MAX:
            raise Unavailable(f"{TAILS_MAX} tails are already open")
        self._tails += 1
        try:
            asked, socket = _parameters(request), web.WebSocketResponse(heartbeat=PING_EVERY_S, max_msg_size=4096)
            if not socket.can_prepare(request):
                raise NotFound("this path takes a WebSocket")
            first = await self._api.look(request, partial(queries.tail, asked=asked, after=None))
            await socket.prepare(request)
            try:
                await self._follow(request, socket, asked, *first)
                await socket.close(code=WSCloseCode.GOING_AWAY)
            except (RipstopError, TimeoutError, ConnectionError) as error:
                await socket.close(
                    code=WSCloseCode.INTERNAL_ERROR, message=ascii(str(error))[:120].encode(), drain=False
                )
            return socket
        finally:
            self._tails -= 1

    async def _follow(
        self, request: web.BaseRequest, socket: web.WebSocketResponse, asked: Parameters, message: object, after: int
    ) -> None:
        while not (socket.closed or self._stopping.is_set()):
            if message:
                with self._ingest.lease() as lease:
                    text, message = msgspec.json.encode(message), None
                    await self._ingest.make_room(lease, 2 * len(text))
                    await asyncio.wait_for(socket.send_frame(text, WSMsgType.TEXT), BODY_SILENCE_S)
            with suppress(TimeoutError):
                await socket.receive(TAIL_EVERY_S)  # which also answers pings, and sees the other side close
            self._access.admit(READERS, request.headers)  # its token may have been revoked
            if self._store.journal.next_number > after + 1:
                with suppress(Unavailable):  # the next look covers these Batches too
                    message, after = await self._api.look(request, partial(queries.tail, asked=asked, after=after))


def _parameters(request: web.BaseRequest, form: bytes = b"") -> Parameters:
    pairs = [*request.query.items(), *parse_qsl(form.decode(errors="replace"))]
    name, _, ending = request.path.removeprefix(ROOT).partition("/")[2].partition("/")
    if request.path.startswith((ROOT + "label/", ROOT + "detected_field/")) and ending != "values":
        raise NotFound("this path must end in /NAME/values")
    found = {
        "match[]": [value for key, value in pairs if key in ("match", "match[]")],
        "name": name,
        "categorised": "categorize-labels" in request.headers.get("x-loki-response-encoding-flags", ""),
    }
    return parse_request({key: value for key, value in pairs if value} | found, Parameters)


async def _unsupported(request: web.BaseRequest) -> web.Response:
    raise NotFound(f"Ripstop does not support Loki's {request.path.removeprefix(ROOT)!r}")
