"""Builds and publishes the Segment for one journal file.

The first pass reads the file in order and sorts an entry for each record. The second gathers one row group's records
at a time, decodes and writes them. Each table is then read back, and must rebuild what was received.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ripstop.disk import Disk, File
from ripstop.errors import Damaged
from ripstop.journal.file import JournalFile, missing_runs
from ripstop.journal.frames import Chunk
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import decode, make_exact
from ripstop.otlp.find import ENTRY, Sightings, extent_bytes, find_records, in_buffer, key_bounds, merge_sightings
from ripstop.otlp.tables import KEY
from ripstop.seal.census import Census
from ripstop.seal.groups import row_groups
from ripstop.seal.sort import Sorter
from ripstop.segment import batches
from ripstop.segment.manifest import MANIFEST, Manifest, Span, Summary, Table, dump, folder_name
from ripstop.segment.rows import RowWriter
from ripstop.segment.survey import conclude_table, survey_group
from ripstop.shipment import Gap

DRAFT_SUFFIX = ".draft"


class _TableBuilder:
    def __init__(self, signal: Signal, scratch: Callable[[], File]) -> None:
        self._signal, self._census = signal, Census(signal)
        self._sorter = Sorter(ENTRY, "time", scratch)
        self._contexts = scratch()
        self.rows = self._digest = 0

    def add(self, chunk: Chunk, nodes: Sightings) -> None:
        for entries, contexts, sightings in find_records(self._signal, chunk.batches):
            records = in_buffer(chunk.data, entries["record"] - chunk.start)
            self._digest += records.digest(*(entries[name].astype(np.int64) for name in KEY))
            self._census.add(entries, chunk.data, chunk.start)
            entries["contexts"] += self._contexts.append(contexts)
            self._sorter.add(entries)
            self.rows += len(entries)
            merge_sightings(nodes, sightings)

    def write(self, disk: Disk, folder: Path, journal: File, proceed: Callable[[], None], careful: bool) -> Table:
        choices = self._census.choose()
        writer = RowWriter(disk, folder, self._signal, choices)
        for entries in row_groups(self._sorter.sorted()):
            proceed()
            records = journal.gather(extent_bytes(entries["record"]))
            columns = decode(
                self._signal,
                entries,
                records,
                lambda extents: self._contexts.gather(extent_bytes(extents)),
                choices.attributes,
            )
            if careful:
                make_exact(writer.holes, columns, records)
            writer.write(columns, *key_bounds(entries), len(records.data))
        reader = writer.finish()
        surveyed = [survey_group(self._signal, reader, group) for group in range(len(reader.table.groups))]
        conclude_table(disk, folder, self._signal, reader.table, surveyed, self._digest)
        return reader.table


def build_segment(disk: Disk, journal: JournalFile, segments: Path, proceed: Callable[[], None]) -> Manifest:
    """`proceed` is called between steps, and may raise to cancel. A build that fails leaves nothing behind."""
    final = segments / folder_name(journal.first_batch)
    draft = final.with_suffix(DRAFT_SUFFIX)
    try:
        try:
            manifest = _write_tables(disk, journal, draft, proceed, careful=False)
        except Damaged:
            manifest = _write_tables(disk, journal, draft, proceed, careful=True)
        disk.write(draft / MANIFEST, dump(manifest))
        disk.sync_folder(draft)
        disk.remove(final)  # an earlier attempt may have failed after its rename
        disk.rename(draft, final)
        disk.sync_folder(segments)
    finally:
        disk.remove(draft)
    return manifest


def _write_tables(
    disk: Disk, journal: JournalFile, folder: Path, proceed: Callable[[], None], careful: bool
) -> Manifest:
    disk.remove(folder)
    disk.make_folder(folder)
    custody = batches.BatchWriter(disk, folder)
    builders: dict[Signal, _TableBuilder] = {}
    nodes: Sightings = {}
    marks: dict[str, str] = {}
    gaps: list[tuple[int, Gap]] = []
    missing: list[range] = []
    received: list[int] = []
    expected, next_batch = journal.first_batch, journal.committed[1]
    for chunk in journal.chunks():
        proceed()
        found = [batch for _, batch in chunk.batches]
        if not found:
            continue
        missing += missing_runs(expected, (batch.number for batch in found))
        expected = found[-1].number + 1
        received += (batch.received for batch in found)
        received = [min(received), max(received)]
        marks |= {batch.origin.stream: batch.origin.mark for batch in found if batch.origin.stream}
        gaps += ((batch.number, gap) for batch in found for gap in batch.origin.gaps)
        for batch in found:
            custody.add(batch)
        for signal in sorted({batch.signal for batch in found}):
            if signal not in builders:
                builders[signal] = _TableBuilder(signal, partial(disk.scratch, folder))
            builders[signal].add(chunk, nodes)
    missing += missing_runs(expected, [next_batch])

    tables = {batches.NAME: custody.finish()}
    for signal in sorted(builders):
        if (builder := builders.pop(signal)).rows:
            tables[signal.name] = builder.write(disk, folder, journal.file, proceed, careful)
    spans = {name: _span(table) for name, table in tables.items() if name != batches.NAME}
    size = sum(table.stored_bytes() for table in tables.values())
    summary = Summary(journal.first_batch, next_batch, min(received, default=0), max(received, default=0), size, spans)
    return Manifest(summary, tables, custody.crcs, nodes, marks, gaps, [(run.start, run.stop) for run in missing])


def _span(table: Table) -> Span:
    groups = table.groups
    return Span(
        sum(group.rows for group in groups), len(groups), min(g.first for g in groups), max(g.last for g in groups)
    )
