"""What the measures that compare each point with its neighbours in its series have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ripstop.common.units import SECOND
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.execute.accumulators import Accumulator, Minimum
from ripstop.query.execute.frames import Frame, figure_of
from ripstop.query.execute.grid import Grid
from ripstop.query.execute.points import Points, previous
from ripstop.query.output.groups import Figure

MINUTE = 60 * SECOND
NEW_SERIES_AGE_MAX = 10 * MINUTE  # a first point that started longer before is only a baseline
# A series is live until it has been silent for this many of its intervals, within these bounds.
LIVE_INTERVALS = 3
LIVE_MIN, LIVE_MAX = MINUTE, 60 * MINUTE
USUAL_INTERVAL = 5 * MINUTE  # taken for a series that has had only one point


class Pairs(NamedTuple):
    """Points to be measured. One that is flagged neither way is there only as the row before."""

    points: Points
    paired: Mask  # the row before is the point before it in its series
    first: Mask  # its series has no point before it


class Increases(NamedTuple):
    """What each point adds to its series. The other columns mean something only where `counted` is set."""

    counted: Mask
    whole: Mask  # it adds all of its value, and not only what that exceeds the point before by
    restarted: Mask
    amounts: Numbers
    since: Numbers  # the time from which it was counting


class SeriesMeasure(ABC):
    """The state of a measure for the cells of a grid. It takes each point once, in any order."""

    measured: ClassVar[tuple[str, ...]]  # a point with none of these columns is passed over
    details: ClassVar[Mapping[str, float]] = {}  # the other columns that it reads, each with what stands for a null
    lists: ClassVar[tuple[str, ...]] = ()
    looks_ahead: ClassVar[bool] = False  # whether a point bears on the steps before its own

    def __init__(self, grid: Grid, **accumulators: Accumulator) -> None:
        self.grid = grid
        self.accumulators = accumulators

    @abstractmethod
    def add(self, pairs: Pairs) -> None: ...

    def add_last(self, points: Points) -> None:  # noqa: B027
        """Take in the points that no other follows. Each has the `interval` since the one before, or 0."""

    def absorb(self, other: Self) -> None:
        """Add the state of other series."""
        for name, accumulator in other.accumulators.items():
            if state := accumulator.state():
                self.accumulators[name].add(state)

    def size(self) -> int:
        return sum(accumulator.open_bytes for accumulator in self.accumulators.values())

    def figure(self, name: str) -> Figure:
        """Return what one of the accumulators has for each cell."""
        return figure_of(self.accumulators[name].results(), "value", len(self.grid))


class LiveSeries(Minimum):
    """Keeps, for each label set, the time of the oldest point that is the last so far of a live series."""

    def __init__(self, grid: Grid, now: int) -> None:
        super().__init__("")
        self._grid = grid
        self._now = now

    def add_last(self, points: Points) -> Mask:
        """Return which of their series are live."""
        numbers = points.numbers
        patience = (LIVE_INTERVALS * interval_of(numbers)).clip(LIVE_MIN, LIVE_MAX)
        is_live: Mask = numbers["time"] > self._now - patience
        label_sets = numbers["label_set"][is_live].astype(np.int64)
        times = numbers["time"][is_live]
        self.add({"group": label_sets, "value": times})
        inside = self._grid.spans(times)
        self._grid.cells_at(label_sets[inside], times[inside])  # such a step is partial even if it has no value yet
        return is_live

    def partial(self, end: int) -> Figure:
        """Flag the cells that a live series has yet to report in full. The last step ends at `end`, if not before."""
        grid = self._grid
        reported = np.full(grid.label_set_count(), end)
        for frame in self.results():
            reported[frame["group"]] = frame["value"]
        label_sets, steps = grid.coordinates()
        reported = reported.take(label_sets)
        is_partial = (reported < end) & (reported // grid.step <= steps)
        return Figure(is_partial, is_partial)


def interval_of(last_points: Frame) -> Numbers:
    return np.where(last_points["interval"] > 0, last_points["interval"], USUAL_INTERVAL)


def increases_of(pairs: Pairs) -> Increases:
    """A restart is a start after the point before, or a fall in what only rises."""
    numbers = pairs.points.numbers
    times = numbers["time"]
    starts = numbers["start_time"]
    is_delta = numbers["is_delta"]
    before = previous(times)
    has_start = (starts > 0) & (starts < times) & ~numbers["is_gauge"]
    started_since = has_start & (starts > before)
    values = numbers["integer"] + numbers["double"]
    with np.errstate(over="ignore", invalid="ignore"):
        rises = (numbers["integer"] - previous(numbers["integer"])) + (numbers["double"] - previous(numbers["double"]))
    restarted = pairs.paired & ~is_delta & (started_since | (numbers["only_rises"] & (rises < 0)))
    is_new = pairs.first & (is_delta | (has_start & (times - starts <= NEW_SERIES_AGE_MAX)))
    counted = pairs.paired | is_new
    since = np.where(has_start & (started_since | is_new), starts, np.where(is_new, times, before))
    if len(at_once := np.flatnonzero(pairs.paired & is_delta & has_start & (times == before))):
        since[at_once] = starts[at_once]
        counted[at_once] = (starts[at_once] != starts[at_once - 1]) | (rises[at_once] != 0)  # or it was sent twice
    whole = restarted | is_new | is_delta
    return Increases(counted, whole, restarted, np.where(whole, values, rises), since)
