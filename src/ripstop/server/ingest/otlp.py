"""OTLP over HTTP."""

import msgspec

from ripstop.doors import decoders
from ripstop.errors import RipstopError, UnsupportedMedia
from ripstop.otlp.batch import Signal
from ripstop.server.http.door import ErrorBody, Routes
from ripstop.server.http.request import Request
from ripstop.server.http.responses import JSON
from ripstop.server.ingest.committer import Ingest
from ripstop.server.ingest.pushes import PushFormat, push_route
from ripstop.server.ingest.rpc_status import code_number_of, status_of

PROTOBUF = "application/x-protobuf"
PATHS = {
    "/v1/logs": Signal.logs,
    "/v1/metrics": Signal.metrics,
    "/v1/traces": Signal.spans,
    "/otlp/v1/logs": Signal.logs,  # where Loki takes it
}
FORMATS = {
    content_type: PushFormat(decoder, 200, (("Content-Type", content_type),), empty_response)
    for content_type, decoder, empty_response in [
        (PROTOBUF, decoders.OTLP_PROTOBUF, b""),
        ("application/protobuf", decoders.OTLP_PROTOBUF, b""),
        (JSON, decoders.OTLP_JSON, b"{}"),
    ]
}


def otlp_routes(ingest: Ingest) -> Routes:
    return {path: push_route(ingest, signal, _format_of, _as_rpc_status) for path, signal in PATHS.items()}


def _format_of(content_type: str) -> PushFormat:
    if content_type not in FORMATS:
        raise UnsupportedMedia(f"the content type must be {PROTOBUF} or {JSON}")
    return FORMATS[content_type]


def _as_rpc_status(request: Request, error: RipstopError) -> ErrorBody:
    if request.content_type() == JSON:
        return ErrorBody(msgspec.json.encode({"code": code_number_of(error), "message": str(error)}), JSON)
    return ErrorBody(status_of(error), PROTOBUF)
