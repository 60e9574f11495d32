"""The measures that compare each point with the one before it in its series: rates, and quantiles of histograms."""

from abc import ABC, abstractmethod
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ripstop.otlp import tables
from ripstop.otlp.arrays import INT, Cells, Numbers, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.query.measures import Results, Sum, Table, joined, summed, taken
from ripstop.query.quantiles import Quantile
from ripstop.query.render import series_of
from ripstop.query.sources import Scan
from ripstop.units import SECOND

LOOKBACK_NS = 600 * SECOND
BEFORE = -1  # the group of a point that is there only to be compared with
TYPES = tables.RECORDS[Signal.metrics] | {"batch": INT, "index": INT}


class SeriesMeasure(ABC):
    """It is given points a stride at a time, oldest stride first, and keeps each series' last."""

    columns: tuple[str, ...]
    measured: tuple[str, ...]  # a point with none of these is passed over
    stride_scale = 1

    def __init__(self) -> None:
        self.waiting: list[pa.Table] = []

    @property
    def size(self) -> int:
        return sum(table.get_total_buffer_size() for table in self.waiting)

    def points_of(self, scan: Scan, rows: Numbers, groups: Numbers) -> pa.Table:
        names, places = ("time", "batch", "index", "start_time", *self.columns), from_numpy(rows, INT)
        scan.load(names)
        columns = {
            name: (cells.array.take(places) if (cells := scan.columns[name]) else pa.nulls(len(rows))).cast(TYPES[name])
            for name in names
        }
        temporality = scan["temporality"]
        delta = np.array([name == "delta" for name in temporality.dictionary.values])[temporality.numbers.take(rows)]
        points = pa.table(columns | {"series": series_of(scan, rows), "group": groups, "delta": delta})
        return points.filter(reduce(pc.or_, (pc.is_valid(points[name]) for name in self.measured)))

    def add(self, points: pa.Table, numbers: Numbers) -> None:
        """`numbers` says what the answer calls each of the points' groups."""
        self.waiting.append(_regrouped(points, numbers[_numbers(points, "group")]))

    def end_stride(self, open_groups: Numbers) -> None:
        """`open_groups` flags those to which later strides may still add."""
        if not sum(map(len, self.waiting)):
            return
        points = pa.concat_tables(self.waiting).sort_by([(name, "ascending") for name in ("series", *tables.KEY)])
        series, starts = _numbers(points, "series"), _numbers(points, "start_time")
        follows = np.concatenate([[False], series[1:] == series[:-1]])
        restarted = follows & (starts != np.roll(starts, 1)) & (starts * 1.0 * np.roll(starts, 1) != 0)
        self.compare(points, follows, restarted, open_groups)
        last = points.filter(~np.roll(follows, -1))
        self.waiting = [_regrouped(last, np.full(len(last), BEFORE))]

    @abstractmethod
    def compare(self, points: pa.Table, follows: Numbers, restarted: Numbers, open_groups: Numbers) -> None: ...

    @abstractmethod
    def results(self) -> Results: ...


def _regrouped(points: pa.Table, groups: Numbers) -> pa.Table:
    return points.set_column(points.column_names.index("group"), "group", [groups])


def _numbers(points: pa.Table, name: str) -> Numbers:
    """A null is zero."""
    column = points[name].cast(INT) if name.endswith("time") else points[name]
    return column.fill_null(False if name == "delta" else 0).to_numpy()  # type: ignore[no-any-return]


class Rate(SeriesMeasure):
    columns = measured = "value", "value_int", "count"
    stride_scale = 4  # a whole slice, so that no row group is visited twice; histograms' points are too large for that

    def __init__(self) -> None:
        super().__init__()
        self._open: list[Table] = []
        self._rates, self._resets = Sum(""), Sum("")

    def compare(self, points: pa.Table, follows: Numbers, restarted: Numbers, open_groups: Numbers) -> None:
        doubles, groups, times, delta = (_numbers(points, name) for name in ("value", "group", "time", "delta"))
        integers = _numbers(points, "value_int") + _numbers(points, "count").view(np.int64)
        with np.errstate(invalid="ignore"):
            rises = (integers - np.roll(integers, 1)) + (doubles - np.roll(doubles, 1))
        reset = (restarted | (rises < 0)) & ~delta
        rises = np.where(reset | delta, np.maximum(0, integers + doubles), rises)
        pairs = {"group": groups, "series": _numbers(points, "series"), "rise": rises, "reset": reset}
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
    columns: tuple[str, ...] = ("count", "bucket_counts", "explicit_bounds", "scale", "zero_count", "zero_threshold")
    columns += ("positive_offset", "positive_counts", "negative_offset", "negative_counts")

    def __init__(self, quantile: Quantile) -> None:
        super().__init__()
        self._quantile = quantile

    def compare(self, points: pa.Table, follows: Numbers, restarted: Numbers, open_groups: Numbers) -> None:
        groups, counts = _numbers(points, "group"), _numbers(points, "count")
        continues = follows & ~restarted & ~_numbers(points, "delta") & (counts >= np.roll(counts, 1))
        buckets = joined([_explicit(points), *_exponential(points)])
        owners = buckets.pop("point")
        buckets["rounded"] = np.zeros(len(owners), np.uint8)
        for sign, credited in ((1, groups), (-1, np.roll(np.where(continues, groups, BEFORE), -1))):
            table = buckets | {"group": credited.take(owners), "count": sign * buckets["count"]}
            self._quantile.add(self._quantile.reduced(taken(table, (table["group"] != BEFORE) & (table["count"] != 0))))

    def results(self) -> Results:
        return self._quantile.results()


def _flattened(points: pa.Table, name: str) -> tuple[Numbers, Numbers, Numbers]:
    """Return a column of lists' items, and for each its row and its place in its list."""
    lists = points[name].combine_chunks()
    sizes = Cells(pc.list_value_length(lists).fill_null(0)).numbers
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return (
        lists.flatten().to_numpy().astype(np.float64),
        owners,
        np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners],
    )


def _explicit(points: pa.Table) -> Table:
    (counts, owners, places), (bounds, bound_owners, _) = (
        _flattened(points, n) for n in HistogramQuantile.columns[1:3]
    )
    sizes = np.bincount(bound_owners, minlength=len(points))
    at, size, bounds = (sizes.cumsum() - sizes)[owners] + places, sizes[owners], np.append(bounds, 0)
    highs = np.where(places < size, bounds.take(at, mode="clip"), np.inf)
    # As in Prometheus, a first bucket that ends above zero is taken to start at zero.
    lows = np.where(places > 0, bounds.take(at - 1, mode="clip"), np.where((highs >= 0) & (size > 0), 0, -np.inf))
    return taken({"point": owners, "low": lows, "high": highs, "count": counts}, (places <= size) & (lows <= highs))


def _exponential(points: pa.Table) -> list[Table]:
    zero, scales = np.abs(np.nan_to_num(_numbers(points, "zero_threshold"))), _numbers(points, "scale").clip(-20, 30)
    found = [
        {"point": np.arange(len(points)), "low": -zero, "high": zero, "count": _numbers(points, "zero_count") * 1.0}
    ]
    for side, sign in (("positive", 1), ("negative", -1)):
        counts, owners, places = _flattened(points, f"{side}_counts")
        index, width = _numbers(points, f"{side}_offset")[owners] + places, 2.0 ** -scales[owners]
        with np.errstate(over="ignore"):
            low, high = (sign * np.exp2(index * width), sign * np.exp2((index + 1) * width))[::sign]
        found.append({"point": owners, "low": low, "high": high, "count": counts})
    return found
