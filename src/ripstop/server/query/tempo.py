"""As much of Tempo's API as Grafana needs to show a trace."""

from functools import partial

import msgspec
from aiohttp import web

from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import NotFound, Unavailable
from ripstop.otlp.spans import request_of_spans
from ripstop.otlp.write import sized, whole
from ripstop.protocol.roles import READERS
from ripstop.query.around import TraceRequest, find_spans
from ripstop.server.http.door import Route, Routes, as_text
from ripstop.server.query.lanes import Lanes

PROTOBUF, PARTIAL = "application/protobuf", 1


def tempo_routes(lanes: Lanes, native: Route) -> Routes:
    """`native` answers at the older path for callers who do not ask for protobuf."""

    async def trace(enveloped: bool, request: web.BaseRequest) -> web.StreamResponse:
        if not enveloped and "protobuf" not in request.headers.get("accept", ""):
            return await native.handle(request)
        return await lanes.answer(request, partial(_trace, request.path.rpartition("/")[2], enveloped), PROTOBUF)

    return {
        "/api/echo": Route("GET", READERS, _echo, as_text),
        "/api/v2/traces/*": Route("GET", READERS, partial(trace, True), as_text),
        "/api/traces/*": Route("GET", READERS, partial(trace, False)),
    }


def _trace(id: str, enveloped: bool, snapshot: Snapshot) -> bytes:
    """Grafana's `start` and `end` are only a hint of where to look; all of time is searched."""
    answer = find_spans(snapshot, TraceRequest(id=id))
    complete = answer.evidence.complete
    trouble = "; ".join(note for note in answer.caveats() if not note.startswith("gap"))
    if not (complete or (enveloped and answer.rows)):  # only the newer answer has a place to say so
        raise Unavailable(trouble)
    if not answer.rows:
        raise NotFound("no span of this trace is stored")
    spans = request_of_spans(map(msgspec.json.decode, answer.rows))
    return sized(1, spans) + (whole(3, PARTIAL) + sized(4, trouble)) * (not complete) if enveloped else spans


async def _echo(_: web.BaseRequest) -> web.Response:
    return web.Response(text="echo")
