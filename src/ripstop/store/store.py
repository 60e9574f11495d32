"""An open data folder."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from ripstop.catalog.catalog import Archive, Catalog
from ripstop.catalog.checkpoint import Checkpoint
from ripstop.catalog.snapshot import Sealed, Snapshot
from ripstop.common.units import format_size
from ripstop.errors import Conflict, RipstopError, Unavailable
from ripstop.journal.file import JournalFile
from ripstop.journal.index import IndexedFile
from ripstop.journal.writer import Journal, first_batches
from ripstop.memory.ledger import Account
from ripstop.otlp.batch import Batch
from ripstop.query.caller import Budgeted
from ripstop.query.ranges import FREE_BYTES_MIN, SIDECARS
from ripstop.seal import sort
from ripstop.seal.build import BUFFER_BYTES
from ripstop.seal.controller import Controller
from ripstop.seal.effects import Effects
from ripstop.seal.scheduler import Policy, Scheduler
from ripstop.seal.sealer import WORKERS_MAX, Sealer
from ripstop.segment.manifest import Manifest
from ripstop.segment.reader import Segment
from ripstop.store.focus import Focus
from ripstop.store.retention import count_expired
from ripstop.store.settings import SEALING_RESERVE_BYTES, Settings
from ripstop.store.tokens import Tokens
from ripstop.system.disk import Disk
from ripstop.system.folder import MEMBERSHIP, FolderLock

if TYPE_CHECKING:
    from ripstop.store.archiver import Archiver

T = TypeVar("T")
JOURNAL, DAMAGED = "journal", "damaged"
UPKEEP_EVERY_S = 0.5
log = logging.getLogger(__name__)


class Holding(NamedTuple):
    sealed: Sealed
    files: list[IndexedFile]
    snapshot: int

    @property
    def checkpoint(self) -> Checkpoint:
        return self.sealed.checkpoint


class Readiness(NamedTuple):
    refusal: str | None  # why senders are turned away
    warnings: list[str]  # what is wrong though they are not


class Store(Budgeted):
    """Any thread may call any method."""

    sealer_type = Sealer

    def __init__(self, folder: Path, settings: Settings | None = None, disk: Disk | None = None) -> None:
        self.folder, self.settings, self.disk = folder, settings or Settings(), disk or Disk()
        super().__init__(self.settings.memory)
        self.counters: Counter[str] = Counter()
        self.focus = Focus()
        self._writing, self._closing = threading.Lock(), threading.Event()
        self._snapshot: Snapshot | None = None
        self._counting, self._readers = threading.Lock(), Counter[int]()  # by the lowest Batch that they hold
        self._retaining, self._expired = threading.Lock(), list[Segment]()
        with ExitStack() as stack:
            self.lock = FolderLock(self.disk, folder)
            stack.callback(self.lock.close)
            self.tokens = Tokens(self.disk, folder)
            self.disk.add_folder(folder / JOURNAL)
            self.archiver: Archiver | None = None
            self._open_catalog(stack)
            checkpoint = self.catalog.checkpoint
            self.journal = Journal(
                self.disk, folder / JOURNAL, self.settings.journal_file_bytes, checkpoint.frontier, IndexedFile
            )
            self.marks = dict(checkpoint.marks)
            self.journal.recover(self._move_mark)
            account = Account(self.ledger.lease("sealing"), SEALING_RESERVE_BYTES)
            scheduler = Scheduler(Policy(BUFFER_BYTES, self.settings.sealing_disk_bytes, sort.FAN_IN), account)
            effects = Effects(self.disk, self.cache, self.catalog.folder, self._checkpoint, self._delete)
            self.sealer = self.sealer_type(scheduler, effects, Controller(WORKERS_MAX))
            stack.callback(self.sealer.stop)
            self.sealer.offer(self.journal.closed)
            upkeep = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
            upkeep.start()
            stack.callback(upkeep.join)
            self._opened = stack.pop_all()

    def _open_catalog(self, stack: ExitStack) -> None:
        opening = partial(Catalog, self.disk, self.cache, self.folder, first_batches(self.disk, self.folder / JOURNAL))
        had_archive = (self.folder / MEMBERSHIP).exists()
        if not (self.settings.archive or had_archive):
            self.catalog = opening()
            return
        from ripstop.store import archiver, membership  # they need an extra

        me, disk = membership.join(self.disk, self.folder, self.settings)
        self.catalog = opening(Archive(disk, lambda: membership.archived_checkpoint(me, disk) if had_archive else None))
        if self.settings.archive:
            local_bytes = self.settings.local_bytes
            self.archiver = archiver.Archiver(disk, me, self.catalog, self.ledger, local_bytes, self._oldest_in_use)
            stack.callback(self.archiver.stop)

    def _oldest_in_use(self) -> float:
        with self._counting:
            return min(self._readers, default=math.inf)

    def append(self, batches: list[Batch]) -> list[RipstopError | None]:
        """Commit the Batches with one sync. Each gets None if it is now durable, even from an earlier sending."""
        with self._writing:
            outcomes: list[RipstopError | None] = []
            moved: dict[str, str] = {}
            fresh = []
            for batch in batches:
                origin, refusal = batch.origin, None
                stands_at = moved.get(origin.stream, self.marks.get(origin.stream, ""))
                if not origin.stream:
                    fresh.append(batch)
                elif stands_at == origin.previous:
                    fresh.append(batch)
                    moved[origin.stream] = origin.mark
                elif stands_at != origin.mark:
                    refusal = Conflict(f"the stream {origin.stream!r} stands at {stands_at!r}, not {origin.previous!r}")
                outcomes.append(refusal)
            try:
                self._commit(fresh)
            except Unavailable as error:
                return [error] * len(batches)
            for batch in fresh:
                self._move_mark(batch)
            self.counters["batches"] += len(fresh)
            self.counters["records"] += sum(batch.records for batch in fresh)
            self.counters["bytes"] += sum(len(batch.payload) for batch in fresh)
            self.counters["repaired_texts"] += sum(batch.repaired_texts for batch in fresh)
            return outcomes

    def _move_mark(self, batch: Batch) -> None:
        if batch.origin.stream:
            self.marks[batch.origin.stream] = batch.origin.mark

    def _commit(self, batches: list[Batch]) -> None:
        if not batches:
            return
        try:
            began = time.monotonic()
            if refusal := self._refusal(sum(len(batch.payload) for batch in batches)):
                raise Unavailable(refusal)
            self.journal.commit(batches)
            self.sealer.slowest_ack_s = max(self.sealer.slowest_ack_s, time.monotonic() - began)
        except OSError as error:
            log.error("a commit failed, and none of it was acknowledged: %s", error)
            raise Unavailable(f"the journal could not be written: {error.strerror}") from None
        finally:
            if self.journal.active is None:
                self.sealer.offer(self.journal.closed)

    @contextmanager
    def reading(self) -> Iterator[Holding]:
        """Hold all that is stored now. None of its files is deleted meanwhile."""
        # The journal is read before the catalog, so a file that has just gone is sure to be found as its Segment.
        snapshot, files = self.journal.next_number - 1, self.journal.files
        with self._counting:
            sealed = self.catalog.sealed
            self._readers[sealed.checkpoint.floor] += 1
        try:
            tail = [file for file in files if file.first_batch >= sealed.checkpoint.frontier]
            yield Holding(sealed, tail, snapshot)
        finally:
            with self._counting:
                self._readers -= Counter([sealed.checkpoint.floor])

    def query(self, answer: Callable[[Snapshot], T], gone: Callable[[], bool] = lambda: False) -> T:
        with self.querying(gone), self.snapshot() as snapshot:
            return answer(snapshot)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Pin all that is stored now. It takes none of the queries' memory."""
        with self.reading() as held:
            kept = self._snapshot
            if not (kept and kept.lasting and kept.last_batch == held.snapshot and kept.sealed is held.sealed):
                kept = self._snapshot = Snapshot(held.sealed, held.files, held.snapshot, self.cache)
            yield kept

    def readiness(self) -> Readiness:
        """Say whether a Batch would be taken now, and what is wrong. It never waits."""
        return Readiness(self._refusal(0), [self.sealer.error] if self.sealer.error else [])

    def _refusal(self, size: int) -> str | None:
        """Return why Batches of this size cannot be taken now, if they cannot."""
        reserve = self.settings.sealing_disk_bytes
        if self._closing.is_set():
            return "the store is closing"
        if self.journal.size >= self.settings.backlog_bytes_max:
            return f"{format_size(self.journal.size)} of journal are waiting to be sealed"
        if self.disk.free_bytes(self.folder) < reserve + size:
            return f"the disk is nearly full; {format_size(reserve)} are kept free for sealing"
        return None

    def seal(self) -> None:
        """Return once every acknowledged Batch is in a Segment."""
        self.sealer.drain(self.close_active())

    def close_active(self) -> int:
        """Hand the active file to the sealer, and return the number after its last Batch."""
        with self._writing:
            self.journal.close_active()
            self.sealer.offer(self.journal.closed)
            return self.journal.next_number

    def _checkpoint(self, file: JournalFile, manifest: Manifest) -> None:
        if manifest.missing:  # someone may yet get rows out of the damaged frames
            self.disk.add_folder(self.folder / DAMAGED)
            self.disk.sync_folder(self.folder)
            self.disk.remove(kept := self.folder / DAMAGED / file.file.path.name)
            self.disk.link(file.file.path, kept)
            self.disk.sync_folder(kept.parent)
        self.catalog.change(lambda checkpoint: checkpoint.with_segment(manifest))

    def _delete(self, file: JournalFile) -> None:
        self.disk.remove(file.file.path)
        with self._writing:
            self.journal.forget(file)
        self._snapshot = None  # it would keep the deleted file open

    def apply_retention(self) -> None:
        with self._retaining:
            segments = self.catalog.sealed.segments
            if count := count_expired([segment.summary for segment in segments], self.settings, time.time_ns()):
                self.catalog.change(lambda checkpoint: checkpoint.without_oldest(count))
                self._expired += segments[:count]
            needed = self._oldest_in_use()
            while self._expired and self._expired[0].summary.next_batch <= needed:
                self._expired[0].forget_files()
                self.disk.remove(self._expired[0].folder)
                self.disk.remove(self.folder / SIDECARS / self._expired.pop(0).folder.name)

    def tend(self) -> None:
        """Free the disk of what may go, and hold the reserve."""
        if self.disk.free_bytes(self.folder) < FREE_BYTES_MIN:
            self.disk.remove(self.folder / SIDECARS)
        self.apply_retention()
        self.catalog.keep_room()

    def _keep_up(self) -> None:
        earlier = 0
        while not self._closing.wait(UPKEEP_EVERY_S):
            active = self.journal.active
            try:
                self.ledger.tidy()
                self.tend()
                if active and 0 < active.first_received < time.time_ns() - self.settings.journal_file_age_ns:
                    self.close_active()
                elif active and (self._snapshot or self.journal.next_number == earlier):
                    # Under steady intake that nobody queries, the file may be sealed before its index is needed.
                    active.index()
            except OSError as error:
                log.error("upkeep failed: %s", error)
            earlier = self.journal.next_number

    def close(self) -> None:
        with self._writing:
            self._closing.set()
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
