"""Pairs each point with the one before it in its series, in whatever order sources give them.

Neighbouring rows of one series are paired at once, and of such a *stretch* only the two ends are kept. Stretches are
then joined end to end, so memory goes by the number of series, and not of points.
"""

import numpy as np

from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.caller import CALLER
from ripstop.query.execute.points import Points, distinct_series, following, previous
from ripstop.query.execute.series_measure import Pairs, SeriesMeasure

NO_SERIES = np.zeros(0, np.uint64)


class Pairer:
    """Hands pairs to a measure. If `overlapping` comes to hold any series, some pairs were wrong.

    That happens when a point turns up inside a stretch that has been measured. Another Pairer must then start again
    with those series as `unordered`, all of whose points it keeps until the end.
    """

    def __init__(self, measure: SeriesMeasure, gap_max: int, unordered: Numbers) -> None:
        """Points that are further apart than `gap_max` are no pair."""
        self.overlapping = NO_SERIES
        self.joined_bytes = 0
        self.waiting_bytes = 0
        self._measure = measure
        self._gap_max = gap_max
        self._unordered = unordered
        self._ends: list[Points] = []  # the last of a stretch comes just after its first, and `is_paired`

    def add(self, points: Points) -> None:
        """Take in points of which each stretch is in order."""
        if points.rows:
            ends = self._pair(_as_stretches(points), self._unordered)
            self._ends.append(ends)
            self.waiting_bytes += ends.size()

    def join(self) -> Points | None:
        """Join the stretches so far, and return their ends, by series."""
        if self.waiting_bytes:
            self._ends = [self._pair(self._sorted_ends(), self._unordered)]
            self.joined_bytes = self._ends[0].size()
            self.waiting_bytes = 0
        return self._ends[0] if self._ends else None

    def finish(self, neighbours: list[Points]) -> None:
        """Add the points around the window, and tell the measure of those that begin and end their series."""
        self._ends += map(_as_stretches, neighbours)
        if not self._ends:
            return
        ends = self._pair(self._sorted_ends(), NO_SERIES)
        is_paired = ends.numbers["is_paired"]
        firsts = ends.where(~is_paired)
        for piece in firsts.pieces():
            everywhere = np.ones(piece.stop - piece.start, np.bool_)
            self._measure.add(Pairs(firsts.sliced(piece), ~everywhere, everywhere))
        self._measure.add_last(ends.where(~following(is_paired)))

    def _sorted_ends(self) -> Points:
        ends = Points.concatenated(self._ends)
        self._ends = []
        ends.numbers["place"] = np.arange(ends.rows, dtype=np.int32)
        ends = ends.by_series()
        numbers = ends.numbers
        places = numbers.pop("place")
        is_interrupted = numbers["is_paired"] & (places != previous(places) + 1)
        self.overlapping = distinct_series(self.overlapping, numbers["series"][is_interrupted])
        return ends

    def _pair(self, points: Points, left_apart: Numbers) -> Points:
        """Measure the neighbouring rows that are not yet paired, and return the ends of the new stretches."""
        numbers = points.numbers
        times = numbers["time"]
        gaps = times - previous(times)
        paired = points.follows() & ~numbers["is_paired"] & (gaps <= self._gap_max)
        if len(left_apart):
            paired &= ~np.isin(numbers["series"], left_apart)
        if paired.any():
            self._measure_pairs(points, paired)
        is_paired = paired | numbers["is_paired"]
        is_paired[0] = False  # only overlapping stretches can have set it
        (rows,) = np.nonzero(~(is_paired & following(is_paired)))
        ends = points.taken(rows)
        ends.numbers["is_paired"] = is_paired.take(rows)
        ends.numbers["interval"] = np.where(paired.take(rows), gaps.take(rows), ends.numbers["interval"])
        return ends

    def _measure_pairs(self, points: Points, paired: Mask) -> None:
        for piece in points.pieces():
            CALLER.get().check()
            rows = slice(max(0, piece.start - 1), piece.stop)
            own = paired[rows].copy()
            own[0] = False
            self._measure.add(Pairs(points.sliced(rows), own, np.zeros_like(own)))


def _as_stretches(points: Points) -> Points:
    """Return them as stretches of one point each."""
    added = {"is_paired": np.zeros(points.rows, np.bool_), "interval": np.zeros(points.rows, np.int64)}
    return Points(points.numbers | added, points.lists)
