"""Answers a request for numbers: counts and a measure, by any fields and by step of time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw

from ripstop.answer import Answer, json_number
from ripstop.errors import BadInput, Damaged
from ripstop.otlp.batch import Signal
from ripstop.query.evidence import conclude
from ripstop.query.fields import labels_of, layers_of
from ripstop.query.groups import GROUP_BYTES, Axis, Group, Groups, group_rows, time_axis
from ripstop.query.history import History
from ripstop.query.measures import MEASURES, Measure, Results, Table
from ripstop.query.predicate import TextTest
from ripstop.query.quantiles import Quantile
from ripstop.query.request import AggregateRequest, Budget, page_token, select
from ripstop.query.search import Search
from ripstop.query.series import BEFORE, LOOKBACK_NS, HistogramQuantile, Rate, SeriesMeasure
from ripstop.query.sources import Scan, SegmentShelf, Source
from ripstop.query.strides import Strides
from ripstop.segment.tally import TALLIED
from ripstop.units import SECOND, TIME_END, format_time, parse_duration


class Part(NamedTuple):
    """What one source adds. Its table numbers groups by their place here."""

    groups: list[Group]
    counts: list[int]
    table: Table | None = None

    def size(self) -> int:
        labels = sum(len(label) for group in self.groups for label in group if isinstance(label, str | bytes))
        return GROUP_BYTES * len(self.groups) + labels + sum(column.nbytes for column in (self.table or {}).values())


def answer_aggregate(history: History, request: AggregateRequest) -> Answer:
    step = None if request.step is None else parse_duration(request.step)
    if step is not None and not 0 < step < TIME_END:
        raise BadInput(f"a step of {request.step} is out of range")
    if request.budget and not step:
        raise BadInput("a `budget` needs a `step`, on whose edges pages can end")
    search = Search(history, select(request, history), request.explain)
    totals = Totals(search, list(dict.fromkeys(request.by)), step, request.measure)
    strides = Strides(search, request.budget or Budget(), False, step)
    totals.look_back()
    for _ in strides if request.budget else [None]:
        totals.run()
    covered, rest = strides.split(search.window, strides.boundary) if strides.boundary else (search.window, None)
    next_page = rest and page_token(request, rest, history)
    return conclude(search, totals.rows(), covered, next_page, totals.fields, strides.boundary)


class Totals:
    def __init__(self, search: Search, by: list[str], step: int | None, measure: str | None = None) -> None:
        self._search, self._by, self._step, self._named = search, by, step, measure
        self._question = repr((search.selection.filter, by, step, measure))
        self.groups, self._counting = Groups(), True
        if not (by or step):
            self.groups.add([()], [0])
        self._measure, self._series = _measures(measure, search.selection.signal, step)
        # A plain count is nearly as quick as keeping it, so that is kept only once it has been asked for again.
        cache, costly = search.history.cache, measure or search.predicate.cost >= TextTest.cost
        self._keeping = not self._series and (costly or cache.get(self._question))
        cache.put(self._question, True, len(self._question))
        self.fields = [*by, self._measure.field] if self._measure else by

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
        if not self._series:
            search.visit_all(self._unknown_sources(), self._visit)
            return
        for _ in Strides(search, Budget(), False):
            search.visit_all(search.every_source(False), self._visit)
            step, end = self._step, search.window.high[0]
            still_open = [not step or group[0] + step > end for group in self.groups.numbers]  # type: ignore[operator]
            self._series.end_stride(np.array(still_open, np.bool_))

    def _unknown_sources(self) -> Iterator[Source]:
        """Yield the sources that must be read. Manifests and earlier answers stand in for the others."""
        search = self._search
        tallied = not (search.filtered or self._measure) and set(self._by) <= set(TALLIED[search.selection.signal])
        for shelf in search.shelves(False):
            sources = search.sources(shelf)
            if tallied and sources and isinstance(shelf, SegmentShelf):
                with suppress(Damaged, OSError):  # visiting them will say what is wrong
                    sources = self._count_tallies(shelf, sources)
            for source in search.joined(shelf, sources):
                if (part := shelf.cache.get((shelf.identity(source), self._question))) and search.holds(source):
                    search.note(shelf, "skipped: an earlier answer was kept", len(source.parts) or 1)
                    self._add(part)
                else:
                    yield source

    def _count_tallies(self, shelf: SegmentShelf, sources: list[Source]) -> list[Source]:
        tallies, step = shelf.segment.tallies(shelf.table_name), self._step
        usable = np.zeros(shelf.span.sources, np.bool_)
        for source in sources:
            if (grain := tallies.steps[source.place]) and self._search.holds(source):
                usable[source.place] = not step or not step % grain or source.first[0] // step == source.last[0] // step
        if len(chosen := np.flatnonzero(usable.take(tallies.groups))):
            axes: list[Axis] = [time_axis(tallies.times.take(chosen), step)] if step else []
            axes += ((tallies.codes[field].take(chosen), tallies.labels) for field in self._by)
            groups, _, places = group_rows(axes, len(chosen))
            self._add(Part(groups, np.bincount(places(), tallies.counts.take(chosen)).astype(np.int64).tolist()))
            self._search.note(shelf, "skipped: counted in the manifest", int(usable.sum()))
        return [source for source in sources if not usable[source.place]]

    def _visit(self, scan: Scan) -> None:
        search, series, part, points = self._search, self._series, Part([], []), None
        if len(rows := search.matching(scan)) and self._counting:
            axes = [time_axis(scan["time"].numbers.take(rows), self._step)] if self._step else []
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
        self._search.caller.hold(self.groups.size + 3 * measuring)
        return numbers

    def rows(self) -> list[Raw]:
        """In order of time, and within a step the largest first."""
        rows, timed, counts = [], bool(self._step), self.groups.counts
        results: Results = measure.results() if (measure := self._series or self._measure) else {}
        if self._named == "rate" and not measure and self._step:
            results = {number: {"value": count * SECOND / self._step} for number, count in enumerate(counts)}
        blank = {} if not self._named else {"value": None} | ({"resets": 0} if self._named == "rate" else {})
        order = sorted(self.groups.numbers.items(), key=lambda item: (item[0][:timed], -counts[item[1]], repr(item[0])))
        for group, number in order:
            row: dict[str, Any] = {"time": format_time(group[0])} if timed else {}  # type: ignore[arg-type]
            labels = (Raw(label) if isinstance(label, bytes) else label for label in group[timed:])
            row |= {"group": dict(zip(self._by, labels, strict=True)), "count": counts[number]} | blank
            row |= {name: json_number(n) for name, n in results.get(number, {}).items()}
            rows.append(Raw(msgspec.json.encode(row)))
        return rows


def _measures(text: str | None, signal: Signal, step: int | None) -> tuple[Measure | None, SeriesMeasure | None]:
    if text == "rate" and signal != Signal.metrics and not step:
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
