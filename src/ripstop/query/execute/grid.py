"""The label sets and the steps for which a measure of series has figures."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ripstop.common.units import TIME_END
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.caller import CALLER
from ripstop.query.execute.frames import summed
from ripstop.query.execute.group_table import GroupTable
from ripstop.query.execute.parts import Part
from ripstop.query.execute.points import PIECE_ITEMS
from ripstop.query.fields.grouping import Grouping
from ripstop.query.output.groups import Axis, TooManyGroups

LAST_TIME = TIME_END - 1


class Grid:
    """Numbers each *label set*, the values of the fields grouped by, and each *cell*, a label set in one step.

    It spans the times from `start` up to `end`. Without steps, those are all one step, number 0.
    """

    def __init__(self, width: int, step: int | None, start: int, end: int, cells_max: int) -> None:
        self.has_steps = step is not None
        self.step = step or LAST_TIME
        self.start = start
        self.end = min(end, LAST_TIME)
        self._cells_max = cells_max
        self._label_sets = GroupTable(width, label_axes=width)
        self._cells = GroupTable(2)

    def __len__(self) -> int:
        return len(self._cells)

    def size(self) -> int:
        return self._label_sets.size() + self._cells.size()

    def spans(self, times: Numbers) -> Mask:
        inside: Mask = (times >= self.start) & (times < self.end)
        return inside

    def label_sets(self, grouping: Grouping) -> Numbers:
        """Return the number of each of its groups."""
        return self._label_sets.add(grouping.axes, grouping.counts)

    def cells(self, label_sets: Numbers, steps: Numbers) -> Numbers:
        if not len(steps):
            return np.zeros(0, np.int64)
        grouping = Grouping([_axis_of(label_sets), _axis_of(steps)], len(steps))
        numbers = self._cells.add(grouping.axes, grouping.counts)
        if len(self._cells) > self._cells_max:
            raise TooManyGroups.past(self._cells_max)
        return numbers.take(grouping.group_of_each_row())

    def cells_at(self, label_sets: Numbers, times: Numbers) -> Numbers:
        return self.cells(label_sets, times // self.step)

    def fill(
        self, label_sets: Numbers, first: Numbers, end: Numbers, values: Numbers
    ) -> Iterator[tuple[Numbers, Numbers]]:
        """Give each value to every step from its `first` up to its `end`. Yield some cells at a time, with values."""
        (rows,) = np.nonzero(first < end)
        if not len(rows):
            return
        if (end[rows] - first[rows]).max() > self._cells_max:
            raise TooManyGroups.past(self._cells_max)
        ranges = {"label_set": label_sets[rows], "first": first[rows], "end": end[rows], "value": values[rows]}
        ranges = summed(ranges, "label_set", "first", "end")
        lengths = ranges["end"] - ranges["first"]
        starts = lengths.cumsum() - lengths
        cuts = starts.searchsorted(np.arange(0, starts[-1] + 1, PIECE_ITEMS))
        for low, high in pairwise(sorted({*cuts.tolist(), len(starts)})):
            CALLER.get().check()
            owners = np.repeat(np.arange(low, high), lengths[low:high])
            places = np.arange(len(owners)) - (starts[owners] - starts[low])
            yield self.cells(ranges["label_set"][owners], ranges["first"][owners] + places), ranges["value"][owners]

    def label_set_count(self) -> int:
        return len(self._label_sets)

    def coordinates(self) -> tuple[Numbers, Numbers]:
        """Return each cell's label set and its step."""
        label_sets, steps = (np.array(values, np.int64).take(codes) for codes, values in map(self._cells.axis, (0, 1)))
        return label_sets, steps

    def part_of(self, cells: Numbers) -> Part:
        """Return these cells as groups of an aggregate, with no rows."""
        label_sets, steps = self.coordinates()
        axes = [_axis_of(steps.take(cells))] if self.has_steps else []
        for axis in range(self._label_sets.width):
            codes, values = self._label_sets.axis(axis)
            axes.append(Axis(codes.take(label_sets.take(cells)).astype(np.int64), values))
        return Part(axes, np.zeros(len(cells), np.int64))


def _axis_of(numbers: Numbers) -> Axis:
    least = int(numbers.min())
    return Axis(np.subtract(numbers, least, dtype=np.int64), range(least, int(numbers.max()) + 1))
