"""The measures that compare each point with the one before it in its series: rates, and quantiles of histograms."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop.common.units import SECOND
from ripstop.otlp import tables
from ripstop.otlp.arrays import INT, NUMPY_TYPES, Cells, Columns, Numbers, distinct_numbers, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.query.measures import Results, Sum, Table, joined, summed, taken
from ripstop.query.quantiles import Quantile
from ripstop.query.render import series_of
from ripstop.query.sources import Scan

LOOKBACK_NS = 600 * SECOND
BEFORE = -1  # the group of a point that is there only to be compared with
TYPES = tables.RECORDS[Signal.metrics] | tables.KEY


class Points(NamedTuple):
    numbers: Table  # a null is zero
    lists: Columns

    def taken(self, rows: Numbers) -> "Points":
        lists = {name: column.take(from_numpy(rows, INT)) for name, column in self.lists.items()}
        return Points(taken(self.numbers, rows), lists)

    def size(self) -> int:
        return sum(column.nbytes for column in (*self.numbers.values(), *self.lists.values()))


class SeriesMeasure(ABC):
    """It is given points a stride at a time, oldest stride first, and keeps each series' last."""

    measured: tuple[str, ...]  # a point with none of these is passed over
    details: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    stride_scale = 1

    def __init__(self) -> None:
        self._waiting: list[Points] = []
        self.size = 0

    def points_of(self, scan: Scan, rows: Numbers, groups: Numbers) -> Points:
        names = *tables.KEY, "start_time", *self.measured, *self.details
        scan.load((*names, *self.lists))
        valued = np.zeros(len(rows), np.bool_)
        for column in filter(None, map(scan.get, self.measured)):
            valued |= True if column.valid is None else column.valid.take(rows)
        rows, temporality = rows[valued], scan["temporality"]
        delta = np.array([name == "delta" for name in temporality.dictionary.values])[temporality.numbers.take(rows)]
        numbers = {name: _numbers(scan.columns[name], TYPES[name], rows) for name in names}
        lists = {
            name: cells.array.take(from_numpy(rows, INT)) if (cells := scan.columns[name]) else pa.nulls(len(rows))
            for name in self.lists
        }
        return Points(
            numbers | {"series": series_of(scan, rows), "group": groups[valued], "delta": delta},
            {name: column.cast(TYPES[name]) for name, column in lists.items()},
        )

    def add(self, points: Points, numbers: Numbers) -> None:
        """`numbers` says what the answer calls each of the points' groups."""
        if len(groups := points.numbers["group"]):
            points.numbers["group"] = numbers[groups]
            self._waiting.append(points)
            self.size += points.size()

    def end_stride(self, open_groups: Numbers) -> None:
        """`open_groups` flags those to which later strides may still add."""
        if not self._waiting:
            return
        waiting, self._waiting, self.size = sorted(self._waiting, key=lambda it: it.numbers["time"][0]), [], 0
        lists = {name: pa.concat_arrays([it.lists[name] for it in waiting]) for name in self.lists}
        points = Points(joined([it.numbers for it in waiting]), lists)
        del waiting, lists
        points = points.taken(_by_series_and_key(points.numbers))
        series, starts = points.numbers["series"], points.numbers["start_time"]
        follows = np.concatenate([[False], series[1:] == series[:-1]])
        restarted = follows & (starts != np.roll(starts, 1)) & (starts != 0) & np.roll(starts != 0, 1)
        self.compare(points, follows, restarted, open_groups)
        self.add(points.taken(np.flatnonzero(~np.roll(follows, -1))), np.full(len(open_groups) + 1, BEFORE))

    @abstractmethod
    def compare(self, points: Points, follows: Numbers, restarted: Numbers, open_groups: Numbers) -> None: ...

    @abstractmethod
    def results(self) -> Results: ...


def _numbers(cells: Cells | None, type: pa.DataType, rows: Numbers) -> Numbers:
    numbers = np.zeros(len(rows), NUMPY_TYPES[type.id])
    if cells:
        np.copyto(numbers, cells.numbers.take(rows), where=True if cells.valid is None else cells.valid.take(rows))
    return numbers


def _by_series_and_key(points: Table) -> Numbers:
    """Each series' points mostly come in order, and sorting by the series alone takes under half the time."""
    distinct, series = distinct_numbers(points["series"])
    order = series.astype(np.min_scalar_type(len(distinct))).argsort(kind="stable")
    if (np.diff(series.take(order)) | (np.diff(points["time"].take(order)) > 0)).all():
        return order
    return np.lexsort([series, *(points[name] for name in tables.KEY)][::-1])


