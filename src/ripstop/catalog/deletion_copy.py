"""A second copy of the deletions that are not yet purged. No manifest could give them back to a rebuilt catalog."""

import logging
from pathlib import Path
from typing import ClassVar

from ripstop.catalog.tombstones import Deletion, Tombstone
from ripstop.catalog.version import Edit, Version
from ripstop.common.documents import Document, dump, load
from ripstop.errors import Damaged
from ripstop.system.disk import Disk

NAME = "deletions.json"
log = logging.getLogger(__name__)


class UnpurgedDeletions(Document):
    FORMAT: ClassVar[int] = 2

    tombstones: list[Tombstone]
    deletions: list[Deletion]


class DeletionCopy:
    """The file exists only while some deleted rows are still on the disk. One thread at a time may use it."""

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._path = folder / NAME
        self._copied: set[int] | None = None  # the ids of the tombstones in the file, if they are known

    def restore(self, version: Version) -> Version:
        """Return the version with any deletions that it has lost. To repeat one that was purged does no harm."""
        try:
            copy = load(self._disk.read(self._path), UnpurgedDeletions, NAME)
        except FileNotFoundError:
            return version
        except Damaged as error:
            log.error("%s; rows that were deleted but not yet purged may be back", error)
            return version
        known = {_identity(tombstone) for tombstone in version.tombstones.by_id.values()}
        tombstones = [tombstone for tombstone in copy.tombstones if _identity(tombstone) not in known]
        last_known = max((deletion.at for deletion in version.deletions), default=0)
        deletions = [deletion for deletion in copy.deletions if deletion.at > last_known]
        return version.apply(Edit(tombstones=tombstones, deletions=deletions)) if tombstones else version

    def update(self, version: Version) -> None:
        """Make the file agree with the version, if it does not."""
        unpurged = {id: one for id, one in version.tombstones.by_id.items() if one.batches and not one.by_rule}
        if self._copied == unpurged.keys():
            return
        self._copied = None
        if unpurged:
            self._disk.replace(self._path, dump(UnpurgedDeletions(list(unpurged.values()), version.deletions)))
        else:
            self._disk.remove(self._path)
            self._disk.remove(self._path.with_name(f"{NAME}.new"))  # left by a crash, with a filter in it
        self._copied = set(unpurged)


def _identity(tombstone: Tombstone) -> tuple[object, ...]:
    """Return what stays the same while its Batches are purged one by one."""
    return tombstone.signal, tombstone.clauses, tombstone.made_at, tombstone.last_batch
