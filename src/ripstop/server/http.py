"""The HTTP door: OTLP in, and the calls under /api."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from ripstop.errors import BadInput, NotFound, RipstopError, Timeout, Unavailable, UnsupportedMedia, WrongMethod
from ripstop.ledger import Lease
from ripstop.limits import API_REQUEST_BYTES_MAX, BODY_SILENCE_S, QUERIES_WAITING_MAX, KiB
from ripstop.otlp.batch import Signal
from ripstop.server.access import Access, is_loopback
from ripstop.server.ingest import Ingest
from ripstop.server.rpc_status import RETRY_AFTER_S, status_of_error
from ripstop.server.streaming import send_within, stream_items
from ripstop.server.workers import Workers
from ripstop.shipment import SHIPMENT_BYTES, SHIPMENTS_MAX, Shipment
from ripstop.store.intake import Parcel, too_large
from ripstop.store.operations import OPERATIONS, begin, perform

JSON, PROTOBUF = "application/json", "application/x-protobuf"
OTLP_PATHS = {"/v1/logs": Signal.logs, "/v1/metrics": Signal.metrics, "/v1/traces": Signal.spans}
FIRST_LEASE_BYTES_MAX = 512 * KiB  # past this, a sender is given memory only as its bytes arrive
Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
log = logging.getLogger(__name__)


class HttpDoor:
    def __init__(self, ingest: Ingest, access: Access, on_loopback: bool) -> None:
        self._ingest, self._access, self._on_loopback = ingest, access, on_loopback
        self._lanes = {lane: Workers(lane, count) for lane, count in {"query": 3, "chore": 2, "sql": 1}.items()}
        self._routes: dict[str, tuple[str, Handler]] = {"/healthz": ("GET", self._health)}
        self._routes["/api/batches"] = "POST", self._ship
        self._routes |= {path: ("POST", partial(self._export, signal)) for path, signal in OTLP_PATHS.items()}
        self._routes |= {f"/api/{name}": (one.method, partial(self._call, name)) for name, one in OPERATIONS.items()}

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            path = "/api/traces" if request.path.startswith("/api/traces/") else request.path
            if path not in self._routes:
                raise NotFound("there is nothing at this path; OTLP goes to /v1/logs, /v1/metrics and /v1/traces")
            method, handler = self._routes[path]
            if request.method != method:
                raise WrongMethod(f"this path takes {method}")
            return await handler(request)
        except RipstopError as error:
            return self._refuse(request, error)
        except ConnectionError:
            return self._refuse(request, BadInput("the connection closed before the request was whole"))
        except Exception:
            log.exception("%s %s failed", request.method, request.path)
            return self._refuse(request, RipstopError("this is a bug in Ripstop; the server's log has the details"))

    def _refuse(self, request: web.BaseRequest, error: RipstopError) -> web.Response:
        headers = {"Retry-After": str(RETRY_AFTER_S)} if isinstance(error, Unavailable) else {}
        headers |= {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
        body, type = msgspec.json.encode({"error": {"code": error.code, "message": str(error)}}), JSON
        if request.path in OTLP_PATHS:
            self._ingest.count_rejection(error)
            status = status_of_error(error)
            if request.content_type == JSON:
                body = msgspec.json.encode({"code": status.code, "message": status.message})
            else:
                body, type = status.SerializeToString(), PROTOBUF
        return web.Response(status=error.status, body=body, content_type=type, headers=headers)

    async def _health(self, _: web.BaseRequest) -> web.Response:
        return web.Response(text="ok\n")

    async def _export(self, signal: Signal, request: web.BaseRequest) -> web.Response:
        headers = request.headers
        self._access.check_sender(headers, self._on_loopback and _names_loopback(headers.get("host", "")))
        type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if type not in (PROTOBUF, JSON, "application/protobuf"):
            raise UnsupportedMedia(f"the content type must be {PROTOBUF} or {JSON}")
        encoding = headers.get("content-encoding", "").strip().lower().removeprefix("identity")
        with self._ingest.lease() as lease:
            body = await self._read(request, self._ingest.size_max, lease)
            await self._ingest.accept(Parcel(signal, body, encoding, type == JSON), lease)
        return web.Response(body=b"{}" if type == JSON else b"", content_type=type)

    async def _ship(self, request: web.BaseRequest) -> web.Response:
        self._access.check(request.headers)
        with self._ingest.lease() as lease:
            try:
                body = await self._read(request, self._ingest.size_max + SHIPMENT_BYTES, lease)
                shipments = msgspec.msgpack.decode(body, type=Annotated[list[Shipment], Meta(max_length=SHIPMENTS_MAX)])
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise BadInput(f"this is not a list of Batches: {error}") from None
            del body
            await self._ingest.accept_shipments(shipments, lease)
        return web.Response()

    async def _call(self, name: str, request: web.BaseRequest) -> web.StreamResponse:
        self._access.check(request.headers)
        operation, store = OPERATIONS[name], self._ingest.store
        with self._ingest.lease() as lease:
            posted = request.method == "POST"
            content = await self._read(request, API_REQUEST_BYTES_MAX, lease) if posted else dict(request.query)
            if isinstance(content, dict) and name == "traces":
                content["id"] = request.path.rpartition("/")[2]
            workers = self._lanes[operation.lane]
            if operation.streams:
                return await stream_items(request, begin(store, name, content), workers)
            if workers.waiting >= QUERIES_WAITING_MAX:
                raise Unavailable(f"{workers.waiting} queries are already waiting; try again shortly")
            answer = await workers.run(perform, store, name, content, lambda: request.transport is None)
            response = web.Response(body=answer, content_type=JSON)
            if len(answer) > FIRST_LEASE_BYTES_MAX:  # it stays leased for as long as a slow reader takes
                await self._ingest.make_room(lease, 2 * len(answer))
                await send_within(request, response, BODY_SILENCE_S)
            return response

    async def _read(self, request: web.BaseRequest, size_max: int, lease: Lease) -> bytes:
        """The lease covers the parts and their joined copy."""
        announced, content = request.content_length or 0, request.content
        if announced > size_max:
            raise too_large(size_max)
        await self._ingest.make_room(lease, min(2 * announced, FIRST_LEASE_BYTES_MAX))
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        parts, size = [], 0
        while not content.at_eof():
            parts.append(content.read_nowait() or await _next_part(request))
            size += len(parts[-1])
            if size > size_max:
                raise too_large(size_max)
            await self._ingest.make_room(lease, 2 * size)
        return b"".join(parts)

    async def close(self) -> None:
        for workers in self._lanes.values():
            await workers.close()


async def _next_part(request: web.BaseRequest) -> bytes:
    try:
        async with asyncio.timeout(BODY_SILENCE_S):
            return await request.content.readany()
    except TimeoutError:
        raise Timeout(f"no more of the body came for {BODY_SILENCE_S} seconds") from None
    except web.RequestPayloadError as error:
        raise BadInput(f"the body is malformed: {error}") from None


@lru_cache(64)
def _names_loopback(host: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host))
