"""The series scan: finds a selector's series in each source, and hands them to PromQL in batches."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ripstop.otlp.arrays import Mask, Numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.runs import RunPoints
from ripstop.query.execute.execution import Execution
from ripstop.query.filter.conditions import EVERYTHING, Condition
from ripstop.query.plan.nodes import Filter, Relation, Scan
from ripstop.query.plan.window import whole_window
from ripstop.query.series.blocks import PointBlock, RunBlock, run_blocks
from ripstop.query.series.index import BlockIndex, Matches, series_names
from ripstop.query.series.joiner import SeriesJoiner
from ripstop.query.series.matchers import Matchers
from ripstop.query.series.samples import samples_of
from ripstop.query.series.targets import TARGET_INFO, TargetBlock, Targets, targets_of
from ripstop.query.sources.source import Source, Visit
from ripstop.query.sources.tail import TailTable
from ripstop.query.sources.tail_runs import TailRunsTable
from ripstop.query.vectors.selection import Selector, SeriesBatch

NS_IN_MS = 1_000_000
JOINING_SHARE = 1 / 3  # of the cache's capacity, beyond which samples go to disk
NAMES = "series names"


class SeriesScan:
    """Visits the sources that may hold a selector's series. Only points that meet the condition count."""

    def __init__(self, selector: Selector, execution: Execution, condition: Condition = EVERYTHING) -> None:
        window = whole_window(execution.snapshot, selector.start * NS_IN_MS, (selector.end + 1) * NS_IN_MS)
        rows: Relation = Scan(Signal.metrics, window)
        if condition != EVERYTHING:
            rows = Filter(rows, condition)
        self.scanner = execution.scan(rows)
        self._matchers = Matchers(selector)
        self._cache = execution.snapshot.cache
        self._bounds = window.start, window.end, window.snapshot
        self._ranks: dict[tuple[str, int], int] = {}

    def rank(self, source: Source) -> int:
        """Return a visited source's place among those, oldest first."""
        return self._ranks[source.table.name, source.place]

    def points(self, block: RunBlock, runs: Numbers) -> RunPoints:
        return block.points(runs, *self._bounds)

    def has_points(self, block: RunBlock, runs: Numbers) -> Mask:
        has_any: Mask = np.diff(self.points(block, runs).offsets) > 0
        return has_any

    def takes_all(self, visit: Visit, block: RunBlock) -> bool:
        """Does every one of the block's points count?"""
        return not (self.scanner.is_filtered or block.is_growing) and self.scanner.covers(visit.source)

    def targets(self, block: RunBlock) -> Targets:
        return self._cache.fetch((block.identity, Targets), lambda: targets_of(block))

    def visit_blocks(self, action: Callable[[Visit, RunBlock], None]) -> None:
        """The action may be called on several threads."""

        def visit_each(visit: Visit) -> None:
            for block in self._blocks(visit):
                action(visit, block)

        self.scanner.visit_all(self._sources(), visit_each)

    def visit_matches(self, action: Callable[[Visit, Matches], None], of_exemplars: bool = False) -> None:
        """Call the action with each block's matches, whether or not they have points in the window."""

        def select(visit: Visit, stored: RunBlock) -> None:
            for block in [stored] if of_exemplars else self._candidates(visit, stored):
                index = BlockIndex.of(block, self._matchers, self._cache, of_exemplars)
                matches = index.select(block, self._matchers, self._cache)
                if len(matches.runs):
                    action(visit, matches)

        self.visit_blocks(select)

    def _sources(self) -> Iterator[Source]:
        name = self._matchers.name
        for table in self.scanner.tables(newest_first=False):
            if isinstance(table, TailTable) and not self.scanner.is_filtered:
                table = TailRunsTable(table)
            for source in self.scanner.sources(table):
                names = self._cache.get((table.identity(source), NAMES))
                if name in (None, TARGET_INFO) or names is None or name in names:
                    self._ranks[table.name, source.place] = len(self._ranks)
                    yield source
                else:
                    self.scanner.log.note_fate(table, "skipped: it has no metric of that name", 1)

    def _blocks(self, visit: Visit) -> Iterable[RunBlock]:
        """A condition may test any field of any point, so with one, runs are taken apart."""
        if not self.scanner.is_filtered:
            return run_blocks(visit)
        allowed = np.zeros(visit.rows, np.bool_)
        allowed[self.scanner.matching(visit)] = True
        return [PointBlock(visit, allowed)]

    def _candidates(self, visit: Visit, block: RunBlock) -> list[RunBlock]:
        """Return those of a block and of its targets that may have the selector's name."""
        name = self._matchers.name
        candidates = []
        if name is None or block.is_growing or name in visit.remember(NAMES, lambda: series_names(block)):
            candidates.append(block)
        if name in (None, TARGET_INFO):
            targets = self.targets(block)
            if len(targets.runs):
                is_fixed = not (self.scanner.is_filtered or block.is_growing)
                is_whole = is_fixed and visit.table.next_batch <= self.scanner.window.snapshot + 1
                candidates.append(TargetBlock(block, targets, self._cache if is_whole else None))
        return candidates


def select_series(selector: Selector, execution: Execution, condition: Condition = EVERYTHING) -> Iterator[SeriesBatch]:
    """Yield the series that have a sample in the selector's time, in no order."""
    scan = SeriesScan(selector, execution, condition)
    scanner = scan.scanner
    joiner = SeriesJoiner(selector.needed, scanner.caller, int(JOINING_SHARE * execution.snapshot.cache.capacity))

    def add(visit: Visit, matches: Matches) -> None:
        points = scan.points(matches.block, matches.runs)
        if not len(points.times):
            return
        if not scanner.is_filtered:
            visit.rows_examined += len(points.times)
        samples = samples_of(matches, points, selector.latest_only)
        with scanner.lock:
            joiner.add(matches, samples, scan.rank(visit.source))

    scan.visit_matches(add)
    yield from joiner.batches()
