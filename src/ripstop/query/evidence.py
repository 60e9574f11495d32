"""Ends a search with what it does and does not know."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import Raw

from ripstop.answer import Answer, Evidence, Stretch, Unreadable
from ripstop.limits import EVIDENCE_ITEMS_MAX
from ripstop.query.fields import BUILT_IN_FIELDS
from ripstop.query.request import Window
from ripstop.query.search import Search
from ripstop.query.syntax import EXISTS, Term, nodes_of, quoted, terms_of
from ripstop.query.walk import Walk
from ripstop.shipment import Gap
from ripstop.units import format_time


def conclude(search: Search, rows: list[Raw], covered: Window, next_page: str | None, by: Iterable[str] = ()) -> Answer:
    """`covered` is the part of the window that these rows answer for."""
    history, signal, stats = search.history, search.selection.signal, search.stats
    unavailable, gaps = list(_unavailable(search, covered)), _gaps(search, covered)
    evidence = Evidence(
        complete=not unavailable,
        unavailable=unavailable,
        boundary=None,
        gaps=[Stretch(gap.node, gap.reason, _shown(gap.start), _shown(gap.end)) for gap in gaps[:EVIDENCE_ITEMS_MAX]],
        gap_count=len(gaps),
        snapshot=covered.snapshot,
        retained=history.retained[signal],
        freshness=history.stalest,
        node_count=len(history.nodes),
    )
    warnings = _unknown_fields(search, by) if search.selection.first_page else []
    stats.sources_skipped = history.source_count(signal) - stats.sources_read
    stats.elapsed_ms = round((time.perf_counter() - search.began) * 1e3, 3)
    return Answer(rows, next_page, evidence, warnings, stats)


def _unavailable(search: Search, covered: Window) -> Iterator[Unreadable]:
    losses = search.history.losses
    for loss in losses:
        if not loss.accepted and loss.first_batch <= covered.snapshot:
            yield Unreadable(loss.source, loss.reason)
    for source, (reason, first, last) in sorted(search.failures.items()):
        if covered.meets(first, last) and not any(loss.explains(source) for loss in losses):
            yield Unreadable(source, reason, format_time(first[0]), format_time(last[0]))
    for removal in search.history.checkpoint.removals:
        times = removal.times.get(search.selection.signal.name)
        since_first_page = removal.next_batch > covered.floor and removal.first_batch <= covered.snapshot
        if times and since_first_page and covered.meets((times[0], 0, 0), (times[1] + 1, -1, 0)):
            yield Unreadable("retention", "removed since the first page", *map(format_time, times))


def _gaps(search: Search, covered: Window) -> list[Gap]:
    """Newest first."""
    history, nodes = search.history, nodes_of(search.selection.filter)
    gaps = [gap for batch, gap in history.gaps if batch <= covered.snapshot]
    gaps += (loss.as_gap() for loss in history.losses if loss.accepted)
    start, end = covered.low[0], covered.high[0] + bool(covered.high[1])
    met = (gap for gap in gaps if gap.meets(start, end) and (nodes is None or gap.node is None or gap.node in nodes))
    return sorted(met, key=lambda gap: -(gap.end or 0))


def _shown(time: int | None) -> str | None:
    return None if time is None else format_time(time)


def _unknown_fields(search: Search, by: Iterable[str]) -> list[str]:
    hints = dict.fromkeys(by, "")
    for term in terms_of(search.selection.filter):
        if term.field is not None:
            written = term.field + ("=" if term.operator == EXISTS else term.operator + term.value)
            hints[term.field] = f"; to search for it as text, put it in quotes: {quoted(written)}"
    known = search.fields_found.union(BUILT_IN_FIELDS[search.selection.signal])
    return [
        f"nothing in this window has a field {quoted(field)}{hint}"
        for field, hint in hints.items()
        if field not in known and _is_absent(search, field)
    ]


def _is_absent(search: Search, field: str) -> bool:
    probe = Search(search.history, replace(search.selection, filter=Term(field, EXISTS)))
    keys, _, _ = Walk(probe, True, 1).run()
    return not len(keys) and not probe.failures
