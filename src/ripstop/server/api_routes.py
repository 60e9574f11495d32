"""The calls under /api."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta

from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import BadInput, Unavailable
from ripstop.limits import API_REQUEST_BYTES_MAX, BODY_SILENCE_S, QUERIES_WAITING_MAX
from ripstop.memory.ledger import Lease
from ripstop.protocol.roles import SHIPPERS
from ripstop.protocol.shipment import MEDIA_TYPE, SHIPMENT_BYTES, SHIPMENTS_MAX, Shipment
from ripstop.server.access import Access
from ripstop.server.body import FIRST_LEASE_BYTES_MAX, read_body
from ripstop.server.http import JSON, Route, Routes
from ripstop.server.ingest import Ingest
from ripstop.server.streaming import send_within, stream_items
from ripstop.server.workers import Workers
from ripstop.store.operations import OPERATIONS, MarksRequest, begin, parse_request, perform
from ripstop.store.store import Store

T = TypeVar("T")


class Api:
    def __init__(self, store: Store, ingest: Ingest, access: Access) -> None:
        self._store, self._ingest, self._access = store, ingest, access
        self._lanes = {lane: Workers(lane, count) for lane, count in {"query": 3, "chore": 2, "sql": 1}.items()}

    def routes(self) -> Routes:
        routes = {
            f"/api/{name}": Route(one.method, one.roles, partial(self._call, name)) for name, one in OPERATIONS.items()
        }
        return routes | {"/api/batches": Route("POST", SHIPPERS, self._ship)}

    async def _ship(self, request: web.BaseRequest) -> web.Response:
        with self._ingest.lease() as lease:
            try:
                body = await read_body(request, self._ingest.size_max + SHIPMENT_BYTES, self._ingest, lease)
                shipments = msgspec.msgpack.decode(body, type=Annotated[list[Shipment], Meta(max_length=SHIPMENTS_MAX)])
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise BadInput(f"this is not a list of Batches: {error}") from None
            del body
            grant = self._access.admit(SHIPPERS, request.headers)
            for shipment in shipments:
                grant.check_shipment(shipment)
            await self._ingest.accept_shipments(shipments, lease)
        receipt = self._store.focus.receipt_for(shipments)
        return web.Response(body=msgspec.msgpack.encode(receipt), content_type=MEDIA_TYPE)

    async def _call(self, name: str, request: web.BaseRequest) -> web.StreamResponse:
        operation, store = OPERATIONS[name], self._store
        with self._ingest.lease() as lease:
            content: bytes | dict[str, str] = dict(request.query)
            if request.method == "POST":
                content = await read_body(request, API_REQUEST_BYTES_MAX, self._ingest, lease)
            if isinstance(content, dict) and name == "traces":
                content["id"] = request.path.rpartition("/")[2]
            if name == "marks":
                self._access.admit(SHIPPERS, request.headers).check_stream(parse_request(content, MarksRequest).prefix)
            if operation.streams:
                return await stream_items(request, begin(store, name, content), self._lanes[operation.lane])
            answer = await self._run(operation.lane, perform, store, name, content, lambda: request.transport is None)
            return await self._send(request, lease, answer, JSON)

    async def look(self, request: web.BaseRequest, at: Callable[[Snapshot], T]) -> T:
        """Run a query for as long as its caller stays."""
        return await self._run("query", self._store.query, at, lambda: request.transport is None)

    async def ask(
        self, request: web.BaseRequest, lease: Lease, answer: Callable[[Snapshot], bytes], type: str = JSON
    ) -> web.Response:
        return await self._send(request, lease, await self.look(request, answer), type)

    async def _run(self, lane: str, function: Callable[..., T], *arguments: object) -> T:
        if (workers := self._lanes[lane]).waiting >= QUERIES_WAITING_MAX:
            raise Unavailable(f"{workers.waiting} queries are already waiting; try again shortly")
        return await workers.run(function, *arguments)

    async def _send(self, request: web.BaseRequest, lease: Lease, answer: bytes, type: str) -> web.Response:
        response = web.Response(body=answer, headers={"Content-Type": type})
        if len(answer) > FIRST_LEASE_BYTES_MAX:  # it stays leased for as long as a slow reader takes
            await self._ingest.make_room(lease, 2 * len(answer))
            await send_within(request, response, BODY_SILENCE_S)
        return response

    async def close(self) -> None:
        for workers in self._lanes.values():
            await workers.close()
