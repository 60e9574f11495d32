"""Every server's part of an archive, as one snapshot.

Each server's Batch numbers are moved into a range of their own, so keys stay unique and rows have one total order.
"""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs
import pyarrow.compute as pc
from msgspec.structs import replace

from ripstop.archive.bucket import Bucket
from ripstop.archive.disk import ArchiveDisk, KeptFiles
from ripstop.archive.record import RECORD, Record, read_record
from ripstop.catalog.checkpoint import Checkpoint, Loss
from ripstop.catalog.snapshot import Sealed, Snapshot
from ripstop.common.units import format_time
from ripstop.errors import Damaged, NotFound, Unavailable, reason_of
from ripstop.limits import ARCHIVE_CACHE_BYTES
from ripstop.memory.cache import Cache
from ripstop.otlp.arrays import Columns
from ripstop.otlp.find import Key, NodesSeen, merge_nodes_seen
from ripstop.protocol.answer import Reach
from ripstop.segment.manifest import Manifest, Summary
from ripstop.segment.parquet import TableReader
from ripstop.segment.reader import Segment

BATCH_BITS = 40  # a server that took 30,000 requests a second would pass it in a year
READERS = 16


class Place(NamedTuple):
    """All that any process needs to read one Segment."""

    url: str
    server: str
    shift: int
    summary: Summary


def _moved(key: Key, shift: int) -> Key:
    return key[0], key[1] + shift, key[2]


class ShiftedReader(TableReader):
    shift: int

    def read(self, groups: range, names: Iterable[str]) -> Columns:
        columns = super().read(groups, names)
        return columns | {"batch": pc.add(columns["batch"], self.shift)} if "batch" in columns else columns


class ArchivedSegment(Segment):
    def __init__(self, place: Place, disk: ArchiveDisk, cache: Cache) -> None:
        self.place, (_, server, shift, own) = place, place
        spans = {
            name: replace(it, first=_moved(it.first, shift), last=_moved(it.last, shift))
            for name, it in own.spans.items()
        }
        summary = replace(own, first_batch=own.first_batch + shift, next_batch=own.next_batch + shift, spans=spans)
        super().__init__(disk, cache, disk.folder / "segments" / own.name, summary)
        self.name = f"{server}/{self.name}"

    def read_manifest(self, expected: Summary) -> tuple[Manifest, int]:
        manifest, size = super().read_manifest(self.place.summary)
        for group in (group for table in manifest.tables.values() for group in table.groups):
            group.first, group.last = _moved(group.first, self.place.shift), _moved(group.last, self.place.shift)
        return manifest, size

    def open_table(self, name: str) -> TableReader:
        reader = ShiftedReader(self.disk, self.folder / f"{name}.parquet", self.manifest().tables[name])
        reader.shift = self.place.shift
        return reader


class Union:
    def __init__(self, url: str, cache: Cache) -> None:
        self.bucket, self._cache = Bucket(url), cache
        self._kept = KeptFiles(platformdirs.user_cache_path("ripstop") / "archives", ARCHIVE_CACHE_BYTES)

    def segment(self, place: Place) -> ArchivedSegment:
        nowhere = Path(os.devnull, place.server)
        return ArchivedSegment(place, ArchiveDisk(nowhere, self.bucket, place.server, self._kept), self._cache)

    def snapshot(self) -> Snapshot:
        """As it is now. A server whose record cannot be read makes every answer incomplete."""
        records, losses = self._records()
        places, gaps, reaches, nodes = [], [], [], NodesSeen()
        for ordinal, (server, record) in enumerate(sorted(records.items(), key=lambda it: (it[1].joined, it[0]))):
            shift, own = ordinal << BATCH_BITS, record.checkpoint
            places += [Place(self.bucket.url, server, shift, summary) for summary in own.segments]
            gaps += [(batch + shift, gap) for batch, gap in own.gaps]
            losses += [
                replace(
                    it,
                    source=f"{server}/{it.source}",
                    first_batch=it.first_batch + shift,
                    next_batch=it.next_batch + shift,
                )
                for it in own.losses
            ]
            merge_nodes_seen(nodes, own.nodes)
            through = max((summary.last_received for summary in own.segments), default=0)
            reaches.append(Reach(server, format_time(through) if through else None, own.frontier - 1))
        secret = hashlib.sha256(msgspec.msgpack.encode([self.bucket.url, reaches])).digest()
        segments, frontier = tuple(map(self.segment, places)), (len(reaches) - 1 << BATCH_BITS) + 1 + reaches[-1].batch
        checkpoint = Checkpoint(1, frontier, [it.summary for it in segments], nodes, {}, gaps, losses, [], secret)
        snapshot = Snapshot(Sealed(checkpoint, segments), [], frontier - 1, self._cache)
        snapshot.reaches = reaches
        return snapshot

    def _records(self) -> tuple[dict[str, Record], list[Loss]]:
        try:
            servers = self.bucket.folders()
        except OSError as error:
            raise Unavailable(reason_of(error)) from None
        with ThreadPoolExecutor(READERS) as pool:
            found = dict(zip(servers, pool.map(self._record_or_reason, servers), strict=True))
        records = {server: record for server, record in found.items() if isinstance(record, Record)}
        losses = [Loss(server, why, 0, 2**62, of_batches=True) for server, why in found.items() if isinstance(why, str)]
        if not records:
            raise Unavailable(losses[0].reason) if losses else NotFound(f"no server has archived to {self.bucket.url}")
        return records, losses

    def _record_or_reason(self, server: str) -> Record | str | None:
        """A server writes its record before its first Segment."""
        try:
            return read_record(self.bucket, server) or (
                f"{RECORD} is missing" if self.bucket.folders(f"{server}/segments") else None
            )
        except (Damaged, OSError) as error:
            return reason_of(error)
