"""Finds a field's values in a source, wherever each row keeps them, and tests or groups them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop import kernels
from ripstop.otlp.arrays import DOUBLE, INT, TEXT, Cells, Mask, Numbers, distinct_numbers, from_kernel, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import ATTRIBUTE_TYPES, Attribute
from ripstop.query.sources import Scan

STRINGS, INTEGERS, DOUBLES, OTHERS = range(4)  # the last are JSON: booleans, nulls, arrays and maps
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
SMALL_DICTIONARY = 256  # all of whose texts may as well become Python objects
NUMBER = r"[-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?"
NON_FINITE = ["NaN", "Infinity", "-Infinity"]


class Layer(NamedTuple):
    """The values of one type from one place. A row has a value in at most one of a field's layers."""

    kind: int
    values: Cells
    codes: Numbers | None  # each row's place among the values, unless there is one value a row
    present: Mask | None  # None if every row has one

    def size(self) -> int:
        listed = 0 if self.codes is None else self.codes.nbytes + self.values.size() + 64 * len(self.values.array)
        return self.values.size() + listed + (0 if self.present is None else self.present.nbytes)

    def rows_where(self, holds: Mask) -> Mask:
        """Turn a flag for each value into a flag for each row."""
        if self.codes is None:
            rows = holds
        elif len(held := holds.nonzero()[0]) == 1:  # comparing codes is nine times as quick as looking them up
            rows = self.codes == int(held[0])
        else:
            rows = holds.take(self.codes, mode="clip")
        return rows if self.present is None else rows & self.present


class CachedColumn(NamedTuple):
    """Stands in the cache for a layer that is all of a column, which is there too and must not be charged twice."""

    kind: int
    name: str

    def layer(self, scan: Scan) -> Layer:
        return _whole(self.kind, scan[self.name])

    def size(self) -> int:
        return 0


def _whole(kind: int, cells: Cells) -> Layer:
    return (
        Layer(kind, cells.dictionary, cells.numbers, cells.valid)
        if cells.coded
        else Layer(kind, cells, None, cells.valid)
    )


class Derived(ABC):
    """A field that a front end works out from the stored ones. It is hashable, and its repr says all about it."""

    @property
    def costly(self) -> bool:
        return False

    @property
    def places(self) -> list[tuple[str, str]] | None:
        """If all its values are stored ones, where those are."""
        return None

    @abstractmethod
    def layers(self, scan: Scan) -> list[Layer]: ...


Field = str | Derived


def is_costly(field: Field) -> bool:
    return isinstance(field, Derived) and field.costly


@lru_cache(1024)
def places_of(signal: Signal, field: str) -> list[tuple[str, str]]:
    """Return where to look, in order, and under which key. A prefix reaches what another field of its name hides."""
    places = [(BUILT_IN, field)] * (field in BUILT_IN_FIELDS[signal])
    if not (places and field in NEVER_NULL):
        places += (RECORD, field), (RESOURCE, field)
    prefix, _, key = field.partition(".")
    return places + [(prefix, key)] * (prefix in (RECORD, RESOURCE) and bool(key))


def layers_of(scan: Scan, field: Field) -> list[Layer]:
    def gather() -> tuple[list[Layer | CachedColumn], int]:
        if isinstance(field, Derived):
            layers = field.layers(scan)
        else:
            layers = first_found((_stored(scan, *where) for where in places_of(scan.shelf.signal, field)), scan.rows)
        kept = [_to_keep(scan, layer) for layer in layers]
        return kept, sum(layer.size() for layer in kept)

    if (kept := scan.remember(("field", field), gather)) and isinstance(field, str):
        scan.fields_found.add(field)
    return [layer if isinstance(layer, Layer) else layer.layer(scan) for layer in kept]


def _to_keep(scan: Scan, layer: Layer) -> Layer | CachedColumn:
    for name, cells in scan.columns.items():
        if cells and layer.values is (cells.dictionary if cells.coded else cells) and layer.present is cells.valid:
            return CachedColumn(layer.kind, name) if scan.shelf.cache.get((scan.identity, name)) is cells else layer
    return layer


def _stored(scan: Scan, place: str, key: str) -> list[Layer]:
    found = built_in(scan, key) if place == BUILT_IN else members(scan.get(place), key)
    return found + _promoted(scan, key) if place == RECORD else found


def first_found(candidates: Iterable[list[Layer]], rows: int) -> list[Layer]:
    """Give each row its value from the first that has one."""
    layers: list[Layer] = []
    for found in candidates:
        layers += restricted(found, ~presence(layers, rows)) if found and layers else found
        if any(layer.present is None for layer in found):
            break
    return layers


