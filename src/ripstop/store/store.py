"""An open data folder."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ripstop.catalog.catalog import Archive, Catalog
from ripstop.catalog.clock import SystemTime
from ripstop.catalog.snapshot import Snapshot
from ripstop.catalog.sweep import LocalSegments, Sweeper
from ripstop.common.units import format_size
from ripstop.errors import BadInput, Damaged, RipstopError, Unavailable
from ripstop.journal.file import JOURNAL, JournalFile
from ripstop.journal.index import IndexedFile
from ripstop.journal.writer import Journal, first_batches
from ripstop.memory.ledger import Account
from ripstop.otlp.batch import Batch
from ripstop.query.filter.ranges import FREE_BYTES_MIN
from ripstop.seal import sort
from ripstop.seal.controller import Controller
from ripstop.seal.effects import Effects
from ripstop.seal.phase import BUFFER_BYTES
from ripstop.seal.scheduler import Policy, Scheduler
from ripstop.seal.sealer import WORKERS_MAX, Sealer
from ripstop.seal.sources import JournalSource
from ripstop.segment.manifest import SEGMENTS, SIDECARS
from ripstop.store.compactor import Compactor
from ripstop.store.damage import KnownDamage
from ripstop.store.disk_usage import DiskUsage
from ripstop.store.merger import Merger
from ripstop.store.purge import Purger, PurgingSource, plan_purges
from ripstop.store.retention import apply_retention
from ripstop.store.served import Backlog, Readiness, ServedStore
from ripstop.store.settings import SEALING_RESERVE_BYTES, Settings
from ripstop.store.status import status_of
from ripstop.store.streams import Streams
from ripstop.store.thinning import Thinner
from ripstop.store.tokens import Tokens
from ripstop.store.upgrade import Upgrade
from ripstop.store.upkeep import Upkeep
from ripstop.system.disk import Disk, descriptor_limit
from ripstop.system.folder import MEMBERSHIP, READER, FolderLock, end_being_a_backup

if TYPE_CHECKING:
    from ripstop.store.archiver import Archiver

T = TypeVar("T")
JOURNAL_DESCRIPTOR_SHARE = 1 / 8
OPENED_AT_START = 8  # Segments
THINNING_S = 1  # at one turn of upkeep, whose other duties must not wait long
ARCHIVE_PATIENCE_S = 30  # for a pass that is under way
log = logging.getLogger(__name__)


class Store(ServedStore):
    """Any thread may call any method."""

    # A simulation puts its own in place of these.
    sealer_type = Sealer
    upkeep_type = Upkeep
    system_time = SystemTime()

    def __init__(self, folder: Path, settings: Settings | None = None, disk: Disk | None = None) -> None:
        if (folder / READER).exists():
            raise BadInput(f"{folder} is the --state of a server that reads an archive, and that is not running")
        super().__init__(folder, settings or Settings(), disk or Disk())
        self.archiver: Archiver | None = None  # if it runs
        self._archiver: Archiver | None = None  # a command has one too, for deletions
        self._writing = threading.Lock()
        self._closing = False
        self._commit_failed = False
        self._may_be_backup = True
        self._snapshot: Snapshot | None = None
        self._offered_below = 0  # the sealer has been offered every journal file that starts below this Batch
        self._next_batch_at_upkeep = 0
        with ExitStack() as stack:
            self.lock = FolderLock(self.disk, folder)
            stack.callback(self.lock.close)
            self.tokens = Tokens(self.disk, folder)
            self.damage = KnownDamage(self.disk, folder)
            self.disk.add_folder(folder / JOURNAL)
            self._open_catalog()
            self._open_journal()
            self._start_sealer()
            stack.callback(self.sealer.stop)
            self._sweeper = Sweeper(self.catalog, LocalSegments(self.disk, folder))
            self._usage = DiskUsage(folder)
            self._thinner = Thinner(self.catalog, self.query)
            self.purger = Purger(self.disk, folder, self.catalog, self._sweeper, self._purge_archive)
            self._upgrade = Upgrade(self.catalog)
            with suppress(OSError):  # on a full disk the store must still start
                self._upgrade.check(lambda segment: segment.folder.is_dir())
            self._start_compactor()
            stack.callback(self.compactor.stop)
            self._start_upkeep(stack)
            self._opened = stack.pop_all()

    def _open_catalog(self) -> None:
        archive = None
        had_archive = (self.folder / MEMBERSHIP).exists()
        if self.settings.archive or had_archive:
            from ripstop.store import membership  # it needs an extra

            ownership, disk = membership.join(self.disk, self.folder, self.settings)
            self._archive = ownership, disk
            archive = Archive(disk, ownership.archived_version if had_archive else lambda: None)
        firsts = first_batches(self.disk, self.folder / JOURNAL)
        self.catalog = Catalog(self.disk, self.cache, self.folder, firsts, archive, self.system_time)

    def _open_journal(self) -> None:
        version = self.catalog.version
        self.streams = Streams(self.catalog)
        self.journal = Journal(
            self.disk,
            self.folder / JOURNAL,
            self.settings.journal_file_bytes,
            version.frontier,
            IndexedFile,
            self.catalog.clock.latest,
        )
        self.journal.recover(self.streams.replay, version.unsealed)

    def _start_sealer(self) -> None:
        account = Account(self.ledger.lease("sealing"), SEALING_RESERVE_BYTES)
        scheduler = Scheduler(Policy(BUFFER_BYTES, self.settings.sealing_disk_bytes, sort.FAN_IN), account)
        effects = Effects(self.disk, self.cache, self.catalog, self.folder / SEGMENTS)
        self.sealer = self.sealer_type(scheduler, effects, Controller(WORKERS_MAX))
        with self._writing:
            self._offer_closed_files()

    def _start_compactor(self) -> None:
        self._merger = Merger(self.catalog, self.settings, self._is_archive_stalled)
        planners = [plan_purges, self._merger.plan, self._upgrade.plan]
        self.compactor = Compactor(
            self.catalog, self.sealer, planners, self._spare_disk, self._wake_upkeep, PurgingSource
        )

    def _is_archive_stalled(self) -> bool:
        return self._archiver is not None and (self.archiver is None or self.archiver.error is not None)

    def _spare_disk(self) -> int:
        """Return what rewrites may take. They give up before senders would be refused."""
        return self.disk.free_bytes(self.folder) - self.settings.sealing_disk_bytes - self.settings.journal_file_bytes

    def _wake_upkeep(self) -> None:
        self.upkeep.wake()

    def _start_upkeep(self, stack: ExitStack) -> None:
        duties = [self.ledger.tidy, self._drop_sidecars, self.apply_retention, self.catalog.keep_up, self._tend_journal]
        if self.settings.archive or (self.folder / MEMBERSHIP).exists():
            from ripstop.store.archiver import Archiver

            ownership, disk = self._archive
            local_bytes = self.settings.local_bytes
            self._archiver = Archiver(self.disk, disk, ownership, self.catalog, self.ledger, local_bytes, self._upgrade)
        self.upkeep = self.upkeep_type(
            [*duties, self._thin, self._merger.record_retention, self.compactor.tend, self.purger.end_deletions]
        )
        stack.callback(self.upkeep.stop)
        if self._archiver and self.settings.archive:
            self.archiver = self._archiver
            self._start_archiver(self.archiver)
            stack.callback(self.archiver.stop)

    def _start_archiver(self, archiver: "Archiver") -> None:
        archiver.start()

    @property
    def secret(self) -> bytes:
        return self.catalog.version.secret

    @property
    def last_batch(self) -> int:
        return self.journal.next_number - 1

    @property
    def marks(self) -> dict[str, str]:
        """Where each stream stands that is remembered."""
        with self._writing:
            return self.streams.marks()

    def find_marks(self, prefix: str) -> dict[str, str]:
        """Return where each stream whose name starts so stands, even if that has to be read from the Segments."""
        while True:
            horizon = self.catalog.version.marks_horizon
            found = self.streams.search(prefix)
            with self._writing:
                self.streams.recall(found)
                marks = self.streams.marks(prefix)
            if self.catalog.version.marks_horizon == horizon:  # else one may have been forgotten since the search
                return marks

    def append(self, batches: list[Batch]) -> list[RipstopError | None]:
        """Commit the Batches with one sync. Each gets None if it is now durable, even from an earlier sending."""
        with self._writing:
            fresh, outcomes = self.streams.sort_out(batches)
            if not fresh:
                return outcomes
            size = sum([len(batch.payload) for batch in fresh])
            try:
                self._commit(fresh, size)
            except Unavailable as error:
                return [error] * len(batches)
            self.streams.advance(fresh)
            self.meter.add(fresh)
            self.counters["batches"] += len(fresh)
            self.counters["records"] += sum([batch.records for batch in fresh])
            self.counters["bytes"] += size
            self.counters["dropped_by_rules"] += sum([batch.origin.dropped for batch in fresh])
            self.counters["repaired_texts"] += sum([batch.repaired_texts for batch in fresh])
            return outcomes

    def _commit(self, batches: list[Batch], size: int) -> None:
        began = time.monotonic()
        try:
            if refusal := self._refusal(size):
                raise Unavailable(refusal)
            if self._may_be_backup:
                end_being_a_backup(self.disk, self.folder)
                self._may_be_backup = False
            self.journal.commit(batches)
        except OSError as error:
            self._commit_failed = True
            log.error("a commit failed, and none of it was acknowledged: %s", error)
            raise Unavailable(f"the journal could not be written: {error.strerror}") from None
        finally:
            if self.journal.active is None:
                self._offer_closed_files()
        self._commit_failed = False
        load = self.sealer.load
        load.slowest_ack_s = max(load.slowest_ack_s, time.monotonic() - began)

    def _refusal(self, size: int) -> str | None:
        """Return why Batches of this size cannot be taken now, if they cannot."""
        reserve = self.settings.sealing_disk_bytes
        journal = self.journal
        if self._closing:
            return "the store is closing"
        if journal.size >= self.settings.backlog_bytes_max:
            return f"{format_size(journal.size)} of journal are waiting to be sealed"
        if journal.active is None and len(journal.files) >= JOURNAL_DESCRIPTOR_SHARE * descriptor_limit():
            return f"{len(journal.files)} journal files are waiting to be sealed, and each holds a descriptor"
        if self.disk.free_bytes(self.folder) < reserve + size:
            return f"the disk is nearly full; {format_size(reserve)} are kept free for sealing"
        return None

    def readiness(self) -> Readiness:
        """Say whether a Batch would be taken now, and what is wrong. It never waits.

        A failed commit is only a warning, since nothing but another commit can show that the fault has passed.
        """
        troubles = {
            "the last write to the journal failed": self._commit_failed,
            "some data cannot be sealed; it can still be queried": self.sealer.stuck,
            "some Segments cannot be merged or purged": self.compactor.error,
            "archiving fails": self.archiver and self.archiver.error,
            "retention or other upkeep fails": self.upkeep.errors,
        }
        return Readiness(self._refusal(0), [warning for warning, is_so in troubles.items() if is_so])

    def backlog(self) -> Backlog:
        return Backlog(self.journal.size, self.sealer.backlog_bytes)

    def status(self) -> dict[str, Any]:
        return status_of(self)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Pin all that is stored now, so that none of its files is deleted. It takes none of the queries' memory."""
        # The journal is read before the catalog, so a file that has just gone is sure to be found as its Segment.
        last_batch = self.last_batch
        files = self.journal.files
        with self.catalog.pin() as pinned:
            snapshot = self._snapshot
            if not (snapshot and snapshot.stands_for(pinned.version, last_batch)):
                snapshot = self._snapshot = Snapshot(pinned, files, last_batch, self.cache)
                if self.settings.is_server:
                    snapshot.on_damage = self.damage.note_met
            yield snapshot

    def query(self, answer: Callable[[Snapshot], T], gone: Callable[[], bool] = lambda: False) -> T:
        with self.sealer.load.querying, self.querying(gone), self.snapshot() as snapshot:
            return answer(snapshot)

    def open_newest(self) -> None:
        with self.catalog.pin() as (_, segment_set):
            for segment in segment_set.segments[-OPENED_AT_START:]:
                names = segment.summary.key_ranges if segment.folder.is_dir() else ()
                with suppress(Damaged, OSError):  # a query will report it
                    for name in names:
                        segment.reader(name)

    def seal(self) -> None:
        """Return once every acknowledged Batch is in a Segment."""
        self.close_active()
        self.sealer.drain()
        self.compactor.finish([self._upgrade.plan])

    def compact(self, gone: Callable[[], bool] = lambda: False) -> None:
        """Seal, and then do every rewrite that is due or would be with age."""
        deletions = self.purger.unpurged()  # one that comes later may have rows in the next journal file
        self.seal()
        self.apply_retention()
        self._merger.record_retention()
        self._thinner.thin(self.settings.retention_policy, gone)
        try:
            self.compactor.finish(self.compactor.planners, gone)
        finally:
            self._sweeper.sweep()
            self.purger.end_deletions()  # even if some other Segment could not be rewritten
        if deletions:
            self._end_deletions(deletions, gone)

    def _end_deletions(self, deletions: set[int], gone: Callable[[], bool]) -> None:
        self.purger.await_readers(deletions, gone)
        self.update_archive()
        self.purger.end_deletions()
        if deletions & self.purger.unpurged():
            raise Unavailable("deleted rows are still in the archive, which is behind; see `ripstop status`")

    def update_archive(self) -> bool:
        """Bring the archive up to date now, even for a command. Return False if there is one, and that failed."""
        return self._archiver is None or self._archiver.catch_up(ARCHIVE_PATIENCE_S)

    def _purge_archive(self) -> threading.Event | None:
        return self._archiver.purge_soon() if self._archiver else None

    def close_active(self) -> None:
        """Hand the active journal file to the sealer."""
        with self._writing:
            self.journal.close_active()
            self._offer_closed_files()

    def _offer_closed_files(self) -> None:
        """The caller holds `_writing`."""
        closed = [file for file in self.journal.closed if file.first_batch >= self._offered_below]
        if closed:
            self._offered_below = closed[-1].committed.next_batch
            self.sealer.offer(JournalSource(self.disk, self.folder, self.catalog, it, self._forget) for it in closed)

    def _forget(self, file: JournalFile) -> None:
        with self._writing:
            self.journal.forget(file)
            self.streams.forget_sealed()
        self._snapshot = None  # it would keep the deleted file open

    def apply_retention(self) -> None:
        """Remove what has expired, and delete every Segment that is neither listed nor being read."""
        try:
            apply_retention(self.catalog, self.settings, self._usage)
        finally:  # on a full disk, deleting may be what lets the next edit through
            self._sweeper.sweep()

    def _thin(self) -> None:
        self._thinner.thin(self.settings.retention_policy, lambda: self._closing, THINNING_S)

    def _drop_sidecars(self) -> None:
        if self.disk.free_bytes(self.folder) < FREE_BYTES_MIN:
            self.disk.remove(self.folder / SIDECARS)

    def _tend_journal(self) -> None:
        """Close the active file when it is old, or else index it if a query is likely to need that."""
        active = self.journal.active
        is_quiet = self.journal.next_number == self._next_batch_at_upkeep
        self._next_batch_at_upkeep = self.journal.next_number
        if not (active and active.first_committed_at):
            return
        age = self.catalog.clock.latest() - active.first_committed_at  # below zero if the clock was wrong then
        if abs(age) > self.settings.journal_file_age_ns or self.purger.wants_sealed(active.first_batch):
            self.close_active()
        elif self._snapshot or is_quiet:  # under steady intake that nobody queries, it may be sealed first
            active.index()

    def close(self) -> None:
        with self._writing:
            self._closing = True
        self._opened.close()
