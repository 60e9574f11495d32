"""Turns found records into columns, and columns back into records."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop import kernels
from ripstop.otlp import tables
from ripstop.otlp.arrays import BINARY, INT, Cells, Columns, Numbers, from_codes, from_kernel, from_numpy, view_of
from ripstop.otlp.batch import Signal
from ripstop.otlp.levels import level_column
from ripstop.otlp.tables import Attribute, Layout

NO_RECORDED_VALUE = 1
MEASUREMENTS = ["value", "value_int", "count", "sum", "min", "max", "zero_count", "quantiles"]
MEASUREMENTS += ["bucket_counts", "positive_counts", "negative_counts"]

Contexts = list[tuple[kernels.Records, Numbers]]  # of resources, scopes and metrics: the distinct ones, and each row's


def gather_contexts(entries: Numbers, fetch: Callable[[Numbers], kernels.Records]) -> Contexts:
    levels = np.ascontiguousarray(entries["contexts"].T)
    return [(fetch(extents), codes) for extents, codes in map(_distinct, levels)]


def decode(
    signal: Signal,
    entries: Numbers,
    records: kernels.Records,
    contexts: Contexts,
    attributes: tuple[Attribute, ...] = (),
) -> Columns:
    columns = shred_records(signal, entries, records, attributes)
    for name, type in tables.KEY.items():
        columns[name] = from_numpy(entries[name].astype(np.int64), type)
    for (message, layout), (distinct, codes) in zip(tables.context_layouts(signal), contexts, strict=False):
        messages = np.full(distinct.count, kernels.MESSAGES.index(message), np.uint8)
        shredded, _ = _shred(signal, layout, (), distinct, messages)
        rows = from_numpy(codes, pa.int32())
        columns |= {name: column.take(rows) for name, column in shredded.items()}
    if signal == Signal.logs:
        columns["level"] = level_column(columns, len(entries))
    elif signal == Signal.metrics:
        _clear_unrecorded(columns)
    return columns


def shred_records(
    signal: Signal, entries: Numbers, records: kernels.Records, attributes: tuple[Attribute, ...] = ()
) -> Columns:
    """Return only the columns that records themselves fill, and their shapes."""
    columns, shapes = _shred(signal, tables.RECORDS[signal], attributes, records, entries["message"].astype(np.uint8))
    return columns | {"shape": shapes}


def rebuilder(holes: list[str], columns: Columns) -> kernels.Rebuilder:
    """`holes` names the columns in the order in which the shapes number them."""
    keys = [attribute.key.encode() if (attribute := Attribute.of_column(name)) else b"" for name in holes]
    views = [view_of(columns.get(name)) for name in holes]
    return kernels.Rebuilder(views, keys, view_of(columns["time"]), view_of(columns["shape"]))


def make_exact(holes: list[str], columns: Columns, records: kernels.Records) -> None:
    """Rebuild every record and compare. One that differs, such as a NaN with a payload, is kept whole in its shape."""
    if mended := rebuilder(holes, columns).mended_shapes(records):
        columns["shape"] = from_kernel(mended, BINARY).dictionary_encode()


def _shred(
    signal: Signal, layout: Layout, attributes: tuple[Attribute, ...], records: kernels.Records, messages: Numbers
) -> tuple[Columns, pa.Array]:
    shredder = kernels.Shredder(_plan(tuple(layout), attributes), records.count)
    shape_numbers, shapes = shredder.shred(records, messages)
    types = tables.record_layout(signal, attributes) if attributes else layout
    columns: Columns = {}
    for (name, type), column in zip(types.items(), shredder.columns, strict=True):
        if names := tables.ENUM_NAMES[signal].get(name):
            numbers = Cells(from_kernel(column, INT)).numbers
            distinct, codes = _distinct(np.where((numbers >= 0) & (numbers < len(names)), numbers, 0))
            columns[name] = from_codes(codes, pa.array([names[number] for number in distinct]))
        elif column.filled:
            columns[name] = from_kernel(column, type)
    return columns, from_codes(np.frombuffer(shape_numbers, np.int32), from_kernel(shapes, BINARY))


@lru_cache(16)
def _plan(names: tuple[str, ...], attributes: tuple[Attribute, ...]) -> kernels.Plan:
    return kernels.Plan(list(names), [(key.encode(), tables.ATTRIBUTE_TYPES[type][0]) for type, key in attributes])


def _distinct(values: Numbers) -> tuple[Numbers, Numbers]:
    """Return the distinct values and each row's place among them. Equal values mostly come in runs."""
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    if len(starts) == 1:
        return values[:1], np.zeros(len(values), np.int32)
    distinct = np.unique(values[starts])
    codes = distinct.searchsorted(values[starts]).astype(np.int32)
    return distinct, codes.repeat(np.concatenate([starts[1:], [len(values)]]) - starts)


def _clear_unrecorded(columns: Columns) -> None:
    if "flags" not in columns:
        return
    unrecorded = Cells(columns["flags"]).numbers & NO_RECORDED_VALUE != 0
    if unrecorded.any():
        for name in MEASUREMENTS:
            if name in columns:
                columns[name] = pc.if_else(unrecorded, pa.scalar(None, columns[name].type), columns[name])
