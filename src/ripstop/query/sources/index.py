"""Arranges what a snapshot holds in the orders in which queries read it."""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import format_time
from ripstop.otlp.batch import Signal
from ripstop.query.sources.segment import SegmentTable
from ripstop.query.sources.source import TableSource
from ripstop.query.sources.tail import TailTable
from ripstop.segment.reader import Segment

FIRST_KEY, LAST_KEY = attrgetter("keys.first"), attrgetter("keys.last")


class SortedTables:
    """Some of one signal's tables in both orders, so that a query touches only those that it reaches."""

    def __init__(self, tables: Iterable[TableSource]) -> None:
        self.oldest_first = sorted(tables, key=FIRST_KEY)
        self.newest_first = sorted(self.oldest_first, key=LAST_KEY, reverse=True)
        self.sources = sum(table.keys.sources for table in self.oldest_first)


def _sort_segments(segments: tuple[Segment, ...]) -> dict[Signal, SortedTables]:
    return {
        signal: SortedTables(SegmentTable(one, signal) for one in segments if signal.name in one.summary.key_ranges)
        for signal in Signal
    }


class SourceIndex:
    """A snapshot's tables. The Segments' are sorted once for each version of the catalog, and the tail's merged in."""

    def __init__(self, snapshot: Snapshot) -> None:
        tables = [
            TailTable(file, index, signal, snapshot.cache)
            for file, index in snapshot.tail
            for signal in {block.signal for block in index.blocks}
        ]
        self._sealed = snapshot.derive_from_segments(_sort_segments)
        self._tail = {signal: SortedTables(table for table in tables if table.signal == signal) for signal in Signal}

    def tables(self, signal: Signal, newest_first: bool) -> Iterator[TableSource]:
        sealed, tail = self._sealed[signal], self._tail[signal]
        if newest_first:
            return iter(heapq.merge(sealed.newest_first, tail.newest_first, key=LAST_KEY, reverse=True))
        return iter(heapq.merge(sealed.oldest_first, tail.oldest_first, key=FIRST_KEY))

    def source_count(self, signal: Signal) -> int:
        return self._sealed[signal].sources + self._tail[signal].sources

    @cached_property
    def retained(self) -> dict[Signal, dict[str, str | None]]:
        """For each signal, the times of its oldest and newest rows."""
        windows: dict[Signal, dict[str, str | None]] = {}
        for signal in Signal:
            windows[signal] = {"from": None, "to": None}
            if held := [tables for tables in (self._sealed[signal], self._tail[signal]) if tables.sources]:
                first_time, _, _ = min(tables.oldest_first[0].keys.first for tables in held)
                last_time, _, _ = max(tables.newest_first[0].keys.last for tables in held)
                windows[signal] = {"from": format_time(first_time), "to": format_time(last_time)}
        return windows
