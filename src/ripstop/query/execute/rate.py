"""The rate of metrics: each increase is spread evenly over the time that it covers."""

import numpy as np

from ripstop.common.units import SECOND
from ripstop.otlp.arrays import Numbers
from ripstop.query.execute.accumulators import Sum
from ripstop.query.execute.grid import LAST_TIME, Grid
from ripstop.query.execute.points import Points
from ripstop.query.execute.series_measure import LiveSeries, Pairs, SeriesMeasure, increases_of
from ripstop.query.output.groups import Figure

INCREASE_SPAN_MAX = 86400 * SECOND  # no point further than this from a step bears on it


class Rate(SeriesMeasure):
    measured = "value", "value_int", "count"
    looks_ahead = True

    def __init__(self, grid: Grid, now: int) -> None:
        self._live = LiveSeries(grid, now)
        self._increases = Sum("")
        self._resets = Sum("")
        self._earliest = LAST_TIME  # of the time that the increases cover
        self._latest = 0
        super().__init__(grid, increases=self._increases, resets=self._resets, live=self._live)

    def add(self, pairs: Pairs) -> None:
        grid = self.grid
        increases = increases_of(pairs)
        label_sets = pairs.points.numbers["label_set"]
        times = pairs.points.numbers["time"]
        if len(resets := np.flatnonzero(increases.restarted & grid.spans(times))):
            cells = grid.cells_at(label_sets[resets], times[resets])
            self._resets.add({"group": cells, "value": np.ones(len(cells))})
        since = np.maximum(increases.since, times - INCREASE_SPAN_MAX)
        until = np.maximum(times, since + 1)  # what took no time falls in the step of its point
        counted = increases.counted & (since < grid.end) & (until > grid.start) & np.isfinite(increases.amounts)
        if len(rows := np.flatnonzero(counted)):
            self._spread(label_sets[rows], since[rows], until[rows], increases.amounts[rows])

    def add_last(self, points: Points) -> None:
        self._live.add_last(points)

    def absorb(self, other: "Rate") -> None:
        super().absorb(other)
        self._earliest = min(self._earliest, other._earliest)
        self._latest = max(self._latest, other._latest)

    def figures(self) -> dict[str, Figure]:
        """Without steps, a window that is open at either end reaches as far as the increases do."""
        grid = self.grid
        start = grid.start or self._earliest
        end = grid.end if grid.has_steps or grid.end < LAST_TIME else self._latest
        length = grid.step if grid.has_steps else max(1, end - start)
        increases = self.figure("increases")
        return {
            "value": Figure(increases.numbers / (length / SECOND), increases.present),
            "resets": Figure(self.figure("resets").numbers.astype(np.int64), np.ones(len(grid), np.bool_)),
            "partial": self._live.partial(end),
        }

    def _spread(self, label_sets: Numbers, since: Numbers, until: Numbers, amounts: Numbers) -> None:
        """Share each amount between its first step, its last, and the whole steps between those."""
        grid = self.grid
        lengths = (until - since).astype(np.float64)
        since = np.maximum(since, grid.start)
        until = np.minimum(until, grid.end)
        self._earliest = min(self._earliest, int(since.min()))
        self._latest = max(self._latest, int(until.max()))
        first_steps = since // grid.step
        in_first = np.minimum(until - since, grid.step - (since - first_steps * grid.step))
        self._credit(grid.cells(label_sets, first_steps), amounts * (in_first / lengths))
        if not len(rows := np.flatnonzero(in_first < until - since)):
            return
        label_sets = label_sets[rows]
        amounts = amounts[rows]
        lengths = lengths[rows]
        last_steps = (until[rows] - 1) // grid.step
        in_last = until[rows] - last_steps * grid.step
        self._credit(grid.cells(label_sets, last_steps), amounts * (in_last / lengths))
        for cells, shares in grid.fill(label_sets, first_steps[rows] + 1, last_steps, amounts * (grid.step / lengths)):
            self._credit(cells, shares)

    def _credit(self, cells: Numbers, amounts: Numbers) -> None:
        self._increases.add(self._increases.reduced({"group": cells, "value": amounts}))
