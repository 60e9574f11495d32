"""A journal file's points, sorted into runs as the sealer will sort them, and kept up to date as the file grows."""

import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.errors import Damaged, Unavailable
from ripstop.journal.file import Committed, JournalFile
from ripstop.limits import RUN_BUILDER_BYTES_MAX
from ripstop.memory.cache import Cache, Loan
from ripstop.otlp.arrays import ColumnArray, Numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.locate import FIRST_POSITION, RecordPosition, locate_records
from ripstop.otlp.runs import RunPoints, decode_heads, gather_points
from ripstop.query.caller import CALLER, Reservation
from ripstop.query.sources.source import Source, TableSource, Visit
from ripstop.query.sources.tail import TailTable

# Runs are handed out in blocks of the first size, one of a multiple of the second, and the rest. So a query visits few
# blocks, and a new series seldom changes any but a small one.
BLOCK_RUNS = 32768, 2048
GROWTH_MAX = 4  # of a builder, for each byte of the file
POINTS_PER_RUN = 16  # a first guess
POINTS_AT_ONCE = 2**18


class FilePosition(NamedTuple):
    """Where a chunk of the file starts, and how far into that chunk."""

    offset: int
    within: RecordPosition


class OpenRuns:
    """The runs of a file's points from one position on, until they fill a builder. Any thread may call any method."""

    def __init__(self, start: FilePosition) -> None:
        self.position = start  # as far as it has read
        self.is_full = False
        self.points = 0
        self.runs = 0
        self.size = 0
        self.reading = threading.Lock()  # held by the query that finds out what is unread, and reads it
        self._builder = kernels.RunBuilder()
        self._lock = threading.Lock()

    def catch_up(self, file: JournalFile, committed: Committed) -> None:
        with self._lock:
            for chunk in () if self.is_full else file.chunks(self.position.offset, committed):
                CALLER.get().check()
                for located in locate_records(Signal.metrics, chunk.batches, self.position.within):
                    self._builder.add(located.entries.view(np.uint8), chunk.data, chunk.start, located.contexts)
                    self.position = FilePosition(chunk.start, RecordPosition.after(located.entries))
                    self.points += len(located.entries)
                    self.runs = self._builder.count
                    self.size = self._builder.size()
                    self.is_full = self.size > RUN_BUILDER_BYTES_MAX
                    if self.is_full:
                        return
                self.position = FilePosition(chunk.end, FIRST_POSITION)

    def heads(self, runs: range) -> tuple[dict[str, ColumnArray], int]:
        """Return the columns of these runs' first points, and their size."""
        with self._lock:
            columns, _ = decode_heads(self._builder, np.arange(runs.start, runs.stop))
        heads = {name: ColumnArray(array).narrowed() for name, array in columns.items()}
        return heads, sum(cells.size() for cells in heads.values())

    def gather(self, runs: Numbers, start: int, end: int, last_batch: int) -> RunPoints:
        with self._lock:
            return gather_points(self._builder, runs, POINTS_PER_RUN * len(runs), start, end, last_batch)


class TailRuns:
    """Some consecutive runs of the tail. Their heads never change, but more points may come."""

    is_growing = True

    def __init__(self, key: Hashable, open_runs: OpenRuns, numbers: range, cache: Cache) -> None:
        self.identity: Hashable = key, numbers
        self.runs = len(numbers)
        self.runs_at_once = 1 + POINTS_AT_ONCE * open_runs.runs // open_runs.points
        self._open_runs = open_runs
        self._numbers = numbers
        self._cache = cache

    def heads(self, names: Iterable[str]) -> dict[str, ColumnArray | None]:
        """Return these columns, with a row for each run."""
        heads = self._cache.fetch((self.identity, ColumnArray), lambda: self._open_runs.heads(self._numbers))
        return {name: heads.get(name) for name in names}

    def points(self, runs: Numbers, start: int, end: int, last_batch: int) -> RunPoints:
        """Return the points from `start` up to `end` of these runs."""
        return self._open_runs.gather(np.add(runs, self._numbers.start, dtype=np.int64), start, end, last_batch)

    def close(self) -> None:
        """Let go of the builder. Its reader still has this block while the next builder is being filled."""
        del self._open_runs


class TailRunsTable(TableSource):
    """A journal file's points as one source, which is read as blocks of runs and not as rows."""

    def __init__(self, rows: TailTable) -> None:
        super().__init__(rows.name, rows.signal, rows.keys, rows.batches, rows.cache)
        self._file = rows.file
        self._committed = rows.committed

    def sources(self, chosen: int) -> Iterator[Source]:
        if chosen:
            yield Source(self, 0, self.keys.rows, self.keys.first, self.keys.last)

    def identity(self, source: Source) -> Hashable:
        return self.name, TailRunsTable, self._committed

    def read(self, visit: Visit, names: list[str]) -> None:
        raise TypeError("runs have no column with a row for each point")

    def blocks(self) -> Iterator[TailRuns]:
        """Yield all the file's runs. Each block is to be used before the next is asked for."""
        position = FilePosition(0, FIRST_POSITION)
        points = 0
        while True:
            key = self.name, position
            with self.cache.borrowed(key, partial(OpenRuns, position)) as loan, CALLER.get().reserve() as memory:
                open_runs = loan.value
                self._catch_up(loan, memory)
                is_last = not open_runs.is_full  # a later query may yet fill it, with points that this one leaves out
                points += open_runs.points
                for numbers in _blocks_of(open_runs.runs):
                    with closing(TailRuns(key, open_runs, numbers, self.cache)) as block:
                        yield block
            if is_last:
                break
            position = open_runs.position
        if points < self.keys.rows:
            raise Damaged("a frame that was indexed fails its checksum")

    def _catch_up(self, loan: Loan[OpenRuns], memory: Reservation) -> None:
        """Only the query that does the reading books it. Afterwards `memory` covers whatever the cache does not.

        None waits for memory while it has `reading`, since the query that it waits for may be waiting for that.
        """
        while not self._try_to_catch_up(loan, memory):
            memory.resize(self._bytes_to_catch_up(loan))
        memory.resize(max(0, loan.value.size - loan.size))

    def _try_to_catch_up(self, loan: Loan[OpenRuns], memory: Reservation) -> bool:
        """Return False if there is no memory for it just now."""
        open_runs = loan.value
        with open_runs.reading:
            if not self._unread_bytes(open_runs):
                return True
            try:
                memory.resize(self._bytes_to_catch_up(loan), patience_s=0)
            except Unavailable:
                return False
            try:
                open_runs.catch_up(self._file, self._committed)
            finally:  # a query that is stopped leaves its progress to the next
                self.cache.cover(loan, open_runs.size)
            return True

    def _unread_bytes(self, open_runs: OpenRuns) -> int:
        return 0 if open_runs.is_full else max(0, self._committed.size - open_runs.position.offset)

    def _bytes_to_catch_up(self, loan: Loan[OpenRuns]) -> int:
        size = loan.value.size + GROWTH_MAX * self._unread_bytes(loan.value)
        return max(0, min(size, RUN_BUILDER_BYTES_MAX) - loan.size)


def _blocks_of(runs: int) -> Iterator[range]:
    largest, grain = BLOCK_RUNS
    edges = sorted({*range(0, runs + 1, largest), runs - runs % grain, runs})
    return starmap(range, pairwise(edges))
