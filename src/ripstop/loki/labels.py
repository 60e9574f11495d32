"""Loki's labels, as fields that any query can filter and group by."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop import kernels
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.loki.quantities import Unit, amounts_in
from ripstop.otlp.arrays import DOUBLE, INT, TEXT, Cells, Mask, Numbers, from_kernel, from_numpy, mask_of, view_of
from ripstop.otlp.tables import KEY, Attribute
from ripstop.query import fields
from ripstop.query.fields import BUILT_IN, DOUBLES, INTEGERS, RECORD, RESOURCE, STRINGS, Derived, Field, Layer, presence
from ripstop.query.groups import TooManyGroups, group_rows
from ripstop.query.render import render_only
from ripstop.query.sources import Scan

Stages = tuple[str, ...]  # each is the name of a parser, or a minus and the name of a label to drop
ALIASES = {"service_name": "service", "detected_level": "level"}
BUILT_IN_LABELS = ALIASES | {name: name for name in kernels.RECORD_LABELS}
CLASHED = "_extracted"


@lru_cache(4096)
def label_name(key: str) -> str:
    return kernels.label_name(kernels.escaped(key.encode())).decode()


def field_for(name: str, stages: Stages = (), unit: Unit | None = None) -> Field:
    """Return a label as it stands after these stages."""
    since = max((place + 1 for place, stage in enumerate(stages) if stage == f"-{name}"), default=0)
    if not (since or unit) and name in ALIASES:
        return ALIASES[name]
    return Label(name, not since, tuple(stage for stage in stages[since:] if stage[0] != "-"), unit)


def writer_for(stages: Stages) -> kernels.StreamWriter:
    return kernels.StreamWriter([stage.encode() for stage in stages])


@dataclass(frozen=True)
class Label(Derived):
    """It is the resource's, else the record's, else the line's. With a `unit`, it is the amount that it spells."""

    name: str
    stored: bool
    parsers: Stages
    unit: Unit | None

    @property
    def costly(self) -> bool:
        return bool(self.parsers)

    @property
    def places(self) -> list[tuple[str, str]] | None:
        if self.parsers or self.name.endswith(CLASHED):
            return None
        built_in = [(BUILT_IN, BUILT_IN_LABELS[self.name])] if self.name in BUILT_IN_LABELS else []
        return [(RECORD, self.name), *built_in] * self.stored

    def layers(self, scan: Scan) -> list[Layer]:
        layers = fields.first_found(self._candidates(scan), scan.rows)
        if self.unit:
            return [
                layer._replace(kind=DOUBLES, values=Cells(from_numpy(amounts_in(texts, self.unit), DOUBLE)))
                for layer in layers
                for texts in [layer.values.array.cast(TEXT)]
            ]
        return layers

    def _candidates(self, scan: Scan) -> Iterator[list[Layer]]:
        if self.stored:
            yield from _by_place(scan, self.name, self.parsers)
        elif self.parsers:
            *stored, parsed = _by_place(scan, self.name, self.parsers)
            yield fields.restricted(parsed, ~presence([*chain(*stored)], scan.rows))
        if self.name.endswith(CLASHED) and (self.stored or self.parsers):
            taken = np.zeros(scan.rows, np.bool_)
            for layers in _by_place(scan, self.name.removesuffix(CLASHED), self.parsers):
                yield fields.restricted(layers, taken)
                taken = taken | presence(layers, scan.rows)


def _by_place(scan: Scan, name: str, parsers: Stages) -> Iterator[list[Layer]]:
    yield _filled(fields.members(scan.get(RESOURCE), name, as_label=True))
    attributes = filter(None, map(Attribute.of_column, scan.shelf.attribute_columns()))
    found = [fields.built_in(scan, one.column) for one in attributes if label_name(one.key) == name]
    found.append(fields.members(scan.get(RECORD), name, as_label=True))
    found += [fields.built_in(scan, BUILT_IN_LABELS[name])] if name in BUILT_IN_LABELS else []
    yield fields.first_found(map(_filled, found), scan.rows)
    yield fields.first_found((_parsed(scan, parser, name) for parser in parsers), scan.rows)


def _filled(layers: list[Layer]) -> list[Layer]:
    """An empty value is no label."""
    return [
        layer._replace(present=layer.rows_where(filled))
        if layer.kind == STRINGS and not (filled := _is_filled(layer.values)).all()
        else layer
        for layer in layers
    ]


def _is_filled(texts: Cells) -> Mask:
    return mask_of(pc.binary_length(texts.array).cast(pa.bool_()))


def _parsed(scan: Scan, parser: str, name: str) -> list[Layer]:
    lines = body.view if (body := scan.get("body")) else view_of(pa.nulls(scan.rows, TEXT))
    column = kernels.parsed_label(lines, ord(parser[0]), name.encode())
    return fields.column_layers(Cells(from_kernel(column, TEXT))) if column.filled else []


@dataclass(frozen=True)
class LabelSet(Derived):
    """All of a row's labels, as one JSON object."""

    stages: Stages = ()
    stream_only: bool = False

    @property
    def costly(self) -> bool:
        return not self.stream_only

    def layers(self, scan: Scan) -> list[Layer]:
        names = ["service", RESOURCE]
        if not self.stream_only:
            names += "level", RECORD, *scan.shelf.attribute_columns(), *kernels.RECORD_LABELS
            names += ["body"] * any(stage[0] != "-" for stage in self.stages)
        scan.load(names)
        axes = [_axis(cells) for name in names if (cells := scan.columns[name])]
        groups, _, places = group_rows([axis for axis in axes if len(axis[1]) > 1], scan.rows)
        codes, examples = places(), np.empty(len(groups), np.int64)
        examples[codes] = np.arange(scan.rows)
        writer, texts, size = writer_for(self.stages), [], 0
        for row in render_only(scan, examples, [*KEY, "body_is_json", *names]):
            texts.append(writer.label_set(row, self.stream_only))
            if (size := size + len(texts[-1])) > PAGE_BYTES_MAX:
                raise TooManyGroups("these lines have too many labels to group by them all; use `sum by (…)`")
        return [Layer(STRINGS, Cells(pa.array(texts, TEXT)), codes, None)]


def _axis(cells: Cells) -> tuple[Numbers, range]:
    coded = cells if cells.coded else Cells(pc.dictionary_encode(cells.array))
    size = len(coded.array.dictionary)
    if coded.valid is None:
        return coded.numbers, range(size)
    return np.where(coded.valid, coded.numbers.astype(np.int64), size), range(size + 1)


@dataclass(frozen=True)
class LineBytes(Derived):
    def layers(self, scan: Scan) -> list[Layer]:
        return [
            layer._replace(kind=INTEGERS, values=Cells(pc.binary_length(layer.values.array).cast(INT)))
            for layer in fields.built_in(scan, "body")
        ]
