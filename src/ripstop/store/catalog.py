"""The checkpoint: which Segments exist, and all that must outlive the journal files that they replaced."""

import logging
import secrets
import threading
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from ripstop.cache import Cache
from ripstop.disk import Disk
from ripstop.errors import Damaged
from ripstop.otlp.find import Sightings, merge_sightings
from ripstop.query.history import Loss, Sealed
from ripstop.seal.build import DRAFT_SUFFIX
from ripstop.segment.manifest import Manifest, Summary, dump, folder_name, load
from ripstop.segment.reader import Segment, read_manifest

CHECKPOINT, SEGMENTS = "checkpoint.json", "segments"
log = logging.getLogger(__name__)


class Checkpoint(Struct, frozen=True):
    frontier: int = 1  # every Batch below it has left the journal
    segments: list[Summary] = []
    nodes: Sightings = {}
    marks: dict[str, str] = {}
    losses: list[Loss] = []
    secret: bytes = field(default_factory=secrets.token_bytes)  # seals page tokens

    def with_segment(self, manifest: Manifest) -> "Checkpoint":
        summary, nodes = manifest.summary, dict(self.nodes)
        merge_sightings(nodes, manifest.nodes)
        return replace(
            self,
            frontier=summary.next_batch,
            segments=[*self.segments, summary],
            nodes=nodes,
            marks=self.marks | manifest.marks,
            losses=self.losses + [Loss.of_frames(f"{SEGMENTS}/{summary.name}", *run) for run in manifest.missing],
        )

    def with_loss(self, source: str, reason: str, next_batch: int) -> "Checkpoint":
        return replace(
            self, frontier=next_batch, losses=[*self.losses, Loss(source, reason, self.frontier, next_batch)]
        )


class Catalog:
    """A Segment is seen by queries from the moment that a synced checkpoint lists it."""

    def __init__(self, disk: Disk, cache: Cache, folder: Path, journal_firsts: list[int]) -> None:
        self._disk, self._cache, self._path, self.folder = disk, cache, folder / CHECKPOINT, folder / SEGMENTS
        self._lock = threading.Lock()
        disk.make_folder(self.folder)
        stored = self._load()
        self.checkpoint, self.sealed = self._recover(stored, journal_firsts), Sealed((), 1, {}, [])
        if self.checkpoint != stored:
            disk.sync_folder(self.folder)
            disk.replace(self._path, dump(self.checkpoint))
        self._show(self.checkpoint)

    def add(self, manifest: Manifest) -> None:
        """The Segment must start at the frontier."""
        with self._lock:
            checkpoint = self.checkpoint.with_segment(manifest)
            self._disk.replace(self._path, dump(checkpoint))
            self._show(checkpoint)

    def _show(self, checkpoint: Checkpoint) -> None:
        known = {segment.summary.first_batch: segment for segment in self.sealed.segments}
        segments = tuple(
            known.get(summary.first_batch) or Segment(self._disk, self._cache, self.folder / summary.name, summary)
            for summary in checkpoint.segments
        )
        self.checkpoint = checkpoint
        self.sealed = Sealed(segments, checkpoint.frontier, checkpoint.nodes, checkpoint.losses)

    def _load(self) -> Checkpoint | None:
        try:
            return load(self._disk.read(self._path), Checkpoint, CHECKPOINT)
        except FileNotFoundError:
            return None
        except Damaged as error:
            log.error("%s; rebuilding it from the Segments' manifests", error)
            return None

    def _recover(self, stored: Checkpoint | None, journal_firsts: list[int]) -> Checkpoint:
        """
        | Found                                      | Means                          | Action                     |
        | a draft                                    | a crash in a build             | delete it                  |
        | an unlisted Segment with its journal file  | a crash before the checkpoint  | list it if it is the next  |
        | an unlisted Segment without                | the checkpoint was lost        | list it                    |
        | Batch numbers in neither                   | files were deleted by hand     | record the loss            |
        """
        checkpoint, numbers = stored or Checkpoint(), []
        for name in self._disk.names(self.folder):
            if name.endswith(DRAFT_SUFFIX):
                self._disk.remove(self.folder / name)
            elif name.isdecimal() and int(name) >= checkpoint.frontier:
                numbers.append(int(name))
        starts = sorted({*numbers, *(first for first in journal_firsts if first >= checkpoint.frontier)})
        if starts and stored is None:  # retention may have removed what came before
            checkpoint = replace(checkpoint, frontier=starts[0])
        for first, following in zip(starts, [*starts[1:], None], strict=False):
            if first > checkpoint.frontier:
                checkpoint = checkpoint.with_loss(
                    "journal", f"the file with Batch {checkpoint.frontier} is missing", first
                )
            name = folder_name(first)
            try:
                checkpoint = checkpoint.with_segment(read_manifest(self._disk, self.folder / name)[0])
            except (Damaged, FileNotFoundError) as error:
                if first in journal_firsts:
                    break
                checkpoint = checkpoint.with_loss(f"{SEGMENTS}/{name}", str(error), following or first + 1)
        return checkpoint
