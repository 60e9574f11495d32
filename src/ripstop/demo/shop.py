"""The shop's requests, as spans and the log lines that go with them."""

import random
from collections import defaultdict
from typing import NamedTuple

from ripstop.common.levels import RANKS
from ripstop.otlp.write import Value, any_value, attributes, sized, whole, wide

MS = 10**6
NODES = {"gateway": ["web-1", "web-2", "web-3"], "catalog": ["app-1"], "checkout": ["app-2"], "postgres": ["db-1"]}
ROUTES = {"GET /products": "catalog", "GET /products/{id}": "catalog", "GET /cart": "checkout"}
ROUTES |= {"POST /orders": "checkout"}
SERVER, CLIENT = 2, 3  # OTLP's kinds of span
FAILED = 2  # and its status
PATIENCE_NS = 2000 * MS


class Sender(NamedTuple):
    node: str
    service: str


class Span(NamedTuple):
    sender: Sender
    trace: bytes
    id: bytes
    parent: bytes
    start: int


class Shop:
    """Makes up requests. What it has written waits in `logs`, `spans` and `durations_ms`, by sender."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.logs = defaultdict[Sender, bytes](bytes)
        self.spans = defaultdict[Sender, bytes](bytes)
        self.durations_ms = defaultdict[Sender, list[float]](list)

    def serve(self, now: int, troubled: bool) -> None:
        """Make up one request. While the database is `troubled`, it is slow and orders time out."""
        rng = self._rng
        (route,) = rng.choices(list(ROUTES), (5, 3, 2, 2))
        root = self._begin("gateway", now)
        handler = self._begin(ROUTES[route], now + rng.randrange(MS, 2 * MS), root)
        at = handler.start + MS
        failure = ""
        for statement in ("SELECT stock", "INSERT orders") if route == "POST /orders" else ("SELECT products",):
            query = self._begin("postgres", at, handler)
            took = int(rng.lognormvariate(4.8 if troubled else 1.8, 0.6) * MS)
            if troubled and statement == "INSERT orders" and rng.random() < 0.8:
                took = PATIENCE_NS
                failure = "timed out waiting for a lock on orders"
            at += took
            if took > 200 * MS:
                self._log(query, at, "warn", f"slow statement: {statement} took {took // MS} ms", {"db.name": "shop"})
            self._end(query, statement, CLIENT, at, {"db.system.name": "postgresql"}, failure)
            at += rng.randrange(MS, 3 * MS)
        (status,) = [504] if failure else rng.choices((200, 404), (49, 1))
        user = 10_000 + rng.randrange(400)
        _, path = route.split()
        fields: dict[str, Value] = {"http.route": path, "http.status_code": status, "user.id": user}
        if failure:
            trace = f'\n  File "orders.py", line 88, in place_order\nTimeoutError: {failure}'
            self._log(handler, at, "error", f"could not place the order of user {user}{trace}", fields)
        elif route == "POST /orders":
            self._log(handler, at, "info", f"order {rng.getrandbits(32):08x} placed by user {user}", fields)
        elif rng.random() < 0.3:
            self._log(handler, at, "debug", f"cache miss for product {rng.randrange(9000)}", fields)
        self._end(handler, route, SERVER, at, fields, failure)
        at += rng.randrange(MS, 2 * MS)
        level = {200: "info", 404: "warn", 504: "error"}[status]
        took_ms = (at - now) // MS
        outcome = "upstream timeout" if failure else f"answered {status}"
        self._log(root, at, level, f"{route} {outcome} in {took_ms} ms", fields | {"duration_ms": took_ms})
        self._end(root, route, SERVER, at, fields, failure and "upstream timeout")
        self.durations_ms[root.sender].append((at - now) / MS)

    def announce(self, now: int, text: str) -> None:
        self._log(Span(Sender("db-1", "postgres"), b"", b"", b"", now), now, "warn", text, {})

    def _begin(self, service: str, start: int, parent: Span | None = None) -> Span:
        trace, parent_id = (parent.trace, parent.id) if parent else (self._rng.randbytes(16), b"")
        sender = Sender(self._rng.choice(NODES[service]), service)
        return Span(sender, trace, self._rng.randbytes(8), parent_id, start)

    def _end(self, span: Span, name: str, kind: int, end: int, fields: dict[str, Value], failure: str) -> None:
        record = sized(1, span.trace) + sized(2, span.id) + sized(4, span.parent) + sized(5, name) + whole(6, kind)
        record += wide(7, span.start) + wide(8, end) + attributes(9, fields)
        if failure:
            record += sized(11, wide(1, end) + sized(2, "exception") + attributes(3, {"exception.message": failure}))
            record += sized(15, sized(2, failure) + whole(3, FAILED))
        self.spans[span.sender] += sized(2, record)

    def _log(self, span: Span, now: int, level: str, body: str, fields: dict[str, Value]) -> None:
        record = wide(1, now) + whole(2, 4 * RANKS[level] - 3) + sized(5, any_value(body)) + attributes(6, fields)
        self.logs[span.sender] += sized(2, record + sized(9, span.trace) + sized(10, span.id))
