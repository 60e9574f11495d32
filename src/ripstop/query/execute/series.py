"""Works out a measure that compares each point with its neighbours, for any number of series."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

from ripstop.errors import BadInput
from ripstop.limits import MiB
from ripstop.otlp.arrays import Numbers
from ripstop.query.caller import Reservation
from ripstop.query.execute.grid import LAST_TIME, Grid
from ripstop.query.execute.neighbours import Neighbours
from ripstop.query.execute.pairs import NO_SERIES, Pairer
from ripstop.query.execute.point_reader import HASH_END, PointReader, Shard
from ripstop.query.execute.points import distinct_series
from ripstop.query.execute.scanner import Scanner
from ripstop.query.execute.series_measure import LIVE_MAX, SeriesMeasure
from ripstop.query.fields.lookup import Field
from ripstop.query.plan.window import first_key_at, key_before
from ripstop.query.sources.source import Source, Visit

HELD_SHARE = 4  # the points held may take the cache's capacity over this, and then series are taken in shards
WAITING_BYTES_MIN = 4 * MiB  # fewer ends are not worth sorting
SORTING_COPIES = 3
SHARDS_MAX = 4096

M = TypeVar("M", bound=SeriesMeasure)


class TooManyPoints(Exception):
    """A shard's series need more memory than one pass may have."""


class SeriesEvaluator(Generic[M]):
    """Reads a grid's time once for each shard of the series. All are one shard, unless that would not fit."""

    def __init__(self, scanner: Scanner, by: Sequence[Field], grid: Grid, new_measure: Callable[[], M], reach: int):
        """Points that are further apart than `reach` are not compared."""
        self._scanner = scanner
        self._by = by
        self._grid = grid
        self._new_measure = new_measure
        self._reach = reach

    def evaluate(self, memory: Reservation) -> M:
        """`memory` comes to cover the grid and the measure."""
        measure = self._new_measure()
        low = 0
        width = HASH_END
        while low < HASH_END:
            try:
                measure.absorb(self._evaluate_shard(Shard(low, low + width)))
                low += width
            except TooManyPoints:
                width //= 2
            if width * SHARDS_MAX < HASH_END:
                raise BadInput(
                    "too many points of one series came out of order to be sorted in the memory that there is; "
                    "shorten the window, or raise --memory"
                )
            memory.resize(self._grid.size() + SORTING_COPIES * measure.size())
        self._report_failures()
        return measure

    def _evaluate_shard(self, shard: Shard) -> M:
        unordered = NO_SERIES
        while True:
            measure = self._new_measure()
            reader = PointReader(self._scanner, self._by, measure, self._grid, shard)
            with self._scanner.caller.reserve() as memory:
                overlapping = _Pass(self._scanner, reader, measure, self._reach, unordered, memory).run()
            if not len(overlapping):
                return measure
            unordered = distinct_series(unordered, overlapping)

    def _report_failures(self) -> None:
        """What could not be read near the window may have held a neighbour of a point in it."""
        log = self._scanner.log
        for source, failure in log.failures.items():
            last = max(failure.last, log.covered.low)
            log.failures[source] = failure._replace(first=min(failure.first, key_before(log.covered.high)), last=last)


class _Pass:
    """Gives a measure the points of one shard."""

    def __init__(
        self,
        scanner: Scanner,
        reader: PointReader,
        measure: SeriesMeasure,
        reach: int,
        unordered: Numbers,
        memory: Reservation,
    ) -> None:
        grid = measure.grid
        self._reader = reader
        self._measure = measure
        self._reach = reach
        self._memory = memory
        self._held_bytes_max = scanner.snapshot.cache.capacity // HELD_SHARE
        self._pairer = Pairer(measure, reach, unordered)
        self._inside = _between(scanner, grid.start, grid.end)
        self._before = Neighbours(_between(scanner, grid.start - reach, grid.start), reader, before=True)
        self._after = Neighbours(_between(scanner, grid.end, grid.end + reach), reader, before=False)

    def run(self) -> Numbers:
        """Return the series whose stretches overlapped. If there are any, the measure is of no use."""
        series = self._read_inside()
        if len(self._pairer.overlapping):
            return self._pairer.overlapping
        may_be_live = 0
        if self._measure.looks_ahead:
            # A series may be silent for the whole window, and only its next point shows that it was counting.
            self._after.search(series, any_within=self._reach, on_growth=self._book)
            series = distinct_series(series, self._after.series())
            may_be_live = self._measure.grid.start - (time.time_ns() - LIVE_MAX)
        self._before.search(series, any_within=may_be_live, on_growth=self._book)
        self._pairer.finish(self._before.found + self._after.found)
        return self._pairer.overlapping

    def _read_inside(self) -> Numbers:
        """Return the series that have points there. Sources are read in order of arrival, which is mostly of time."""
        scanner = self._inside
        tables = sorted(scanner.tables(newest_first=False), key=lambda table: table.next_batch)
        sources = deque(source for table in tables for source in scanner.sources(table))
        ends = None
        while sources:
            scanner.visit_all(self._some_of(sources), partial(self._visit, scanner))
            ends = self._pairer.join()
            self._book()
        return NO_SERIES if ends is None else distinct_series(ends.numbers["series"])

    def _some_of(self, sources: deque[Source]) -> Iterator[Source]:
        """Stop once it is time to join stretches, so that no thread is then still reading what lies between two."""
        pairer = self._pairer
        while sources and pairer.waiting_bytes < max(WAITING_BYTES_MIN, pairer.joined_bytes // 4):
            yield sources.popleft()

    def _visit(self, scanner: Scanner, visit: Visit) -> None:
        for points in self._reader.read(scanner, visit):
            with scanner.lock:
                self._pairer.add(points)
                self._book()

    def _book(self) -> None:
        held = self._pairer.joined_bytes + self._before.size + self._after.size
        if held > self._held_bytes_max:
            raise TooManyPoints
        held += self._pairer.waiting_bytes + self._measure.size()
        self._memory.resize(SORTING_COPIES * held + self._measure.grid.size())


def _between(scanner: Scanner, start: int, end: int) -> Scanner:
    low = first_key_at(max(0, start))
    return scanner.within(scanner.window._replace(low=low, high=first_key_at(min(end, LAST_TIME))))
