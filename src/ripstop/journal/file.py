"""One journal file."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ripstop.journal.frames import Chunk, read_chunks
from ripstop.otlp.batch import Batch, Signal
from ripstop.system.disk import File

JOURNAL = "journal"  # the folder, in a data folder
SUFFIX = ".journal"
METRICS = Signal.metrics  # an enum's member takes several times as long to get


def file_name(first_batch: int) -> str:
    return f"{first_batch:016d}{SUFFIX}"


def missing_runs(expected: int, numbers: Iterable[int]) -> Iterator[range]:
    """Yield what is missing from rising numbers that should count up from `expected`."""
    for number in numbers:
        if number > expected:
            yield range(expected, number)
        expected = number + 1


class Committed(NamedTuple):
    """How far a journal file is durable. The two are replaced together, so readers need no lock."""

    size: int
    next_batch: int


class JournalFile:
    def __init__(self, file: File, first_batch: int) -> None:
        self.file = file
        self.first_batch = first_batch
        self.name = f"{JOURNAL}/{file.path.name}"
        self.committed = Committed(0, first_batch)
        self.first_committed_at = 0  # by the journal's clock, as is the next
        self.last_committed_at = 0
        self.largest_batch = 0
        self.point_bytes = 0  # of its Batches of metrics
        self.point_bytes_wanted = 0  # what sealing found would have been best

    @property
    def has_points(self) -> bool:
        return self.point_bytes > 0

    def note_batch(self, batch: Batch) -> None:
        """Keep what it takes to say how much memory sealing the file needs."""
        size = len(batch.payload)
        if size > self.largest_batch:
            self.largest_batch = size
        if batch.signal == METRICS:
            self.point_bytes += size

    def note_commit(self, time: int) -> None:
        self.first_committed_at = self.first_committed_at or time
        self.last_committed_at = max(self.last_committed_at, time)

    def chunks(
        self, start: int = 0, committed: Committed | None = None, buffer: memoryview | None = None
    ) -> Iterator[Chunk]:
        """Yield the frames from this offset on, as far as they are committed now or were then."""
        size, next_number = committed or self.committed
        for chunk in read_chunks(self.file, start, size, buffer):
            # A failed commit may have left frames here whose numbers the next file then used.
            chunk.batches = [(offset, batch) for offset, batch in chunk.batches if batch.number < next_number]
            yield chunk
