"""The work of sealing one journal file, cut into steps that the scheduler can order.

One phase scans the file and sorts an entry for each record. Then, for each signal, one gathers a row group's records at
a time, decodes and writes them, and one reads the table back, which must rebuild what was received.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ripstop.journal.file import JournalFile
from ripstop.journal.frames import CHUNK_BYTES
from ripstop.kernels import Listing, Records
from ripstop.limits import KiB, MiB
from ripstop.memory.cache import Cache
from ripstop.otlp.arrays import Columns
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import Contexts, decode, make_exact
from ripstop.otlp.find import extent_bytes
from ripstop.seal.groups import GROUP_BYTES, Listed, row_groups
from ripstop.seal.messages import Needs
from ripstop.seal.scan import FoundRows, Scanner, scan_chunk
from ripstop.seal.sort import Sorter
from ripstop.segment import batches, survey
from ripstop.segment.manifest import DRAFT_SUFFIX, MANIFEST, Manifest, dump, folder_name
from ripstop.segment.parquet import TableReader
from ripstop.segment.reader import keep_sealed_columns
from ripstop.segment.rows import Group, RowWriter
from ripstop.system.disk import Disk

BUFFER_BYTES = GROUP_BYTES + 512 * KiB  # a row group's records, and what lies between neighbours
WORKSPACE_BYTES, CHUNK_WORK_BYTES = 28 * MiB, 12 * MiB  # bench/sealing.py holds these to what is really allocated
Gathered = tuple[Listing, Records, Contexts]


def workspace_for(file_bytes: int) -> int:
    return WORKSPACE_BYTES + file_bytes // 12  # footers and filters grow with the file


def needs_of(journal: JournalFile) -> Needs:
    """A frame too large for a buffer is read whole and copied to be proved, and once more if it has a patch."""
    size, largest = journal.committed.size, journal.largest_batch
    return Needs(size, workspace_for(size), CHUNK_WORK_BYTES + 3 * largest * (largest > CHUNK_BYTES), 2 * size)


class Output(NamedTuple):
    value: Any  # which never refers to the input buffer
    size: int
    more: bool = False


class Phase(NamedTuple):
    """Reads come one at a time and in order, as do writes. Transforms run side by side, and touch no file."""

    read: Callable[[memoryview], Any]  # None when there is no more
    transform: Callable[[Any], Iterator[Output]]
    write: Callable[[Any], None]
    sorter: Sorter | None = None


class Build:
    """A `careful` one compares each record as it is decoded, and keeps whole any that would not rebuild."""

    manifest: Manifest

    def __init__(self, disk: Disk, cache: Cache, journal: JournalFile, segments: Path, careful: bool) -> None:
        self._disk, self._cache, self._journal, self._careful = disk, cache, journal, careful
        self._final = segments / folder_name(journal.first_batch)
        self._draft = self._final.with_suffix(DRAFT_SUFFIX)

    def phases(self) -> Iterator[Phase]:
        disk, journal = self._disk, self._journal
        self.discard()
        disk.add_folder(self._draft)
        scanner = Scanner(disk, self._draft, journal)
        yield Phase(scanner.read, lambda chunk: (Output(*part) for part in scan_chunk(chunk)), scanner.add)
        tables = {batches.NAME: scanner.custody.finish()}
        for signal in sorted(scanner.found):
            found = scanner.found.pop(signal)
            writer = RowWriter(disk, self._draft, signal, found.census.choose())
            gather = partial(self._gather, found, row_groups(signal, found.sorter.sorted()))
            yield Phase(gather, partial(self._decode, signal, writer), writer.write, found.sorter)
            reader, digest = writer.finish(), found.digest
            del found, gather, writer
            yield from self._prove(signal, reader, digest)
            tables[signal.name] = reader.table
        self.manifest = scanner.manifest(tables)
        disk.write(self._draft / MANIFEST, dump(self.manifest))
        disk.sync_folder(self._draft)

    def _gather(self, found: FoundRows, groups: Iterator[Listed], buffer: memoryview) -> Gathered | None:
        if (group := next(groups, None)) is None:
            return None
        contexts = [(found.contexts.gather(extent_bytes(extents)), codes) for extents, codes in group.contexts]
        return group.listing, self._journal.file.gather(group.listing.records, buffer), contexts

    def _decode(self, signal: Signal, writer: RowWriter, gathered: Gathered) -> Iterator[Output]:
        listing, records, contexts = gathered
        columns = decode(signal, listing, records, contexts, writer.choices)
        if self._careful:
            make_exact(writer.holes, columns, records)
        yield Output(Group(columns, listing.first, listing.last, listing.record_bytes), 2 * len(records.data))

    def _prove(self, signal: Signal, reader: TableReader, digest: int) -> Iterator[Phase]:
        groups, surveyed = enumerate(reader.each(survey.columns_for(reader.table))), list[survey.Findings]()

        def examine(group: tuple[int, Columns]) -> Iterator[Output]:
            found = survey.survey_group(signal, reader.table, *group)
            keep_sealed_columns(self._cache, self._journal.first_batch, signal, *group)
            yield Output(found, sum(filter.nbytes for kind in found.filters.values() for filter in kind))

        yield Phase(lambda _: next(groups, None), examine, surveyed.append)
        survey.conclude_table(self._disk, self._draft, signal, reader.table, surveyed, digest)

    def publish(self) -> None:
        self._disk.remove(self._final)  # an earlier attempt may have failed after its rename
        self._disk.rename(self._draft, self._final)
        self._disk.sync_folder(self._final.parent)

    def discard(self) -> None:
        self._disk.remove(self._draft)
