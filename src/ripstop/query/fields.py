"""Finds a field's values in a source, wherever each row keeps them, and tests or groups them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop import kernels
from ripstop.otlp.arrays import DOUBLE, INT, TEXT, Cells, Mask, Numbers, from_kernel, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import ATTRIBUTE_TYPES, Attribute
from ripstop.query.sources import Scan

STRINGS, INTEGERS, DOUBLES, OTHERS = KINDS = range(4)  # the last are JSON: booleans, nulls, arrays and maps
MEMBER_TYPES = TEXT, INT, DOUBLE, TEXT
BUILT_IN, RECORD, RESOURCE = "built-in", "attributes", "resource"
BUILT_IN_FIELDS = {
    signal: f"node service {names}".split()
    for signal, names in {
        Signal.logs: "level body trace_id span_id event_name severity_text severity_number",
        Signal.metrics: "name unit kind temporality value count sum min max",
        Signal.spans: "name trace_id span_id parent_span_id kind status status_message duration_ms",
    }.items()
}
NEVER_NULL = {"node", "service", "level"}
NON_FINITE = ["NaN", "Infinity", "-Infinity"]


class Layer(NamedTuple):
    """The values of one type from one place. A row has a value in at most one of a field's layers."""

    kind: int
    values: Cells
    codes: Numbers | None  # each row's place among the values, unless there is one value a row
    present: Mask | None  # None if every row has one

    def rows_where(self, holds: Mask) -> Mask:
        """Turn a flag for each value into a flag for each row."""
        rows = holds if self.codes is None else holds.take(self.codes, mode="clip")
        return rows if self.present is None else rows & self.present


@lru_cache(1024)
def places_of(signal: Signal, field: str) -> list[tuple[str, str]]:
    """Return where to look, in order, and under which key. A prefix reaches what another field of its name hides."""
    places = [(BUILT_IN, field)] * (field in BUILT_IN_FIELDS[signal])
    if not (places and field in NEVER_NULL):
        places += (RECORD, field), (RESOURCE, field)
    prefix, _, key = field.partition(".")
    return places + [(prefix, key)] * (prefix in (RECORD, RESOURCE) and bool(key))


def layers_of(scan: Scan, field: str) -> list[Layer]:
    layers: list[Layer] = []
    for place, key in places_of(scan.shelf.signal, field):
        found = built_in(scan, key) if place == BUILT_IN else _members(scan, place, key)
        if place == RECORD:
            found += _promoted(scan, key)
        if found and layers:
            free = ~presence(layers, scan.rows)
            found = [layer._replace(present=free & presence([layer], scan.rows)) for layer in found]
        layers += found
        if any(layer.present is None for layer in found):
            break
    if layers:
        scan.fields_found.add(field)
    return layers


def presence(layers: list[Layer], rows: int) -> Mask:
    present = np.zeros(rows, np.bool_)
    for layer in layers:
        present |= True if layer.present is None else layer.present
    return present


def built_in(scan: Scan, name: str) -> list[Layer]:
    if name == "duration_ms":
        ns = scan.get("duration_ns")
        return [Layer(DOUBLES, Cells(from_numpy(ns.numbers / 1e6, DOUBLE)), None, ns.valid)] if ns else []
    columns = ("value", "value_int") if name == "value" else (name,)
    return [layer for column in columns for layer in _column(scan.get(column))]


@lru_cache(1024)
def _promoted_names(key: str) -> list[str]:
    return [Attribute(type, key).column for type in ATTRIBUTE_TYPES]


def _promoted(scan: Scan, key: str) -> list[Layer]:
    scan.load(names := _promoted_names(key))
    return [layer for name in names if (cells := scan.columns[name]) for layer in _column(cells)]


def _column(cells: Cells | None) -> list[Layer]:
    if cells is None:
        return []
    if cells.coded:
        return [Layer(STRINGS, cells.dictionary, cells.numbers, cells.valid)]
    if isinstance(cells.array, pa.StringArray):
        return [Layer(STRINGS, cells, None, cells.valid)]
    if isinstance(cells.array, pa.BooleanArray):
        return [Layer(OTHERS, Cells(cells.array.cast(TEXT)), None, cells.valid)]
    if not isinstance(cells.array, pa.DoubleArray):
        return [Layer(INTEGERS, cells, None, cells.valid)]
    numbers, present = cells.numbers, True if cells.valid is None else cells.valid
    strange = ~np.isfinite(numbers) & present
    if not strange.any():
        return [Layer(DOUBLES, cells, None, cells.valid)]
    # JSON holds these as strings, and a value must act alike whether or not it has a column.
    named = Layer(STRINGS, Cells(pa.array(NON_FINITE)), (numbers > 0) + 2 * (numbers < 0), strange)
    return [Layer(DOUBLES, cells, None, ~strange & present), named]


def _members(scan: Scan, column: str, key: str) -> list[Layer]:
    def extract() -> tuple[list[Layer], int]:
        objects = scan.get(column)
        if objects is None:
            return [], 0
        found = kernels.extract_member(
            (objects.dictionary if objects.coded else objects).view, kernels.escaped(key.encode())
        )
        layers = []
        for kind in KINDS:
            if found[kind].filled:
                values = Cells(from_kernel(found[kind], MEMBER_TYPES[kind]))
                layer = Layer(kind, values, None, values.valid)
                if objects.coded:
                    layer = Layer(kind, values, objects.numbers.copy(), objects.valid)
                    if values.valid is not None:
                        layer = layer._replace(present=layer.rows_where(values.valid))
                layers.append(layer)
        return layers, sum(layer.values.size() + 5 * scan.rows for layer in layers)

    return list(scan.remember((column, key), extract))


Label = str | int | float | bytes | None  # bytes are JSON


def labels_of(layers: list[Layer], rows: Numbers) -> tuple[Numbers, int, Callable[[Numbers], list[Label]]]:
    """Number the rows' values. Return the numbers, how many there may be, and a way from numbers back to values."""
    numbers, dictionaries, count = np.zeros(len(rows), np.int64), [], 1  # zero is for no value
    for layer in layers:
        if layer.codes is None:
            coded = pc.dictionary_encode(layer.values.array.take(from_numpy(rows, INT)), null_encoding="encode")
            codes, values = Cells(coded).numbers, Cells(coded.dictionary)
        else:
            codes, values = layer.codes.take(rows), layer.values
        np.copyto(numbers, codes + count, where=True if layer.present is None else layer.present.take(rows))
        dictionaries.append((layer.kind, values))
        count += len(values.array)

    def values_of(wanted: Numbers) -> list[Label]:
        labels: list[Any] = [None]
        for kind, values in dictionaries:
            labels += [text and text.encode() for text in values.values] if kind == OTHERS else values.values
        return [labels[number] for number in wanted.tolist()]

    return numbers, count, values_of
