"""Answers a request for rows: a walk over keys first, and only then the whole of the rows that it chose."""

from collections import defaultdict

from msgspec import Raw

from ripstop.answer import Answer
from ripstop.limits import PAGE_BYTES_MAX
from ripstop.otlp.arrays import Numbers
from ripstop.query.evidence import conclude
from ripstop.query.history import History
from ripstop.query.render import render
from ripstop.query.request import RowsRequest, page_token, select
from ripstop.query.search import Search
from ripstop.query.sources import Scan, Source
from ripstop.query.walk import Walk


def answer_rows(history: History, request: RowsRequest) -> Answer:
    search, newest_first = Search(history, select(request, history)), request.order == "newest"
    while True:
        walk = Walk(search, newest_first, request.limit + 1)  # the extra row says whether there is another page
        keys, owners, places = walk.run()
        failures = len(search.failures)
        rows = _materialise(search, walk.sources, owners[: request.limit], places.copy())
        if len(search.failures) == failures:  # else other rows must take the place of those that could not be read
            break
    covered, next_page = search.window, None
    if len(rows) < len(keys):
        time, batch, index = keys[len(rows) - 1].tolist()
        edge = time, batch, index + (not newest_first)
        before, after = covered._replace(high=edge), covered._replace(low=edge)
        covered, rest = (after, before) if newest_first else (before, after)
        next_page = page_token(request, rest, history)
    return conclude(search, list(map(Raw, rows)), covered, next_page)


def _materialise(search: Search, sources: list[Source], owners: Numbers, places: Numbers) -> list[bytes]:
    """Return as many of the rows as fit a page, and at least one."""
    rows, size = [b""] * len(owners), 0
    shares: defaultdict[int, list[int]] = defaultdict(list)
    for position, owner in enumerate(owners.tolist()):
        shares[owner].append(position)
    by_source = {sources[owner].first: positions for owner, positions in shares.items()}

    def visit(scan: Scan) -> None:
        nonlocal size
        positions = by_source[scan.source.first]
        rendered = render(scan, places.take(positions), PAGE_BYTES_MAX) if positions[0] < len(rows) else []
        with search.lock:
            for position, row in zip(positions, rendered, strict=False):
                if position < len(rows):
                    rows[position] = row
                    size += len(row)
            while size > PAGE_BYTES_MAX and len(rows) > 1:
                size -= len(rows.pop())

    search.visit_all(map(sources.__getitem__, shares), visit)
    return rows
