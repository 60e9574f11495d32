"""Says how each signal's columns become the JSON rows of an answer."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.otlp.arrays import NO_CELLS, Numbers, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED, Attribute
from ripstop.query import fields
from ripstop.query.sources import Scan


class Slot(NamedTuple):
    """A piece of a row, as the kernels' Piece has it, and the column that fills it."""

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


FEW_ROWS = 16
ASKED, NO_VALUE = "asked for rows", "no value"
HEAD = [Slot(b'{"id":"', "time", "int64"), Slot(b"-", "batch", "int64"), Slot(b"-", "index", "int64"), _text(b'"')]
HEAD += [_member("time", "time"), *_members("string", "node service")]
LEADING = {
    Signal.logs: [_member("level", "string"), _member("body", "body", "null")],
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
FOOT = [*_members("json", "scope resource_extra extra"), _text(b"}")]
ATTRIBUTE_FORMS = {"string": "string", "bool": "bool", "int": "int64", "double": "double"}


def _attribute_slots(columns: tuple[str, ...]) -> list[Slot]:
    attributes = filter(None, map(Attribute.of_column, columns))
    promoted = (
        _member(attribute.key, ATTRIBUTE_FORMS[attribute.type], None, attribute.column) for attribute in attributes
    )
    return [_text(b"{"), *promoted, Slot(b",", "attributes", "members"), _text(b"}")]


@lru_cache(64)
def _pieces(signal: Signal, attribute_columns: tuple[str, ...]) -> tuple[list[kernels.Piece], list[str], list[str]]:
    """Return the pieces, the column of each, and all the columns to read."""
    slots = [*HEAD, *LEADING[signal], _text(b',"attributes":'), *_attribute_slots(attribute_columns)]
    slots.append(_member("resource", "json", "{}"))
    slots += TRAILING[signal] + FOOT
    columns = [slot.column for slot in slots]
    pieces = [kernels.Piece(slot.prefix, slot.form, slot.otherwise) for slot in slots]
    return pieces, columns, list({*columns, "body_is_json"})


def render(scan: Scan, rows: Numbers, bytes_max: int) -> list[bytes]:
    """Stop after the row that passes `bytes_max`.

    Rare rows lie scattered, and their row groups would flush the cache. So the rows themselves are kept, and the
    columns only of a source that is asked for other rows again.
    """
    if len(rows) > FEW_ROWS:
        return _render(scan, rows, bytes_max)
    cache, keys = scan.shelf.cache, [(scan.identity, row) for row in rows.tolist()]
    rendered = [cache.get(key) for key in keys]
    if None in rendered:
        scan.keeping = cache.recurs((scan.identity, ASKED))
        rendered = _render(scan, rows, bytes_max)
        for key, row in zip(keys, rendered, strict=False):
            cache.put(key, row, len(row))
    return rendered


def render_ahead(scan: Scan, rows: Numbers) -> None:
    """Keep the few rows that a search of some pages found, which costs less than decoding those pages again."""
    if scan.pages and len(rows) <= FEW_ROWS:
        render(scan, rows, PAGE_BYTES_MAX)


def render_only(scan: Scan, rows: Numbers, columns: list[str]) -> Iterator[bytes]:
    """As if all other columns were null."""
    for start in range(0, len(rows), FEW_ROWS):
        yield from _render(scan, rows[start : start + FEW_ROWS], 2**62, columns)


def _render(scan: Scan, rows: Numbers, bytes_max: int, only: list[str] | None = None) -> list[bytes]:
    pieces, names, needed = _pieces(scan.shelf.signal, scan.shelf.attribute_columns())
    searched = SEARCHED[scan.shelf.signal]
    scan.load(others := [name for name in only or needed if name != searched])
    views = {name: cells.view for name in others if (cells := scan.columns[name])}
    if searched in (only or needed) and (cells := scan.searched(rows=rows)):
        views[searched] = cells.view
    if scan.shelf.signal == Signal.metrics:
        valued = fields.presence(fields.built_in(scan, "value"), scan.rows)
        views[NO_VALUE] = view_of(pa.DictionaryArray.from_arrays(np.zeros(scan.rows, np.int8), ["null"], mask=valued))
    is_json = views.get("body_is_json", NO_CELLS)
    return kernels.render_rows(pieces, [views.get(name, NO_CELLS) for name in names], is_json, rows, bytes_max)


def attributes_of(scan: Scan, rows: Numbers) -> list[bytes]:
    return kernels.render_rows(*_filled(scan, _attribute_slots(scan.shelf.attribute_columns())), NO_CELLS, rows, 2**62)


def series_of(scan: Scan, rows: Numbers) -> Numbers:
    """Return a hash of what tells one series of points from another, whichever attributes have columns."""
    metric = [
        _text(b"{"),
        *_members("string", "name unit kind temporality node"),
        _member("scope", "json"),
        _text(b"}"),
    ]
    objects = metric, [Slot(b"", "resource", "json")], _attribute_slots(scan.shelf.attribute_columns())
    hashes = np.zeros(len(rows), np.uint64)
    for seed, slots in enumerate(objects):
        hashes += np.frombuffer(kernels.hash_members(*_filled(scan, slots), rows, seed), np.uint64)
    return hashes


def _filled(scan: Scan, slots: list[Slot]) -> tuple[list[kernels.Piece], list[kernels.View]]:
    scan.load(slot.column for slot in slots)
    views = [cells.view if (cells := scan.columns[slot.column]) else NO_CELLS for slot in slots]
    return [kernels.Piece(slot.prefix, slot.form, slot.otherwise) for slot in slots], views
