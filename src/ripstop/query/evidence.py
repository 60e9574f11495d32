"""Ends a search with what it does and does not know."""

import time
from collections.abc import Iterable
from dataclasses import replace

from msgspec import Raw

from ripstop.answer import Answer, Evidence, Unreadable
from ripstop.query.fields import BUILT_IN_FIELDS
from ripstop.query.request import Window
from ripstop.query.search import Search
from ripstop.query.syntax import EXISTS, Term, quoted, terms_of
from ripstop.query.walk import Walk
from ripstop.units import format_time


def conclude(search: Search, rows: list[Raw], covered: Window, next_page: str | None, by: Iterable[str] = ()) -> Answer:
    """`covered` is the part of the window that these rows answer for."""
    history, signal, stats = search.history, search.selection.signal, search.stats
    unavailable = [
        Unreadable(loss.source, loss.reason) for loss in history.losses if loss.first_batch <= covered.snapshot
    ]
    unavailable += (
        Unreadable(source, reason, format_time(first[0]), format_time(last[0]))
        for source, (reason, first, last) in sorted(search.failures.items())
        if covered.meets(first, last)
    )
    evidence = Evidence(
        complete=not unavailable,
        unavailable=unavailable,
        boundary=None,
        gaps=[],
        gap_count=0,
        snapshot=covered.snapshot,
        retained=history.retained[signal],
        freshness=history.stalest,
        node_count=len(history.nodes),
    )
    warnings = _unknown_fields(search, by) if search.selection.first_page else []
    stats.sources_skipped = history.source_count(signal) - stats.sources_read
    stats.elapsed_ms = round((time.perf_counter() - search.began) * 1e3, 3)
    return Answer(rows, next_page, evidence, warnings, stats)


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
