"""Aggregates a Series, whose measures need the points in order of time."""

from functools import partial

import numpy as np

from ripstop.query.caller import Reservation
from ripstop.query.execute.aggregator import REDUCING_COPIES, Aggregator, Grouped
from ripstop.query.execute.chunks import WindowChunks
from ripstop.query.execute.execution import Execution
from ripstop.query.execute.histograms import HistogramQuantile
from ripstop.query.execute.parts import NO_GROUPS
from ripstop.query.execute.points import NO_GROUP, PairAccumulator
from ripstop.query.execute.quantiles import Quantile
from ripstop.query.execute.rate import Rate
from ripstop.query.execute.scanner import Scanner
from ripstop.query.output.groups import Figure
from ripstop.query.plan.nodes import Budget
from ripstop.query.plan.window import first_key_at, time_of
from ripstop.query.sources.source import Visit


class SeriesAggregator(Aggregator):
    """Works out a rate, or with a quantile that of numbers and histograms. No tally or cached Part can serve these."""

    def __init__(
        self, how: Grouped, memory: Reservation, execution: Execution, scanner: Scanner, lookback: int
    ) -> None:
        """It reads the points that precede the scanner's window, so that the first ones in it have their pairs."""
        super().__init__(how, memory)
        self._execution = execution
        self._pairs: PairAccumulator = (
            HistogramQuantile(self.accumulator) if isinstance(self.accumulator, Quantile) else Rate()
        )
        self._points_memory = scanner.caller.reserve()
        window = scanner.window
        earlier = window._replace(low=first_key_at(max(0, window.began - lookback)), high=window.low)
        self._read(scanner.within(earlier), counting=False)
        failures = scanner.log.failures
        for source, failure in failures.items():  # a missing point spoils a later pair
            failures[source] = failure._replace(last=max(failure.last, window.low))

    def consume(self, scanner: Scanner) -> None:
        self._read(scanner, counting=True)

    def is_worth_spreading(self, scanner: Scanner) -> bool:
        """A pair of points may lie in two tables."""
        return False

    def figures(self, groups: int) -> dict[str, Figure]:
        return self._pairs.figures(groups)

    def _read(self, scanner: Scanner, counting: bool) -> None:
        for chunk in WindowChunks(scanner, self._execution, Budget(), False, scale=self._pairs.chunk_scale):
            chunk.visit_all(chunk.every_source(newest_first=False), partial(self._take_points, chunk, counting))
            self._pairs.end_chunk(self.open_groups(time_of(chunk.window.high)))

    def _take_points(self, scanner: Scanner, counting: bool, visit: Visit) -> None:
        rows = scanner.matching(visit)
        if not len(rows):
            return
        if counting:
            grouping = self.grouping_of(visit, rows)
            part = self.part_of(visit, rows, grouping)
            groups = grouping.group_of_each_row()
        else:
            part = NO_GROUPS
            groups = np.full(len(rows), NO_GROUP)
        points = self._pairs.points_of(visit, rows, groups)
        with scanner.lock:
            numbers = self.add(part)
            if counting:
                points.numbers["group"] = numbers.take(points.numbers["group"])
            self._pairs.add(points)
            self._points_memory.resize(REDUCING_COPIES * self._pairs.size)
