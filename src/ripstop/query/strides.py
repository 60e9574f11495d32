"""Cuts a search into strides of a bounded number of rows, so that it can stop where its budget ends."""

import time
from collections.abc import Iterator

from ripstop.common.units import TIME_END
from ripstop.otlp.find import Key
from ripstop.query.request import Budget, Window
from ripstop.query.search import Search
from ripstop.query.walk import Walk

STRIDE_ROWS = 65536


class Strides:
    """Iterating narrows the search's window to each stride in turn. With a `step`, strides end on its edges.

    A stride ends where a source begins if that will do. Otherwise keys are read, so that it can end inside a source.
    """

    def __init__(
        self, search: Search, budget: Budget, newest_first: bool, step: int | None = None, scale: int = 1
    ) -> None:
        self._rows = scale * STRIDE_ROWS
        self._search, self._budget, self._newest_first, self._step = search, budget, newest_first, step
        self.whole = search.window
        self.boundary: Key | None = None  # the first key that was not looked at

    def __iter__(self) -> Iterator[None]:
        search, rest, rows_left, first = self._search, self.whole, self._budget.rows or TIME_END, True
        search.striding = True
        try:
            while True:
                search.window, count = rest, min(rows_left, self._rows)
                found, boundary = (False, None) if self._budget.rows or self._step else self._between_sources()
                if not found:
                    keys = Walk(search, self._newest_first, count + 1, filtered=False).run()[0]
                    boundary = tuple(keys[count].tolist()) if len(keys) > count else None
                if boundary and (step := self._step):
                    edge, least = boundary[0] // step * step, int(keys[0, 0]) // step * step + step
                    if edge < least and not first and count == rows_left:
                        return
                    boundary = (max(edge, least), 0, 0) if max(edge, least) < rest.high[0] else None
                    count = int((keys[:, 0] < max(edge, least)).sum()) if boundary else count
                search.window, rest = self.split(rest, boundary) if boundary else (rest, rest)
                self.boundary = boundary
                yield
                rows_left, first = rows_left - count, False
                if boundary is None or rows_left <= 0 or self._spent():
                    return
        finally:
            search.window = self.whole

    def _between_sources(self) -> tuple[bool, Key | None]:
        """Say whether the sources' bounds alone give the stride an end, and which."""
        window, rows = self._search.window, 0
        first, last = window.high, window.low  # of the sources so far
        for source in Walk(self._search, self._newest_first, 1).promising():
            start = source.last if self._newest_first else source.first
            apart = start < first if self._newest_first else start > last  # so no source is read twice
            if rows >= self._rows * (1 if apart else 2) and window.low < start < window.high:
                return self._advances(start), start
            if (rows := rows + source.rows) > 4 * self._rows:
                return False, None
            first, last = min(first, source.first), max(last, source.last)
        return True, None

    def _advances(self, boundary: Key) -> bool:
        covered = self.split(self._search.window, boundary)[0]
        return covered.low < covered.high

    def split(self, window: Window, boundary: Key) -> tuple[Window, Window]:
        """Return what comes before the boundary, in the order of the search, and the rest."""
        edge = boundary[0], boundary[1], boundary[2] + self._newest_first
        below, above = window._replace(high=edge), window._replace(low=edge)
        return (above, below) if self._newest_first else (below, above)

    def _spent(self) -> bool:
        budget, search = self._budget, self._search
        late = budget.ms is not None and (time.perf_counter() - search.began) * 1e3 >= budget.ms
        return late or (budget.bytes is not None and search.stats.bytes_read >= budget.bytes)
