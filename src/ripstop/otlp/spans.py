"""Writes the rows of an answer as OTLP spans again."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ripstop.common.units import parse_time
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import ENUM_NAMES
from ripstop.otlp.write import attributes, sized, whole, wide

Row = dict[str, Any]
NAMES = ENUM_NAMES[Signal.spans]


def request_of_spans(rows: Iterable[Row]) -> bytes:
    """An attribute that was bytes stays the text that rows show it as."""
    grouped = defaultdict[tuple[bytes, bytes], list[bytes]](list)
    for row in rows:
        scope = row.get("scope", {})
        named = sized(1, scope.get("name", "")) + sized(2, scope.get("version", ""))
        grouped[attributes(1, row["resource"]), named + _attributes(3, scope)].append(sized(2, _span(row)))
    return b"".join(
        sized(1, sized(1, resource) + sized(2, sized(1, scope) + b"".join(spans)))
        for (resource, scope), spans in grouped.items()
    )


def _span(row: Row) -> bytes:
    start = parse_time(row["time"], 0)
    parts = [_ids(row), sized(4, bytes.fromhex(row["parent_span_id"] or "")), sized(5, row["name"])]
    parts += sized(3, row.get("extra", {}).get("trace_state", "")), whole(6, NAMES["kind"].index(row["kind"]))
    parts += wide(7, start), wide(8, start + round((row["duration_ms"] or 0) * 1e6)), _attributes(9, row)
    for event in row["events"]:
        time = parse_time(event.get("time", 0), 0)
        parts.append(sized(11, wide(1, time) + sized(2, event.get("name", "")) + _attributes(3, event)))
    parts += (sized(13, _ids(link) + _attributes(4, link)) for link in row["links"])
    parts.append(sized(15, sized(2, row.get("status_message", "")) + whole(3, NAMES["status"].index(row["status"]))))
    return b"".join(parts)


def _ids(row: Row) -> bytes:
    return sized(1, bytes.fromhex(row.get("trace_id") or "")) + sized(2, bytes.fromhex(row.get("span_id") or ""))


def _attributes(field: int, row: Row) -> bytes:
    return attributes(field, row.get("attributes", {}))
