"""A source's part of an aggregate, and the two ways to have it unread: from the cache, and from a manifest."""

from typing import NamedTuple

import numpy as np

from ripstop.errors import Damaged
from ripstop.otlp.arrays import Numbers
from ripstop.query.execute.frames import Frame, size_of
from ripstop.query.execute.scanner import Scanner
from ripstop.query.fields.grouping import Grouping
from ripstop.query.fields.lookup import NEVER_NULL, Field
from ripstop.query.filter.values import Exists
from ripstop.query.output.groups import Axis
from ripstop.query.plan.window import Steps, time_of
from ripstop.query.sources.segment import SegmentTable
from ripstop.query.sources.source import Source, TableSource, Visit
from ripstop.segment.tally import TALLIED, Tallies


class Part(NamedTuple):
    """Some groups, with their counts and their measure's state, which numbers them by their places here."""

    axes: list[Axis]  # the step first, if there are steps, and then each field
    counts: Numbers
    state: Frame | None = None

    def size(self) -> int:
        axes = sum(axis.codes.nbytes + axis.values_size() for axis in self.axes)
        return axes + self.counts.nbytes + size_of(self.state or {})


NO_GROUPS = Part([], np.zeros(0, np.int64))


def step_axis(steps: Steps, times: Numbers) -> Axis:
    numbers = steps.number(times)
    first = int(numbers.min())
    return Axis(numbers - first, range(first, int(numbers.max()) + 1))


class PartCache:
    """Keeps the Part of each source that lies wholly in the window, for the next time that the question is asked."""

    def __init__(self, scanner: Scanner, question: str, is_slow: bool) -> None:
        self._cache = scanner.snapshot.cache
        self._question = question
        # A plain count is nearly as quick as keeping it, so that is kept only once it has been asked for again.
        self._keeps = is_slow or self._cache.recurs(question, len(question))

    def get(self, scanner: Scanner, source: Source) -> Part | None:
        part: Part | None = self._cache.get((source.table.identity(source), self._question))
        if part is None or not scanner.covers(source):
            return None
        scanner.log.note_fate(source.table, "skipped: an earlier answer was kept", source.width)
        return part

    def put(self, scanner: Scanner, visit: Visit, part: Part) -> None:
        if self._keeps and scanner.covers(visit.source):
            self._cache.put((visit.identity, self._question), part, part.size())


class TallyCounter:
    """Counts row groups from their manifest's tallies."""

    def __init__(self, scanner: Scanner, by: tuple[Field, ...], steps: Steps | None, absent: list[Exists]) -> None:
        self._scanner = scanner
        self._by = by
        self._steps = steps
        self._absent = absent

    @classmethod
    def for_scan(cls, scanner: Scanner, by: tuple[Field, ...], steps: Steps | None) -> "TallyCounter | None":
        """Return one, unless no tally could serve. A field that is not tallied is no obstacle where no row has it."""
        signal = scanner.selection.signal
        others = [field for field in by if field not in TALLIED[signal]]
        if scanner.is_filtered or any(field in NEVER_NULL for field in others):
            return None
        absent = [Exists(signal, field) for field in others]
        return cls(scanner, by, steps, absent) if all(test.is_indexed for test in absent) else None

    def count(self, table: TableSource, sources: list[Source]) -> tuple[Part, list[Source]]:
        """Return the Part of those sources that tallies answer for, and the other sources."""
        if not isinstance(table, SegmentTable):
            return NO_GROUPS, sources
        try:
            tallies = table.segment.tallies(table.table_name)
        except (Damaged, OSError):  # visiting them will say what is wrong
            return NO_GROUPS, sources
        with_other_fields = 0
        for test in self._absent:
            with_other_fields |= test.possible(table)
        usable = np.zeros(table.keys.sources, np.bool_)
        unknown = []
        for source in sources:
            if not with_other_fields >> source.place & 1 and self._serves(tallies, source):
                usable[source.place] = True
            else:
                unknown.append(source)
        if len(unknown) == len(sources):
            return NO_GROUPS, sources
        self._scanner.log.note_fate(table, "skipped: counted in the manifest", len(sources) - len(unknown))
        return self._part_of(tallies, np.flatnonzero(usable.take(tallies.groups))), unknown

    def _serves(self, tallies: Tallies, source: Source) -> bool:
        grain = tallies.steps[source.place]
        if not (grain and self._scanner.covers(source)):
            return False
        steps = self._steps
        if not steps or steps.keep_whole(grain, tallies.edged[source.place]):
            return True
        return bool(steps.number(time_of(source.first)) == steps.number(time_of(source.last)))

    def _part_of(self, tallies: Tallies, chosen: Numbers) -> Part:
        axes = [step_axis(self._steps, tallies.times.take(chosen))] if self._steps else []
        for field in self._by:
            codes = tallies.codes.get(field) if isinstance(field, str) else None
            if codes is None:
                axes.append(Axis(np.zeros_like(chosen), [None]))
            else:
                axes.append(Axis(codes.take(chosen), tallies.labels))
        grouping = Grouping(axes, len(chosen))
        counts = np.bincount(grouping.group_of_each_row(), tallies.counts.take(chosen))
        return Part(grouping.axes, counts.astype(np.int64))
