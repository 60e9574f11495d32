"""The calls under /api, the same whether they come over HTTP or from a program that has opened the folder itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ripstop.errors import BadInput
from ripstop.query.aggregate import answer_aggregate
from ripstop.query.request import AggregateRequest, RowsRequest
from ripstop.query.rows import answer_rows
from ripstop.store.status import status_of
from ripstop.store.store import Store


class NoRequest(Struct, forbid_unknown_fields=True):
    pass


class MarkRequest(Struct, forbid_unknown_fields=True):
    stream: str


class Operation(NamedTuple):
    method: str
    request: type[Struct]
    run: Callable[[Store, Any], object]


def _seal(store: Store, _: NoRequest) -> object:
    store.seal()
    return status_of(store)


def _nodes(store: Store, _: NoRequest) -> object:
    history = store.history()
    return {"rows": history.freshness(len(history.nodes))}


OPERATIONS = {
    "query": Operation("POST", RowsRequest, lambda store, request: answer_rows(store.history(), request)),
    "aggregate": Operation("POST", AggregateRequest, lambda store, request: answer_aggregate(store.history(), request)),
    "mark": Operation("POST", MarkRequest, lambda store, request: {"mark": store.marks.get(request.stream, "")}),
    "seal": Operation("POST", NoRequest, _seal),
    "status": Operation("GET", NoRequest, lambda store, _: status_of(store)),
    "nodes": Operation("GET", NoRequest, _nodes),
}


def perform(store: Store, name: str, request: bytes | dict[str, Any]) -> bytes:
    """A request is JSON, or the parameters of an address."""
    operation = OPERATIONS[name]
    try:
        if isinstance(request, bytes):
            parsed = msgspec.json.decode(request or b"{}", type=operation.request)
        else:
            parsed = msgspec.convert(request, operation.request, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"the request is not valid: {error}") from None
    return msgspec.json.encode(operation.run(store, parsed))
