"""Cuts, joins and filters batches of series."""

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.query.vectors.histograms import histograms_size, joined_histograms
from ripstop.query.vectors.labels import NO_SERIES, joined_labels
from ripstop.query.vectors.ragged import offsets_of, taken_runs
from ripstop.query.vectors.selection import GAUGE, STALE_BITS, UNKNOWN_RESET, Histograms, SeriesBatch


def with_values(batch: SeriesBatch, values: Numbers) -> SeriesBatch:
    """Give the samples other values, but for the stale markers."""
    return batch._replace(values=np.where(batch.values.view(np.uint64) == STALE_BITS, batch.values, values))


def some_series(batch: SeriesBatch, first: int, stop: int) -> SeriesBatch:
    offsets = batch.offsets[first : stop + 1]
    samples = slice(offsets[0], offsets[-1])
    return SeriesBatch(
        batch.labels.take(np.arange(first, first + len(offsets) - 1)),
        offsets - offsets[0],
        batch.times[samples],
        batch.values[samples],
        None if batch.delta_starts is None else batch.delta_starts[samples],
        None if batch.histogram_rows is None else batch.histogram_rows[samples],
        batch.histograms,
    )


def only_samples(batch: SeriesBatch, kept: Numbers) -> SeriesBatch:
    """Keep the samples at these places, which must rise."""
    return SeriesBatch(
        batch.labels,
        kept.searchsorted(batch.offsets),
        batch.times[kept],
        batch.values[kept],
        None if batch.delta_starts is None else batch.delta_starts[kept],
        None if batch.histogram_rows is None else batch.histogram_rows[kept],
        batch.histograms,
    )


def without_stale_markers(batch: SeriesBatch) -> SeriesBatch:
    return only_samples(batch, np.flatnonzero(batch.values.view(np.uint64) != STALE_BITS))


def without_reset_hints(batch: SeriesBatch) -> SeriesBatch:
    """A hint is about the sample before, so it misleads once samples have been repeated or skipped."""
    if batch.histograms is None:
        return batch
    hints = np.where(batch.histograms.hints == GAUGE, GAUGE, UNKNOWN_RESET)
    return batch._replace(histograms=batch.histograms._replace(hints=hints))


def batch_size(batch: SeriesBatch) -> int:
    size = batch.labels.size() + batch.offsets.nbytes + batch.times.nbytes + batch.values.nbytes
    return size + histograms_size(batch.histograms) if batch.histograms else size


def joined_batches(batches: list[SeriesBatch]) -> SeriesBatch:
    """Return all their series that have samples, in the order of their labels. Deltas are then plain samples."""
    batches = [SeriesBatch(NO_SERIES, np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0)), *batches]
    labels = joined_labels(batch.labels for batch in batches)
    lengths = np.concatenate([np.diff(batch.offsets) for batch in batches])
    order = labels.order()
    order = order[lengths[order] > 0]
    lengths, samples = taken_runs(offsets_of(lengths), order)
    times = np.concatenate([batch.times for batch in batches])[samples]
    values = np.concatenate([batch.values for batch in batches])[samples]
    joined = SeriesBatch(labels.take(order), offsets_of(lengths), times, values)
    pools: list[Histograms] = []
    rows = []
    for batch in batches:
        if batch.histogram_rows is None or batch.histograms is None:
            rows.append(np.full(len(batch.times), -1))
        else:
            before = sum(len(pool.counts) for pool in pools)
            rows.append(np.where(batch.histogram_rows < 0, -1, before + batch.histogram_rows))
            pools.append(batch.histograms)
    if not pools:
        return joined
    return joined._replace(histogram_rows=np.concatenate(rows)[samples], histograms=joined_histograms(pools))
