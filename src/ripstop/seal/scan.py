"""The first phase of sealing: finds the records of a journal file, and all that its Batches say besides."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.journal.file import JournalFile, missing_runs
from ripstop.journal.frames import CHUNK_BYTES, Chunk
from ripstop.otlp.agents import AgentReports, merge_reports, reports_in
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import ENTRY, NodesSeen, Piece, find_records, merge_nodes_seen
from ripstop.protocol.shipment import Gap, Origin
from ripstop.seal.census import Census, Poll, poll
from ripstop.seal.phase import Output
from ripstop.seal.sort import Sorter
from ripstop.segment import batches
from ripstop.segment.manifest import KeyRange, Manifest, Summary, Table
from ripstop.system.disk import Disk, File

POLLED_ROWS_MAX, POLL_EVERY = 4096, 5


class Rows(NamedTuple):
    signal: Signal
    piece: Piece
    digest: int
    poll: Poll | None


class Scanned(NamedTuple):
    remnants: list[tuple[batches.BatchRow, int]]
    origins: list[tuple[int, Origin]]
    agents: AgentReports
    rows: Rows | None


def scan_chunk(chunk: Chunk) -> Iterator[Output]:
    """Yield a bounded piece at a time. The first has the Batches."""
    found = [batch for _, batch in chunk.batches]
    remnants = batches.batch_rows_of(chunk.batches)
    origins = [(batch.number, batch.origin) for batch in found if batch.origin.stream or batch.origin.gaps]
    agents = reports_in(found)
    left = sum(remnant.rows for remnant, _ in remnants)
    if not left:
        yield Output(Scanned(remnants, origins, agents, None), 0)
    for signal in sorted({batch.signal for batch in found}):
        for piece in find_records(signal, chunk.batches):
            entries = piece.entries
            digest = kernels.digest_entries(entries.view(np.uint8), chunk.data, chunk.start)
            # A poll costs the same however many rows it stands for, so most large pieces go without.
            polled = len(entries) < POLLED_ROWS_MAX or chunk.start // CHUNK_BYTES % POLL_EVERY == 0
            rows = Rows(signal, piece, digest, poll(signal, entries, chunk.data, chunk.start) if polled else None)
            left -= len(entries)
            yield Output(Scanned(remnants, origins, agents, rows), entries.nbytes + len(piece.contexts), more=left > 0)
            remnants, origins, agents = [], [], {}


@dataclass
class FoundRows:
    sorter: Sorter
    contexts: File
    census: Census
    digest: int = 0


class Scanner:
    def __init__(self, disk: Disk, folder: Path, journal: JournalFile) -> None:
        self._disk, self._folder, self._journal, self._position = disk, folder, journal, 0
        self.custody = batches.BatchWriter(disk, folder)
        self.found: dict[Signal, FoundRows] = {}
        self._nodes: NodesSeen = {}
        self._agents: AgentReports = {}
        self._marks: dict[str, str] = {}
        self._gaps: list[tuple[int, Gap]] = []
        self._missing: list[range] = []
        self._received: list[int] = []
        self._expected = journal.first_batch

    def read(self, buffer: memoryview) -> Chunk | None:
        chunk = next(self._journal.chunks(self._position, buffer=buffer), None)
        self._position = chunk.end if chunk else self._position
        return chunk

    def add(self, scanned: Scanned) -> None:
        if remnants := [remnant for remnant, _ in scanned.remnants]:
            self._missing += missing_runs(self._expected, (remnant.batch for remnant in remnants))
            self._expected = remnants[-1].batch + 1
            received = self._received + [remnant.time for remnant in remnants]
            self._received = [min(received), max(received)]
            self.custody.add(scanned.remnants)
        for number, origin in scanned.origins:
            self._marks |= {origin.stream: origin.mark} if origin.stream else {}
            self._gaps += ((number, gap) for gap in origin.gaps)
        merge_reports(self._agents, scanned.agents)
        if rows := scanned.rows:
            if rows.signal not in self.found:
                self.found[rows.signal] = FoundRows(Sorter(ENTRY, "time", self._scratch), self._scratch(), Census())
            found, (entries, contexts, nodes) = self.found[rows.signal], rows.piece
            found.digest += rows.digest
            if rows.poll:
                found.census.add(rows.poll)
            entries["contexts"] += found.contexts.append(contexts)
            found.sorter.add(entries)
            merge_nodes_seen(self._nodes, nodes)

    def _scratch(self) -> File:
        return self._disk.scratch(self._folder)

    def manifest(self, tables: dict[str, Table], replaces: list[int]) -> Manifest:
        first, following = self._journal.first_batch, self._journal.committed.next_batch
        spans = {name: _span(table) for name, table in tables.items() if name != batches.NAME}
        size = sum(table.stored_bytes() for table in tables.values())
        summary = Summary(first, following, min(self._received, default=0), max(self._received, default=0), size, spans)
        missing = [(run.start, run.stop) for run in (*self._missing, *missing_runs(self._expected, [following]))]
        return Manifest(
            summary, tables, self.custody.crcs, self._nodes, self._marks, self._gaps, missing, self._agents, replaces
        )


def _span(table: Table) -> KeyRange:
    groups = table.groups
    return KeyRange(sum(g.rows for g in groups), len(groups), min(g.first for g in groups), max(g.last for g in groups))
