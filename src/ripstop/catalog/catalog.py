"""The current version, the older ones that readers have pinned, and the ids of Segments."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from ripstop.catalog.clock import ClockState, RetentionClock, SystemTime
from ripstop.catalog.deletion_copy import DeletionCopy
from ripstop.catalog.edit_log import EDITS, EditLog, StoredCatalog
from ripstop.catalog.recovery import Recovery
from ripstop.catalog.version import Edit, SegmentEntry, Version
from ripstop.memory.cache import Cache
from ripstop.segment.manifest import SEGMENTS, segment_name
from ripstop.segment.reader import Segment
from ripstop.system.disk import Disk

T = TypeVar("T")
log = logging.getLogger(__name__)


class Archive(NamedTuple):
    """What the catalog needs of an archive."""

    disk: Disk  # on which Segments that have left the local one can be read
    version: Callable[[], Version | None]  # to stand in for a lost one


class SegmentSet:
    """A version's Segments, ready to read. Versions that list the same ones share it."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self._derived: dict[object, Any] = {}

    def derive(self, make: Callable[[Sequence[Segment]], T]) -> T:
        """Return what `make` gives for these Segments, which is worked out once."""
        if make not in self._derived:
            self._derived[make] = make(self.segments)
        derived: T = self._derived[make]
        return derived


class PinnedVersion(NamedTuple):
    version: Version
    segment_set: SegmentSet


