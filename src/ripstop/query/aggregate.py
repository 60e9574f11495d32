"""Answers a request for counts, by any fields and by step of time."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from ripstop.answer import Answer
from ripstop.errors import BadInput, Damaged
from ripstop.limits import GROUPS_MAX, PAGE_BYTES_MAX
from ripstop.otlp.arrays import Numbers
from ripstop.query.evidence import conclude
from ripstop.query.fields import Label, labels_of, layers_of
from ripstop.query.history import History
from ripstop.query.request import AggregateRequest, select
from ripstop.query.search import Search
from ripstop.query.sources import Scan, SegmentShelf, Source
from ripstop.segment.tally import TALLIED
from ripstop.units import TIME_END, format_time, parse_duration

Axis = tuple[Numbers, Sequence[Label]]  # each row's place in a list of values, and the list
Group = tuple[Label, ...]  # the step's start, if there are steps, and then each field's value


def answer_aggregate(history: History, request: AggregateRequest) -> Answer:
    step = None if request.step is None else parse_duration(request.step)
    if step is not None and not 0 < step < TIME_END:
        raise BadInput(f"a step of {request.step} is out of range")
    search, by = Search(history, select(request, history)), list(dict.fromkeys(request.by))
    counts = _Counts(search, by, step)
    search.visit_all(counts.untallied_sources(), counts.visit)
    return conclude(search, counts.rows(), search.window, None, by)


class _Counts:
    def __init__(self, search: Search, by: list[str], step: int | None) -> None:
        self._search, self._by, self._step = search, by, step
        self._counts: Counter[Group] = Counter({} if by or step else {(): 0})
        self._label_bytes = 0

    def untallied_sources(self) -> Iterator[Source]:
        """Yield the sources that must be read, and count the others from their manifests."""
        search = self._search
        tallied = not search.filtered and set(self._by) <= set(TALLIED[search.selection.signal])
        for shelf in search.shelves(False):
            sources = search.sources(shelf)
            if tallied and sources and isinstance(shelf, SegmentShelf):
                with suppress(Damaged, OSError):  # visiting them will say what is wrong
                    sources = self._count_tallies(shelf, sources)
            yield from search.joined(shelf, sources)

    def _count_tallies(self, shelf: SegmentShelf, sources: list[Source]) -> list[Source]:
        tallies, step, window = shelf.segment.tallies(shelf.table_name), self._step, self._search.window
        usable = np.zeros(shelf.span.sources, np.bool_)
        for source in sources:
            grain = tallies.steps[source.place]
            if grain and window.holds(source.first, source.last, shelf.next_batch):
                usable[source.place] = not step or not step % grain or source.first[0] // step == source.last[0] // step
        chosen = np.flatnonzero(usable.take(tallies.groups))
        if len(chosen):
            axes = [(tallies.codes[field].take(chosen), tallies.labels) for field in self._by]
            self._add(tallies.times.take(chosen) if step else None, axes, tallies.counts.take(chosen))
        return [source for source in sources if not usable[source.place]]

    def visit(self, scan: Scan) -> None:
        rows = self._search.matching(scan)
        if len(rows):
            axes = [labels_of(layers_of(scan, field), rows) for field in self._by]
            times = scan["time"].numbers.take(rows) if self._step else None
            self._add(times, axes, None if axes or self._step else np.array([len(rows)]))

    def _add(self, times: Numbers | None, axes: Sequence[Axis], weights: Numbers | None) -> None:
        if times is not None and (step := self._step):
            steps = times // step
            first = int(steps.min())
            axes = [(steps - first, range(first * step, int(times.max()) + 1, step)), *axes]
        if axes:
            places, counts = _count_distinct(axes, weights)
            columns = (map(labels.__getitem__, found.tolist()) for (_, labels), found in zip(axes, places, strict=True))
            groups = list(zip(*columns, strict=True))
        else:
            assert weights is not None
            groups, counts = [()], weights.sum(keepdims=True)
        with self._search.lock:
            known = self._counts
            for group, count in zip(groups, counts.tolist(), strict=True):
                if group not in known:
                    self._label_bytes += sum(len(label) for label in group if isinstance(label, str | bytes))
                known[group] += count
            if len(known) > GROUPS_MAX or self._label_bytes > PAGE_BYTES_MAX:
                raise BadInput(
                    f"the answer has more than {GROUPS_MAX} groups or {PAGE_BYTES_MAX} bytes; "
                    "narrow the filter, lengthen the step, or group by less"
                )

    def rows(self) -> list[Raw]:
        """In order of time, and within a step the largest first."""
        rows, timed = [], bool(self._step)
        for group, count in sorted(self._counts.items(), key=lambda item: (item[0][:timed], -item[1], repr(item[0]))):
            labels = (Raw(label) if isinstance(label, bytes) else label for label in group[timed:])
            row = {"group": dict(zip(self._by, labels, strict=True)), "count": count}
            rows.append(Raw(msgspec.json.encode({"time": format_time(group[0])} | row if timed else row)))  # type: ignore[arg-type]
        return rows


def _count_distinct(axes: Sequence[Axis], weights: Numbers | None) -> tuple[Any, Numbers]:
    """Return the distinct combinations, as one array for each axis, and their counts."""
    numbers, bounds = [axis[0] for axis in axes], [len(axis[1]) for axis in axes]
    if math.prod(bounds) <= max(4096, 4 * len(numbers[0])):
        counts = np.bincount(np.ravel_multi_index(numbers, bounds) if len(axes) > 1 else numbers[0], weights)
        found = counts.nonzero()
        return np.unravel_index(found[0], bounds) if len(axes) > 1 else found, counts[found].astype(
            np.int64, copy=False
        )
    order = np.lexsort(numbers)
    table = np.stack(numbers).take(order, axis=1)
    starts = np.flatnonzero(np.concatenate([[True], (table[:, 1:] != table[:, :-1]).any(axis=0)]))
    counts = np.diff(starts, append=len(order)) if weights is None else np.add.reduceat(weights.take(order), starts)
    return table.take(starts, axis=1), counts
