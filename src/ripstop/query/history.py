"""What a store holds at one moment, arranged for queries. Nothing here changes once it is made."""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from ripstop.answer import Freshness, Reach
from ripstop.cache import Cache
from ripstop.errors import reason_of
from ripstop.journal.index import IndexedFile
from ripstop.limits import EVIDENCE_ITEMS_MAX
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import Sightings, merge_sightings
from ripstop.query.checkpoint import Checkpoint, Loss
from ripstop.query.shelves import SegmentShelf, TailShelf
from ripstop.query.sources import Shelf
from ripstop.segment.reader import Segment
from ripstop.units import format_time

if TYPE_CHECKING:
    from ripstop.query.search import Cluster


class Shelving:
    """One signal's shelves in both orders of walking, so that a walk touches only those that it reaches."""

    def __init__(self, shelves: Iterable[Shelf]) -> None:
        self.oldest_first = sorted(shelves, key=lambda shelf: shelf.span.first)
        self.newest_first = sorted(self.oldest_first, key=lambda shelf: shelf.span.last, reverse=True)
        self.sources = sum(shelf.span.sources for shelf in self.oldest_first)


class Sealed:
    """The published Segments. One of these serves every query until the next is published."""

    def __init__(self, checkpoint: Checkpoint, segments: tuple[Segment, ...]) -> None:
        self.checkpoint, self.segments = checkpoint, segments

    @cached_property
    def shelving(self) -> list[Shelving]:
        return [
            Shelving(SegmentShelf(segment, signal) for segment in self.segments if signal.name in segment.summary.spans)
            for signal in Signal
        ]


class History:
    def __init__(self, sealed: Sealed, tail: Iterable[IndexedFile], snapshot: int, cache: Cache) -> None:
        self.sealed, self.checkpoint, self.snapshot = sealed, sealed.checkpoint, snapshot
        self.cache = cache
        self.reaches: list[Reach] = []  # if it is an archive's
        self.cluster: Cluster | None = None
        self.losses, self.gaps = list(self.checkpoint.losses), list(self.checkpoint.gaps)
        self._indexes, self.lasting = [], True
        shelves: list[Shelf] = []
        for file in tail:
            try:
                index = file.index()
            except OSError as error:
                self.losses.append(Loss(file.name, reason_of(error), file.first_batch, file.committed[1], None, True))
                self.lasting = False  # the next query should try again
                continue
            self._indexes.append(index)
            self.gaps += index.gaps
            self.losses += (Loss.of_frames(file.name, run.start, run.stop) for run in index.missing)
            shelves += (TailShelf(file, index, signal, cache) for signal in {block.signal for block in index.blocks})
        self._shelving = [
            (sealed.shelving[signal], Shelving(shelf for shelf in shelves if shelf.signal == signal))
            for signal in Signal
        ]

    def shelves(self, signal: Signal, newest_first: bool) -> Iterator[Shelf]:
        sealed, tail = self._shelving[signal]
        if newest_first:
            return iter(
                heapq.merge(sealed.newest_first, tail.newest_first, key=lambda shelf: shelf.span.last, reverse=True)
            )
        return iter(heapq.merge(sealed.oldest_first, tail.oldest_first, key=lambda shelf: shelf.span.first))

    def source_count(self, signal: Signal) -> int:
        return sum(shelving.sources for shelving in self._shelving[signal])

    @cached_property
    def retained(self) -> list[dict[str, str | None]]:
        """For each signal, the times of its oldest and newest rows."""
        windows = []
        for shelvings in self._shelving:
            held = [shelving for shelving in shelvings if shelving.sources]
            first = min((format_time(shelving.oldest_first[0].span.first[0]) for shelving in held), default=None)
            last = max((format_time(shelving.newest_first[0].span.last[0]) for shelving in held), default=None)
            windows.append({"from": first, "to": last})
        return windows

    @cached_property
    def nodes(self) -> Sightings:
        nodes = dict(self.checkpoint.nodes)
        for index in self._indexes:
            merge_sightings(nodes, index.nodes)
        return nodes

    def freshness(self, count: int) -> list[Freshness]:
        """Stalest first."""
        stalest = heapq.nsmallest(count, self.nodes.items(), key=lambda item: (item[1].received, item[0]))
        return [
            Freshness(
                node,
                format_time(seen.newest) if seen.newest else None,
                format_time(seen.received),
                round((seen.clock - seen.received) / 1e6),
                seen.tracked,
            )
            for node, seen in stalest
        ]

    @cached_property
    def stalest(self) -> list[Freshness]:
        return self.freshness(EVIDENCE_ITEMS_MAX)
