"""Reads the points that a measure of series takes, working out what the points of a run share only once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.execute.grid import Grid
from ripstop.query.execute.points import (
    PIECE_ITEMS,
    Points,
    distinct_series,
    equals,
    has_any,
    lists_at,
    numbers_at,
    series_of,
    texts_where,
)
from ripstop.query.execute.scanner import Scanner
from ripstop.query.execute.series_measure import SeriesMeasure
from ripstop.query.fields.grouping import Grouping, axis_of
from ripstop.query.fields.lookup import Field, values_of
from ripstop.query.filter.conditions import terms_of
from ripstop.query.sources.heads import for_each_point, heads_of
from ripstop.query.sources.source import Visit

HASH_END = 2**64
COUNTER_SUFFIXES = "_total", "_count", "_sum", "_bucket"  # Prometheus may send these with no type, so as gauges


class Shard(NamedTuple):
    """The series whose hashes are from `low` up to `high`."""

    low: int = 0
    high: int = HASH_END

    def holds(self, series: Numbers) -> Mask:
        held: Mask = (series >= self.low) & (series <= self.high - 1)
        return held


class PointReader:
    """Reads one shard's points. Several threads may use it."""

    def __init__(self, scanner: Scanner, by: Sequence[Field], measure: SeriesMeasure, grid: Grid, shard: Shard) -> None:
        self._scanner = scanner
        self._by = by
        self._measure = measure
        self._grid = grid
        self._shard = shard
        fields = [*by, *(term.field for term in terms_of(scanner.selection.condition))]
        self._goes_by_runs = "value" not in fields  # the one field in which a run's points differ

    def series_in(self, visit: Visit) -> Numbers:
        """Return the series that a source has points of, at whatever time, without reading those."""

        def find() -> tuple[Numbers, int]:
            heads = self._heads(visit)
            measured = self._measured(heads)
            series = distinct_series(series_of(heads)[measured]) if measured.any() else np.zeros(0, np.uint64)
            return series, series.nbytes

        series = visit.remember(("series", self._measure.measured, repr(self._scanner.selection.condition)), find)
        return series[self._shard.holds(series)]

    def read(self, scanner: Scanner, visit: Visit) -> Iterator[Points]:
        """Yield those in the scanner's window, some at a time, each stretch of one series' points in order of time."""
        heads = self._heads(visit)
        wanted = self._measured(heads)
        if wanted.any():
            wanted &= self._shard.holds(series_of(heads))
        if not wanted.any():
            return
        rows = scanner.inside(visit, np.flatnonzero(for_each_point(heads, wanted)))
        if not len(rows):
            return
        visit.rows_examined += len(rows)
        visit.load(("time", "start_time", *self._measure.measured, *self._measure.details, *self._measure.lists))
        shared = self._shared_by_runs(heads, wanted)
        runs = for_each_point(heads, np.arange(heads.rows, dtype=np.int32))
        for start in range(0, len(rows), PIECE_ITEMS):
            piece = rows[start : start + PIECE_ITEMS]
            owners = runs.take(piece).astype(np.intp)
            points = self._points(visit, piece)
            points.numbers.update({name: column.take(owners) for name, column in shared.items()})
            points = points.where(np.isfinite(points.numbers["double"]))
            yield points if points.is_in_order() else points.by_series()

    def _heads(self, visit: Visit) -> Visit:
        visit.caching = self._shard == Shard()  # with so many series, their labels would crowd out their hashes
        return heads_of(visit) if self._goes_by_runs else visit

    def _measured(self, heads: Visit) -> Mask:
        """Flag the rows that meet the condition and have something to measure."""
        measured = has_any(heads, self._measure.measured)
        if self._scanner.is_filtered and measured.any():
            measured &= self._scanner.predicate.matches(heads)
        return measured

    def _shared_by_runs(self, heads: Visit, wanted: Mask) -> dict[str, Numbers]:
        rows = np.flatnonzero(wanted)
        grouping = Grouping([axis_of(values_of(heads, field), rows) for field in self._by], len(rows))
        label_sets = np.zeros(heads.rows, np.int32)
        with self._scanner.lock:
            label_sets[rows] = self._grid.label_sets(grouping).take(grouping.group_of_each_row())
        is_gauge = equals(heads, "kind", "gauge")
        return {
            "series": series_of(heads),
            "label_set": label_sets,
            "is_delta": equals(heads, "temporality", "delta"),
            "is_gauge": is_gauge,
            "only_rises": _is_monotonic(heads) | has_any(heads, ["count"]) | (is_gauge & _is_named_as_counter(heads)),
        }

    def _points(self, visit: Visit, rows: Numbers) -> Points:
        """A point's value is the sum of its `integer` and its `double`, so that large counters subtract exactly."""
        measure = self._measure
        numbers = {name: numbers_at(visit, name, rows, default) for name, default in measure.details.items()}
        numbers["time"] = numbers_at(visit, "time", rows)
        numbers["start_time"] = numbers_at(visit, "start_time", rows)
        numbers["double"] = numbers_at(visit, "value", rows)
        numbers["integer"] = numbers_at(visit, "value_int", rows) + numbers_at(visit, "count", rows).view(np.int64)
        return Points(numbers, {name: lists_at(visit, name, rows) for name in measure.lists})


def _is_monotonic(visit: Visit) -> Mask:
    cells = visit.get("monotonic")
    if cells is None:
        return np.zeros(visit.rows, np.bool_)
    flags: Mask = cells.array.fill_null(False).to_numpy(zero_copy_only=False)
    return flags


def _is_named_as_counter(visit: Visit) -> Mask:
    names = visit.get("name")
    if names is None:
        return np.zeros(visit.rows, np.bool_)
    return texts_where(names, [name.endswith(COUNTER_SUFFIXES) for name in names.dictionary.values])