def restricted(layers: list[Layer], rows: Mask) -> list[Layer]:
    return [layer._replace(present=rows if layer.present is None else rows & layer.present) for layer in layers]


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
    return [layer for column in columns for layer in column_layers(scan.get(column))]


def _promoted(scan: Scan, key: str) -> list[Layer]:
    scan.load(names := [Attribute(type, key).column for type in ATTRIBUTE_TYPES])
    return [layer for name in names for layer in column_layers(scan.columns[name])]


def column_layers(cells: Cells | None) -> list[Layer]:
    if cells is None:
        return []
    if cells.coded or isinstance(cells.array, pa.StringArray):
        return [_whole(STRINGS, cells)]
    if isinstance(cells.array, pa.BooleanArray):
        return [Layer(OTHERS, Cells(cells.array.cast(TEXT)), None, cells.valid)]
    if not isinstance(cells.array, pa.DoubleArray):
        return [_whole(INTEGERS, cells)]
    numbers, present = cells.numbers, True if cells.valid is None else cells.valid
    strange = ~np.isfinite(numbers) & present
    if not strange.any():
        return [_whole(DOUBLES, cells)]
    # JSON holds these as strings, and a value must act alike whether or not it has a column.
    named = Layer(STRINGS, Cells(pa.array(NON_FINITE)), (numbers > 0) + 2 * (numbers < 0), strange)
    return [Layer(DOUBLES, cells, None, ~strange & present), named]


def members(objects: Cells | None, key: str, as_label: bool = False) -> list[Layer]:
    if objects is None:
        return []
    texts, layers = objects.dictionary if objects.coded else objects, []
    for kind, column in enumerate(kernels.extract_member(texts.view, kernels.escaped(key.encode()), as_label)):
        if column.filled:
            values = Cells(from_kernel(column, MEMBER_TYPES[kind])).narrowed()
            layer = (
                Layer(kind, values, objects.numbers, objects.valid)
                if objects.coded
                else Layer(kind, values, None, None)
            )
            layers.append(layer if values.valid is None else layer._replace(present=layer.rows_where(values.valid)))
    return layers


def numbers_in(layer: Layer) -> Numbers | None:
    """A text that spells no number gives NaN, which compares false."""
    if layer.kind != STRINGS:
        return layer.values.numbers if layer.kind in (INTEGERS, DOUBLES) else None
    texts = layer.values.array
    spelled = pc.match_substring_regex(texts, f"^(?:{NUMBER}|-?Infinity)$")
    return Cells(pc.if_else(spelled, texts, "nan").cast(DOUBLE)).numbers


def numbers_of(scan: Scan, field: Field, rows: Numbers) -> Numbers:
    """A row that has no number there gets NaN."""
    values = np.full(len(rows), np.nan)
    for layer in layers_of(scan, field):
        if (numbers := numbers_in(layer)) is not None:
            found = numbers.take(rows if layer.codes is None else layer.codes.take(rows), mode="clip")
            np.copyto(values, found, where=True if layer.present is None else layer.present.take(rows))
    return values


Label = str | int | float | bytes | None  # bytes are JSON


def labels_of(layers: list[Layer], rows: Numbers) -> tuple[Numbers, list[Label]]:
    """Return a list of values, and each row's place in it."""
    labels: list[Label] = []
    numbers = None
    for kind, values, codes, present in layers:
        if codes is None:
            coded = pc.dictionary_encode(values.array.take(from_numpy(rows, INT)), null_encoding="encode")
            codes, values = Cells(coded).numbers, Cells(coded.dictionary)
        elif len(values.array) > max(SMALL_DICTIONARY, len(rows)):  # each value is taken once, however many share it
            used, codes = distinct_numbers(codes.take(rows).clip(0, len(values.array) - 1).astype(np.int64))
            values = Cells(values.array.take(from_numpy(used, INT)))
        else:
            codes = codes.take(rows)
        shifted = np.add(codes, len(labels), dtype=np.int64)
        labels += [text and text.encode() for text in values.values] if kind == OTHERS else values.values
        numbers = (
            shifted if present is None else np.where(present.take(rows), shifted, -1 if numbers is None else numbers)
        )
    if numbers is None:
        return np.zeros(len(rows), np.int64), [None]
    if layers[-1].present is not None:
        numbers[numbers < 0] = len(labels)
        labels.append(None)
    return numbers, labels
