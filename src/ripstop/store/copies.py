"""Streams a store's content out: as exact Batches for an export, or as files for a backup."""

from collections.abc import Iterator

import numpy as np

from ripstop.catalog.catalog import CHECKPOINT
from ripstop.catalog.checkpoint import Loss
from ripstop.errors import Damaged, reason_of
from ripstop.journal.file import Committed, JournalFile, missing_runs
from ripstop.limits import MiB
from ripstop.otlp.arrays import Numbers
from ripstop.otlp.batch import Batch
from ripstop.otlp.find import find_records
from ripstop.protocol.shipment import FilePart, Gap, Omission, Origin, Shipment
from ripstop.query.request import WindowedRequest, parse_window
from ripstop.seal.restore import restore_batches
from ripstop.segment.manifest import dump
from ripstop.store.store import Holding, Store
from ripstop.store.tokens import TOKENS
from ripstop.system.disk import PART_BYTES, File

RESTORING_BYTES = 32 * MiB


def export(store: Store, request: WindowedRequest) -> Iterator[Shipment | Omission]:
    """With a window, a Batch comes whole if any of its rows or gaps is inside."""
    (start, end), everything = parse_window(request.start, request.end), request.start is request.end is None
    with store.reading() as held, store.ledger.lease("export") as lease:
        lease.require(RESTORING_BYTES, patience_s=30)
        losses = list(held.checkpoint.losses)
        for batch, times in _batches(held, start, end, losses):
            gapped = any(gap.meets(start, end) for gap in batch.origin.gaps)
            if everything or gapped or ((times >= start) & (times < end)).any():
                lease.require(RESTORING_BYTES + 3 * len(batch.payload), patience_s=30)
                origin = Origin(batch.origin.node, gaps=batch.origin.gaps)
                yield Shipment(batch.signal.name, bytes(batch.exact()), origin, batch.received, batch.number)
    for loss in losses:
        if loss.accepted or not any(known.explains(loss.source) for known in held.checkpoint.losses):
            yield Omission(loss.source, loss.as_gap(), loss.accepted)


def _batches(held: Holding, start: int, end: int, losses: list[Loss]) -> Iterator[tuple[Batch, Numbers]]:
    gapped = [batch for batch, gap in held.checkpoint.gaps if gap.meets(start, end)]
    for segment in held.sealed.segments:
        summary, times = segment.summary, segment.summary.times
        outside = times and (times[0] >= end or times[1] < start)
        if outside and not any(summary.first_batch <= batch < summary.next_batch for batch in gapped):
            continue
        failures: dict[str, Exception] = {}
        try:
            yield from restore_batches(segment, failures.__setitem__)
        except (Damaged, OSError) as error:
            failures[segment.name] = error
        for source, failure in failures.items():
            losses.append(Loss(source, reason_of(failure), summary.first_batch, summary.next_batch, times))
    for file in held.files:
        yield from _journalled(file, held.snapshot, losses)


def _journalled(file: JournalFile, snapshot: int, losses: list[Loss]) -> Iterator[tuple[Batch, Numbers]]:
    committed, numbers = Committed(file.committed.size, min(file.committed.next_batch, snapshot + 1)), []
    for chunk in file.chunks(0, committed):
        for offset, batch in chunk.batches:
            times = [piece.entries["time"].copy() for piece in find_records(batch.signal, [(offset, batch)])]
            numbers.append(batch.number)
            yield batch, np.concatenate(times or [np.empty(0)])
    runs = missing_runs(file.first_batch, [*numbers, committed.next_batch])
    losses += (Loss.of_frames(file.name, run.start, run.stop) for run in runs)


def backup(store: Store, _: object) -> Iterator[FilePart | Omission]:
    """Segments never change, and a journal file only grows, so a list of them taken at one moment is consistent."""
    with store.reading() as held:
        sizes = [file.committed.size for file in held.files]
        for segment in held.sealed.segments:
            try:
                for name in segment.disk.names(segment.folder):
                    with segment.disk.open(segment.folder / name) as file:
                        yield from _parts(f"{segment.name}/{name}", file, file.size)
            except OSError as error:
                yield Omission(segment.name, Gap(reason_of(error)), False)
        for journal, size in zip(held.files, sizes, strict=True):
            yield from _parts(journal.name, journal.file, size)
        yield FilePart(TOKENS, dump(store.tokens.keyring))
        yield FilePart(CHECKPOINT, dump(held.checkpoint))


def _parts(name: str, file: File, size: int) -> Iterator[FilePart]:
    for offset in range(0, size or 1, PART_BYTES):
        yield FilePart(name, file.read(offset, min(PART_BYTES, size - offset)))
