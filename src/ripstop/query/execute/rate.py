"""The rate of metrics: for each series, its increases over the time that they took."""

import numpy as np

from ripstop.common.units import SECOND
from ripstop.otlp.arrays import Mask
from ripstop.query.execute.accumulators import Sum
from ripstop.query.execute.frames import Frame, concatenated, summed, taken
from ripstop.query.execute.points import NO_GROUP, PairAccumulator, Points, previous
from ripstop.query.output.groups import Figure


class Rate(PairAccumulator):
    measured = "value", "value_int", "count"
    chunk_scale = 4  # a whole slice, so that no row group is visited twice; histograms' points are too large for that

    def __init__(self) -> None:
        super().__init__()
        self._open: list[Frame] = []  # sums by group and series, to which later chunks may add
        self._rates = Sum("")
        self._resets = Sum("")

    def compare(self, points: Points, follows: Mask, restarted: Mask, open_groups: Mask) -> None:
        numbers = points.numbers
        doubles = numbers["value"]
        integers = numbers["value_int"] + numbers["count"].view(np.int64)
        with np.errstate(invalid="ignore"):
            rises = (integers - previous(integers)) + (doubles - previous(doubles))
        reset = (restarted | (rises < 0)) & ~numbers["delta"]
        rises = np.where(reset | numbers["delta"], np.maximum(0, integers + doubles), rises)
        pairs = {
            "group": numbers["group"],
            "series": numbers["series"],
            "rise": rises,
            "reset": reset,
            "ns": numbers["time"] - previous(numbers["time"]),
        }
        pairs = taken(pairs, follows & (numbers["group"] != NO_GROUP) & np.isfinite(rises))
        sums = summed(concatenated([*self._open, pairs]), "group", "series")
        still_open = open_groups[sums["group"]]
        self._open = [taken(sums, still_open)]
        self._close(taken(sums, ~still_open))

    def _close(self, sums: Frame) -> None:
        self._resets.add({"group": sums["group"], "value": sums["reset"]})
        timed = taken(sums, sums["ns"] > 0)
        self._rates.add({"group": timed["group"], "value": timed["rise"] / timed["ns"] * SECOND})

    def figures(self, groups: int) -> dict[str, Figure]:
        while self._open:
            self._close(self._open.pop())
        resets = self._resets.figures(groups)["value"].numbers.astype(np.int64)
        return self._rates.figures(groups) | {"resets": Figure(resets, np.ones(groups, np.bool_))}
