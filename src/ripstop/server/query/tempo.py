"""As much of Tempo's API as Grafana needs to show a trace."""

from functools import partial

from aiohttp import web

from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import NotFound, Unavailable
from ripstop.otlp.write import sized, whole
from ripstop.protocol.roles import READERS
from ripstop.query.encode.tempo import request_of_spans
from ripstop.query.native.requests import TraceRequest
from ripstop.query.native.trace import find_spans
from ripstop.server.http.door import Route, Routes, as_text
from ripstop.server.query.lanes import Lanes

PROTOBUF = "application/protobuf"
TRACE_FIELD, STATUS_FIELD, MESSAGE_FIELD = 1, 3, 4  # of the newer answer's envelope
PARTIAL = 1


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
    """Return a trace from all of time, since Grafana's `start` and `end` are only a hint of where to look."""
    rows, answer = find_spans(snapshot, TraceRequest(id=id))
    complete = answer.evidence.complete
    # The search has no window, so every gap that there has ever been touches it.
    trouble = [note for note in answer.caveats() if not note.startswith(("gap", "and "))]
    if not (complete or (enveloped and rows)):  # only the newer answer has a place to say so
        raise Unavailable("; ".join(trouble))
    if not rows:
        raise NotFound("; ".join(["no span of this trace is stored", *trouble]))
    spans = request_of_spans(rows)
    if not enveloped:
        return spans
    envelope = sized(TRACE_FIELD, spans)
    if not complete:
        envelope += whole(STATUS_FIELD, PARTIAL)
    if trouble:
        envelope += sized(MESSAGE_FIELD, "; ".join(trouble))
    return envelope


async def _echo(_: web.BaseRequest) -> web.Response:
    return web.Response(text="echo")
