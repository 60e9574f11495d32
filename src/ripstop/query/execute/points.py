"""Pairs each metric point with the one before it in its series."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.otlp import tables
from ripstop.otlp.arrays import (
    INT,
    NULL_VIEW,
    NUMPY_TYPES,
    ColumnArray,
    Columns,
    Mask,
    Numbers,
    distinct_numbers,
    from_numpy,
)
from ripstop.otlp.batch import Signal
from ripstop.query.execute.frames import Frame, concatenated, size_of, taken
from ripstop.query.output.groups import Figure
from ripstop.query.output.templates import Slot, literal, member, template_of
from ripstop.query.sources.gather import attribute_slots
from ripstop.query.sources.source import Visit

NO_GROUP = -1  # of a point that is there only to be compared with
TYPES = tables.RECORDS[Signal.metrics] | tables.KEY
METRIC_SLOTS = [
    literal(b"{"),
    *(member(name, "string") for name in ("name", "unit", "kind", "temporality", "node")),
    member("scope", "json"),
    literal(b"}"),
]
RESOURCE_SLOTS = [Slot(b"", "resource", "json")]


class Points(NamedTuple):
    numbers: Frame  # a null is zero
    lists: Columns

    def taken(self, rows: Numbers) -> "Points":
        lists = {name: column.take(from_numpy(rows, INT)) for name, column in self.lists.items()}
        return Points(taken(self.numbers, rows), lists)

    def size(self) -> int:
        return size_of(self.numbers) + size_of(self.lists)


class PairAccumulator(ABC):
    """The state of a measure of pairs. It takes points by chunks, oldest first, and keeps each series' last."""

    measured: tuple[str, ...]  # a point with none of these columns is passed over
    details: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    chunk_scale = 1

    def __init__(self) -> None:
        self._waiting: list[Points] = []
        self.size = 0

    @abstractmethod
    def compare(self, points: Points, follows: Mask, restarted: Mask, open_groups: Mask) -> None:
        """Take in points sorted by series and key. `follows` flags those that come just after one of their series."""

    @abstractmethod
    def figures(self, groups: int) -> dict[str, Figure]: ...

    def points_of(self, visit: Visit, rows: Numbers, groups: Numbers) -> Points:
        names = *tables.KEY, "start_time", *self.measured, *self.details
        visit.load((*names, *self.lists))
        valued = np.zeros(len(rows), np.bool_)
        for column in filter(None, map(visit.get, self.measured)):
            valued |= True if column.valid is None else column.valid.take(rows)
        rows = rows[valued]
        temporality = visit["temporality"]
        is_delta = np.array([name == "delta" for name in temporality.dictionary.values])
        numbers = {name: _numbers(visit.columns[name], TYPES[name], rows) for name in names}
        numbers["delta"] = is_delta[temporality.numbers.take(rows)]
        numbers["series"] = _series_of(visit, rows)
        numbers["group"] = groups[valued]
        return Points(numbers, {name: _lists(visit.columns[name], TYPES[name], rows) for name in self.lists})

    def add(self, points: Points) -> None:
        if len(points.numbers["group"]):
            self._waiting.append(points)
            self.size += points.size()

    def end_chunk(self, open_groups: Mask) -> None:
        """Compare the points that have come. `open_groups` flags those to which later chunks may still add."""
        if not self._waiting:
            return
        points = self._drain()
        points = points.taken(_by_series_and_key(points.numbers))
        series = points.numbers["series"]
        starts = points.numbers["start_time"]
        follows = np.concatenate([[False], series[1:] == series[:-1]])
        restarted = follows & (starts != previous(starts)) & (starts != 0) & (previous(starts) != 0)
        self.compare(points, follows, restarted, open_groups)
        last_of_series = points.taken(np.flatnonzero(~following(follows)))
        last_of_series.numbers["group"].fill(NO_GROUP)
        self.add(last_of_series)

    def _drain(self) -> Points:
        waiting = sorted(self._waiting, key=lambda points: points.numbers["time"][0])
        self._waiting = []
        self.size = 0
        lists = {name: pa.concat_arrays([points.lists[name] for points in waiting]) for name in self.lists}
        return Points(concatenated([points.numbers for points in waiting]), lists)


def previous(column: Numbers) -> Numbers:
    """Return each row's predecessor. The first gets the last."""
    return np.roll(column, 1)


def following(column: Numbers) -> Numbers:
    """Return each row's successor. The last gets the first."""
    return np.roll(column, -1)


def _numbers(cells: ColumnArray | None, type: pa.DataType, rows: Numbers) -> Numbers:
    numbers = np.zeros(len(rows), NUMPY_TYPES[type.id])
    if cells:
        np.copyto(numbers, cells.numbers.take(rows), where=True if cells.valid is None else cells.valid.take(rows))
    return numbers


def _lists(cells: ColumnArray | None, type: pa.DataType, rows: Numbers) -> pa.Array:
    return cells.array.take(from_numpy(rows, INT)).cast(type) if cells else pa.nulls(len(rows), type)


def _series_of(visit: Visit, rows: Numbers) -> Numbers:
    """Return a hash of what tells one series of points from another, whichever attributes have columns."""
    objects = METRIC_SLOTS, RESOURCE_SLOTS, attribute_slots(visit.table.attribute_columns())
    hashes = np.zeros(len(rows), np.uint64)
    for seed, slots in enumerate(objects):
        hashes += _hash_members(visit, slots, rows, seed)
    return hashes


def _hash_members(visit: Visit, slots: Sequence[Slot], rows: Numbers, seed: int) -> Numbers:
    names = [slot.column for slot in slots if slot.column]
    visit.load(names)
    views = [NULL_VIEW if cells is None else cells.view for cells in map(visit.columns.get, names)]
    return np.frombuffer(kernels.hash_members(template_of(slots, names), views, rows, seed), np.uint64)


def _by_series_and_key(points: Frame) -> Numbers:
    """Each series' points mostly come in order, and sorting by the series alone takes under half the time."""
    distinct, series = distinct_numbers(points["series"])
    order = series.astype(np.min_scalar_type(len(distinct))).argsort(kind="stable")
    starts_series = np.diff(series.take(order)) != 0
    is_later = np.diff(points["time"].take(order)) > 0
    if (starts_series | is_later).all():
        return order
    return np.lexsort([*(points[name] for name in reversed(tables.KEY)), series])
