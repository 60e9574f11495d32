"""What every kind of query shares: choosing sources, visiting them on a few threads, and noting what that showed."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from ripstop.answer import Stats
from ripstop.errors import Damaged, reason_of
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.otlp.find import Key
from ripstop.query.history import History
from ripstop.query.predicate import TextTest, compile_filter
from ripstop.query.request import Selection
from ripstop.query.sources import Scan, Shelf, Source
from ripstop.query.syntax import EVERYTHING

HELPERS = min(os.cpu_count() or 1, 4) - 1
# A quicker visit is nearly all Python, and a second thread would only wait for the interpreter's lock.
VISIT_WORTH_SHARING_S = 0.0003
_helpers = ThreadPoolExecutor(max(1, HELPERS), "query-helper")


class Search:
    def __init__(self, history: History, selection: Selection) -> None:
        self.history, self.selection, self.window = history, selection, selection.window
        self.began = time.perf_counter()
        self.filtered = selection.filter != EVERYTHING
        self.predicate = compile_filter(selection.filter, selection.signal)
        self.stats, self.lock = Stats(), threading.RLock()
        self.failures: dict[str, tuple[str, Key, Key]] = {}  # by source: why, and its bounds
        self.fields_found: set[str] = set()
        self._visited: set[Key] = set()  # each source by its first key

    def shelves(self, newest_first: bool) -> Iterator[Shelf]:
        for shelf in self.history.shelves(self.selection.signal, newest_first):
            if self.window.meets(shelf.span.first, shelf.span.last):
                yield shelf
            elif shelf.span.last < self.window.low if newest_first else shelf.span.first >= self.window.high:
                return

    def sources(self, shelf: Shelf) -> list[Source]:
        """Return those that must be read. The rest hold no row of the answer, unless the shelf is noted as failed."""
        try:
            sources = shelf.sources(self.predicate.possible(shelf))
            return [source for source in sources if self.window.meets(source.first, source.last)]
        except (Damaged, OSError) as error:
            self._fail(shelf.name, error, shelf.span.first, shelf.span.last)
            return []

    def joined(self, shelf: Shelf, sources: list[Source]) -> list[Source]:
        """Join neighbours, unless the filter searches text, next to which Python's share is small anyway."""
        try:
            return list(shelf.joined(sources)) if sources and self.predicate.cost < TextTest.cost else sources
        except (Damaged, OSError):  # the manifest could be read a moment ago; visiting them will say what is wrong
            return sources

    def matching(self, scan: Scan) -> Numbers:
        """Return the places of the rows that are in the window and pass the filter."""
        rows = self.predicate.matches(scan).nonzero()[0]
        (low, high, snapshot, _), source = self.window, scan.source
        if source.first < low and len(rows):
            rows = rows[~_before(scan, rows, low)]
        if source.last >= high and len(rows):
            rows = rows[_before(scan, rows, high)]
        if scan.shelf.next_batch > snapshot + 1 and len(rows):
            rows = rows[scan["batch"].numbers.take(rows) <= snapshot]
        return rows

    def visit_all(self, sources: Iterator[Source], visit: Callable[[Scan], None]) -> None:
        """`sources` is advanced under `lock`, which a visit takes to change anything shared."""
        helping: list[Future[None]] = []
        stopped = False

        def work(leading: bool) -> None:
            nonlocal stopped
            slow = False
            try:
                while True:
                    with self.lock:
                        source = None if stopped else next(sources, None)
                    if source is None:
                        return
                    if slow and leading and len(helping) < HELPERS:
                        helping.append(_helpers.submit(work, False))
                    began = time.perf_counter()
                    self._visit(source, visit)
                    slow = time.perf_counter() - began > VISIT_WORTH_SHARING_S
            finally:
                stopped = True

        try:
            work(True)
        finally:
            if helping := [helper for helper in helping if not helper.cancel()]:
                wait(helping)
        for helper in helping:
            helper.result()

    def _visit(self, source: Source, visit: Callable[[Scan], None]) -> None:
        scan = Scan(source)
        try:
            visit(scan)
        except (Damaged, OSError) as error:
            if not source.parts:
                self._fail(source.name, error, source.first, source.last)
            for part in source.parts:  # damage costs only the damaged part
                self._visit(part, visit)
        with self.lock:
            self.stats.bytes_read += scan.bytes_read
            for part in source.parts or (source,):
                if part.first not in self._visited:
                    self._visited.add(part.first)
                    self.stats.sources_read += 1
                    self.stats.rows_examined += part.rows
            if scan.fields_found and self.window.holds(source.first, source.last, source.shelf.next_batch):
                self.fields_found |= scan.fields_found

    def _fail(self, source: str, error: Exception, first: Key, last: Key) -> None:
        with self.lock:
            self.failures[source] = reason_of(error), first, last


def _before(scan: Scan, rows: Numbers, bound: Key) -> Mask:
    times = scan["time"].numbers.take(rows)
    before: Mask = times < bound[0]
    if bound[1] and len(tied := np.flatnonzero(times == bound[0])):
        batches, indices = (scan[name].numbers.take(rows[tied]) for name in ("batch", "index"))
        before[tied] = (batches < bound[1]) | ((batches == bound[1]) & (indices < bound[2]))
    return before
