"""Copies Segments to the archive, frees the local disk of them, and carries retention over to it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ripstop.archive.disk import ArchiveDisk
from ripstop.archive.ownership import Ownership
from ripstop.archive.record import RECORD
from ripstop.archive.upload import upload_folder
from ripstop.catalog.catalog import SEGMENTS, Catalog
from ripstop.catalog.checkpoint import Checkpoint
from ripstop.catalog.snapshot import Sealed
from ripstop.errors import Damaged, RipstopError, Unreached, reason_of
from ripstop.limits import MiB
from ripstop.memory.ledger import Ledger
from ripstop.segment import batches
from ripstop.segment.manifest import MANIFEST
from ripstop.segment.reader import Segment

LOOK_EVERY_S = 0.2  # at the catalog
CHECK_EVERY_S = 3  # that the archive is there, and still ours
RETRY_S_MAX = 60  # a Segment that fails is tried less and less often, since each try may send all of it
AUDIT_EVERY_S = 24 * 3600
AUDIT_AGAIN_S = 30  # while Segments are missing
STOPPING_S = 2
WORKING_BYTES = 24 * MiB
log = logging.getLogger(__name__)


class Archiver:
    """Keeps the archive in step with the catalog, on a thread of its own for which nothing else ever waits."""

    def __init__(
        self,
        disk: ArchiveDisk,
        ownership: Ownership,
        catalog: Catalog,
        ledger: Ledger,
        local_bytes: int | None,
        oldest_in_use: Callable[[], float],
    ) -> None:
        self.error: str | None = None
        self._disk = disk
        self._bucket = disk.bucket
        self._ownership = ownership
        self._catalog = catalog
        self._ledger = ledger
        self._local_bytes = local_bytes
        self._oldest_in_use = oldest_in_use
        self._prefix = f"{ownership.membership.server}/{SEGMENTS}"
        self._synced: Checkpoint | None = None  # the last for which a pass ran to its end
        self._uploaded: set[str] = set()  # the names of Segments that the archive holds
        self._failures: dict[str, str] = {}  # in the last pass, by the name of a Segment or of the record
        self._cleared_below = 1
        self._retry_s: float = CHECK_EVERY_S
        self._check_at = 0.0
        self._retry_at = 0.0
        self._audit_at = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="archiver", daemon=True)
        self._thread.start()

    def status(self) -> dict[str, Any]:
        local = [segment for segment in self._catalog.sealed.segments if segment.folder.is_dir()]
        frontier = self._published.frontier
        waiting = [one for one in local if one.name not in self._uploaded or one.summary.first_batch >= frontier]
        return {
            "url": self._ownership.membership.url,
            "server": self._ownership.membership.server,
            "segments_waiting": len(waiting),
            "local_bytes": sum(segment.summary.size for segment in local),
            "error": self.error,
        }

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOPPING_S)

    @property
    def _published(self) -> Checkpoint:
        return self._ownership.published or Checkpoint()

    def _run(self) -> None:
        seen = None
        while not self._stopping.wait(LOOK_EVERY_S):
            sealed = self._catalog.sealed
            if sealed is seen and time.monotonic() < self._check_at:
                continue
            seen = sealed
            try:
                self._step(sealed)
            except Exception as error:  # were the thread to die, status would go on saying that all is well
                self._audit_at = 0.0  # what comes back may not be all that went away
                self._report(reason_of(error))
            self._check_at = time.monotonic() + CHECK_EVERY_S

    def _step(self, sealed: Sealed) -> None:
        published = self._ownership.published
        self._check()
        if self._ownership.published is not published:  # someone else has replaced the record
            self._audit_at = 0.0
        now = time.monotonic()
        is_retry_due = bool(self._failures) and now >= self._retry_at
        if sealed.checkpoint is not self._synced or now >= self._audit_at or is_retry_due:
            with self._ledger.lease("archive") as lease:
                lease.require(WORKING_BYTES)
                self._sync(sealed)
        elif self._failures:
            return
        self._clear_expired()
        self._report(self._describe_faults(sealed))

    def _sync(self, sealed: Sealed) -> None:
        """Upload what the archive lacks, publish the checkpoint, and then free the local disk."""
        self._failures = {}
        if time.monotonic() >= self._audit_at:
            self._audit(sealed)
        for segment in sealed.segments:
            if segment.name not in self._uploaded and segment.folder.is_dir():
                self._upload(segment)
        self._check()
        with self._isolating(RECORD):
            self._ownership.publish(sealed.checkpoint)
        if RECORD not in self._failures:
            self._free_disk(sealed)
        self._synced = sealed.checkpoint
        self._retry_at = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, RETRY_S_MAX) if self._failures else CHECK_EVERY_S

    def _audit(self, sealed: Sealed) -> None:
        """Find out which of the Segments that should be in the archive really have their files there."""
        frontier = self._published.frontier
        listed = [
            segment
            for segment in sealed.segments
            if segment.summary.first_batch < frontier or segment.name in self._uploaded or not segment.folder.is_dir()
        ]
        unseen = {key: segment.name for segment in listed for key in self._essential_keys(segment)}
        for key, size in self._bucket.sizes(self._prefix):
            if size:
                unseen.pop(key, None)
        self._check()  # an unmounted folder lists as an empty one
        self._uploaded = {segment.name for segment in listed} - set(unseen.values())
        self._audit_at = time.monotonic() + (AUDIT_AGAIN_S if self._missing(sealed) else AUDIT_EVERY_S)

    def _essential_keys(self, segment: Segment) -> list[str]:
        tables = [f"{table}.parquet" for table in (batches.NAME, *segment.summary.spans)]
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

    def _free_disk(self, sealed: Sealed) -> None:
        if self._local_bytes is None:
            return
        local = [segment for segment in sealed.segments if segment.folder.is_dir()]
        size = sum(segment.summary.size for segment in local)
        for segment in local:
            if size <= self._local_bytes:
                return
            # It is proved again, since the archive may have lost some of it, or be another one by now.
            if segment.name in self._uploaded and self._upload(segment):
                self._check()
                self._catalog.release(segment)
                size -= segment.summary.size

    def _clear_expired(self) -> None:
        """Remove what is below a published floor. A successor starts from that record or a later one, so needs none."""
        floor = int(min(self._published.floor, self._oldest_in_use()))
        if floor <= self._cleared_below:
            return
        failures_before = len(self._failures)
        for name in self._bucket.folders(self._prefix):
            if name.isdecimal() and int(name) < floor:
                self._check()
                self._uploaded.discard(f"{SEGMENTS}/{name}")
                with self._isolating(f"{SEGMENTS}/{name}"):
                    self._bucket.remove(f"{self._prefix}/{name}")
        if len(self._failures) == failures_before:
            self._cleared_below = floor

    @contextmanager
    def _isolating(self, name: str) -> Iterator[None]:
        """Note a failure that may concern only what has this name, so that it holds up nothing else."""
        try:
            yield
        except Unreached:
            raise
        except (Damaged, OSError) as error:
            self._failures[name] = reason_of(error)

    def _missing(self, sealed: Sealed) -> list[str]:
        """Name the Segments that are neither here nor in the archive, unless their loss was accepted."""
        accepted = {loss.first_batch for loss in sealed.checkpoint.losses if loss.accepted and not loss.of_batches}
        return [
            segment.name
            for segment in sealed.segments
            if segment.name not in self._uploaded
            and segment.summary.first_batch not in accepted
            and not segment.folder.is_dir()
        ]

    def _describe_faults(self, sealed: Sealed) -> str | None:
        faults = []
        if self._failures:
            name, reason = min(self._failures.items())
            faults.append(f"{_and_others(name, len(self._failures))} will be tried again: {reason}")
        if missing := self._missing(sealed):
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
        self._ownership.check(self._catalog.checkpoint)

    def _require_owner(self) -> None:
        self._require_open()
        self._ownership.require_owner()

    def _require_open(self) -> None:
        if self._stopping.is_set():
            raise RipstopError("the store is closing")


def _and_others(first: str, count: int) -> str:
    return first if count == 1 else f"{first} and {count - 1} more"
