"""The one pass that deletes Segments: those that no version lists, from the disk and from the archive alike."""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from ripstop.catalog.catalog import Catalog
from ripstop.segment.manifest import DRAFT_SUFFIX, SEGMENTS, SIDECARS, folder_name
from ripstop.segment.open_files import close_files_in
from ripstop.system.disk import Disk


class SegmentStorage(Protocol):
    """Somewhere that Segments are kept."""

    def segment_ids(self) -> set[int]: ...

    def delete_segment(self, id: int) -> bool:
        """Return False, or raise, if it is still there."""


class Sweeper:
    def __init__(self, catalog: Catalog, storage: SegmentStorage) -> None:
        self._catalog = catalog
        self._storage = storage
        self._lock = threading.Lock()
        self._swept_at: tuple[int, Collection[int]] | None = None

    def sweep(self, spared: Collection[int] = ()) -> None:
        """Delete the garbage, if there may be any that is new or that could not be deleted last time."""
        with self._lock:
            moment = self._catalog.releases, spared
            if moment == self._swept_at:
                return
            garbage = self._catalog.garbage_among(self._storage.segment_ids().difference(spared))
            deleted = [self._storage.delete_segment(id) for id in sorted(garbage)]
            if all(deleted):
                self._swept_at = moment


class LocalSegments:
    """Those in a data folder, with the sidecars that queries have built for them."""

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._folder = folder

    def segment_ids(self) -> set[int]:
        names = self._disk.names(self._folder / SEGMENTS)
        if (self._folder / SIDECARS).is_dir():
            names += self._disk.names(self._folder / SIDECARS)
        stems = (name.removesuffix(DRAFT_SUFFIX) for name in names)
        return {int(stem) for stem in stems if stem.isdecimal()}

    def delete_segment(self, id: int) -> bool:
        folder = self._folder / SEGMENTS / folder_name(id)
        close_files_in(folder)  # or the disk would not get their room back
        self._disk.remove(folder)
        self._disk.remove(folder.with_suffix(DRAFT_SUFFIX))
        self._disk.remove(self._folder / SIDECARS / folder.name)
        return True
