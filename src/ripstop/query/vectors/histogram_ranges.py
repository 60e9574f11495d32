"""Functions over ranges, for series in which some samples are native histograms."""

from collections.abc import Callable

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.vectors.annotations import MIXED_TYPES, Annotations
from ripstop.query.vectors.batches import only_samples, with_values, without_stale_markers
from ripstop.query.vectors.histograms import (
    WORKING_BYTES,
    Sums,
    are_equal,
    bucket_total,
    joined_histograms,
    scaled,
    summed,
    were_reset,
)
from ripstop.query.vectors.matrix import HistogramCells, Matrix, cells_of
from ripstop.query.vectors.memory import SeriesMemory
from ripstop.query.vectors.ragged import offsets_of, owners_of, spanned
from ripstop.query.vectors.ranges import Ranges, floats_over_ranges
from ripstop.query.vectors.selection import GAUGE, Histograms, SeriesBatch

OF_ANY_SAMPLE = "timestamp", "count_over_time", "present_over_time"
OF_ONE_SAMPLE = "latest", "first_over_time", "last_over_time"
OF_COUNTERS = "rate", "increase", "irate"
OF_LAST_TWO = "irate", "idelta"
OF_ALL = "sum_over_time", "avg_over_time"
BUCKETS_AT_ONCE = 65536


def over_ranges(function: str, batch: SeriesBatch, ranges: Ranges, annotations: Annotations) -> Matrix:
    if batch.histogram_rows is None or batch.histograms is None or function in OF_ANY_SAMPLE:
        return floats_over_ranges(function, batch, ranges)
    if function in OF_ONE_SAMPLE:
        return _one_sample(function, batch, ranges, HistogramCells(batch.histogram_rows, batch.histograms))
    if function in ("changes", "resets"):
        return _MixedRanges(batch, ranges).count_breaks(function)
    if function in (*OF_COUNTERS, *OF_ALL, "delta", "idelta"):
        return _MixedRanges(batch, ranges).combine(function, annotations)
    floats = np.flatnonzero(batch.histogram_rows < 0)
    if 0 < len(floats) < len(batch.times):
        annotations.inform(f"{function} ignored histograms")
    return floats_over_ranges(function, only_samples(batch, floats), ranges)


def _sample_places(function: str, batch: SeriesBatch, ranges: Ranges) -> tuple[Numbers, Mask]:
    """Return which sample one of OF_ONE_SAMPLE gives for each series and step, and where it gives any."""
    found = floats_over_ranges(function, with_values(batch, np.arange(len(batch.times))), ranges)
    return found.values.astype(np.int64), found.present


def _one_sample(function: str, batch: SeriesBatch, ranges: Ranges, samples: HistogramCells) -> Matrix:
    places, present = _sample_places(function, batch, ranges)
    rows = np.full(present.shape, -1)
    rows[present] = samples.rows[places[present]]
    floats = floats_over_ranges(function, batch, ranges).where(rows < 0)
    return floats._replace(histograms=samples._replace(rows=rows))


