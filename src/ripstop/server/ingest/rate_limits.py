"""Keeps one sender from taking what the others need.

A sender is slowed by a late answer, and turned away only with `RateLimited`, which every door answers as it does any
passing fault. So it is never a 429, after which Prometheus would by default drop the data.
"""

import time
from collections.abc import Callable

from ripstop.common.units import format_size
from ripstop.errors import RateLimited
from ripstop.limits import RATE_BURST_S, RATE_DELAY_BYTES_MAX, RATE_DELAY_S_MAX
from ripstop.protocol.roles import Principal
from ripstop.store.served import ServedStore

CROWDED_SHARE = 0.75  # of the backlog that a store may have
RECKON_EVERY_S = 0.5
LIMITED_ROLES = "write", "agent"  # by the server's own rate


class RateLimits:
    """Holds each token to its rate and, while the backlog is nearly full, to an equal share of what is sent."""

    def __init__(self, store: ServedStore, clock: Callable[[], float] = time.monotonic) -> None:
        self._store = store
        self._clock = clock
        self._paid_until: dict[str, float] = {}  # by token: when all that it has sent will be within its rate
        self._heavy: set[str] = set()
        self._reckons_at = 0.0

    def check(self, sender: Principal) -> None:
        """Raise RateLimited if a request would have to wait too long. It is cheap, so it comes before decoding."""
        if not sender.digest:
            return
        now = self._clock()
        if now >= self._reckons_at:
            self._reckons_at = now + RECKON_EVERY_S
            self._heavy = self._find_heavy()
        if sender.name in self._heavy:
            raise RateLimited("sealing is far behind, and this token has sent more than its share; try again shortly")
        if rate := self.rate_of(sender):
            delay_s = self._paid_until.get(sender.name, now) - now
            if delay_s > min(RATE_DELAY_S_MAX, RATE_DELAY_BYTES_MAX / rate):
                raise RateLimited(f"this token may send {format_size(rate)} a second; try again shortly")

    def charge(self, sender: Principal, size: int) -> float:
        """Return for how long a request of this size must wait. One of any size may pass, and later ones pay for it."""
        rate = self.rate_of(sender)
        if not rate:
            return 0
        self.check(sender)  # others may have been charged while this one was decoded
        now = self._clock()
        due = max(self._paid_until.get(sender.name, -RATE_BURST_S), now - RATE_BURST_S)
        self._paid_until[sender.name] = due + size / rate
        return max(0, due - now)

    def rate_of(self, sender: Principal) -> int | None:
        return sender.rate_bytes or (self._store.settings.token_rate_bytes if sender.role in LIMITED_ROLES else None)

    def _find_heavy(self) -> set[str]:
        """Return the tokens that must leave the rest of the backlog to others, even to those that have yet to send."""
        store = self._store
        is_crowded = store.backlog().journal_bytes >= CROWDED_SHARE * store.settings.backlog_bytes_max
        if not (is_crowded and store.tokens.keyring.senders_need_one):
            return set()
        sent = store.meter.by_token()
        total = sent.total()
        return {name for name, size in sent.items() if size * len(sent) >= total}
