"""Answers a request for numbers: counts and a measure, by any fields and by step of time."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import groupby
from operator import or_
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import SECOND, TIME_END, format_time, parse_duration
from ripstop.errors import BadInput, Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import Mask
from ripstop.otlp.batch import Signal
from ripstop.protocol.answer import Answer, json_number
from ripstop.query.evidence import conclude
from ripstop.query.fields import NEVER_NULL, Field, is_costly, labels_of, layers_of
from ripstop.query.groups import GROUP_BYTES, Axis, Group, Groups, Steps, group_rows
from ripstop.query.measures import MEASURES, Measure, Results, Sum, Table
from ripstop.query.predicate import Exists, TextTest
from ripstop.query.quantiles import Quantile
from ripstop.query.request import AggregateRequest, Budget, page_token, select
from ripstop.query.search import CLUSTER, Search
from ripstop.query.series import BEFORE, LOOKBACK_NS, HistogramQuantile, Rate, SeriesMeasure
from ripstop.query.shelves import SegmentShelf
from ripstop.query.sources import PartialScan, Scan, Shelf, Source
from ripstop.query.strides import Strides
from ripstop.segment.tally import TALLIED

CLOSING_BYTES = 4 * MiB


class Part(NamedTuple):
    """What one source adds. Its table numbers groups by their place here."""

    groups: list[Group]
    counts: list[int]
    table: Table | None = None

    def size(self) -> int:
        labels = sum(len(label) for group in self.groups for label in group if isinstance(label, str | bytes))
        return GROUP_BYTES * len(self.groups) + labels + sum(column.nbytes for column in (self.table or {}).values())


def answer_aggregate(snapshot: Snapshot, request: AggregateRequest) -> Answer:
    step = None if request.step is None else parse_duration(request.step)
    if step is not None and not 0 < step < TIME_END:
        raise BadInput(f"a step of {request.step} is out of range")
    if request.budget and not step:
        raise BadInput("a `budget` needs a `step`, on whose edges pages can end")
    search = Search(snapshot, select(request, snapshot), request.explain)
    totals = Totals(search, list(dict.fromkeys(request.by)), Steps(step) if step else None, request.measure)
    strides = Strides(search, request.budget or Budget(), False, step)
    totals.look_back()
    for _ in strides if request.budget else [None]:
        totals.run()
    covered, rest = strides.split(search.window, strides.boundary) if strides.boundary else (search.window, None)
    next_page = rest and page_token(request, rest, snapshot)
    return conclude(search, totals.rows(), covered, next_page, totals.fields, strides.boundary)


class Totals:
    def __init__(
        self,
        search: Search,
        by: Sequence[Field],
        steps: Steps | None,
        measure: str | None = None,
        total_of: Field | None = None,
    ) -> None:
        self._search, self._by, self._steps, self._named = search, by, steps, measure
        self._memory = search.caller.reserve()
        self._asked = by, steps, measure, total_of
        self._question = repr((search.selection.filter, self._asked))
        self.groups, self._counting = Groups(), True
        if not (by or steps):
            self.groups.add([()], [0])
        self._measure, self._series = (
            (Sum(total_of), None) if total_of else _measures(measure, search.selection.signal, steps)
        )
        self._deriving = any(map(is_costly, by))
        # A plain count is nearly as quick as keeping it, so that is kept only once it has been asked for again.
        cache, costly = search.snapshot.cache, self._measure or self._deriving or search.predicate.cost >= TextTest.cost
        self._keeping = not self._series and (costly or cache.recurs(self._question, len(self._question)))
        self.fields = [name for name in (*by, self._measure and self._measure.field) if isinstance(name, str)]

    def look_back(self) -> None:
        search, window = self._search, self._search.window
        if self._series:
            search.window = window._replace(low=(max(0, window.began - LOOKBACK_NS), 0, 0), high=window.low)
            self._counting = False
            self.run()
            search.window, self._counting = window, True
            for source, (reason, first, last) in search.failures.items():  # a missing point spoils a later pair
                search.failures[source] = reason, first, max(last, window.low)

    def run(self) -> None:
        """Add the rows of the search's window."""
        search = self._search
        if not self._series and (cluster := CLUSTER.get()):
            for _, part in cluster.map(search, list(search.shelves(False)), partial(_total, self._asked)):
                self._add(part)
            return
        if not self._series:
            shelves = deque(search.shelves(False))
            while shelves:
                search.visit_all(self._unknown_sources(shelves), self._visit)
                if shelves and self._measure:
                    self._measure.close(self._open_groups(shelves[0].span.first[0]))
            return
        for _ in Strides(search, Budget(), False, scale=self._series.stride_scale):
            search.visit_all(search.every_source(False), self._visit)
            self._series.end_stride(self._open_groups(search.window.high[0]))

    def _open_groups(self, time: int) -> Mask:
        """Flag those to which rows from this time on may belong."""
        reached = self._steps.number(time) if self._steps else None
        return np.array([reached is None or group[0] >= reached for group in self.groups.numbers], np.bool_)

    def _unknown_sources(self, shelves: deque[Shelf]) -> Iterator[Source]:
        """Yield the sources that must be read. Manifests and earlier answers stand in for the others.

        It stops after a shelf once the measure has grown large, so that the steps that are over can be closed.
        """
        search = self._search
        signal = search.selection.signal
        # A field that is not tallied is no obstacle where no row has it.
        others = [] if search.filtered else [field for field in self._by if field not in TALLIED[signal]]
        absent = [Exists(signal, field) for field in others if field not in NEVER_NULL]
        tallied = not (search.filtered or self._measure) and sum(test.filed for test in absent) == len(others)
        while shelves:
            sources = search.sources(shelf := shelves.popleft())
            if tallied and sources and isinstance(shelf, SegmentShelf):
                with suppress(Damaged, OSError):  # visiting them will say what is wrong
                    sources = self._count_tallies(shelf, sources, absent)
            for source in search.joined(shelf, sources):
                if (part := shelf.cache.get((shelf.identity(source), self._question))) and search.holds(source):
                    search.note(shelf, "skipped: an earlier answer was kept", len(source.parts) or 1)
                    self._add(part)
                else:
                    yield source
            if self._steps and self._measure and self._measure.size > CLOSING_BYTES:
                return

    def _count_tallies(self, shelf: SegmentShelf, sources: list[Source], absent: list[Exists]) -> list[Source]:
        tallies, steps = shelf.segment.tallies(shelf.table_name), self._steps
        usable, needed = np.zeros(shelf.span.sources, np.bool_), reduce(or_, (one.possible(shelf) for one in absent), 0)
        for source in sources:
            if (grain := tallies.steps[source.place]) and self._search.holds(source) and not needed >> source.place & 1:
                usable[source.place] = (
                    not steps
                    or steps.keep_whole(grain, tallies.edged[source.place])
                    or steps.number(source.first[0]) == steps.number(source.last[0])
                )
        if len(chosen := np.flatnonzero(usable.take(tallies.groups))):
            axes: list[Axis] = [steps.axis(tallies.times.take(chosen))] if steps else []
            for field in self._by:
                codes = tallies.codes.get(str(field))
                axes.append((np.zeros_like(chosen), [None]) if codes is None else (codes.take(chosen), tallies.labels))
            groups, _, places = group_rows(axes, len(chosen))
            self._add(Part(groups, np.bincount(places(), tallies.counts.take(chosen)).astype(np.int64).tolist()))
            self._search.note(shelf, "skipped: counted in the manifest", int(usable.sum()))
        return [source for source in sources if not usable[source.place]]

    def _visit(self, scan: Scan) -> None:
        search, series, part, points = self._search, self._series, Part([], []), None
        if len(rows := search.matching(scan)) and self._counting:
            axes = [self._steps.axis(scan["time"].numbers.take(rows))] if self._steps else []
            if self._deriving and len(rows) < scan.rows:
                matched = PartialScan(scan, rows)
                axes += (labels_of(layers_of(matched, name), np.arange(len(rows))) for name in self._by)
            else:
                axes += (labels_of(layers_of(scan, name), rows) for name in self._by)
            groups, counts, places = group_rows(axes, len(rows))
            part = Part(groups, counts, self._measure.part(scan, rows, places()) if self._measure else None)
            points = series and series.points_of(scan, rows, places())
        elif len(rows) and series:
            points = series.points_of(scan, rows, np.full(len(rows), BEFORE))
        if self._keeping and search.holds(scan.source):
            scan.shelf.cache.put((scan.identity, self._question), part, part.size())
        with search.lock:
            numbers = self._add(part)
            if series and points:
                series.add(points, np.array([*numbers, BEFORE]))

    def _add(self, part: Part) -> list[int]:
        numbers = self.groups.add(part.groups, part.counts)
        if self._measure and part.table:
            self._measure.add(part.table | {"group": np.array(numbers).take(part.table["group"])})
        measuring = (self._measure.size if self._measure else 0) + (self._series.size if self._series else 0)
        self._memory.resize(self.groups.size + 3 * measuring)
        return numbers

    def as_part(self) -> Part:
        return Part(list(self.groups.numbers), self.groups.counts, self._measure.table() if self._measure else None)

    def results(self) -> Results:
        if measure := self._series or self._measure:
            return measure.results()
        if self._named == "rate" and (steps := self._steps):
            return {number: {"value": count * SECOND / steps.length} for number, count in enumerate(self.groups.counts)}
        return {}

    def rows(self) -> list[Raw]:
        """In order of time, and within a step the largest first."""
        rows, steps, counts, results = [], self._steps, self.groups.counts, self.results()
        timed, encode = bool(steps), msgspec.json.Encoder().encode
        blank = {} if not self._named else {"value": None} | ({"resets": 0} if self._named == "rate" else {})
        order = sorted(self.groups.numbers.items(), key=lambda item: (item[0][:timed], -counts[item[1]], repr(item[0])))
        for step, groups in groupby(order, lambda item: item[0][:timed]):
            time = {"time": format_time(step[0] * steps.length)} if steps else {}
            for group, number in groups:
                labels = [Raw(label) if isinstance(label, bytes) else label for label in group[timed:]]
                row: dict[str, Any] = {
                    **time,
                    "group": dict(zip(self._by, labels, strict=True)),
                    "count": counts[number],
                    **blank,
                }
                for name, figure in results.get(number, {}).items():
                    row[name] = json_number(figure)
                rows.append(Raw(encode(row)))
        return rows


def _total(asked: tuple[Any, ...], search: Search) -> Part:
    (totals := Totals(search, *asked)).run()
    return totals.as_part()


def _measures(text: str | None, signal: Signal, steps: Steps | None) -> tuple[Measure | None, SeriesMeasure | None]:
    if text == "rate" and signal != Signal.metrics and not steps:
        raise BadInput(f"the rate of {signal.name} is their count a second, which needs a `step`")
    if text in (None, "rate"):
        return None, Rate() if text and signal == Signal.metrics else None
    found = re.fullmatch(r"(\w+|p\d\d?\.\d{1,6})\((.+)\)", text or "")
    if found and found[1] in MEASURES:
        return MEASURES[found[1]](found[2]), None
    if found and re.fullmatch(r"p(100|\d\d?(\.\d+)?)", found[1]):
        quantile = Quantile(found[2], found[1][1:])
        return quantile, HistogramQuantile(quantile) if (signal, found[2]) == (Signal.metrics, "value") else None
    raise BadInput(
        f"{text!r} is not a measure; they are rate, and sum, avg, min, max, last and pNN of a field: p95(took)"
    )