class _MixedRanges:
    """The ranges that hold any samples, series by series, each by its first and last."""

    def __init__(self, batch: SeriesBatch, ranges: Ranges) -> None:
        self.batch = batch = without_stale_markers(batch)
        assert batch.histogram_rows is not None and batch.histograms is not None
        self.rows = batch.histogram_rows
        self.pool = batch.histograms
        self.ranges = ranges
        firsts, self.present = _sample_places("first_over_time", batch, ranges)
        lasts, _ = _sample_places("last_over_time", batch, ranges)
        self.firsts = firsts[self.present]
        self.lasts = lasts[self.present]
        self.is_delta = np.zeros(len(self.rows), np.bool_) if batch.delta_starts is None else batch.delta_starts >= 0

    def count_breaks(self, function: str) -> Matrix:
        """Count changes or resets. A change of kind is both."""
        earlier, later = self.batch.values[:-1], self.batch.values[1:]
        if function == "resets":
            breaks = np.where(self.rows[1:] < 0, later < earlier, self._neighbours(were_reset)) & ~self.is_delta[1:]
        else:
            differ = (later != earlier) & ~(np.isnan(later) & np.isnan(earlier))
            breaks = np.where(self.rows[1:] < 0, differ, ~self._neighbours(are_equal))
        before = offsets_of(breaks | ((self.rows[1:] < 0) != (self.rows[:-1] < 0)))
        values = np.zeros(self.present.shape)
        values[self.present] = before[self.lasts] - before[self.firsts]
        return Matrix(self.batch.labels, values, self.present)

    def combine(self, function: str, annotations: Annotations) -> Matrix:
        """Apply a function whose result is of the kind of its samples."""
        is_delta = self.is_delta[self.lasts] & (function in OF_COUNTERS)
        if function in OF_LAST_TWO:
            self.firsts = np.where(is_delta, self.lasts, np.maximum(self.firsts, self.lasts - 1))
        before = offsets_of(self.rows >= 0)
        histograms = before[self.lasts + 1] - before[self.firsts]
        is_uniform = histograms == self.lasts + 1 - self.firsts
        annotations.warn_if_any((histograms > 0) & ~is_uniform, MIXED_TYPES)
        # Over ones, the floats' function says which ranges have a result, and gives the factor for deltas.
        ones = floats_over_ranges(function, with_values(self.batch, np.ones(len(self.rows))), self.ranges)
        chosen = np.flatnonzero(is_uniform & ones.present[self.present])
        floats = floats_over_ranges(function, self.batch, self.ranges).where(self._cells(histograms == 0))
        if not len(chosen):
            return floats
        self._check_hints(function, chosen[~is_delta[chosen]], annotations)
        resets = np.flatnonzero(self._neighbours(were_reset)) if function in OF_COUNTERS else np.zeros(0, np.int64)
        _, steps = self.present.nonzero()
        factors = ones.values[self.present] / (self.lasts + 1 - self.firsts)
        has_result = np.zeros(len(self.firsts), np.bool_)
        results = []
        with SeriesMemory() as memory:
            for part in self._parts(chosen, is_delta | (function in OF_ALL)):
                if function in OF_ALL or is_delta[part[0]]:
                    sums = self._totals(part, factors[part])
                else:
                    sums = self._rises(function, part, steps[part], resets)
                sums.annotate(annotations)
                has_result[part] = sums.is_valid
                results.append(sums.valid())
                memory.resize(WORKING_BYTES // 4 * sum(len(it.bucket_keys) + len(it.counts) for it in results))
            return floats._replace(histograms=cells_of(self._cells(has_result), joined_histograms(results)))

    def _parts(self, chosen: Numbers, adds_all: Mask) -> list[Numbers]:
        """Cut ranges into parts that are alike, and small enough to be worked on at once."""
        before = offsets_of(np.diff(self.pool.offsets)[self.rows] + 1)
        firsts = np.where(adds_all, self.firsts, self.lasts - 1)[chosen]
        turns = np.cumsum(before[self.lasts[chosen] + 1] - before[firsts]) // BUCKETS_AT_ONCE
        return np.split(chosen, np.flatnonzero(np.diff(turns) | np.diff(adds_all[chosen])) + 1)

    def _totals(self, part: Numbers, factors: Numbers) -> Sums:
        lengths = self.lasts[part] + 1 - self.firsts[part]
        targets = owners_of(lengths)
        return summed(self.pool, self.rows[spanned(self.firsts[part], lengths)], factors[targets], targets, len(part))

    def _rises(self, function: str, part: Numbers, steps: Numbers, resets: Numbers) -> Sums:
        """Take the first from the last, and add each that a reset followed, but for the first itself."""
        firsts, lasts = self.firsts[part], self.lasts[part]
        targets = np.arange(len(part))
        reset_firsts = resets.searchsorted(firsts + 1)
        reset_counts = resets.searchsorted(lasts) - reset_firsts
        subtracts = ~np.isin(firsts, resets)
        members = np.concatenate([lasts, resets[spanned(reset_firsts, reset_counts)], firsts[subtracts]])
        weights = np.repeat([1.0, -1.0], [len(members) - subtracts.sum(), subtracts.sum()])
        targets = np.concatenate([targets, owners_of(reset_counts), targets[subtracts]])
        rises = summed(self.pool, self.rows[members], weights, targets, len(part))
        factors = self._factors(function, firsts, lasts, steps, rises.histograms)
        return rises._replace(histograms=scaled(rises.histograms, factors)._replace(hints=np.full(len(part), GAUGE)))

    def _factors(self, function: str, firsts: Numbers, lasts: Numbers, steps: Numbers, rises: Histograms) -> Numbers:
        times = self.batch.times
        sampled = times[lasts] - times[firsts]
        if function in OF_LAST_TWO:
            return 1000 / sampled if function == "irate" else np.ones(len(firsts))
        ends = self.ranges.ends[steps]
        before = times[firsts] - (ends - self.ranges.length)
        factors = np.zeros(len(firsts)) if function == "delta" else rises.counts.copy()
        first_counts = self.pool.counts[self.rows[firsts]]
        kernels.extrapolations(before, sampled, ends - times[lasts], lasts - firsts, first_counts, factors)
        return factors / (self.ranges.length / 1000) if function == "rate" else factors

    def _neighbours(self, test: Callable[[Histograms, Numbers, Numbers], Mask]) -> Mask:
        """Test each sample against the next, where both are histograms."""
        passed = np.zeros(max(0, len(self.rows) - 1), np.bool_)
        pairs = np.flatnonzero((self.rows[:-1] >= 0) & (self.rows[1:] >= 0))
        for part in np.array_split(pairs, 2 * bucket_total(self.pool, self.rows[pairs]) // BUCKETS_AT_ONCE + 1):
            passed[part] = test(self.pool, self.rows[part], self.rows[part + 1])
        return passed

    def _check_hints(self, function: str, chosen: Numbers, annotations: Annotations) -> None:
        ends = np.concatenate([self.firsts[chosen], self.lasts[chosen]])
        is_gauge = self.pool.hints[self.rows[ends]] == GAUGE
        if function in OF_COUNTERS:
            annotations.warn_if_any(is_gauge, f"{function} is for counters, and a native histogram is not one")
        elif function not in OF_ALL:
            annotations.warn_if_any(~is_gauge, f"{function} is for gauges, and a native histogram is not one")

    def _cells(self, flags: Mask) -> Mask:
        """Lay a flag for each range out by series and step."""
        cells = np.zeros(self.present.shape, np.bool_)
        cells[self.present] = flags
        return cells
