"""What every kind of query shares: choosing sources, visiting them on a few threads, and noting what that showed."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ripstop.catalog.snapshot import Snapshot
from ripstop.errors import Damaged, Unavailable, reason_of
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.otlp.find import Key
from ripstop.protocol.answer import Stats
from ripstop.query.caller import BOOKED_THREADS, CALLER, THREAD_BYTES
from ripstop.query.compiler import compile_filter
from ripstop.query.predicate import TextTest, matches_among
from ripstop.query.request import Selection
from ripstop.query.source_index import SourceIndex
from ripstop.query.sources import Scan, Shelf, Source
from ripstop.query.syntax import EVERYTHING
from ripstop.segment.reader import EVERY_GROUP
from ripstop.system import cores

HELPERS = min(cores.COUNT, 4) - 1
# A quicker visit is nearly all Python, and a second thread would only wait for the interpreter's lock.
VISIT_WORTH_SHARING_S = 0.0003
_helpers = ThreadPoolExecutor(max(1, HELPERS), "query-helper")
T = TypeVar("T")


class Findings(NamedTuple):
    """What a search in another process learnt besides its result."""

    stats: Stats
    failures: dict[str, tuple[str, Key, Key]]
    fields_found: set[str]


class Cluster(Protocol):
    width: int  # how many jobs it runs at once

    def map(self, search: "Search", shelves: list[Shelf], job: Callable[["Search"], T]) -> Iterator[tuple[Shelf, T]]:
        """Do the job on a like search of each shelf alone. The search absorbs their findings."""


CLUSTER: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


class Search:
    def __init__(self, snapshot: Snapshot, selection: Selection, explaining: bool = False) -> None:
        self.snapshot, self.selection, self.window = snapshot, selection, selection.window
        self.began, self.caller = time.perf_counter(), CALLER.get()
        self.index = snapshot.derive(SourceIndex)
        self.filtered = selection.filter != EVERYTHING
        self.predicate = compile_filter(selection.filter, selection.signal)
        self.stats, self.lock = Stats(), threading.RLock()
        self.failures: dict[str, tuple[str, Key, Key]] = {}  # by source: why, and its bounds
        self.fields_found: set[str] = set()
        self.striding = False  # so the filter must see no row outside the window
        self.notes: dict[str, dict[str, int]] | None = {} if explaining else None  # by shelf: sources by their fate
        self._visited: set[Key] = set()  # each source by its first key

    def note(self, shelf: Shelf, fate: str, sources: int) -> None:
        if self.notes is not None:
            fates = self.notes.setdefault(shelf.name, {})
            fates[fate] = fates.get(fate, 0) + sources

    def findings(self) -> Findings:
        return Findings(self.stats, self.failures, self.fields_found)

    def absorb(self, other: Findings) -> None:
        self.stats.sources_read += other.stats.sources_read
        self.stats.rows_examined += other.stats.rows_examined
        self.stats.bytes_read += other.stats.bytes_read
        self.failures |= other.failures
        self.fields_found |= other.fields_found

    def count_as_read(self, source: Source) -> None:
        self._visited.add(source.first)

    def holds(self, source: Source) -> bool:
        """Are all its rows inside the window?"""
        window = self.window
        whole_batches = source.shelf.next_batch <= window.snapshot + 1 and not window.since
        return whole_batches and window.low <= source.first and source.last < window.high

    def shelves(self, newest_first: bool) -> Iterator[Shelf]:
        for shelf in self.index.shelves(self.selection.signal, newest_first):
            if self.window.meets(shelf.span.first, shelf.span.last):
                yield shelf
            elif shelf.span.last < self.window.low if newest_first else shelf.span.first >= self.window.high:
                return

    def sources(self, shelf: Shelf) -> list[Source]:
        """Return those that must be read. The rest hold no row of the answer, unless the shelf is noted as failed."""
        self.caller.check()
        try:
            recent = shelf.may_follow(self.window.since) if self.window.since else EVERY_GROUP
            sources = list(shelf.sources(recent and recent & self.predicate.possible(shelf)))
            inside = [source for source in sources if self.window.meets(source.first, source.last)]
            if self.notes is not None and shelf.name not in self.notes:
                self.note(shelf, "skipped: its filters rule out a match", shelf.span.sources - len(sources))
                self.note(
                    shelf,
                    "skipped: outside the window",
                    sum(not self.selection.window.meets(s.first, s.last) for s in sources),
                )
            return inside
        except (Damaged, OSError) as error:
            self.fail(shelf.name, error, shelf.span.first, shelf.span.last)
            return []

    def every_source(self, newest_first: bool) -> Iterator[Source]:
        return (source for shelf in self.shelves(newest_first) for source in self.sources(shelf))

    def joined(self, shelf: Shelf, sources: list[Source]) -> list[Source]:
        """Join neighbours, unless the filter searches text, next to which Python's share is small anyway."""
        try:
            return list(shelf.joined(sources)) if sources and self.predicate.cost < TextTest.cost else sources
        except (Damaged, OSError):  # the manifest could be read a moment ago; visiting them will say what is wrong
            return sources

    def inside(self, scan: Scan, rows: Numbers | None = None) -> Numbers:
        """Return the places of the rows, or of those given, that are in the window."""
        rows, window, source = np.arange(scan.rows) if rows is None else rows, self.window, scan.source
        if source.first < window.low:
            rows = rows[~_before(scan, rows, window.low)]
        if source.last >= window.high:
            rows = rows[_before(scan, rows, window.high)]
        if scan.shelf.next_batch > window.snapshot + 1 or window.since:
            batches = scan["batch"].numbers.take(rows)
            rows = rows[(batches <= window.snapshot) & (batches > window.since)]
        return rows

    def matching(self, scan: Scan) -> Numbers:
        """Return the places of the rows that are in the window and pass the filter."""
        if (not self.striding and self.predicate.cost < TextTest.cost) or self.holds(scan.source):
            scan.examined, rows = scan.rows, self.predicate.matches(scan).nonzero()[0]
            return self.inside(scan, rows) if len(rows) else rows
        rows = self.inside(scan)
        scan.examined = len(rows)
        return rows[matches_among(self.predicate, scan, rows)] if self.filtered and len(rows) else rows

    def visit_all(self, sources: Iterator[Source], visit: Callable[[Scan], None]) -> None:
        """`sources` is advanced under `lock`, which a visit takes to change anything shared."""
        helping: list[Future[None]] = []
        stopped = False
        memory = self.caller.reserve()

        def has_room() -> bool:
            try:
                memory.resize(max(0, len(helping) + 2 - BOOKED_THREADS) * THREAD_BYTES, patience_s=0)
            except Unavailable:
                return False
            return True

        def work(helper: Callable[[], None] | None = None) -> None:
            """It is handed itself, since naming itself would be a cycle, and keep the answer until a collection."""
            nonlocal stopped
            slow = False
            try:
                while True:
                    with self.lock:
                        source = None if stopped else next(sources, None)
                    if source is None:
                        return
                    self.caller.check()
                    if slow and helper and len(helping) < HELPERS and has_room():
                        helper = helper if helping else cores.beside_me(helper)
                        helping.append(_helpers.submit(copy_context().run, helper))
                    began = time.perf_counter()
                    self._visit(source, visit)
                    slow = time.perf_counter() - began > VISIT_WORTH_SHARING_S
            finally:
                stopped = True

        try:
            work(helper=work)
        finally:
            if helping := [helper for helper in helping if not helper.cancel()]:
                wait(helping)
            memory.release()
        for helper in helping:
            helper.result()

    def _visit(self, source: Source, visit: Callable[[Scan], None]) -> None:
        scan = Scan(source)
        try:
            visit(scan)
        except (Damaged, OSError) as error:
            if not source.parts:
                self.fail(source.name, error, source.first, source.last)
            for part in source.parts:  # damage costs only the damaged part
                self._visit(part, visit)
        with self.lock:
            self.stats.bytes_read += scan.bytes_read
            self.stats.rows_examined += scan.examined
            for part in source.parts or (source,):
                if part.first not in self._visited:
                    self._visited.add(part.first)
                    self.stats.sources_read += 1
                    self.note(source.shelf, "read", 1)
            if scan.fields_found and self.holds(source):
                self.fields_found |= scan.fields_found

    def fail(self, source: str, error: Exception, first: Key, last: Key) -> None:
        with self.lock:
            self.failures[source] = reason_of(error), first, last


def _before(scan: Scan, rows: Numbers, bound: Key) -> Mask:
    times = scan["time"].numbers.take(rows)
    before: Mask = times < bound[0]
    if bound[1] and len(tied := np.flatnonzero(times == bound[0])):
        batches, indices = (scan[name].numbers.take(rows[tied]) for name in ("batch", "index"))
        before[tied] = (batches < bound[1]) | ((batches == bound[1]) & (indices < bound[2]))
    return before
