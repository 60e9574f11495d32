"""Ends a search with what it does and does not know."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import UNSET, Raw

from ripstop.common.units import format_time
from ripstop.limits import EVIDENCE_ITEMS_MAX
from ripstop.otlp.find import Key
from ripstop.protocol.answer import Answer, Evidence, GapReport, Unreadable
from ripstop.query.fields import BUILT_IN_FIELDS
from ripstop.query.request import Window
from ripstop.query.search import Search
from ripstop.query.syntax import EXISTS, Term, nodes_of, quoted, terms_of
from ripstop.query.walk import Walk


def conclude(
    search: Search,
    rows: list[Raw],
    covered: Window,
    next_page: str | None,
    by: Iterable[str] = (),
    boundary: Key | None = None,
) -> Answer:
    """`covered` is the part of the window that these rows answer for."""
    snapshot, signal, stats = search.snapshot, search.selection.signal, search.stats
    unavailable = list(_unavailable(search, covered))
    nodes = nodes_of(search.selection.filter)
    end = covered.high[0] + bool(covered.high[1])
    gaps = snapshot.gaps_within(signal, covered.low[0], end, range(covered.since + 1, covered.snapshot + 1), nodes)
    evidence = Evidence(
        complete=not (unavailable or boundary),
        unavailable=unavailable,
        boundary=boundary and format_time(boundary[0]),
        boundary_id=boundary and "-".join(map(str, boundary)),
        gaps=[GapReport(gap.node, gap.reason, _shown(gap.start), _shown(gap.end)) for gap in gaps[:EVIDENCE_ITEMS_MAX]],
        gap_count=len(gaps),
        silent=snapshot.silent_before(end, nodes),
        snapshot=covered.snapshot,
        retained=search.index.retained[signal],
        freshness=snapshot.stalest,
        node_count=len(snapshot.nodes),
        archives=snapshot.reaches or UNSET,
    )
    warnings = _unknown_fields(search, by) if search.selection.first_page else []
    stats.sources_skipped = search.index.source_count(signal) - stats.sources_read
    stats.elapsed_ms = round((time.perf_counter() - search.began) * 1e3, 3)
    return Answer(rows, next_page, evidence, warnings, stats, UNSET if search.notes is None else _explain(search))


def combined(main: Answer, *others: Answer) -> Answer:
    """Give one answer the evidence of others that it draws on."""
    for other in others:
        main.evidence.absorb(other.evidence)
    main.next_page = None
    return main


def _explain(search: Search) -> list[dict[str, str | int]]:
    lines: list[dict[str, str | int]] = []
    for shelf in search.index.shelves(search.selection.signal, True):
        fates, inside = (
            dict((search.notes or {}).get(shelf.name, {})),
            search.window.meets(shelf.span.first, shelf.span.last),
        )
        rest = "skipped: the page ended before it" if inside else "skipped: outside the window"
        fates[rest] = shelf.span.sources - sum(fates.values())
        lines += ({"file": shelf.name, "sources": count, "fate": fate} for fate, count in fates.items() if count > 0)
    return lines


def _unavailable(search: Search, covered: Window) -> Iterator[Unreadable]:
    losses = search.snapshot.losses
    for loss in losses:
        if not loss.accepted and loss.first_batch <= covered.snapshot and loss.next_batch > covered.since + 1:
            yield Unreadable(loss.source, loss.reason)
    for source, (reason, first, last) in sorted(search.failures.items()):
        if covered.meets(first, last) and not any(loss.explains(source) for loss in losses):
            yield Unreadable(source, reason, format_time(first[0]), format_time(last[0]))
    for removal in search.snapshot.removals:
        times = removal.times.get(search.selection.signal.name)
        since_first_page = removal.next_batch > covered.floor and removal.first_batch <= covered.snapshot
        if times and since_first_page and covered.meets((times[0], 0, 0), (times[1] + 1, -1, 0)):
            yield Unreadable("retention", "removed since the first page", *map(format_time, times))


def _shown(time: int | None) -> str | None:
    return None if time is None else format_time(time)


def _unknown_fields(search: Search, by: Iterable[str]) -> list[str]:
    hints = dict.fromkeys(by, "")
    for term in terms_of(search.selection.filter):
        if isinstance(term.field, str):
            written = term.field + ("=" if term.operator == EXISTS else term.operator + term.value)
            hints[term.field] = f"; to search for it as text, put it in quotes: {quoted(written)}"
    known = search.fields_found.union(BUILT_IN_FIELDS[search.selection.signal])
    return [
        f"nothing in this window has a field {quoted(field)}{hint}"
        for field, hint in hints.items()
        if field not in known and _is_absent(search, field)
    ]


def _is_absent(search: Search, field: str) -> bool:
    probe = Search(search.snapshot, replace(search.selection, filter=Term(field, EXISTS)))
    keys, _, _ = Walk(probe, True, 1).run()
    return not len(keys) and not probe.failures
