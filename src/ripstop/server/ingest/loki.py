"""Loki's push."""

from ripstop.doors import decoders
from ripstop.otlp.batch import Signal
from ripstop.server.http.door import Routes, as_text
from ripstop.server.http.responses import JSON
from ripstop.server.ingest.committer import Ingest
from ripstop.server.ingest.pushes import PushFormat, push_route

AS_JSON = PushFormat(decoders.LOKI_JSON, 204, implied_encoding="snappy")
AS_PROTOBUF = PushFormat(decoders.LOKI_PROTOBUF, 204, implied_encoding="snappy")


def loki_push_routes(ingest: Ingest) -> Routes:
    return {"/loki/api/v1/push": push_route(ingest, Signal.logs, _format_of, as_text)}


def _format_of(content_type: str) -> PushFormat:
    """As in Loki, all but JSON is protobuf in snappy, whether or not a header says so."""
    return AS_JSON if content_type == JSON else AS_PROTOBUF
