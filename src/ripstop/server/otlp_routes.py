"""OTLP over HTTP."""

from functools import partial

import msgspec
from aiohttp import HttpVersion11, web
from aiohttp.helpers import rfc822_formatted_time

from ripstop.doors.intake import Parcel
from ripstop.errors import RipstopError, UnsupportedMedia
from ripstop.otlp.batch import Signal
from ripstop.protocol.roles import SENDERS
from ripstop.server.body import encoding_of, read_body, type_of
from ripstop.server.http import JSON, Route, Routes
from ripstop.server.ingest import Ingest
from ripstop.server.rpc_status import status_of_error

PROTOBUF = "application/x-protobuf"
PATHS = {"/v1/logs": Signal.logs, "/v1/metrics": Signal.metrics, "/v1/traces": Signal.spans}


class Acknowledgement(web.StreamResponse):
    """The commonest answer, ready-made. Building it afresh is a twentieth of a small request's CPU."""

    HEAD = f"HTTP/1.1 200 OK\r\nContent-Type: {PROTOBUF}\r\nContent-Length: 0\r\nDate: %s\r\n\r\n"
    keep_alive = True

    async def prepare(self, request: web.BaseRequest) -> None:
        await request.writer.write((self.HEAD % rfc822_formatted_time()).encode())

    async def write_eof(self, data: bytes = b"") -> None:
        pass


def otlp_routes(ingest: Ingest) -> Routes:
    async def export(signal: Signal, request: web.BaseRequest) -> web.StreamResponse:
        type = type_of(request)
        if type not in (PROTOBUF, JSON, "application/protobuf"):
            raise UnsupportedMedia(f"the content type must be {PROTOBUF} or {JSON}")
        with ingest.lease() as lease:
            body = await read_body(request, ingest.size_max, ingest, lease)
            await ingest.accept(
                Parcel(signal, body, encoding_of(request), "json" if type == JSON else "protobuf"), lease
            )
        if type == PROTOBUF and request.keep_alive and request.version == HttpVersion11:
            return Acknowledgement()
        return web.Response(body=b"{}" if type == JSON else b"", content_type=type)

    def explain(request: web.BaseRequest, error: RipstopError) -> tuple[bytes, str]:
        ingest.count_rejection(error)
        status = status_of_error(error)
        if request.content_type == JSON:
            return msgspec.json.encode({"code": status.code, "message": status.message}), JSON
        return status.SerializeToString(), PROTOBUF

    return {path: Route("POST", SENDERS, partial(export, signal), explain) for path, signal in PATHS.items()}
