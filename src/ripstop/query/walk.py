"""Finds the first rows in key order: sources are taken by their bounds, until none left can beat what is held."""

import heapq
from collections.abc import Iterator

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.otlp.find import Key
from ripstop.otlp.tables import KEY
from ripstop.query.search import Search
from ripstop.query.sources import Scan, Source
from ripstop.segment.manifest import Span


class Walk:
    """Walking from the newest, keys are negated, so that the best is always the least."""

    def __init__(self, search: Search, newest_first: bool, count: int) -> None:
        self._search, self._sign, self._count = search, -1 if newest_first else 1, count
        self._threshold: tuple[int, ...] | None = None  # the worst key held, once `count` are
        self._best = np.empty((5, 0), np.int64)
        self.sources: list[Source] = []

    def run(self) -> tuple[Numbers, Numbers, Numbers]:
        """Return the best rows in order: their keys, their sources' places in `sources`, and their places in those."""
        self._search.visit_all(self._promising(), self._visit)
        self._trim()
        return self._best[:3].T * self._sign, self._best[3], self._best[4]

    def _bound(self, span: Span | Source) -> Key:
        return span.first if self._sign > 0 else (-span.last[0], -span.last[1], -span.last[2])

    def _beats(self, bound: Key) -> bool:
        return self._threshold is None or bound < self._threshold

    def _promising(self) -> Iterator[Source]:
        """A shelf is opened only when its bound is the best that is left."""
        shelves = self._search.shelves(self._sign < 0)
        shelf = next(shelves, None)
        opened: list[tuple[Key, Source]] = []  # no two sources share a bound, since keys are unique
        while True:
            if shelf and self._beats(bound := self._bound(shelf.span)) and not (opened and opened[0][0] < bound):
                for source in self._search.sources(shelf):
                    heapq.heappush(opened, (self._bound(source), source))
                shelf = next(shelves, None)
            elif opened and self._beats(opened[0][0]):
                source = heapq.heappop(opened)[1]
                if source.name not in self._search.failures:
                    yield source
            else:
                return

    def _visit(self, scan: Scan) -> None:
        rows = self._search.matching(scan)
        if not len(rows):
            return
        times = scan["time"].numbers.take(rows) * self._sign
        worst = self._threshold[0] if self._threshold else 2**63 - 1
        if len(rows) > self._count:
            worst = min(worst, np.partition(times, self._count - 1)[self._count - 1])
        rows = rows[times <= worst]
        if not len(rows):
            return
        scan.load(KEY)
        found = np.empty((5, len(rows)), np.int64)
        for place, name in enumerate(KEY):
            found[place] = scan[name].numbers.take(rows)
        found[:3] *= self._sign
        with self._search.lock:
            found[3], found[4] = len(self.sources), rows
            self.sources.append(scan.source)
            self._best = np.concatenate([self._best, found], axis=1)
            if self._best.shape[1] >= self._count:
                self._trim()
                self._threshold = tuple(self._best[:3, -1].tolist())

    def _trim(self) -> None:
        order = np.argsort(self._best[0], kind="stable")  # nearly in order already, which this sort turns to account
        times = self._best[0].take(order)
        if (times[1:] == times[:-1]).any():
            order = np.lexsort(self._best[2::-1])
        self._best = self._best.take(order[: self._count], axis=1)
