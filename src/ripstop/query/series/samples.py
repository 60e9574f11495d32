"""Reads the samples of a block's matches from its points."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.otlp.arrays import ColumnArray, Numbers, from_kernel
from ripstop.otlp.runs import RunPoints
from ripstop.query.series.blocks import RunBlock, numbers_at
from ripstop.query.series.index import Matches, has_only_values
from ripstop.query.series.metrics import DOUBLES, Reading
from ripstop.query.series.native import list_slices, native_histograms
from ripstop.query.vectors.selection import STALE


class Samples(NamedTuple):
    """Slices of samples, end to end. Times are in nanoseconds."""

    offsets: Numbers
    times: Numbers
    values: Numbers
    starts: Numbers | None = None  # of deltas; -1 for any other sample
    rows: Numbers | None = None  # in `histograms`; -1 for any other sample
    histograms: pa.RecordBatch | None = None

    def size(self) -> int:
        return sum(column.nbytes for column in self if column is not None)


def samples_of(matches: Matches, points: RunPoints, latest_only: bool) -> Samples:
    """Return a slice for each match, whose points these are."""
    if latest_only:
        points = _latest(points)
    if matches.indexed.has_only_values or has_only_values(views := matches.views()):
        return Samples(points.offsets, points.times, points.values)
    counts = np.diff(points.offsets)
    views = views.repeat(counts)
    runs = matches.runs.repeat(counts)
    samples = Samples(points.offsets, points.times, points.values.copy())
    for reading in map(Reading, np.flatnonzero(np.bincount(views["reading"])).tolist()):
        chosen = np.flatnonzero(views["reading"] == reading)
        if reading == Reading.NATIVE:
            histograms = native_histograms(matches.block, runs.take(chosen), views["is_translated"].take(chosen))
            rows = np.full(len(runs), -1)
            rows[chosen] = np.arange(len(chosen))
            samples = samples._replace(rows=rows, histograms=histograms)
        if reading != Reading.VALUE:
            samples.values[chosen] = _read(matches.block, reading, runs.take(chosen), views["place"].take(chosen))
    if views["is_delta"].any():
        is_known = (points.start_times > 0) & (points.start_times < points.times)
        starts = np.where(is_known, points.start_times, points.times)
        samples = samples._replace(starts=np.where(views["is_delta"], starts, -1))
    return samples


def _latest(points: RunPoints) -> RunPoints:
    offsets, found = kernels.latest_samples(points.offsets, points.times)
    places = np.frombuffer(found, np.int64)
    columns = (column.take(places) for column in (points.times, points.values, points.start_times))
    return RunPoints(np.frombuffer(offsets, np.int64), *columns)


def _read(block: RunBlock, reading: Reading, runs: Numbers, places: Numbers) -> Numbers:
    if reading == Reading.STALE:
        return STALE
    if reading == Reading.BUCKET:
        (counts,) = block.heads(["bucket_counts"]).values()
        return _counts_up_to(counts, runs, places)
    if reading == Reading.QUANTILE:
        (quantiles,) = block.heads(["quantiles"]).values()
        assert quantiles is not None, "the view was made from them"
        _, values = kernels.split_quantiles(quantiles.view)
        items, starts, _ = list_slices(ColumnArray(from_kernel(values, DOUBLES)), runs)
        return items.take(starts + places)
    (cells,) = block.heads(["sum" if reading == Reading.SUM else "count"]).values()
    return numbers_at(cells, runs, np.zeros(len(runs)))


def _counts_up_to(lists: ColumnArray | None, runs: Numbers, places: Numbers) -> Numbers:
    """Return the sum of each run's buckets as far as a place. The totals may wrap round, and their differences hold."""
    items, starts, lengths = list_slices(lists, runs)
    first = int(starts.min())
    ends = starts + np.minimum(places + 1, lengths)
    totals = np.zeros(int(ends.max()) - first + 1, np.uint64)
    np.cumsum(items[first : first + len(totals) - 1], out=totals[1:], dtype=np.uint64)
    counts: Numbers = totals.take(ends - first) - totals.take(starts - first)
    return counts
