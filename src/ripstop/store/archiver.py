"""Copies Segments to the archive, frees the local disk of them, and carries retention over to it."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ripstop.archive.disk import ArchiveDisk
from ripstop.archive.record import Membership, Record, read_record, write_record
from ripstop.catalog.catalog import Catalog
from ripstop.catalog.checkpoint import Checkpoint
from ripstop.catalog.snapshot import Sealed
from ripstop.errors import Conflict, Damaged, RipstopError, reason_of
from ripstop.limits import MiB
from ripstop.memory.ledger import Ledger
from ripstop.segment.manifest import MANIFEST
from ripstop.segment.reader import Segment

LOOK_EVERY_S, RETRY_S, STOPPING_S = 0.2, 3, 2
PART_BYTES, WORKING_BYTES = 4 * MiB, 24 * MiB
log = logging.getLogger(__name__)


class Archiver:
    """It has a thread of its own, for which nothing else ever waits."""

    def __init__(
        self,
        disk: ArchiveDisk,
        membership: Membership,
        catalog: Catalog,
        ledger: Ledger,
        local_bytes: int | None,
        oldest_in_use: Callable[[], float],
    ) -> None:
        self._disk, self._bucket, self._me, self._catalog = disk, disk.bucket, membership, catalog
        self._ledger, self._local_bytes, self._oldest_in_use = ledger, local_bytes, oldest_in_use
        self._published, self._cleared_below = Checkpoint(), 1
        self.error: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="archiver", daemon=True)
        self._thread.start()

    def status(self) -> dict[str, Any]:
        segments = self._catalog.sealed.segments
        return {
            "url": self._me.url,
            "server": self._me.server,
            "segments_waiting": sum(one.summary.first_batch >= self._published.frontier for one in segments),
            "local_bytes": sum(one.summary.size for one in segments if one.folder.is_dir()),
            "error": self.error,
        }

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOPPING_S)

    def _run(self) -> None:
        while not self._stopping.wait(RETRY_S if self.error else LOOK_EVERY_S):
            try:
                if (sealed := self._catalog.sealed).checkpoint is not self._published or self.error:
                    with self._ledger.lease("archive") as lease:
                        lease.require(WORKING_BYTES)
                        self._publish(sealed)
                        self._free_disk(sealed)
                self._clear_expired()
                self.error = None
            except (RipstopError, OSError) as error:
                if not self.error:
                    log.error("archiving waits, and Segments stay on the local disk: %s", reason_of(error))
                self.error = reason_of(error)

    def _publish(self, sealed: Sealed) -> None:
        self._bucket.prepare()
        if not (record := self._own_record(sealed)):
            self._write(Checkpoint())
        for segment in sealed.segments:
            if not record or segment.summary.first_batch >= record.checkpoint.frontier:
                self._upload(segment)
        self._own_record(sealed)  # uploads take a while
        self._write(sealed.checkpoint)
        self._published = sealed.checkpoint

    def _write(self, checkpoint: Checkpoint) -> None:
        self._go_on()
        record = Record(self._me.joined, self._me.owner, time.time_ns(), replace(checkpoint, secret=b""))
        write_record(self._bucket, self._me.server, record)

    def _own_record(self, sealed: Sealed) -> Record | None:
        """Raise unless this folder is the one that may write there."""
        try:
            record = read_record(self._bucket, self._me.server)
        except Damaged:
            return None
        ours = {summary.first_batch: summary for summary in sealed.checkpoint.segments}
        if (
            not record
            and not all(one.folder.is_dir() for one in sealed.segments)
            and not self._bucket.folders(self._me.server)
        ):
            raise Conflict(f"{self._me.url} has lost all of this server's Segments; is it the right one, and mounted?")
        if record and (
            record.owner != self._me.owner
            or record.checkpoint.frontier > sealed.checkpoint.frontier
            or any(ours.get(summary.first_batch, summary) != summary for summary in record.checkpoint.segments)
        ):
            raise Conflict(
                f"another server now archives as {self._me.server}: a restored one, or a copy of this folder"
            )
        return record

    def _upload(self, segment: Segment) -> None:
        """The manifest goes last, so a Segment that has it there was checked, by this run or an earlier one."""
        if not segment.folder.is_dir():
            return
        paths = sorted(segment.folder.iterdir(), key=lambda path: path.name == MANIFEST)
        sizes = self._bucket.sizes(self._disk.key_of(segment.folder))
        if all(sizes.get(self._disk.key_of(path)) == path.stat().st_size for path in paths) and all(
            map(self._is_there, paths[-1:])
        ):
            return
        if sizes:  # an earlier manifest must not vouch for what is sent now
            self._bucket.write(self._disk.key_of(segment.folder / MANIFEST), b"")
        for path in paths:
            self._go_on()
            self._bucket.write(key := self._disk.key_of(path), path)
            if not self._is_there(path):
                raise Damaged(f"{key} does not read back from the archive as it was sent")

    def _is_there(self, path: Path) -> bool:
        with self._disk.open(path) as file:
            parts = ((offset, file.read(offset, PART_BYTES)) for offset in range(0, file.size, PART_BYTES))
            return all(
                self._bucket.read_ranges(self._disk.key_of(path), [(at, len(part))]) == [part] for at, part in parts
            )

    def _free_disk(self, sealed: Sealed) -> None:
        local = [segment for segment in sealed.segments if segment.folder.is_dir()]
        size = sum(segment.summary.size for segment in local)
        for segment in local:
            if self._local_bytes is None or size <= self._local_bytes:
                return
            self._upload(segment)  # in case the archive has lost any of it since
            self._go_on()
            self._catalog.release(segment)
            size -= segment.summary.size

    def _clear_expired(self) -> None:
        floor = min(self._published.floor, self._oldest_in_use())
        if floor > self._cleared_below:
            for name in self._bucket.folders(folder := f"{self._me.server}/segments"):
                if name.isdecimal() and int(name) < floor:
                    self._bucket.remove(f"{folder}/{name}")
            self._cleared_below = int(floor)

    def _go_on(self) -> None:
        if self._stopping.is_set():
            raise RipstopError("the store is closing")
