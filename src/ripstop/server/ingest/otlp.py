"""OTLP over HTTP."""

import time
from email.utils import formatdate
from functools import lru_cache, partial

import msgspec
from aiohttp import HttpVersion11, web

from ripstop.doors import decoders
from ripstop.doors.intake import RawRequest
from ripstop.errors import RipstopError, UnsupportedMedia
from ripstop.otlp.batch import Signal
from ripstop.protocol.roles import SENDERS
from ripstop.server.http.body import content_type_of, encoding_of, read_body
from ripstop.server.http.door import ErrorBody, Route, Routes
from ripstop.server.http.responses import JSON
from ripstop.server.ingest.committer import Ingest
from ripstop.server.ingest.rpc_status import status_of_error

PROTOBUF = "application/x-protobuf"
PATHS = {"/v1/logs": Signal.logs, "/v1/metrics": Signal.metrics, "/v1/traces": Signal.spans}


def otlp_routes(ingest: Ingest) -> Routes:
    async def export(signal: Signal, request: web.BaseRequest) -> web.StreamResponse:
        content_type = content_type_of(request)
        if content_type not in (PROTOBUF, JSON, "application/protobuf"):
            raise UnsupportedMedia(f"the content type must be {PROTOBUF} or {JSON}")
        decoder = decoders.OTLP_JSON if content_type == JSON else decoders.OTLP_PROTOBUF
        with ingest.memory.lease() as lease:
            body = await read_body(request, ingest.size_max, ingest.memory, lease)
            await ingest.accept(RawRequest(signal, body, encoding_of(request), decoder), lease)
        if content_type == PROTOBUF and request.keep_alive and request.version == HttpVersion11:
            return Acknowledgement()
        return web.Response(body=b"{}" if content_type == JSON else b"", content_type=content_type)

    format_error = ingest.counting(_as_rpc_status)
    return {path: Route("POST", SENDERS, partial(export, signal), format_error) for path, signal in PATHS.items()}


class Acknowledgement(web.StreamResponse):
    """The commonest response, ready-made. Building it afresh is a twentieth of a small request's CPU."""

    keep_alive = True

    async def prepare(self, request: web.BaseRequest) -> None:
        await request.writer.write(_acknowledgement_at(int(time.time())))
        if request.protocol.writing_paused:  # a sender that never reads would otherwise fill the buffer without end
            await request.writer.drain()

    async def write_eof(self, data: bytes = b"") -> None:
        pass


@lru_cache(1)
def _acknowledgement_at(second: int) -> bytes:
    date = formatdate(second, usegmt=True)
    return f"HTTP/1.1 200 OK\r\nContent-Type: {PROTOBUF}\r\nContent-Length: 0\r\nDate: {date}\r\n\r\n".encode()


def _as_rpc_status(request: web.BaseRequest, error: RipstopError) -> ErrorBody:
    status = status_of_error(error)
    if request.content_type == JSON:
        return ErrorBody(msgspec.json.encode({"code": status.code, "message": status.message}), JSON)
    return ErrorBody(status.SerializeToString(), PROTOBUF)