class Catalog:
    """Queries see a Segment from the edit that adds it until the one that removes it. Any thread may use this."""

    def __init__(
        self,
        disk: Disk,
        cache: Cache,
        folder: Path,
        journal_firsts: list[int],
        archive: Archive | None,
        system_time: SystemTime,
    ) -> None:
        self._segments_disk = archive.disk if archive else disk
        self._disk = disk
        self._cache = cache
        self._folder = folder
        self._log = EditLog(disk, folder)
        self._deletion_copy = DeletionCopy(disk, folder)
        self._editing = threading.Lock()  # held through a sync
        self._lock = threading.Lock()  # for all below, and never held through one
        self._pins: Counter[SegmentSet] = Counter()
        self._building: set[int] = set()
        self.releases = 0  # rises whenever a Segment may have become garbage
        disk.add_folder(folder / SEGMENTS)
        stored = self._log.load()
        self._repairs = stored.damage
        if stored.version is None:
            disk.sync_above(folder)
        disk.sync_folder(folder)  # a process that died may have left names here that a power cut would still undo
        found = _best_known(stored, archive)
        self.clock = RetentionClock(found.clock if found else ClockState(), system_time)
        recovery = Recovery(disk, folder, journal_firsts, self.clock.latest())
        version = recovery.run(found, stored.may_be_behind)
        recovery.keep_unreadable_aside()
        if stored.may_be_behind:
            version = self._deletion_copy.restore(version)
        if stored.needs_checkpoint or version is not found:
            version = replace(version, clock=self.clock.state())
            self._log.write_checkpoint(version)
        self._log.keep_room()
        self._next_id = version.next_segment_id
        self._current = PinnedVersion(version, self._open(version.segments, ()))

    @property
    def version(self) -> Version:
        return self._current.version

    @property
    def segments(self) -> Sequence[Segment]:
        """Those of the current version. To read one safely, pin the version."""
        return self._current.segment_set.segments

    @contextmanager
    def pin(self) -> Iterator[PinnedVersion]:
        """Keep the current version's Segments from being deleted."""
        with self._lock:
            pinned = self._current
            self._pins[pinned.segment_set] += 1
        try:
            yield pinned
        finally:
            self._unpin(pinned.segment_set)

    def _unpin(self, segment_set: SegmentSet) -> None:
        with self._lock:
            self._pins[segment_set] -= 1
            if self._pins[segment_set]:
                return
            del self._pins[segment_set]
            if segment_set is not self._current.segment_set:
                self.releases += 1

    def unlisted_but_pinned(self) -> set[int]:
        """Return the Segments that stay only because a reader has them."""
        with self._lock:
            pinned = {segment.id for segment_set in self._pins for segment in segment_set.segments}
            return pinned.difference(segment.id for segment in self.segments)

    def new_segment_id(self) -> int:
        """Return an id for one attempt at a build. Its folder is safe until it is listed or abandoned."""
        with self._lock:
            id = self._next_id
            self._next_id += 1
            self._building.add(id)
            return id

    def abandon(self, id: int) -> None:
        with self._lock:
            self._building.discard(id)
            self.releases += 1

    def garbage_among(self, ids: set[int]) -> set[int]:
        """Return those that nothing lists, reads or builds, and that never will be listed.

        An id counts only once the catalog on disk knows that it was used. Recovery can then tell a Segment that is
        half deleted from one whose edit was lost.
        """
        with self._lock:
            sets = {self._current.segment_set, *self._pins}
            unused = {id for id in ids - self._building if id < self.version.next_segment_id}
        return unused.difference(segment.id for segment_set in sets for segment in segment_set.segments)

    def commit(self, edit: Edit) -> None:
        """Return once the edit is durable and in force. One that replaces a Segment that has gone changes nothing."""
        with self._editing:
            before = self._current
            added = {entry.id for entry in edit.added}
            if edit.replaced and not {entry.id for entry in before.version.segments}.issuperset(edit.replaced):
                edit = Edit()
            edit = replace(edit, next_segment_id=self._next_id, clock=self.clock.state())
            self._log.append(edit)
            version = before.version.apply(edit)
            segment_set = before.segment_set
            if edit.added or edit.expired:
                segment_set = self._open(version.segments, segment_set.segments)
            used_ids = version.next_segment_id - before.version.next_segment_id
            with self._lock:
                self._current = PinnedVersion(version, segment_set)
                self._building -= added
                if edit.expired or edit.replaced or len(edit.added) < max(len(added), used_ids):
                    self.releases += 1
            self._log.shorten(version)
            with suppress(OSError):  # the edit is in force even so, and `keep_up` tries again
                self._deletion_copy.update(version)

    def write_checkpoint(self) -> None:
        """Leave nothing of any earlier version in the catalog's files."""
        with self._editing:
            self._deletion_copy.update(self.version)
            self._log.write_checkpoint(self.version)
            self._disk.sync_folder(self._folder / EDITS)

    def keep_up(self) -> None:
        """Hold room on the disk for edits, copy the deletions, and record a step of the machine's clock."""
        with self._editing:
            self._log.keep_room()
            with suppress(OSError):  # a full disk is reported elsewhere
                self._deletion_copy.update(self.version)
        if self.clock.state().differs_from(self.version.clock):
            self.commit(Edit())

    def take_repairs(self) -> dict[str, str]:
        """Return, once, each of the catalog's files that was damaged at the start, and how."""
        repairs, self._repairs = self._repairs, {}
        return repairs

    def _open(self, entries: list[SegmentEntry], known: Sequence[Segment]) -> SegmentSet:
        by_id = {segment.id: segment for segment in known}
        segments = (
            by_id.get(entry.id)
            or Segment(self._segments_disk, self._cache, self._folder / segment_name(entry.id), entry.summary)
            for entry in entries
        )
        return SegmentSet(tuple(segments))


def _best_known(stored: StoredCatalog, archive: Archive | None) -> Version | None:
    """A lost edit may have listed a Segment that is now only in the archive, whose record then still has it."""
    for reason in stored.damage.values():
        log.error("%s; rebuilding the catalog from the Segments' manifests", reason)
    archived = archive.version() if archive and stored.may_be_behind else None
    if archived is None or stored.version is None:
        return archived or stored.version
    # Even an older record wins, since the lost edit may lie before those that survive.
    next_id = max(archived.next_segment_id, stored.version.next_segment_id)
    return replace(archived, next_segment_id=next_id, secret=stored.version.secret)
