"""The loop that follows files: each is read when it is said to have changed, or when its turn comes."""

import os
import time

from ripstop.agent.follower import Truncated
from ripstop.agent.notices import Notices
from ripstop.agent.outbox import Outbox
from ripstop.agent.roster import Roster
from ripstop.agent.spool import Spool
from ripstop.agent.survey import root_of
from ripstop.collect.lines import NotText
from ripstop.collect.style import Style
from ripstop.errors import RipstopError

# A file's wait halves while lines come, and doubles while they do not. The least also spaces commits.
WAIT_S_MIN, WAIT_S_MAX = 0.05, 1.0
RETRY_S = 10  # for a file that cannot be read
SURVEY_S, SEARCH_S = 2.0, 0.25  # between surveys; the latter while something is lost
IDLE_SHARE, BUSY_SHARE = 0.002, 0.1  # of the time, that surveys may take unprompted, and prompted
POLLS_A_SECOND = 250  # of idle files


class Files:
    def __init__(self, spool: Spool, globs: dict[str, Style], exclude: list[str]) -> None:
        self._stopping, self._outbox, self._notices = spool.stopping, Outbox(spool), Notices()
        self._roster = Roster(globs, exclude, self._outbox)
        self._turns: dict[str, tuple[float, float]] = {}  # by key: when it is next read, and its wait
        self._surveyed, self._survey_s, self._prompted = time.monotonic(), 0.0, True

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                began = time.monotonic()
                if not self.step():
                    self._stopping.wait(began + WAIT_S_MIN - time.monotonic())
                    due = min(self._survey_due(), *(due for due, _ in self._turns.values()), began + WAIT_S_MAX)
                    self._notices.arrived.wait(due - time.monotonic())
        finally:
            self._notices.close()

    def step(self) -> bool:
        """Return whether any file has more to read."""
        changed, renamed = self._notices.take()
        self._prompted |= renamed
        if self._outbox.waited or time.monotonic() >= self._survey_due():
            self._survey()
        behind: set[str] = set()  # a log's older files go first, so that lines without times stay in order
        now, followers = time.monotonic(), self._roster.followers
        for key, follower in sorted(followers.items(), key=lambda item: item[1].file.status.st_mtime_ns):
            due, wait = self._turns.get(key, (0, WAIT_S_MIN))
            if (now >= due or follower.path in changed) and follower.name not in behind:
                wait = self._read(key, wait)
                self._turns[key] = now + wait, wait
                behind |= set() if wait else {follower.name}
        self._outbox.flush()
        return bool(behind)

    def _read(self, key: str, wait: float) -> float:
        """Return how long to wait before the next."""
        follower = self._roster.followers[key]
        before = follower.position
        try:
            payload = follower.read()
        except Truncated:
            self._roster.truncated(key)
            self._prompted = True
            return 0
        except NotText as error:
            follower.set_aside(error)
            return RETRY_S
        except (OSError, RipstopError) as error:
            follower.behind = False
            self._outbox.fail(follower.path, error)
            return RETRY_S
        if (follower.position.place, follower.position.at_end) != (before.place, before.at_end):
            self._outbox.add(payload, key, follower.position)
        longest = max(WAIT_S_MAX, len(self._turns) / POLLS_A_SECOND)
        return 0 if follower.behind else max(WAIT_S_MIN, wait / 2 if payload else min(2 * wait, longest))

    def _survey_due(self) -> float:
        if self._prompted or self._roster.searching:
            return self._surveyed + max(SEARCH_S * (not self._prompted), self._survey_s / BUSY_SHARE)
        return self._surveyed + max(SURVEY_S, self._survey_s / IDLE_SHARE)

    def _survey(self) -> None:
        looked_away, began = self._outbox.waited or time.monotonic() > self._survey_due() + SURVEY_S, time.thread_time()
        self._outbox.waited = self._prompted = False
        self._roster.survey(looked_away)
        followers = self._roster.followers
        self._turns = {key: turn for key, turn in self._turns.items() if key in followers}
        folders = {*map(root_of, self._roster.globs), *(os.path.dirname(one.path) for one in followers.values())}
        self._notices.watch(set(filter(os.path.isdir, folders)))
        self._surveyed, self._survey_s = time.monotonic(), time.thread_time() - began
