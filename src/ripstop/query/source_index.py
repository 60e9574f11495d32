"""Arranges what a snapshot holds in the orders in which queries walk it."""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import format_time
from ripstop.otlp.batch import Signal
from ripstop.query.shelves import SegmentShelf, TailShelf
from ripstop.query.sources import Shelf
from ripstop.segment.reader import Segment


class Shelving:
    """One signal's shelves in both orders of walking, so that a walk touches only those that it reaches."""

    def __init__(self, shelves: Iterable[Shelf]) -> None:
        self.oldest_first = sorted(shelves, key=lambda shelf: shelf.span.first)
        self.newest_first = sorted(self.oldest_first, key=lambda shelf: shelf.span.last, reverse=True)
        self.sources = sum(shelf.span.sources for shelf in self.oldest_first)


def _shelve_segments(segments: tuple[Segment, ...]) -> list[Shelving]:
    return [
        Shelving(SegmentShelf(segment, signal) for segment in segments if signal.name in segment.summary.spans)
        for signal in Signal
    ]


class SourceIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        sealed = snapshot.derive_from_segments(_shelve_segments)
        shelves = [
            TailShelf(file, index, signal, snapshot.cache)
            for file, index in snapshot.tail
            for signal in {block.signal for block in index.blocks}
        ]
        self._shelving = [
            (sealed[signal], Shelving(shelf for shelf in shelves if shelf.signal == signal)) for signal in Signal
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
