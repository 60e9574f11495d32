"""Finds the first rows in key order: sources are taken by their bounds, until none left can beat what is held."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import INT, Numbers, from_numpy, view_of
from ripstop.otlp.find import Key
from ripstop.otlp.tables import KEY
from ripstop.query.search import CLUSTER, Cluster, Search
from ripstop.query.sources import Scan, Source
from ripstop.segment.manifest import KeyRange

LONG_WALK_SOURCES = 16


class Walk:
    """Walking from the newest, keys are negated, so that the best is always the least."""

    def __init__(
        self,
        search: Search,
        newest_first: bool,
        count: int,
        filtered: bool = True,
        preview: Callable[[Scan, Numbers], None] | None = None,
    ) -> None:
        """`preview` sees the rows that each source offers, while what it read is still at hand."""
        self._search, self._sign = search, -1 if newest_first else 1
        self._threshold: Key | None = None  # the worst key held, once `count` are
        self._best = kernels.BestRows(count, self._sign)
        self._rows_of = search.matching if filtered else search.inside
        self._count, self._filtering = count, filtered and search.filtered
        self._preview = preview
        self.sources: list[Source] = []

    def advance(self) -> bool:
        """Walk the search's window, and return whether enough rows are now held."""
        search = self._search
        # Sources that have failed here must not crowd out others' rows there.
        if (cluster := CLUSTER.get()) and self._filtering and not search.failures:
            self._advance_on(cluster)
        else:
            search.visit_all(self.promising(), self._visit)
        return self._threshold is not None

    def _advance_on(self, cluster: Cluster) -> None:
        """Each shelf's best rows are found elsewhere. Ever more go at once, as an early end grows unlikely."""
        search, width = self._search, cluster.width
        shelves = search.shelves(self._sign < 0)
        while wave := list(takewhile(lambda shelf: self._beats(self._bound(shelf.span)), islice(shelves, width))):
            for shelf, found in cluster.map(search, wave, partial(best_rows, self._sign < 0, self._count)):
                for fields, places, keys in found:
                    search.count_as_read(source := Source(shelf, *fields))
                    columns = np.zeros((len(KEY), source.rows), np.int64)
                    columns[:, places] = keys.T
                    self._offer(source, (view_of(from_numpy(column, INT)) for column in columns), places)
            width *= 2

    def _offer(self, source: Source, key_columns: Iterable[kernels.View], rows: Numbers) -> None:
        time, batch, index = key_columns
        with self._search.lock:
            self._best.offer(time, batch, index, rows, len(self.sources))
            self.sources.append(source)
            self._threshold = self._best.threshold()

    def run(self) -> tuple[Numbers, Numbers, Numbers]:
        self.advance()
        return self.finish()

    def finish(self) -> tuple[Numbers, Numbers, Numbers]:
        """Return the best rows in order: their keys, their sources' places in `sources`, and their places in those."""
        best = np.frombuffer(self._best.drain(), np.int64).reshape(-1, 5)
        if any(source.parts for source in self.sources):
            self._part(best[:, 3], best[:, 4])
        return best[:, :3] * self._sign, best[:, 3], best[:, 4]

    def _part(self, owners: Numbers, places: Numbers) -> None:
        """Find each row of joined sources in its own row group."""
        parts = [part for source in self.sources for part in source.parts or (source,)]
        part_starts, source_starts = (np.cumsum([0, *(one.rows for one in listed)]) for listed in (parts, self.sources))
        places += source_starts[owners]
        owners[:] = np.searchsorted(part_starts, places, "right") - 1
        places -= part_starts[owners]
        self.sources = parts

    def _bound(self, span: KeyRange | Source) -> Key:
        return span.first if self._sign > 0 else (-span.last[0], -span.last[1], -span.last[2])

    def _beats(self, bound: Key) -> bool:
        return self._threshold is None or bound < self._threshold

    def promising(self) -> Iterator[Source]:
        """A shelf is opened only when its bound is the best that is left."""
        shelves = self._search.shelves(self._sign < 0)
        shelf = next(shelves, None)
        opened: list[tuple[Key, Source]] = []  # no two sources share a bound, since keys are unique
        while True:
            if shelf and self._beats(bound := self._bound(shelf.span)) and not (opened and opened[0][0] < bound):
                sources = self._search.sources(shelf)
                if self._search.stats.sources_read > LONG_WALK_SOURCES and not self._search.failures:
                    sources = self._search.joined(shelf, sources)
                for source in sources:
                    heapq.heappush(opened, (self._bound(source), source))
                shelf = next(shelves, None)
            elif opened and self._beats(opened[0][0]):
                source = heapq.heappop(opened)[1]
                if not (self._search.failures and source.name in self._search.failures):
                    yield source
            else:
                return

    def _visit(self, scan: Scan) -> None:
        if len(rows := self._rows_of(scan)):
            scan.load(KEY)
            if self._preview:
                self._preview(scan, rows)
            self._offer(scan.source, [scan[name].view for name in KEY], rows)


def best_rows(
    newest_first: bool, count: int, search: Search
) -> list[tuple[tuple[int, int, Key, Key], Numbers, Numbers]]:
    """Return, for each source that has some: all that describes it but its shelf, and their places and keys."""
    keys, owners, places = (walk := Walk(search, newest_first, count)).run()
    chosen = ((walk.sources[owner], owners == owner) for owner in np.unique(owners))
    return [((it.place, it.rows, it.first, it.last), places[own], keys[own]) for it, own in chosen]
