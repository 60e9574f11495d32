"""Remembers how far back in time the delivered rows go, for when a server turns out to have lost some of them."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from ripstop.agent.spool import Spool
from ripstop.common.units import SECOND

KEY_PREFIX = "delivered "
BOUNDS_MAX = 128


class TimeBound(Struct, frozen=True, array_like=True):
    """No row of this Batch, nor of any that was delivered after it, is older than `earliest`."""

    number: int  # in the spool
    stream: str
    sequence: int  # in that stream
    earliest: int

    @property
    def key(self) -> str:
        return f"{KEY_PREFIX}{self.number}"


class DeliveryHistory:
    """A few bounds, in the spool's state: a second apart for recent Batches, and further for older ones."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        stored = (spool.get(key, TimeBound) for key in spool.keys(KEY_PREFIX))
        self._bounds = sorted(filter(None, stored), key=lambda bound: bound.number)  # so their times rise too

    @property
    def latest(self) -> int | None:
        """The bound on the rows that were delivered last."""
        return self._bounds[-1].earliest if self._bounds else None

    def add(self, new: TimeBound) -> None:
        """Take account of a Batch that was delivered."""
        bounds = self._bounds
        broken = None
        while bounds and bounds[-1].earliest > new.earliest:
            broken = self._remove(-1)
        if broken:
            self._append(replace(broken, earliest=new.earliest))
        elif not bounds or (new.number > bounds[-1].number and new.earliest >= bounds[-1].earliest + SECOND):
            self._append(new)
        if len(bounds) > BOUNDS_MAX:
            self._remove(min(range(1, len(bounds) - 1), key=self._precision_lost_without))

    def earliest_lost(self, stored_sequence: Callable[[str], int]) -> int | None:
        """Return a bound on the rows that a server lacks, given how far it has each stream. None if none is known."""
        for bound in reversed(self._bounds):
            # Of a stream that it does not know at all, it may lack the generation before as well.
            if stored_sequence(bound.stream) >= max(1, bound.sequence - 1):
                return bound.earliest
        if self._bounds and self._bounds[0].sequence == 1:
            return self._bounds[0].earliest
        return None

    def _precision_lost_without(self, index: int) -> float:
        """Return the time that its neighbours are apart, as a share of their age."""
        before = self._bounds[index - 1].earliest
        after = self._bounds[index + 1].earliest
        return (after - before) / (self._bounds[-1].earliest - before + 1)

    def _append(self, bound: TimeBound) -> None:
        self._bounds.append(bound)
        self._spool.note(bound.key, bound)

    def _remove(self, index: int) -> TimeBound:
        bound = self._bounds.pop(index)
        self._spool.note(bound.key, None)
        return bound
