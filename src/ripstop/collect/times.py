"""Finds the times that a Batch's rows will have in the store, so that a gap in its place can cover them."""

from typing import NamedTuple

from ripstop import kernels
from ripstop.limits import MiB
from ripstop.otlp.batch import Batch

STEP_ROWS, STEP_BYTES = 16384, 4 * MiB


class TimeRange(NamedTuple):
    earliest: int
    latest: int


def time_range_of(batch: Batch) -> TimeRange:
    """Return the times of its first and last rows. Without rows, both are the time at which it was received."""
    locator = kernels.Locator(kernels.Requests([(0, batch)]))
    times: list[int] = []
    ended = False
    while not ended:
        ended = locator.run(STEP_ROWS, STEP_BYTES)
        if locator.rows:
            entries, *_ = locator.take()
            located = kernels.EntryColumns(entries)
            for time, _batch, _index in (located.first, located.last):
                times.append(time)
    return TimeRange(min(times, default=batch.received), max(times, default=batch.received))
