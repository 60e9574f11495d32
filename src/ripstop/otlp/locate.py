"""Locates the records in Batches, a bounded number at a time."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from ripstop import kernels, limits
from ripstop.limits import NODE_CHARACTERS_MAX, MiB
from ripstop.otlp.arrays import Numbers
from ripstop.otlp.batch import Batch, Signal

T = TypeVar("T")
Key = tuple[int, int, int]  # time, Batch number, index in the Batch: the total order of rows

KEPT_SHARE = 0.8  # of the senders that may be remembered, once there are that many. Forgetting is then rare
LEADER_SHIFT = 40  # above it, an entry's locality says which service, or which metric
LOCATED_ROWS_MAX = 16384
LOCATED_BYTES_MAX = 4 * MiB

# The kernels' Entry. An extent is an offset in the low 32 bits and a size in the high.
ENTRY = np.dtype(
    [
        ("time", "<i8"),
        ("batch", "<i8"),
        ("locality", "<u8"),
        ("index", "<u4"),
        ("message", "<u4"),
        ("record", "<u8"),
        ("contexts", "<u8", 3),
    ]
)


class NodeSeen(msgspec.Struct, frozen=True, array_like=True):
    """A node's newest time, or 0; when its last Batch was received; and what its own clock then said."""

    newest: int
    received: int
    clock: int  # an agent says; for any other sender it is that Batch's newest time
    tracked: bool = False  # it has an agent


NodesSeen = dict[str, NodeSeen]


def merge_nodes_seen(known: NodesSeen, more: NodesSeen) -> None:
    """Add to `known` what else has been seen of each node. Past the limit, forget those heard from longest ago."""
    now = time.time_ns()
    for node, new in more.items():
        if old := known.get(node):
            # A receive time in the future came from a clock that was wrong, and would otherwise never be replaced.
            old_rank = old.received <= now, old.received, old.tracked, old.clock
            new_rank = new.received <= now, new.received, new.tracked, new.clock
            last = new if new_rank > old_rank else old
            new = NodeSeen(max(old.newest, new.newest), last.received, last.clock, old.tracked or new.tracked)
        if len(node) <= NODE_CHARACTERS_MAX:
            known[node] = new
    forget_excess(known, lambda seen: (seen.tracked, seen.received))


def forget_excess(known: dict[str, T], worth: Callable[[T], Any]) -> dict[str, T]:
    """Once as many senders are known as may be, remove and return those that are worth least."""
    if len(known) < limits.SENDERS_REMEMBERED_MAX:
        return {}
    kept = math.ceil(limits.SENDERS_REMEMBERED_MAX * KEPT_SHARE)
    by_worth = sorted(known, key=lambda name: worth(known[name]))
    return {name: known.pop(name) for name in by_worth[: len(known) - kept]}


class LocatedRecords(NamedTuple):
    """Some consecutive records, located but not yet decoded."""

    entries: Numbers  # an ENTRY for each
    contexts: Any  # the bytes that the entries' contexts point into
    nodes: NodesSeen


class RecordPosition(NamedTuple):
    """The place just after a record: its Batch, how many records of that are then past, and the offset."""

    batch: int = -1
    records: int = 0
    offset: int = 0

    @classmethod
    def after(cls, entries: Numbers) -> "RecordPosition":
        """Return the place after the last of these entries."""
        last = entries[-1]
        size, offset = divmod(int(last["record"]), 2**32)
        return cls(int(last["batch"]), int(last["index"]) + 1, offset + size)


FIRST_POSITION = RecordPosition()


def locate_records(
    signal: Signal, batches: Iterable[tuple[int, Batch]], start: RecordPosition = FIRST_POSITION
) -> Iterator[LocatedRecords]:
    """Locate one signal's records from `start` on. `batches` pairs each Batch with the offset of its payload."""
    wanted = [(offset, batch) for offset, batch in batches if batch.signal == signal and batch.number >= start.batch]
    locator = kernels.Locator(kernels.Requests(wanted))
    locator.skip(*start)
    while not locator.run(LOCATED_ROWS_MAX, LOCATED_BYTES_MAX):
        yield _take(locator)
    if locator.rows:
        yield _take(locator)


def _take(locator: kernels.Locator) -> LocatedRecords:
    entries, contexts, names, node_times = locator.take()
    times = np.frombuffer(node_times, np.int64).reshape(-1, 3).tolist()
    nodes = {
        name.decode(): NodeSeen(newest, received, latest)
        for name, (newest, received, latest) in zip(names, times, strict=True)
    }
    return LocatedRecords(np.frombuffer(entries, ENTRY), contexts, nodes)


def entry_columns(entries: Numbers) -> kernels.EntryColumns:
    """Take entries apart into a column for each of their parts."""
    return kernels.EntryColumns(entries.view(np.uint8))


def extent_bytes(extents: Numbers) -> Numbers:
    """Lay extents out as the kernels take them."""
    return np.ascontiguousarray(extents).view(np.uint8)


def records_at(data: Any, extents: Numbers) -> kernels.Records:
    """Return the records that lie at these extents of `data`."""
    return kernels.Records(data, extent_bytes(extents))
