"""Joins each series' samples across blocks, within a bound on memory.

What does not fit is written to a scratch file, in partitions by the series' hashes, and each partition is then joined
by itself in the same way. So the blocks are read once, however many series there are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ripstop import kernels
from ripstop.otlp.arrays import BINARY, INT, Numbers, from_kernel, from_numpy, view_of
from ripstop.query.caller import Caller
from ripstop.query.series.blocks import offsets_of
from ripstop.query.series.index import Matches
from ripstop.query.series.native import histograms_of
from ripstop.query.series.samples import Samples
from ripstop.query.series.spill import Spill
from ripstop.query.vectors.labels import LabelSets
from ripstop.query.vectors.selection import SeriesBatch

BATCH_SERIES = 16384
BATCH_SAMPLES = 2**17  # so that a batch stays in the processor's cache while the engine reads it
KEY_BYTES = 16
PARTITIONS = 64


class Partition(NamedTuple):
    """Some series, with the samples that they had so far."""

    keys: Numbers
    labels: pa.Array
    samples: Samples


class SeriesJoiner:
    """Only one thread may use it at a time. At each `depth`, another byte of the keys chooses the partitions."""

    def __init__(self, needed: frozenset[str] | None, caller: Caller, bytes_max: int, depth: int = 0) -> None:
        self._needed = None if needed is None else [name.encode() for name in needed]
        self._caller = caller
        self._bytes_max = bytes_max
        self._depth = depth
        self._memory = caller.reserve()
        self._spill: Spill[Partition] | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._collector = kernels.SeriesCollector(self._needed)
        self._ranks: list[int] = []
        self._histograms: list[pa.RecordBatch] = []
        self._histogram_rows = 0
        self._sample_bytes = 0

    def add(self, matches: Matches, samples: Samples, rank: int) -> None:
        """Joining is quickest if the blocks' ranks follow the times of their samples."""
        self._collector.add_matches(matches.indexed.runs, matches.records, self._keep(samples, rank))
        self._account()

    def batches(self) -> Iterator[SeriesBatch]:
        """Yield every series once. Nothing can be added afterwards."""
        with self._memory:
            if self._spill is None:
                yield from self._held_batches()
                return
            self._write_partitions()
        for number in range(PARTITIONS):
            joiner = SeriesJoiner(None, self._caller, self._bytes_max, self._depth + 1)
            for rank, partition in enumerate(self._spill.read(number)):
                self._caller.check()
                joiner._add_partition(partition, rank)
            yield from joiner.batches()

    def _add_partition(self, partition: Partition, rank: int) -> None:
        self._collector.add_series(partition.keys, view_of(partition.labels), self._keep(partition.samples, rank))
        self._account()

    def _keep(self, samples: Samples, rank: int) -> tuple[Numbers | None, ...]:
        """Return the samples as the collector takes them, with their histograms numbered among all."""
        offsets, times, values, starts, rows, histograms = samples
        self._ranks.append(rank)
        self._sample_bytes += samples.size()
        if rows is not None and histograms is not None:
            rows = np.where(rows < 0, rows, rows + self._histogram_rows)
            self._histograms.append(histograms)
            self._histogram_rows += len(histograms)
            self._sample_bytes += histograms.nbytes  # for the copy that joins them
        return offsets, times, values, starts, rows

    def _account(self) -> None:
        size = self._sample_bytes + self._collector.size()
        self._memory.resize(size)
        if size > self._bytes_max and len(self._collector) > 1 and self._depth < KEY_BYTES:
            self._write_partitions()

    def _arrange(self) -> Numbers:
        """Return where each series' samples would end, if they all lay end to end."""
        if len(self._histograms) > 1:
            self._histograms = [pa.concat_batches(self._histograms)]
        order = sorted(range(len(self._ranks)), key=self._ranks.__getitem__)
        return np.frombuffer(self._collector.arrange(order), np.int64)

    def _write_partitions(self) -> None:
        self._spill = self._spill or Spill(self._caller)
        self._arrange()
        keys = np.frombuffer(self._collector.series_keys(), np.uint8).reshape(-1, KEY_BYTES)
        numbers = keys[:, self._depth] % PARTITIONS
        order = numbers.argsort(kind="stable")
        offsets = offsets_of(np.bincount(numbers, minlength=PARTITIONS))
        for number, series in enumerate(np.split(order, offsets[1:-1])):
            self._caller.check()
            if len(series):
                self._spill.write(number, Partition(keys[series].ravel(), *self._take(series, keeps_ns=True)))
        self._start_afresh()
        self._memory.release()

    def _held_batches(self) -> Iterator[SeriesBatch]:
        if not len(self._collector):
            return
        ends = self._arrange()
        first = 0
        done = 0
        with self._caller.reserve() as memory:
            while first < len(ends):
                self._caller.check()
                end = min(first + BATCH_SERIES, len(ends))
                if ends[end - 1] - done > BATCH_SAMPLES:
                    end = max(first + 1, int(ends.searchsorted(done + BATCH_SAMPLES, "right")))
                share = (int(ends[end - 1]) - done) / int(ends[-1])
                memory.resize(int(share * self._sample_bytes))
                labels, samples = self._take(np.arange(first, end), keeps_ns=False)
                offsets, times, values, starts, rows, histograms = samples
                found = None if histograms is None else histograms_of(histograms)
                yield SeriesBatch(LabelSets(labels), offsets, times, values, starts, rows, found)
                first = end
                done = int(ends[end - 1])

    def _take(self, series: Numbers, keeps_ns: bool) -> tuple[pa.Array, Samples]:
        labels, offsets, (times, values, starts, rows) = self._collector.take(series, keeps_ns)
        samples = Samples(np.frombuffer(offsets, np.int64), np.frombuffer(times, np.int64), np.frombuffer(values))
        if starts is not None:
            samples = samples._replace(starts=np.frombuffer(starts, np.int64))
        if rows is not None:
            samples = self._with_histograms(samples, np.frombuffer(rows, np.int64))
        return from_kernel(labels, BINARY), samples

    def _with_histograms(self, samples: Samples, rows: Numbers) -> Samples:
        chosen = np.flatnonzero(rows >= 0)
        if not len(chosen):
            return samples
        (every_histogram,) = self._histograms
        histograms = every_histogram.take(from_numpy(rows.take(chosen), INT))
        rows[chosen] = np.arange(len(chosen))
        return samples._replace(rows=rows, histograms=histograms)
