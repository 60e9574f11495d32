"""Copies Segments to the archive, frees the local disk of them, and sweeps the archive."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ripstop.archive.disk import ArchiveDisk
from ripstop.archive.ownership import Membership, Ownership
from ripstop.archive.upload import upload_folder
from ripstop.catalog.catalog import Catalog
from ripstop.catalog.sweep import Sweeper
from ripstop.catalog.version import Version
from ripstop.errors import Damaged, RipstopError, Unreached, reason_of
from ripstop.limits import MiB
from ripstop.memory.ledger import Ledger
from ripstop.segment import batches
from ripstop.segment.manifest import DRAFT_SUFFIX, MANIFEST, SEGMENTS, folder_name, segment_name
from ripstop.segment.reader import Segment
from ripstop.store.feed import Revisions
from ripstop.store.upgrade import Upgrade
from ripstop.system.disk import Disk
from ripstop.system.folder import RECORD

LOOK_EVERY_S = 0.2  # at the catalog
CHECK_EVERY_S = 3  # that the archive is there, and still ours
RETRY_S_MAX = 60  # a Segment that fails is tried less and less often, since each try may send all of it
AUDIT_EVERY_S = 24 * 3600
AUDIT_AGAIN_S = 30  # while Segments are missing
STOPPING_S = 2
WORKING_BYTES = 24 * MiB
Segments = Sequence[Segment]
log = logging.getLogger(__name__)


class Archiver:
    """Keeps the archive in step with the catalog, on a thread of its own for which no sender or query waits."""

    def __init__(
        self,
        local_disk: Disk,
        disk: ArchiveDisk,
        ownership: Ownership,
        catalog: Catalog,
        ledger: Ledger,
        local_bytes: int | None,
        upgrade: Upgrade,
    ) -> None:
        self.error: str | None = None
        self.revisions = Revisions()  # of the catalog, for the fleet's readers
        self._local_disk = local_disk
        self._disk = disk
        self._bucket = disk.bucket
        self._ownership = ownership
        self._catalog = catalog
        self._ledger = ledger
        self._local_bytes = local_bytes
        self._upgrade = upgrade
        self._sweeper = Sweeper(catalog, self)
        self._prefix = f"{ownership.membership.server}/{SEGMENTS}"
        self._synced: Version | None = None  # the last for which a pass ran to its end
        self._uploaded: set[str] = set()  # the names of Segments that the archive holds
        self._failures: dict[str, str] = {}  # in the last pass, by the name of a Segment or of the record
        self._retry_s: float = CHECK_EVERY_S
        self._check_at = 0.0
        self._retry_at = 0.0
        self._audit_at = 0.0
        self._is_archive_in_doubt = True  # it may have changed since the last audit
        self._purges: list[threading.Event] = []  # that were asked for
        self._stepping = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="archiver", daemon=True)

    @property
    def membership(self) -> Membership:
        return self._ownership.membership

    def start(self) -> None:
        self._thread.start()

    def status(self) -> dict[str, Any]:
        local = [segment for segment in self._catalog.segments if segment.folder.is_dir()]
        published = self._published_ids()
        waiting = [segment for segment in local if segment.name not in self._uploaded or segment.id not in published]
        return {
            "url": self._ownership.membership.url,
            "server": self._ownership.membership.server,
            "segments_waiting": len(waiting),
            "local_bytes": sum(segment.summary.size for segment in local),
            "error": self.error,
        }

    def unarchived(self, segments: Segments) -> list[int]:
        """Return the ids of those that the archive is not known to hold."""
        return [segment.id for segment in segments if segment.name not in self._uploaded]

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(STOPPING_S)

    def _published_ids(self) -> set[int]:
        published = self._ownership.published
        return {entry.id for entry in published.segments} if published else set()

    def _run(self) -> None:
        seen = None
        while not self._stopping.wait(LOOK_EVERY_S):
            if self._catalog.version is not seen or time.monotonic() >= self._check_at:
                seen = self._catalog.version
                self.step()

    def step(self) -> None:
        """Do whatever is due. A failure is only reported, since status must never go on saying that all is well."""
        with self._stepping:
            self._step(purging=False)

    def catch_up(self, timeout_s: float, purging: bool = False) -> bool:
        """Publish the current version and sweep, on this thread. Return whether that worked.

        `timeout_s` limits the wait for a pass that is under way. With `purging`, nothing is kept for readers.
        """
        if not self._stepping.acquire(timeout=timeout_s):
            return False
        try:
            self._retry_at = 0
            return self._step(purging) and not self._failures
        finally:
            self._stepping.release()

    def purge_soon(self) -> threading.Event:
        """Have the next pass keep nothing for readers. The event is set once such a pass has worked."""
        done = threading.Event()
        self._purges.append(done)
        self._check_at = 0
        return done

    def _step(self, purging: bool) -> bool:
        purges = list(self._purges)
        try:
            self._bring_up_to_date(purging or bool(purges))
        except Exception as error:
            self._is_archive_in_doubt = True  # what comes back may not be all that went away
            self._report(reason_of(error))
            return False
        finally:
            self._check_at = time.monotonic() + CHECK_EVERY_S
        if not (self._failures or self._is_archive_in_doubt):
            for done in purges:
                self._purges.remove(done)
                done.set()
        return True

    def _bring_up_to_date(self, purging: bool) -> None:
        self._check()
        is_retry_due = bool(self._failures) and time.monotonic() >= self._retry_at
        if self._catalog.version is not self._synced or self._is_audit_due() or is_retry_due:
            with self._catalog.pin() as (version, segment_set), self._ledger.lease("archive") as lease:
                lease.require(WORKING_BYTES)
                self._sync(version, segment_set.segments)
        elif self._failures:
            return
        if purging:
            self._ownership.end_grace()
        if self._ownership.published:  # a successor starts from that record or a later one, so it needs no others
            self._sweeper.sweep(spared=self._published_ids() | self._ownership.kept_for_readers())
        if purging and SEGMENTS in self._bucket.folders(self.membership.server):
            self._bucket.sync(self._prefix)  # or in a folder, a power cut could bring back what was swept
        self._upgrade.check(lambda segment: not segment.folder.is_dir())
        self._report(self._describe_faults())

    def _sync(self, version: Version, segments: Segments) -> None:
        """Upload what the archive lacks, publish the version, and then free the local disk."""
        self._failures = {}
        if self._is_audit_due():
            self._audit(segments)
        for segment in segments:
            if segment.name not in self._uploaded and segment.folder.is_dir():
                self._upload(segment)
        self._check()
        with self._isolating(RECORD):
            self._require_replacements(segments)
            self._ownership.publish(version)
        if RECORD not in self._failures:
            self._free_disk(segments)
        self._synced = version
        self._retry_at = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, RETRY_S_MAX) if self._failures else CHECK_EVERY_S

    def _require_replacements(self, segments: Segments) -> None:
        """The record must not give up a Segment that is in the archive for one that is not."""
        published = self._ownership.published
        for segment in segments:
            if published and segment.name in self._failures:
                # By Batches, since the one in the record may have been replaced more than once.
                overlapped = (entry for entry in published.segments if entry.summary.overlaps(segment.summary))
                if any(entry.id != segment.id for entry in overlapped):
                    raise Damaged(f"it waits for {segment.name}")

    def _is_audit_due(self) -> bool:
        return self._is_archive_in_doubt or time.monotonic() >= self._audit_at

    def _audit(self, segments: Segments) -> None:
        """Find out which of the Segments that should be in the archive really have their files there."""
        self._is_archive_in_doubt = False
        published = self._published_ids()
        listed = [
            segment
            for segment in segments
            if segment.id in published or segment.name in self._uploaded or not segment.folder.is_dir()
        ]
        unseen = {key: segment.name for segment in listed for key in self._essential_keys(segment)}
        for key, size in self._bucket.sizes(self._prefix):
            if size:
                unseen.pop(key, None)
        self._check()  # an unmounted folder lists as an empty one
        self._uploaded = {segment.name for segment in listed} - set(unseen.values())
        self._audit_at = time.monotonic() + (AUDIT_AGAIN_S if self._missing(segments) else AUDIT_EVERY_S)

    def _essential_keys(self, segment: Segment) -> list[str]:
        tables = [f"{table}.parquet" for table in (batches.NAME, *segment.summary.key_ranges)]
        return [self._disk.key_of(segment.folder / name) for name in (MANIFEST, *tables)]

    def _upload(self, segment: Segment) -> bool:
        """Return whether all of it now reads back from the archive."""
        self._check()
        with self._isolating(segment.name):
            upload_folder(self._bucket, segment.folder, self._disk.key_of(segment.folder), self._require_owner)
            self._uploaded.add(segment.name)
            return True
        self._uploaded.discard(segment.name)
        return False

    def _free_disk(self, segments: Segments) -> None:
        if self._local_bytes is None:
            return
        local = [segment for segment in segments if segment.folder.is_dir()]
        size = sum(segment.summary.size for segment in local)
        for segment in local:
            if size <= self._local_bytes:
                return
            # It is proved again, since the archive may have lost some of it, or be another one by now.
            if segment.name in self._uploaded and self._upload(segment):
                self._check()
                self._delete_local_copy(segment)
                size -= segment.summary.size

    def _delete_local_copy(self, segment: Segment) -> None:
        """A crash leaves all of it, or a draft."""
        draft = segment.folder.with_suffix(DRAFT_SUFFIX)
        self._local_disk.rename(segment.folder, draft)
        self._local_disk.sync_folder(draft.parent)
        self._local_disk.remove(draft)
        segment.forget_files()

    def segment_ids(self) -> set[int]:
        return {int(name) for name in self._bucket.folders(self._prefix) if name.isdecimal()}

    def delete_segment(self, id: int) -> bool:
        self._check()
        if self._is_archive_in_doubt:  # the record may no longer be the one that the sweep began with
            return False
        self._uploaded.discard(segment_name(id))
        with self._isolating(segment_name(id)):
            prefix = f"{self._prefix}/{folder_name(id)}"
            for key, _ in self._bucket.sizes(prefix):
                self._disk.forget(self._disk.folder / segment_name(id) / key.rpartition("/")[2])
            self._bucket.remove(prefix)
            return True
        return False

    @contextmanager
    def _isolating(self, name: str) -> Iterator[None]:
        """Note a failure that may concern only what has this name, so that it holds up nothing else."""
        try:
            yield
        except Unreached:
            raise
        except (Damaged, OSError) as error:
            self._failures[name] = reason_of(error)

    def _missing(self, segments: Segments) -> list[str]:
        """Name the Segments that are neither here nor in the archive, unless their loss was accepted."""
        losses = self._catalog.version.losses
        accepted = {loss.first_batch for loss in losses if loss.accepted and not loss.of_batches}
        return [
            segment.name
            for segment in segments
            if segment.name not in self._uploaded
            and segment.summary.first_batch not in accepted
            and not segment.folder.is_dir()
        ]

    def _describe_faults(self) -> str | None:
        faults = []
        if self._failures:
            name, reason = min(self._failures.items())
            faults.append(f"{_and_others(name, len(self._failures))} will be tried again: {reason}")
        if missing := self._missing(self._catalog.segments):
            faults.append(
                f"{self._bucket.url} lacks files of {_and_others(missing[0], len(missing))}, with no copy here; "
                "if it was ever unmounted, look beneath its mount point, or else run `ripstop verify --accept-loss`"
            )
        return "; and ".join(faults) or None

    def _report(self, error: str | None) -> None:
        if error and not self.error and not self._stopping.is_set():
            log.error("archiving: %s", error)
        self.error = error

    def _check(self) -> None:
        self._require_open()
        published = self._ownership.published
        self._ownership.check(self._catalog.version)
        if self._ownership.published is not published:  # someone else has replaced the record
            self._is_archive_in_doubt = True

    def _require_owner(self) -> None:
        self._require_open()
        self._ownership.require_owner()

    def _require_open(self) -> None:
        if self._stopping.is_set():
            raise RipstopError("the store is closing")


def _and_others(first: str, count: int) -> str:
    return first if count == 1 else f"{first} and {count - 1} more"
