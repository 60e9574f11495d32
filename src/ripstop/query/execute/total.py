"""The total of gauges across series: the sum of the values that they have when a step ends."""

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.query.execute.accumulators import Maximum, Sum
from ripstop.query.execute.frames import Frame, size_of, summed, taken
from ripstop.query.execute.grid import LAST_TIME, Grid
from ripstop.query.execute.points import Points, previous
from ripstop.query.execute.series_measure import MINUTE, LiveSeries, Pairs, SeriesMeasure, interval_of
from ripstop.query.output.groups import Figure

VALUE_AGE_MAX = 60 * MINUTE  # a series that is silent for longer has ended, and may begin again


class Total(SeriesMeasure):
    """A value holds until its series' next point. If none comes, it holds for one more interval.

    A step is judged at its group's last point in it, so that one which outlasts all the series still has their total.
    """

    measured = "value", "value_int"
    looks_ahead = True

    def __init__(self, grid: Grid, now: int) -> None:
        self._live = LiveSeries(grid, now)
        self._totals = Sum("")
        self._newest = Maximum("")  # the time of each cell's last point
        self._final: list[Frame] = []  # the values that no other follows, and until when each holds
        super().__init__(grid, totals=self._totals, newest=self._newest, live=self._live)

    def add(self, pairs: Pairs) -> None:
        grid = self.grid
        numbers = pairs.points.numbers
        times = numbers["time"]
        is_level = ~numbers["is_delta"]
        rows = np.flatnonzero((pairs.paired | pairs.first) & is_level & grid.spans(times))
        self._newest.add({"group": grid.cells_at(numbers["label_set"][rows], times[rows]), "value": times[rows]})
        rows = np.flatnonzero(pairs.paired & is_level & (previous(times) < grid.end) & (times >= grid.start))
        earlier = taken(numbers, rows - 1)
        end_steps = np.where(times[rows] < grid.end, times[rows] // grid.step, self._last_step() + 1)
        for cells, values in grid.fill(earlier["label_set"], self._steps_of(earlier), end_steps, _values_of(earlier)):
            self._totals.add({"group": cells, "value": values})

    def add_last(self, points: Points) -> None:
        points = points.where(~points.numbers["is_delta"])
        numbers = points.numbers
        is_live = self._live.add_last(points)
        held_for = np.minimum(interval_of(numbers), LAST_TIME - numbers["time"])
        final = {
            "label_set": numbers["label_set"],
            "step": self._steps_of(numbers),
            "until": np.where(is_live, LAST_TIME, numbers["time"] + held_for),
            "value": _values_of(numbers),
        }
        final = taken(final, (numbers["time"] < self.grid.end) & (final["until"] > self.grid.start))
        self._final.append(summed(final, "label_set", "step", "until"))

    def absorb(self, other: "Total") -> None:
        super().absorb(other)
        self._final += other._final

    def size(self) -> int:
        return super().size() + sum(map(size_of, self._final))

    def figures(self) -> dict[str, Figure]:
        grid = self.grid
        totals = self.figure("totals")
        label_sets, steps = grid.coordinates()
        judged_at = np.maximum(steps * grid.step, grid.start)
        for newest in self._newest.results():
            judged_at[newest["group"]] = newest["value"]
            totals.present[newest["group"]] = True
        order = np.lexsort([steps, label_sets])
        for final in self._final:
            _add_final(totals.numbers, final, order, label_sets.take(order), steps.take(order), judged_at.take(order))
        end = grid.end if grid.has_steps or grid.end < LAST_TIME else int(judged_at.max(initial=0))
        return {"value": totals, "partial": self._live.partial(end)}

    def _steps_of(self, numbers: Frame) -> Numbers:
        steps: Numbers = np.maximum(numbers["time"], self.grid.start) // self.grid.step
        return steps

    def _last_step(self) -> int:
        return (self.grid.end - 1) // self.grid.step


def _values_of(numbers: Frame) -> Numbers:
    values: Numbers = numbers["integer"] + numbers["double"]
    return values


def _add_final(
    totals: Numbers, final: Frame, cells: Numbers, label_sets: Numbers, steps: Numbers, judged_at: Numbers
) -> None:
    """Add each final value to the cells in which it still holds. The cells are sorted by label set and step."""
    known_steps = np.unique(steps)
    width = len(known_steps) + 1
    keys = label_sets * width + known_steps.searchsorted(steps)
    places = keys.searchsorted(final["label_set"].astype(np.int64) * width + known_steps.searchsorted(final["step"]))
    holding = final | {"place": places}
    while len(holding["place"]):  # one step further each time
        holding = taken(holding, holding["place"] < len(cells))
        places = holding["place"]
        holding = taken(holding, (label_sets[places] == holding["label_set"]) & (judged_at[places] < holding["until"]))
        np.add.at(totals, cells[holding["place"]], holding["value"])
        holding["place"] += 1
