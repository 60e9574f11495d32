"""Writes spans as OTLP protobuf again, which is how Tempo gives a trace."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from ripstop.common.units import parse_time
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import ENUM_NAMES
from ripstop.otlp.write import attributes, sized, whole, wide
from ripstop.query.caller import CALLER
from ripstop.query.output.rows import Rows

NAMES = ENUM_NAMES[Signal.spans]
PARSED_GROWTH = 16  # of a JSON cell, as Python objects


class _Span(NamedTuple):
    """A row's cells, by the names of their columns."""

    time: int
    duration_ns: int | None
    trace_id: str | None
    span_id: str | None
    parent_span_id: str | None
    name: str | None
    kind: str
    status: str
    status_message: str | None
    attributes: str
    events: str | None
    links: str | None
    extra: str | None
    resource: str | None
    scope: str | None


def request_of_spans(rows: Rows) -> bytes:
    """Return an export request of them. An attribute that was bytes stays the text that rows show it as."""
    caller = CALLER.get()
    caller.reserve(2 * rows.weight)
    by_context = defaultdict[tuple[str | None, str | None], list[bytes]](list)
    for span in map(_Span._make, zip(*(rows.column(name).to_pylist() for name in _Span._fields), strict=True)):
        caller.check()
        with caller.reserve(PARSED_GROWTH * sum(len(cell) for cell in span if isinstance(cell, str))):
            by_context[span.resource, span.scope].append(sized(2, _span(span)))
    return b"".join(_resource_spans(resource, scope, spans) for (resource, scope), spans in by_context.items())


def _resource_spans(resource: str | None, scope_json: str | None, spans: list[bytes]) -> bytes:
    scope = _parsed(scope_json, {})
    described = sized(1, scope.get("name", "")) + sized(2, scope.get("version", "")) + _attributes(3, scope)
    scope_spans = sized(1, described) + b"".join(spans)
    return sized(1, sized(1, attributes(1, _parsed(resource, {}))) + sized(2, scope_spans))


def _span(span: _Span) -> bytes:
    parts = [
        _ids(span.trace_id, span.span_id),
        sized(3, _parsed(span.extra, {}).get("trace_state", "")),
        sized(4, bytes.fromhex(span.parent_span_id or "")),
        sized(5, span.name or ""),
        whole(6, NAMES["kind"].index(span.kind)),
        wide(7, span.time),
        wide(8, span.time + (span.duration_ns or 0)),
        attributes(9, _parsed(span.attributes, {})),
    ]
    for event in _parsed(span.events, []):
        time = parse_time(event.get("time", 0), 0)
        parts.append(sized(11, wide(1, time) + sized(2, event.get("name", "")) + _attributes(3, event)))
    for link in _parsed(span.links, []):
        parts.append(sized(13, _ids(link.get("trace_id"), link.get("span_id")) + _attributes(4, link)))
    parts.append(sized(15, sized(2, span.status_message or "") + whole(3, NAMES["status"].index(span.status))))
    return b"".join(parts)


def _parsed(cell: str | None, otherwise: object) -> Any:
    """Maps and lists are stored as JSON."""
    return otherwise if cell is None else msgspec.json.decode(cell)


def _ids(trace_id: str | None, span_id: str | None) -> bytes:
    return sized(1, bytes.fromhex(trace_id or "")) + sized(2, bytes.fromhex(span_id or ""))


def _attributes(field: int, owner: dict[str, Any]) -> bytes:
    return attributes(field, owner.get("attributes", {}))
