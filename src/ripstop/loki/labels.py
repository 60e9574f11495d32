"""Loki's labels, as fields that any plan can filter and group by."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop import kernels
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.loki.quantities import Unit, amounts_in
from ripstop.otlp.arrays import DOUBLE, INT, TEXT, ColumnArray, from_kernel, from_numpy, mask_of, view_of
from ripstop.otlp.tables import Attribute
from ripstop.query.caller import CALLER
from ripstop.query.fields.grouping import Grouping
from ripstop.query.fields.lookup import BUILT_IN, RECORD, RESOURCE, Derived, Field, Location, built_in
from ripstop.query.fields.values import (
    DOUBLES,
    INTEGERS,
    STRINGS,
    FieldValues,
    TypedValues,
    column_values,
    first_found,
    member_values,
    presence,
    restricted,
)
from ripstop.query.output.groups import Axis, TooManyGroups
from ripstop.query.output.rows import Rows
from ripstop.query.sources.gather import gather_rows
from ripstop.query.sources.source import Visit

Stages = tuple[str, ...]  # each is the name of a parser, or DROP and the name of a label
DROP = "-"
ALIASES = {"service_name": "service", "detected_level": "level"}
BUILT_IN_LABELS = ALIASES | {name: name for name in kernels.RECORD_LABELS}
# The columns that the kernel needs for a stream's labels, for all stored ones, for parsed ones too, and for entries.
STREAM_COLUMNS = "service", "resource"
STORED_LABEL_COLUMNS = *STREAM_COLUMNS, "level", "attributes", *kernels.RECORD_LABELS
LINE_LABEL_COLUMNS = *STORED_LABEL_COLUMNS, "body", "body_is_json"
ENTRY_COLUMNS = *LINE_LABEL_COLUMNS, "time"
assert list(ENTRY_COLUMNS) == kernels.LOKI_COLUMNS
CLASHED = "_extracted"  # ends the name of a label whose own name an earlier place has taken


def label_name(key: str) -> str:
    return kernels.label_name(kernels.escaped(key.encode())).decode()


@lru_cache(64)
def _columns_by_label(attribute_columns: tuple[str, ...]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for attribute in filter(None, map(Attribute.of_column, attribute_columns)):
        columns.setdefault(label_name(attribute.key), []).append(attribute.column)
    return columns


def field_for(name: str, stages: Stages = (), unit: Unit | None = None) -> Field:
    """Return a label as it stands after these stages."""
    drops = [place for place, stage in enumerate(stages) if stage == DROP + name]
    if drops:
        return Label(name, stored=False, parsers=_parsers_in(stages[drops[-1] :]), unit=unit)
    if name in ALIASES and not unit:
        return ALIASES[name]
    return Label(name, stored=True, parsers=_parsers_in(stages), unit=unit)


def _parsers_in(stages: Stages) -> Stages:
    return tuple(stage for stage in stages if not stage.startswith(DROP))


def writer_for(stages: Stages) -> kernels.StreamWriter:
    return kernels.StreamWriter([stage.encode() for stage in stages])


def labels_room(rows: Rows, stages: Stages) -> int:
    """Return enough bytes for the labels of all but freakish rows. Labels can outgrow their lines."""
    return rows.weight * (2 + 8 * len(stages))


def label_sets(rows: Rows, stages: Stages, stream_only: bool, bytes_max: int) -> pa.Array:
    """Return each row's labels as one JSON object. Once they pass `bytes_max`, the rest are null."""
    with CALLER.get().reserve(2 * min(labels_room(rows, stages), bytes_max)):
        return from_kernel(writer_for(stages).label_sets(rows.cells, stream_only, bytes_max), TEXT)


@dataclass(frozen=True)
class Label(Derived):
    """One label: the resource's, else the record's, else the line's. With a `unit`, it is the amount that it spells."""

    name: str
    stored: bool  # unless a stage has dropped it, after which only a parser can give it
    parsers: Stages
    unit: Unit | None

    @property
    def costly(self) -> bool:
        return bool(self.parsers)

    @property
    def locations(self) -> list[Location] | None:
        if self.parsers or self.name.endswith(CLASHED):
            return None
        if not self.stored:
            return []
        locations = [Location(RECORD, self.name)]
        if self.name in BUILT_IN_LABELS:
            locations.append(Location(BUILT_IN, BUILT_IN_LABELS[self.name]))
        return locations

    def values(self, visit: Visit) -> FieldValues:
        values = first_found(self._candidates(visit), visit.rows)
        return [_amounts(typed, self.unit) for typed in values] if self.unit else values

    def _candidates(self, visit: Visit) -> Iterator[FieldValues]:
        if self.stored:
            yield from _by_place(visit, self.name, self.parsers)
        elif self.parsers:
            of_stream, of_record, parsed = _by_place(visit, self.name, self.parsers)
            yield restricted(parsed, ~presence(of_stream + of_record, visit.rows))
        if self.name.endswith(CLASHED) and (self.stored or self.parsers):
            taken = np.zeros(visit.rows, np.bool_)
            for values in _by_place(visit, self.name.removesuffix(CLASHED), self.parsers):
                yield restricted(values, taken)
                taken = taken | presence(values, visit.rows)


