"""Finds each series' nearest points before and after a window."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.execute.pairs import NO_SERIES
from ripstop.query.execute.point_reader import PointReader
from ripstop.query.execute.points import PIECE_ITEMS, Points, distinct_series, following, previous
from ripstop.query.execute.scanner import Scanner
from ripstop.query.plan.window import time_of
from ripstop.query.sources.source import Source, Visit
from ripstop.segment.manifest import KeyRange


class Neighbours:
    """Searches one side of a window, outwards. A source's points are read only if it has a series that lacks some.

    Times are negated before the window, so that the nearest is always the least.
    """

    def __init__(self, scanner: Scanner, reader: PointReader, before: bool) -> None:
        """The scanner's window is the time to be searched."""
        self.found: list[Points] = []
        self.size = 0
        self._scanner = scanner
        self._reader = reader
        self._before = before
        self._count = 2 if before else 1  # two give the interval of a series that has sent nothing since
        self._waiting_rows = 0
        self._reduced_rows = 0
        self._satisfied = NO_SERIES  # those that have their count, sorted
        self._furthest = np.zeros(0, np.int64)  # of each of those, the time of the furthest

    def search(self, wanted: Numbers, any_within: int, on_growth: Callable[[], None]) -> None:
        """Look for these series, which are sorted, and for all others in sources that come this near to the window."""
        window = self._scanner.window
        edge = -window.end if self._before else window.start
        for table in self._scanner.tables(newest_first=self._before):
            nearest = self._nearest_time(table.keys)
            only = None if max(0, nearest - edge) < any_within else wanted
            if only is not None and not self._lack_points(only, nearest).any():
                return
            sources = deque(sorted(self._scanner.sources(table), key=self._nearest_time))
            while sources:
                self._scanner.visit_all(self._some_of(sources), partial(self._visit, only, on_growth))
                self._reduce()

    def series(self) -> Numbers:
        """Return those that it found."""
        return distinct_series(self.found[0].numbers["series"]) if self.found else NO_SERIES

    def _some_of(self, sources: deque[Source]) -> Iterator[Source]:
        while sources and self._waiting_rows < max(PIECE_ITEMS, self._reduced_rows):
            yield sources.popleft()

    def _nearest_time(self, keys: KeyRange | Source) -> int:
        return -time_of(keys.last) if self._before else time_of(keys.first)

    def _lack_points(self, series: Numbers, time: int) -> Mask:
        """Flag the series to which a point at this time would be of use."""
        if not len(self._satisfied):
            return np.ones(len(series), np.bool_)
        places = self._satisfied.searchsorted(series).clip(max=len(self._satisfied) - 1)
        lacking: Mask = (self._satisfied.take(places) != series) | (self._furthest.take(places) >= time)
        return lacking

    def _visit(self, only: Numbers | None, on_growth: Callable[[], None], visit: Visit) -> None:
        series = self._reader.series_in(visit)
        series = series[self._lack_points(series, self._nearest_time(visit.source))]
        if only is not None:
            series = series[_is_among(series, only)]
        if not len(series):
            return
        for points in self._reader.read(self._scanner, visit):
            points = self._nearest(points)
            points = points.where(_is_among(points.numbers["series"], series))
            if points.rows:
                with self._scanner.lock:
                    self.found.append(points)
                    self._waiting_rows += points.rows
                    self.size += points.size()
                    on_growth()

    def _nearest(self, points: Points) -> Points:
        """Return those of each stretch that are nearest to the window."""
        follows = points.follows()
        if not self._before:
            times = points.numbers["time"]
            return points.where(~follows | (times == previous(times)))
        is_last = ~following(follows)
        return points.where(is_last | following(is_last))

    def _reduce(self) -> None:
        if not self._waiting_rows:
            return
        points = Points.concatenated(self.found)
        self.found = []
        points = self._nearest(points.by_series())
        self.found = [points]
        self.size = points.size()
        self._waiting_rows = 0
        self._reduced_rows = points.rows
        series, starts, counts = np.unique(points.numbers["series"], return_index=True, return_counts=True)
        times = points.numbers["time"].take(starts[counts >= self._count])
        self._satisfied = series[counts >= self._count]
        self._furthest = -times if self._before else times


def _is_among(series: Numbers, sorted_series: Numbers) -> Mask:
    """Unlike `np.isin`, this does not sort them again for every source."""
    if not len(sorted_series):
        return np.zeros(len(series), np.bool_)
    found: Mask = sorted_series.take(sorted_series.searchsorted(series), mode="clip") == series
    return found
