"""Finds the first rows in key order: sources are taken by their bounds, until none left can beat what is held."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import INT, Numbers, from_numpy, view_of
from ripstop.otlp.locate import Key
from ripstop.otlp.tables import KEY
from ripstop.query.execute.executor import Operator
from ripstop.query.execute.scanner import Scanner
from ripstop.query.sources.source import Source, TableSource, Visit
from ripstop.segment.manifest import KeyRange

OWNER_COLUMN, PLACE_COLUMN = 3, 4  # the kernel gives these after each row's key
JOIN_AFTER_SOURCES = 16  # a search that has read so many is unlikely to end soon


class Chosen(NamedTuple):
    """Rows in order: their keys, their sources as places in `sources`, and their own places in those."""

    keys: Numbers
    owners: Numbers
    places: Numbers
    sources: list[Source]

    def key(self, row: int) -> Key:
        time, batch, index = self.keys[row].tolist()
        return time, batch, index


class Offer(NamedTuple):
    """The best rows of one source, as another process found them."""

    place: int
    rows: int
    first: Key
    last: Key
    places: Numbers
    keys: Numbers


class TopKeys(Operator[list[Offer]]):
    """Keeps the keys of the first `count` rows. From the newest, keys are negated, so the best is always the least."""

    def __init__(
        self,
        count: int,
        newest_first: bool,
        filtered: bool = True,
        preview: Callable[[Visit, Numbers], None] | None = None,
    ) -> None:
        """`preview` sees the rows that each source offers, while what it read is still at hand."""
        self._count = count
        self._newest_first = newest_first
        self._sign = -1 if newest_first else 1
        self._filtered = filtered
        self._preview = preview
        self._best = kernels.TopKBuffer(count, self._sign)
        self._threshold: Key | None = None  # the worst key held, once `count` are
        self._sources: list[Source] = []

    @property
    def is_full(self) -> bool:
        return self._threshold is not None

    def consume(self, scanner: Scanner) -> None:
        scanner.visit_all(self.promising(scanner), partial(self._visit, scanner))

    def is_worth_spreading(self, scanner: Scanner) -> bool:
        """With no filter it ends at once. And sources that have failed here must not crowd out others' rows there."""
        return self._filtered and scanner.is_filtered and not scanner.log.failures

    def rounds(self, scanner: Scanner, width: int) -> Iterator[list[TableSource]]:
        """Ever more go at once, as an early end grows unlikely."""
        tables = scanner.tables(self._newest_first)
        while chosen := list(takewhile(lambda table: self._beats(self._bound(table.keys)), islice(tables, width))):
            yield chosen
            width *= 2

    def task(self) -> Callable[[Scanner], list[Offer]]:
        return partial(_best_of_table, self._count, self._newest_first)

    def merge(self, table: TableSource, partial: list[Offer]) -> None:
        for offer in partial:
            columns = np.zeros((len(KEY), offer.rows), np.int64)
            columns[:, offer.places] = offer.keys.T
            source = Source(table, offer.place, offer.rows, offer.first, offer.last)
            self._offer(source, [view_of(from_numpy(column, INT)) for column in columns], offer.places)

    def finish(self) -> Chosen:
        best = np.frombuffer(self._best.drain(), np.int64).reshape(-1, PLACE_COLUMN + 1)
        keys = best[:, : len(KEY)] * self._sign
        chosen = Chosen(keys, best[:, OWNER_COLUMN], best[:, PLACE_COLUMN].copy(), self._sources)
        return _unjoined(chosen) if any(source.parts for source in self._sources) else chosen

    def promising(self, scanner: Scanner) -> Iterator[Source]:
        """Yield sources by their bounds while they may hold a better row. A table is opened only in its turn."""
        log = scanner.log
        tables = scanner.tables(self._newest_first)
        table = next(tables, None)
        opened: list[tuple[Key, Source]] = []  # a heap; no two sources share a bound, since keys are unique
        while True:
            while table and self._is_due(table, opened):
                sources = scanner.sources(table)
                if log.stats.sources_read > JOIN_AFTER_SOURCES and not log.failures:
                    sources = scanner.joined(table, sources)
                for source in sources:
                    heapq.heappush(opened, (self._bound(source), source))
                table = next(tables, None)
            if not opened:
                return
            bound, source = heapq.heappop(opened)
            if not self._beats(bound):
                return
            if not (log.failures and source.name in log.failures):
                yield source

    def _is_due(self, table: TableSource, opened: list[tuple[Key, Source]]) -> bool:
        bound = self._bound(table.keys)
        if opened:
            best_opened, _ = opened[0]
            if best_opened < bound:
                return False
        return self._beats(bound)

    def _bound(self, keys: KeyRange | Source) -> Key:
        """Return the best key that it can hold, with its sign."""
        if not self._newest_first:
            return keys.first
        time, batch, index = keys.last
        return -time, -batch, -index

    def _beats(self, bound: Key) -> bool:
        return self._threshold is None or bound < self._threshold

    def _visit(self, scanner: Scanner, visit: Visit) -> None:
        rows = scanner.matching(visit) if self._filtered else scanner.inside(visit)
        if not len(rows):
            return
        visit.load(KEY)
        if self._preview:
            self._preview(visit, rows)
        key_columns = [visit[name].view for name in KEY]
        with scanner.lock:
            self._offer(visit.source, key_columns, rows)

    def _offer(self, source: Source, key_columns: list[kernels.View], rows: Numbers) -> None:
        times, batches, indices = key_columns
        self._best.offer(times, batches, indices, rows, len(self._sources))
        self._sources.append(source)
        self._threshold = self._best.threshold()


def _unjoined(chosen: Chosen) -> Chosen:
    """Find each row of joined sources in its own row group, as if all their rows were numbered end to end."""
    parts = [part for source in chosen.sources for part in source.parts or (source,)]
    source_starts = np.cumsum([0, *(source.rows for source in chosen.sources)])
    part_starts = np.cumsum([0, *(part.rows for part in parts)])
    numbers = chosen.places + source_starts[chosen.owners]
    owners = np.searchsorted(part_starts, numbers, "right") - 1
    return Chosen(chosen.keys, owners, numbers - part_starts[owners], parts)


def _best_of_table(count: int, newest_first: bool, scanner: Scanner) -> list[Offer]:
    top = TopKeys(count, newest_first)
    top.consume(scanner)
    chosen = top.finish()
    offers = []
    for owner in np.unique(chosen.owners):
        source = chosen.sources[owner]
        own = chosen.owners == owner
        offers.append(Offer(source.place, source.rows, source.first, source.last, chosen.places[own], chosen.keys[own]))
    return offers
