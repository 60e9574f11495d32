"""Which rows a question is about, by their keys and their Batches, and how time is cut into steps."""

from typing import Any, NamedTuple

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import TIME_END
from ripstop.otlp.locate import Key


class Window(NamedTuple):
    """The rows from `low` up to, but without, `high`, in Batches after `since` and no later than `snapshot`.

    Page tokens hold one, so its fields cannot change.
    """

    low: Key
    high: Key
    snapshot: int
    floor: int  # the lowest Batch that was retained when the query began
    began: int  # the time from which its first page was asked
    since: int = 0

    @property
    def start(self) -> int:
        """The time of the earliest row that it can hold."""
        return time_of(self.low)

    @property
    def end(self) -> int:
        """The time after that of the latest row that it can hold."""
        time, batch, _ = self.high
        return time + 1 if batch else time

    def meets(self, first: Key, last: Key) -> bool:
        """Could rows between these keys, both included, be in it?"""
        return first < self.high and last >= self.low and self.low < self.high

    def split(self, boundary: Key, newest_first: bool) -> tuple["Window", "Window"]:
        """Return what comes before a key, in this order, and the rest."""
        if newest_first:
            edge = key_after(boundary)
            return self._replace(low=edge), self._replace(high=edge)
        return self._replace(high=boundary), self._replace(low=boundary)


def whole_window(snapshot: Snapshot, start: int = 0, end: int = TIME_END) -> Window:
    """Return the window of all that a snapshot has between two times, which may be out of any row's range."""
    start = min(max(0, start), TIME_END)
    end = min(max(0, end), TIME_END)
    return Window(first_key_at(start), first_key_at(end), snapshot.last_batch, snapshot.floor, start)


def time_of(key: Key) -> int:
    time, _, _ = key
    return time


def first_key_at(time: int) -> Key:
    return time, 0, 0


def key_after(key: Key) -> Key:
    time, batch, index = key
    return time, batch, index + 1


def key_before(key: Key) -> Key:
    time, batch, index = key
    return time, batch, index - 1


class Steps(NamedTuple):
    """Lengths of time, numbered from the one that starts at `origin`. With a `cut`, each is two, and so numbered."""

    length: int
    origin: int = 0
    cut: int = 0

    def number(self, times: Any) -> Any:
        """Return the step of one time, or of each in an array."""
        since = times - self.origin
        if self.cut:
            return 2 * (since // self.length) + (since % self.length >= self.cut)
        return since // self.length

    def keep_whole(self, grain: int, edged: bool) -> bool:
        """Do rows that share a step of length `grain` also share one of these? `edged` says that one lies on its start.

        Steps that start a nanosecond late, as LogQL's do, move only a row that lies exactly on an edge.
        """
        if self.length % grain or self.cut % grain:
            return False
        lateness = self.origin % grain
        return lateness == 0 or (lateness == 1 and not edged)
