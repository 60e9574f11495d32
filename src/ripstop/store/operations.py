"""The calls under /api, the same whether they come over HTTP or from a program that has opened the folder itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ripstop.errors import BadInput
from ripstop.query.aggregate import answer_aggregate
from ripstop.query.history import History
from ripstop.query.request import AggregateRequest, RowsRequest
from ripstop.query.rows import answer_rows
from ripstop.store.copies import ExportRequest, backup, export
from ripstop.store.status import status_of
from ripstop.store.store import Store
from ripstop.store.verify import VerifyRequest, verify


class NoRequest(Struct, forbid_unknown_fields=True):
    pass


class MarkRequest(Struct, forbid_unknown_fields=True):
    stream: str


class Operation(NamedTuple):
    method: str
    request: type[Struct]
    run: Callable[[Store, Any], Any]
    chore: bool = False  # it may take long, and must not hold up queries
    streams: bool = False


def _seal(store: Store, _: NoRequest) -> object:
    store.seal()
    store.apply_retention()
    return status_of(store)


def _asking(answer: Callable[[History, Any], object]) -> Callable[[Store, Any], object]:
    return lambda store, request: store.query(lambda history: answer(history, request))


OPERATIONS = {
    "query": Operation("POST", RowsRequest, _asking(answer_rows)),
    "aggregate": Operation("POST", AggregateRequest, _asking(answer_aggregate)),
    "nodes": Operation("GET", NoRequest, _asking(lambda history, _: {"rows": history.freshness(len(history.nodes))})),
    "status": Operation("GET", NoRequest, lambda store, _: status_of(store)),
    "mark": Operation("POST", MarkRequest, lambda store, request: {"mark": store.marks.get(request.stream, "")}),
    "seal": Operation("POST", NoRequest, _seal, chore=True),
    "verify": Operation("POST", VerifyRequest, verify, chore=True),
    "export": Operation("POST", ExportRequest, export, chore=True, streams=True),
    "backup": Operation("POST", NoRequest, backup, chore=True, streams=True),
}


def begin(store: Store, name: str, request: bytes | dict[str, Any]) -> Any:
    """A request is JSON, or the parameters of an address. Return the answer, or a generator of a stream's items."""
    operation = OPERATIONS[name]
    try:
        if isinstance(request, bytes):
            parsed = msgspec.json.decode(request or b"{}", type=operation.request)
        else:
            parsed = msgspec.convert(request, operation.request, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"the request is not valid: {error}") from None
    return operation.run(store, parsed)


def perform(store: Store, name: str, request: bytes | dict[str, Any]) -> bytes:
    return msgspec.json.encode(begin(store, name, request))
