"""Answers a request for rows: a walk over keys first, and only then the whole of the rows that it chose."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import groupby

from msgspec import Raw

from ripstop.catalog.snapshot import Snapshot
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.otlp.arrays import Numbers
from ripstop.otlp.find import Key
from ripstop.protocol.answer import Answer
from ripstop.query.evidence import conclude
from ripstop.query.highlight import highlights
from ripstop.query.render import render, render_ahead
from ripstop.query.request import Budget, RowsRequest, Window, page_token, select
from ripstop.query.search import Search
from ripstop.query.sources import Scan, Source
from ripstop.query.strides import Strides
from ripstop.query.walk import Walk


def answer_rows(snapshot: Snapshot, request: RowsRequest) -> Answer:
    search = Search(snapshot, select(request, snapshot), request.explain)
    token_for = partial(page_token, request, snapshot=snapshot)
    answer = find_page(search, request.order == "newest", request.limit, request.budget, token_for)
    if request.highlight:
        answer.highlights = highlights(answer.rows, search.selection.signal, search.selection.filter)
    return answer


def find_page(
    search: Search, newest_first: bool, limit: int, budget: Budget | None, token_for: Callable[[Window], str]
) -> Answer:
    while True:
        walk = Walk(search, newest_first, limit + 1, preview=render_ahead)  # one more shows if another page follows
        strides = Strides(search, budget or Budget(), newest_first)
        for _ in strides if budget else [None]:
            if walk.advance():
                break
        search.window, failures = strides.whole, len(search.failures)
        keys, owners, places = walk.finish()
        rows = _materialise(search, walk.sources, owners[:limit], places.copy())
        if len(search.failures) == failures:  # else other rows must take the place of those that could not be read
            break
    end, boundary = strides.boundary, strides.boundary if len(rows) == len(keys) < limit else None
    if len(rows) < len(keys):
        time, batch, index = keys[len(rows) - 1].tolist()
        end = time, batch, index + (-1 if newest_first else 1)
    covered, rest = strides.split(search.window, end) if end else (search.window, None)
    return conclude(search, list(map(Raw, rows)), covered, rest and token_for(rest), boundary=boundary)


def _materialise(search: Search, sources: list[Source], owners: Numbers, places: Numbers) -> list[bytes]:
    """Return as many of the rows as fit a page, and at least one."""
    rows, size = [b""] * len(owners), 0
    memory = search.caller.reserve()
    shares: dict[Key, tuple[Source, list[int]]] = {}  # a source may have been visited in several strides
    by_owner = owners.argsort(kind="stable").tolist()
    for owner, positions in groupby(by_owner, owners.tolist().__getitem__):
        shares.setdefault(sources[owner].first, (sources[owner], []))[1].extend(positions)

    def visit(scan: Scan) -> None:
        nonlocal size
        positions = sorted(shares[scan.source.first][1])
        rendered = render(scan, places.take(positions), PAGE_BYTES_MAX) if positions[0] < len(rows) else []
        with search.lock:
            del rendered[bisect_left(positions, len(rows)) :]
            for position, row in zip(positions, rendered, strict=False):
                rows[position] = row
            size += sum(map(len, rendered))
            while size > PAGE_BYTES_MAX and len(rows) > 1:
                size -= len(rows.pop())
            memory.resize(2 * size)

    search.visit_all((source for source, _ in shares.values()), visit)
    return rows
