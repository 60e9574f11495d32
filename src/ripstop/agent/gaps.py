"""Keeps a gap open on the server for as long as something cannot be read."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ripstop.agent.spool import Spool
from ripstop.common.units import SECOND
from ripstop.limits import OPEN_GAPS_MAX
from ripstop.otlp.batch import Signal
from ripstop.protocol.shipment import Gap

CLOSED_GAPS_KEPT = 100
SLACK_NS = SECOND // 10  # a problem's start is an estimate, and one that moves by less is not reported again


class Problem(NamedTuple):
    """Why something cannot be read, and the earliest time that its unread lines may have."""

    reason: str
    since: int

    @classmethod
    def unreadable(cls, what: str, error: Exception, since: int) -> "Problem":
        return cls(f"{what} cannot be read: {getattr(error, 'strerror', None) or error}", since)


class GapKeeper:
    """The open gaps of one run of the agent. The server itself closes those of earlier runs, at `started`."""

    def __init__(self, spool: Spool) -> None:
        self.started = time.time_ns()
        self._spool = spool
        self._lock = threading.Lock()
        self._open: dict[str, dict[str, Gap]] = {}  # by source, and then by reason
        self._covered_since: dict[tuple[str, str], int] = {}
        self._closed = deque[Gap](maxlen=CLOSED_GAPS_KEPT)

    def update(self, source: str, problems: Mapping[str, Problem], signal: Signal = Signal.logs) -> None:
        """Make the open gaps of a source, such as "files", match its problems."""
        with self._lock:
            gaps = self._open.setdefault(source, {})
            wanted = _bounded(source, problems, gaps)
            reports = [self._close(source, reason) for reason in gaps.keys() - wanted.keys()]
            for reason, since in wanted.items():
                reports += self._cover(source, reason, since, signal)
            if reports:
                self._spool.report(reports)

    def report_again(self) -> None:
        """Repeat them for a server that was restored, and so may have lost their opening or their closing."""
        with self._lock:
            gaps = [*self._closed, *(gap for by_reason in self._open.values() for gap in by_reason.values())]
            if gaps:
                self._spool.report(gaps)

    def _cover(self, source: str, reason: str, since: int, signal: Signal) -> list[Gap]:
        """Return what must be reported for all from `since` on to lie in a gap."""
        reports = []
        if reason not in self._open[source]:
            start = max(min(since, time.time_ns()), self.started)  # or the server would take it for an earlier run's
            gap = replace(self._spool.gap(reason, None, signal), start=start, end=None)
            self._open[source][reason] = gap
            self._covered_since[source, reason] = start
            reports.append(gap)
        covered_since = self._covered_since[source, reason]
        if since < covered_since - SLACK_NS:
            reports.append(replace(self._spool.gap(reason, since, signal), end=covered_since))
            self._covered_since[source, reason] = since
        return reports

    def _close(self, source: str, reason: str) -> Gap:
        gap = self._open[source].pop(reason)
        del self._covered_since[source, reason]
        self._closed.append(closed := replace(gap, end=max(time.time_ns(), gap.start or 0)))
        return closed


def _bounded(source: str, problems: Mapping[str, Problem], open_now: Mapping[str, Gap]) -> dict[str, int]:
    """Return when each gap should start, by its reason. Past the limit, problems share one gap."""
    shared = f"more {source} cannot be read than are named in gaps of their own"
    starts = {problem.reason: problem.since for problem in problems.values() if problem.reason in open_now}
    for problem in problems.values():
        if problem.reason in starts:
            continue
        # While the shared gap is open it takes all newcomers, so that thousands do not each get a turn at being named.
        if len(starts) < OPEN_GAPS_MAX and shared not in open_now:
            starts[problem.reason] = problem.since
        else:
            starts[shared] = min(problem.since, starts.get(shared, problem.since))
    return starts