def _amounts(typed: TypedValues, unit: Unit) -> TypedValues:
    amounts = amounts_in(typed.values.array.cast(TEXT), unit)
    return typed._replace(kind=DOUBLES, values=ColumnArray(from_numpy(amounts, DOUBLE)))


def _by_place(visit: Visit, name: str, parsers: Stages) -> Iterator[FieldValues]:
    """Yield the label of this name of the stream, of the record, and of the line."""
    yield _filled(member_values(visit.get(RESOURCE), name, as_label=True))
    promoted = _columns_by_label(visit.table.attribute_columns()).get(name, [])
    found = [built_in(visit, column) for column in promoted]
    found.append(member_values(visit.get(RECORD), name, as_label=True))
    if name in BUILT_IN_LABELS:
        found.append(built_in(visit, BUILT_IN_LABELS[name]))
    yield first_found(map(_filled, found), visit.rows)
    yield first_found((_parsed(visit, parser, name) for parser in parsers), visit.rows)


def _filled(values: FieldValues) -> FieldValues:
    """Take away the empty values, which are no labels."""
    kept = []
    for typed in values:
        if typed.kind == STRINGS:
            is_filled = mask_of(pc.binary_length(typed.values.array).cast(pa.bool_()))
            if not is_filled.all():
                typed = typed._replace(present=typed.rows_where(is_filled))
        kept.append(typed)
    return kept


def _parsed(visit: Visit, parser: str, name: str) -> FieldValues:
    body = visit.get("body")
    lines = body.view if body else view_of(pa.nulls(visit.rows, TEXT))
    column = kernels.parsed_label(lines, ord(parser[0]), name.encode())
    return column_values(ColumnArray(from_kernel(column, TEXT))) if column.filled else []


@dataclass(frozen=True)
class LabelSet(Derived):
    """All of a row's labels, or all of its stream's, as one JSON object."""

    stages: Stages = ()
    stream_only: bool = False

    @property
    def costly(self) -> bool:
        return not self.stream_only

    def values(self, visit: Visit) -> FieldValues:
        """The labels are worked out once for each combination of the columns that they come from."""
        columns = self._columns()
        stored = columns if self.stream_only else columns + visit.table.attribute_columns()
        visit.load(stored)
        axes = [_axis(cells) for name in stored if (cells := visit.columns[name])]
        grouping = Grouping([axis for axis in axes if len(axis.values) > 1], visit.rows)
        codes = grouping.group_of_each_row()
        examples = np.empty(len(grouping.counts), np.int64)
        examples[codes] = np.arange(visit.rows)
        texts = label_sets(gather_rows(visit, examples, columns), self.stages, self.stream_only, PAGE_BYTES_MAX)
        if texts.null_count:
            raise TooManyGroups("these lines have too many labels to group by them all; use `sum by (…)`")
        return [TypedValues(STRINGS, ColumnArray(texts), codes, None)]

    def _columns(self) -> tuple[str, ...]:
        if self.stream_only:
            return STREAM_COLUMNS
        return LINE_LABEL_COLUMNS if _parsers_in(self.stages) else STORED_LABEL_COLUMNS


def _axis(cells: ColumnArray) -> Axis:
    """Return a code for each row that tells its cell from others, null included."""
    coded = cells if cells.coded else ColumnArray(pc.dictionary_encode(cells.array))
    size = len(coded.array.dictionary)
    if coded.valid is None:
        return Axis(coded.numbers, range(size))
    return Axis(np.where(coded.valid, coded.numbers.astype(np.int64), size), range(size + 1))


@dataclass(frozen=True)
class LineBytes(Derived):
    """The length of a row's body."""

    def values(self, visit: Visit) -> FieldValues:
        return [
            typed._replace(kind=INTEGERS, values=ColumnArray(pc.binary_length(typed.values.array).cast(INT)))
            for typed in built_in(visit, "body")
        ]