class Rate(SeriesMeasure):
    measured = "value", "value_int", "count"
    stride_scale = 4  # a whole slice, so that no row group is visited twice; histograms' points are too large for that

    def __init__(self) -> None:
        super().__init__()
        self._open: list[Table] = []
        self._rates, self._resets = Sum(""), Sum("")

    def compare(self, points: Points, follows: Numbers, restarted: Numbers, open_groups: Numbers) -> None:
        doubles, groups, times, delta = (points.numbers[name] for name in ("value", "group", "time", "delta"))
        integers = points.numbers["value_int"] + points.numbers["count"].view(np.int64)
        with np.errstate(invalid="ignore"):
            rises = (integers - np.roll(integers, 1)) + (doubles - np.roll(doubles, 1))
        reset = (restarted | (rises < 0)) & ~delta
        rises = np.where(reset | delta, np.maximum(0, integers + doubles), rises)
        pairs = {"group": groups, "series": points.numbers["series"], "rise": rises, "reset": reset}
        pairs = taken(pairs | {"ns": times - np.roll(times, 1)}, follows & (groups != BEFORE) & np.isfinite(rises))
        sums = summed(joined([*self._open, pairs]), "group", "series")
        self._open = [taken(sums, open_groups[sums["group"]])]
        self._close(taken(sums, ~open_groups[sums["group"]]))

    def _close(self, sums: Table) -> None:
        self._resets.add({"group": sums["group"], "value": sums["reset"]})
        timed = taken(sums, sums["ns"] > 0)
        self._rates.add({"group": timed["group"], "value": timed["rise"] / timed["ns"] * SECOND})

    def results(self) -> Results:
        while self._open:
            self._close(self._open.pop())
        rates = self._rates.results()
        return {
            group: rates.get(group, {}) | {"resets": int(n["value"])} for group, n in self._resets.results().items()
        }


class HistogramQuantile(SeriesMeasure):
    """A cumulative point counts for what it adds to the one before; with none, or after a reset, it counts whole."""

    measured = ("count",)
    details = "scale", "zero_count", "zero_threshold", "positive_offset", "negative_offset"
    lists = "bucket_counts", "explicit_bounds", "positive_counts", "negative_counts"

    def __init__(self, quantile: Quantile) -> None:
        super().__init__()
        self._quantile = quantile

    def compare(self, points: Points, follows: Numbers, restarted: Numbers, open_groups: Numbers) -> None:
        groups, counts = points.numbers["group"], points.numbers["count"]
        continues = follows & ~restarted & ~points.numbers["delta"] & (counts >= np.roll(counts, 1))
        buckets = joined([_explicit(points), *_exponential(points)])
        owners = buckets.pop("point")
        buckets["rounded"] = np.zeros(len(owners), np.uint8)
        for sign, credited in ((1, groups), (-1, np.roll(np.where(continues, groups, BEFORE), -1))):
            table = buckets | {"group": credited.take(owners), "count": sign * buckets["count"]}
            self._quantile.add(self._quantile.reduced(taken(table, (table["group"] != BEFORE) & (table["count"] != 0))))

    def results(self) -> Results:
        return self._quantile.results()


def _flattened(points: Points, name: str) -> tuple[Numbers, Numbers, Numbers]:
    """Return a column of lists' items, and for each its row and its place in its list."""
    lists = points.lists[name]
    sizes = Cells(pc.list_value_length(lists).fill_null(0)).numbers
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return (
        lists.flatten().to_numpy().astype(np.float64),
        owners,
        np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners],
    )


def _explicit(points: Points) -> Table:
    (counts, owners, places), (bounds, bound_owners, _) = (
        _flattened(points, n) for n in ("bucket_counts", "explicit_bounds")
    )
    sizes = np.bincount(bound_owners, minlength=len(points.numbers["group"]))
    at, size, bounds = (sizes.cumsum() - sizes)[owners] + places, sizes[owners], np.append(bounds, 0)
    highs = np.where(places < size, bounds.take(at, mode="clip"), np.inf)
    # As in Prometheus, a first bucket that ends above zero is taken to start at zero.
    lows = np.where(places > 0, bounds.take(at - 1, mode="clip"), np.where((highs >= 0) & (size > 0), 0, -np.inf))
    return taken({"point": owners, "low": lows, "high": highs, "count": counts}, (places <= size) & (lows <= highs))


def _exponential(points: Points) -> list[Table]:
    zero, scales = np.abs(np.nan_to_num(points.numbers["zero_threshold"])), points.numbers["scale"].clip(-20, 30)
    found = [{"point": np.arange(len(zero)), "low": -zero, "high": zero, "count": points.numbers["zero_count"] * 1.0}]
    for side, sign in (("positive", 1), ("negative", -1)):
        counts, owners, places = _flattened(points, f"{side}_counts")
        index, width = points.numbers[f"{side}_offset"][owners] + places, 2.0 ** -scales[owners]
        with np.errstate(over="ignore"):
            low, high = (sign * np.exp2(index * width), sign * np.exp2((index + 1) * width))[::sign]
        found.append({"point": owners, "low": low, "high": high, "count": counts})
    return found
