"""Where a build gets its Batches: from a journal file, or from a Segment that is to be written again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path

from ripstop.catalog.catalog import Catalog
from ripstop.catalog.recovery import keep_aside
from ripstop.catalog.version import Edit, SegmentEntry
from ripstop.journal.file import Committed, JournalFile
from ripstop.journal.frames import CHUNK_BYTES, encode_batch
from ripstop.limits import REQUEST_BYTES_MAX
from ripstop.otlp.batch import Batch, Signal
from ripstop.seal.messages import Needs
from ripstop.seal.phase import CHUNK_WORK_BYTES, Output, Phase, pass_on, workspace_for
from ripstop.seal.restore import RESTORING_BYTES, restore_batches
from ripstop.segment.manifest import Manifest
from ripstop.segment.reader import Segment
from ripstop.system.disk import Disk, File

BATCH_OBJECT_BYTES = 512  # that a Batch takes in memory, beside its payload


class BatchSource(ABC):
    """A run of Batches that is to become one Segment. Their numbers and order, and so their rows' keys, are kept."""

    name: str
    replaces: tuple[int, ...] = ()  # the Segments that hold them now

    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def lay_out(self, scratch: Callable[[], File]) -> Generator[Phase, None, JournalFile]:
        """Yield any phases that it takes to get the Batches into one file of frames, and return that file."""

    @abstractmethod
    def commit(self, id: int, manifest: Manifest) -> None:
        """List the Segment that was built, in place of this source."""

    @abstractmethod
    def delete(self) -> None:
        """Give up what the Segment has made unnecessary."""

    def is_wanted(self) -> bool:
        """Say whether there is still a reason to build it."""
        return True


def needs_of(size: int, largest_batch: int, has_points: bool) -> Needs:
    """A frame too large for a buffer is read whole and copied to be proved, and once more if it has a patch."""
    oversize = 3 * largest_batch if largest_batch > CHUNK_BYTES else 0
    return Needs(size, workspace_for(size, has_points), CHUNK_WORK_BYTES + oversize, disk=2 * size)


class JournalSource(BatchSource):
    """A closed journal file of the data folder `folder`. `forget` is called once it is deleted."""

    def __init__(
        self, disk: Disk, folder: Path, catalog: Catalog, file: JournalFile, forget: Callable[[JournalFile], None]
    ) -> None:
        self.name = file.name
        self._disk = disk
        self._folder = folder
        self._catalog = catalog
        self._file = file
        self._forget = forget

    def needs(self) -> Needs:
        return needs_of(self._file.committed.size, self._file.largest_batch, self._file.has_points)

    def lay_out(self, scratch: Callable[[], File]) -> Generator[Phase, None, JournalFile]:
        yield from ()
        return self._file

    def commit(self, id: int, manifest: Manifest) -> None:
        if manifest.missing:
            keep_aside(self._disk, self._folder, [self._file.file.path])
        stored_at = self._file.last_committed_at or self._catalog.clock.latest()
        self._catalog.commit(Edit.sealing(id, manifest, stored_at))

    def delete(self) -> None:
        self._disk.remove(self._file.file.path)
        self._forget(self._file)


class SegmentSource(BatchSource):
    """A listed Segment, whose Batches are rebuilt from its tables."""

    def __init__(self, catalog: Catalog, segment: Segment, manifest: Manifest) -> None:
        self.name = segment.name
        self.replaces = (segment.id,)
        self._catalog = catalog
        self._segment = segment
        self._record_bytes = sum(group.record_bytes for table in manifest.tables.values() for group in table.groups)

    def needs(self) -> Needs:
        needs = needs_of(
            self._record_bytes,
            min(self._record_bytes, REQUEST_BYTES_MAX),
            Signal.metrics.name in self._segment.summary.key_ranges,
        )
        return needs._replace(workspace=needs.workspace + RESTORING_BYTES, disk=2 * needs.disk)

    def is_wanted(self) -> bool:
        """One that has expired needs no successor, and one that has lost rows could not be proved."""
        losses = self._catalog.version.losses
        has_lost_rows = any(loss.accepted and loss.source.startswith(f"{self.name}/") for loss in losses)
        return self._entry() is not None and not has_lost_rows

    def lay_out(self, scratch: Callable[[], File]) -> Generator[Phase, None, JournalFile]:
        summary = self._segment.summary
        frames = JournalFile(scratch(), summary.first_batch)
        chunks = self._chunks()
        yield Phase(lambda _: next(chunks, None), pass_on, partial(_append, frames.file))
        frames.committed = Committed(frames.file.size, summary.next_batch)
        return frames

    def commit(self, id: int, manifest: Manifest) -> None:
        if entry := self._entry():
            self._catalog.commit(Edit([SegmentEntry(id, manifest.summary, entry.stored_at)], list(self.replaces)))
        else:
            self._catalog.abandon(id)

    def delete(self) -> None:
        """The sweep deletes it, once no reader has it pinned."""

    def _entry(self) -> SegmentEntry | None:
        return next((entry for entry in self._catalog.version.segments if entry.id == self._segment.id), None)

    def _chunks(self) -> Iterator[Output]:
        chunk: list[Batch] = []
        size = 0
        for batch, _ in restore_batches(self._segment, _raise):
            chunk.append(batch)
            size += len(batch.payload) + BATCH_OBJECT_BYTES
            if size >= CHUNK_BYTES:
                yield Output(chunk, size)
                chunk = []
                size = 0
        if chunk:
            yield Output(chunk, size)


def _raise(source: str, error: Exception) -> None:
    raise error


def _append(file: File, batches: list[Batch]) -> None:
    for batch in batches:
        file.append(*encode_batch(batch, file.size))
