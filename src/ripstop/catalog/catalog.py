"""Keeps the checkpoint on disk, and sets it right again after a crash."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ripstop.catalog.checkpoint import Checkpoint
from ripstop.catalog.reserve import Reserve
from ripstop.catalog.snapshot import Sealed
from ripstop.errors import Damaged
from ripstop.memory.cache import Cache
from ripstop.segment.manifest import DRAFT_SUFFIX, dump, folder_name, load
from ripstop.segment.reader import Segment, read_manifest
from ripstop.system.disk import Disk

CHECKPOINT, SEGMENTS = "checkpoint.json", "segments"
log = logging.getLogger(__name__)


class Archive(NamedTuple):
    disk: Disk  # on which Segments that have left this one can be read
    checkpoint: Callable[[], Checkpoint | None]  # to stand in for a lost one


class Catalog:
    """A Segment is seen by queries from the moment that a synced checkpoint lists it, until one does not."""

    def __init__(
        self, disk: Disk, cache: Cache, folder: Path, journal_firsts: list[int], archive: Archive | None = None
    ) -> None:
        self._segments_disk = archive.disk if archive else disk
        self._disk, self._cache, self._path, self.folder = disk, cache, folder / CHECKPOINT, folder / SEGMENTS
        self._lock, self._repairs = threading.Lock(), list[str]()
        self._reserve, self._stored_bytes = Reserve(disk, folder), 0
        disk.add_folder(self.folder)
        if (stored := self._load()) is None:
            disk.sync_above(folder)
        disk.sync_folder(folder)  # a process that died may have left names here that a power cut would still undo
        checkpoint = self._recover(stored or (archive.checkpoint() if archive else None), journal_firsts)
        self.sealed = Sealed(checkpoint, ())
        if checkpoint != stored:
            self._store(checkpoint)
        self.keep_room()
        self._show(checkpoint)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.sealed.checkpoint

    def change(self, change: Callable[[Checkpoint], Checkpoint]) -> None:
        with self._lock:
            checkpoint = change(self.checkpoint)
            self._store(checkpoint)
            self._show(checkpoint)

    def release(self, segment: Segment) -> None:
        """Delete the local copy of one that is in the archive. A crash leaves all of it, or a draft."""
        self._disk.rename(segment.folder, draft := segment.folder.with_suffix(DRAFT_SUFFIX))
        self._disk.sync_folder(self.folder)
        self._disk.remove(draft)
        segment.forget_files()

    def keep_room(self) -> None:
        with self._lock:
            self._reserve.fill(self._stored_bytes)

    def _store(self, checkpoint: Checkpoint) -> None:
        self._stored_bytes = len(content := dump(checkpoint))
        self._reserve.ensure(lambda: self._disk.replace(self._path, content))

    def take_repairs(self) -> list[str]:
        """Return, once, why the checkpoint had to be rebuilt."""
        repairs, self._repairs = self._repairs, []
        return repairs

    def _show(self, checkpoint: Checkpoint) -> None:
        known = {segment.summary.first_batch: segment for segment in self.sealed.segments}
        segments = tuple(
            known.get(summary.first_batch)
            or Segment(self._segments_disk, self._cache, self.folder / summary.name, summary)
            for summary in checkpoint.segments
        )
        self.sealed = Sealed(checkpoint, segments)

    def _load(self) -> Checkpoint | None:
        try:
            self._stored_bytes = len(content := self._disk.read(self._path))
            return load(content, Checkpoint, CHECKPOINT)
        except FileNotFoundError:
            return None
        except Damaged as error:
            log.error("%s; rebuilding it from the Segments' manifests", error)
            self._repairs.append(str(error))
            return None

    def _recover(self, stored: Checkpoint | None, journal_firsts: list[int]) -> Checkpoint:
        """
        | Found                                      | Means                          | Action                     |
        | a draft                                    | a crash in a build             | delete it                  |
        | a Segment below the floor                  | a crash in retention           | delete it                  |
        | an unlisted Segment with its journal file  | a crash before the checkpoint  | seal that file again       |
        | an unlisted Segment without                | the checkpoint was lost        | list it                    |
        | Batch numbers in neither                   | files were deleted by hand     | record the loss            |
        """
        checkpoint, numbers = stored or Checkpoint(), []
        for name in self._disk.names(self.folder):
            if name.endswith(DRAFT_SUFFIX) or (name.isdecimal() and int(name) < checkpoint.floor):
                self._disk.remove(self.folder / name)
            elif name.isdecimal() and int(name) >= checkpoint.frontier:
                numbers.append(int(name))
        starts = sorted({*numbers, *(first for first in journal_firsts if first >= checkpoint.frontier)})
        if starts and stored is None:  # retention may have removed what came before
            checkpoint = replace(checkpoint, floor=starts[0], frontier=starts[0])
        for first, following in zip(starts, [*starts[1:], None], strict=False):
            if first > checkpoint.frontier:
                checkpoint = checkpoint.with_lost_batches(
                    "journal", f"the file with Batch {checkpoint.frontier} is missing", first
                )
            if first > max(set(numbers) - set(journal_firsts), default=0):
                break
            name = folder_name(first)
            try:
                checkpoint = checkpoint.with_segment(read_manifest(self._disk, self.folder / name)[0])
            except (Damaged, FileNotFoundError) as error:
                if first in journal_firsts:
                    break
                checkpoint = checkpoint.with_lost_batches(f"{SEGMENTS}/{name}", str(error), following or first + 1)
        return checkpoint
