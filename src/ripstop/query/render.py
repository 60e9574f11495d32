"""Says how each signal's columns become the JSON rows of an answer."""

from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.otlp.arrays import NO_CELLS, Cells, Numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import Attribute
from ripstop.query import fields
from ripstop.query.sources import Scan


class Slot(NamedTuple):
    """As the kernels' Piece, with a column's name in place of its cells."""

    prefix: bytes
    column: str
    form: str
    otherwise: bytes = b""


def _text(text: bytes) -> Slot:
    return Slot(b"", "", "json", text)


def _member(name: str, form: str, otherwise: str | None = None, column: str | None = None) -> Slot:
    """Without `otherwise`, a null cell is left out of the row."""
    prefix = b",%b:" % msgspec.json.encode(name)
    return Slot(prefix, column or name, form, b"" if otherwise is None else prefix + otherwise.encode())


def _members(form: str, names: str, otherwise: str | None = None) -> list[Slot]:
    return [_member(name, form, otherwise) for name in names.split()]


NO_VALUE = "no_value"
HEAD = [Slot(b'{"id":"', "time", "int64"), Slot(b"-", "batch", "int64"), Slot(b"-", "index", "int64"), _text(b'"')]
HEAD += [_member("time", "time"), *_members("string", "node service")]
LEADING = {
    Signal.logs: _members("string", "level body", "null"),
    Signal.metrics: [
        *_members("string", "name unit kind", '""'),
        *(_member("value", form, None, column) for column, form in (("value", "double"), ("value_int", "int64"))),
        _member("value", "json", None, NO_VALUE),
        *_members("uint64", "count zero_count"),
        *_members("double", "sum min max zero_threshold"),
        *_members("uint64[]", "bucket_counts positive_counts negative_counts"),
        *_members("int64", "scale positive_offset negative_offset"),
        _member("explicit_bounds", "double[]"),
        _member("quantiles", "json"),
    ],
    Signal.spans: [
        *_members("string", "name kind status", '""'),
        *_members("string", "trace_id span_id parent_span_id", "null"),
        _member("duration_ms", "milliseconds", "null", "duration_ns"),
    ],
}
TRAILING = {
    Signal.logs: [
        *_members("string", "trace_id span_id", "null"),
        *_members("string", "event_name severity_text"),
        _member("severity_number", "int64"),
        _member("observed_time", "time"),
    ],
    Signal.metrics: [
        _member("temporality", "string"),
        _member("monotonic", "bool"),
        _member("start_time", "time"),
        _member("flags", "int64"),
        _member("exemplars", "json"),
        Slot(b",", "metric_extra", "members"),
    ],
    Signal.spans: [
        *_members("json", "events links", "[]"),
        _member("status_message", "string"),
        _member("flags", "int64"),
    ],
}
FOOT = [*_members("json", "scope resource_extra"), Slot(b",", "extra", "members"), _text(b"}")]
ATTRIBUTE_FORMS = {"string": "string", "bool": "bool", "int": "int64", "double": "double"}


@lru_cache(64)
def _slots(signal: Signal, attribute_columns: tuple[str, ...]) -> tuple[list[Slot], list[str]]:
    slots = [*HEAD, *LEADING[signal], _text(b',"attributes":{')]
    for attribute in filter(None, map(Attribute.of_column, attribute_columns)):
        slots.append(_member(attribute.key, ATTRIBUTE_FORMS[attribute.type], None, attribute.column))
    slots += Slot(b",", "attributes", "members"), _text(b"}"), _member("resource", "json", "{}")
    slots += TRAILING[signal] + FOOT
    return slots, list(dict.fromkeys([*(slot.column for slot in slots), "body_is_json"]))


def render(scan: Scan, rows: Numbers, bytes_max: int) -> list[bytes]:
    """Stop after the row that passes `bytes_max`."""
    slots, names = _slots(scan.shelf.signal, tuple(scan.shelf.attribute_columns()))
    scan.load(names)
    columns = scan.columns
    if scan.shelf.signal == Signal.metrics:
        valued = fields.presence(fields.built_in(scan, "value"), scan.rows)
        nulls = pa.DictionaryArray.from_arrays(np.zeros(scan.rows, np.int32), ["null"], mask=valued)
        columns = columns | {NO_VALUE: Cells(nulls)}
    is_json = cells.view if (cells := columns["body_is_json"]) else NO_CELLS
    pieces = [
        kernels.Piece(
            prefix, form, cells.view if cells else NO_CELLS, otherwise, is_json if name == "body" else NO_CELLS
        )
        for prefix, name, form, otherwise in slots
        if (cells := columns[name]) or otherwise
    ]
    return kernels.render_rows(pieces, rows, bytes_max)
