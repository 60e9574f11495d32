"""The calls under /api, the same whether they come over HTTP or from a program that has opened the folder itself."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from ripstop.errors import BadInput
from ripstop.query.aggregate import answer_aggregate
from ripstop.query.around import ContextRequest, TailRequest, TraceRequest, answer_context, answer_tail, answer_trace
from ripstop.query.browse import FieldsRequest, answer_fields
from ripstop.query.history import History
from ripstop.query.request import AggregateRequest, RowsRequest, WindowedRequest
from ripstop.query.rows import answer_rows
from ripstop.roles import ADMINS, READERS, Role
from ripstop.sql.parent import SqlRequest, answer_sql
from ripstop.store.copies import backup, export
from ripstop.store.focus import FocusRequest
from ripstop.store.status import status_of
from ripstop.store.store import Store
from ripstop.store.verify import VerifyRequest, verify


class NoRequest(Struct, forbid_unknown_fields=True):
    pass


class MarksRequest(Struct, forbid_unknown_fields=True):
    prefix: str


T = TypeVar("T")
Gone = Callable[[], bool]  # has the caller left?


class Operation(NamedTuple):
    method: str
    roles: frozenset[Role]
    request: type[Struct]
    run: Callable[[Store, Any, Gone], Any]
    lane: Literal["query", "chore", "sql"] = "query"  # what may take long must not hold up queries
    streams: bool = False


def _seal(store: Store, *_: object) -> object:
    store.seal()
    store.apply_retention()
    return status_of(store)


def _marks(store: Store, request: MarksRequest) -> object:
    return {stream: mark for stream, mark in store.marks.copy().items() if stream.startswith(request.prefix)}


def _nodes(history: History, _: NoRequest) -> object:
    return {"rows": history.freshness(len(history.nodes))}


def _sql(store: Store, request: SqlRequest, gone: Gone) -> object:
    limits = store.settings.sql_memory, store.settings.sql_seconds
    return store.query(lambda history: answer_sql(history, request, *limits), gone)


def _asking(answer: Callable[[History, Any], object]) -> Callable[[Store, Any, Gone], object]:
    return lambda store, request, gone: store.query(lambda history: answer(history, request), gone)


def _doing(act: Callable[[Store, Any], object]) -> Callable[[Store, Any, Gone], object]:
    return lambda store, request, _: act(store, request)


OPERATIONS = {
    "query": Operation("POST", READERS, RowsRequest, _asking(answer_rows)),
    "aggregate": Operation("POST", READERS, AggregateRequest, _asking(answer_aggregate)),
    "context": Operation("POST", READERS, ContextRequest, _asking(answer_context)),
    "sql": Operation("POST", READERS, SqlRequest, _sql, "sql"),
    "fields": Operation("GET", READERS, FieldsRequest, _asking(answer_fields)),
    "traces": Operation("GET", READERS, TraceRequest, _asking(answer_trace)),
    "tail": Operation("GET", READERS, TailRequest, _asking(answer_tail)),
    "nodes": Operation("GET", READERS, NoRequest, _asking(_nodes)),
    "status": Operation("GET", READERS, NoRequest, lambda store, *_: status_of(store)),
    "marks": Operation("POST", ADMINS, MarksRequest, _doing(_marks)),
    "focus": Operation("POST", ADMINS, FocusRequest, _doing(lambda store, request: store.focus.ask(request))),
    "seal": Operation("POST", ADMINS, NoRequest, _seal, "chore"),
    "verify": Operation("POST", ADMINS, VerifyRequest, _doing(verify), "chore"),
    "export": Operation("POST", ADMINS, WindowedRequest, _doing(export), "chore", streams=True),
    "backup": Operation("POST", ADMINS, NoRequest, _doing(backup), "chore", streams=True),
}


def parse_request(request: bytes | dict[str, Any], type: type[T]) -> T:
    """A request is JSON, or the parameters of an address."""
    try:
        if isinstance(request, bytes):
            return msgspec.json.decode(request or b"{}", type=type)
        return msgspec.convert(request, type, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"the request is not valid: {error}") from None


def begin(store: Store, name: str, request: bytes | dict[str, Any], gone: Gone = lambda: False) -> Any:
    """Return the answer, or a generator of a stream's items."""
    operation = OPERATIONS[name]
    return operation.run(store, parse_request(request, operation.request), gone)


def perform(store: Store, name: str, request: bytes | dict[str, Any], gone: Gone = lambda: False) -> bytes:
    return msgspec.json.encode(begin(store, name, request, gone))
