"""What the made-up fleet's agents send: the shop's records, their hosts' metrics, an incident and a gap."""

import math
import random
import struct
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from ripstop.collect.points import COUNTER, GAUGE, LEVEL, Point, metric_of, metrics_of
from ripstop.common.units import SECOND
from ripstop.demo.shop import NODES, PATIENCE_NS, Sender, Shop
from ripstop.limits import GiB, KiB
from ripstop.otlp.write import request_of, sized, whole, wide
from ripstop.protocol.shipment import Gap, Origin, Shipment

MINUTE = 60 * SECOND
HISTORY_NS = 65 * MINUTE
SAMPLE_NS = 10 * SECOND
REQUESTS_PER_S = 2
BOUNDS_MS = (5, 10, 15, 20, 30, 50, 75, 100, 250, 500, 1000, 2500, 5000)
ABSENT_NODE = "web-3"
SKEWS_NS = {"app-1": 1400 * 10**6}
DELTA = 1  # OTLP's temporality


class Fleet:
    """Six hosts, which start a little over an hour before `now`."""

    def __init__(self, now: int) -> None:
        self._rng = random.Random(1)
        self._shop = Shop(self._rng)
        self._now = now - HISTORY_NS
        self._sampled = self._now
        self._booted_s = now / SECOND - 86400
        self._incident = range(now - 22 * MINUTE, now - 15 * MINUTE)
        self._absence = range(now - 44 * MINUTE, now - 39 * MINUTE)
        self._totals: Counter[tuple[str, str]] = Counter()  # by node and counter
        self._marks: dict[str, str] = {}  # by node

    def advance(self, until: int) -> Iterator[Shipment]:
        """Run the fleet up to this time, and yield what its agents send."""
        while self._now < until:
            period = range(self._now, min(until, self._now + SAMPLE_NS))
            self._now = period.stop
            self._run_shop(period)
            if self._absence.stop in period:
                gap = Gap("the agent was not running", self._absence.start, self._absence.stop, ABSENT_NODE)
                yield self._ship(ABSENT_NODE, "logs", b"", (gap,))
            for signal, (node, service), members in self._gather():
                if node != ABSENT_NODE or not (period.start in self._absence and period.stop in self._absence):
                    yield self._ship(node, signal, request_of({"host.name": node, "service.name": service}, members))

    def _run_shop(self, period: range) -> None:
        for edge, text in ((self._incident.start, "started"), (self._incident.stop, "finished")):
            if edge in period:
                self._shop.announce(edge, f"migration 0042 {text}: ALTER TABLE orders ADD COLUMN gift_note")
        busy = 1 + 0.25 * math.sin(period.start / (4 * MINUTE)) + self._rng.uniform(-0.15, 0.15)
        for _ in range(round(len(period) / SECOND * REQUESTS_PER_S * busy)):
            at = self._rng.choice(period)
            troubled = at in self._incident
            longest_ns = SECOND // 10 + (PATIENCE_NS if troubled else 0)  # so that it has ended by now
            self._shop.serve(at - longest_ns, troubled)

    def _gather(self) -> Iterator[tuple[str, Sender, bytes]]:
        for signal, written in (("logs", self._shop.logs), ("spans", self._shop.spans)):
            yield from ((signal, sender, members) for sender, members in written.items())
            written.clear()
        if self._now - self._sampled >= SAMPLE_NS:
            for node in (node for nodes in NODES.values() for node in nodes):
                yield "metrics", Sender(node, "host"), metrics_of(self._host(node), self._now, self._booted_s)
            for sender, durations_ms in self._shop.durations_ms.items():
                yield "metrics", sender, self._traffic(sender.node, durations_ms)
                durations_ms.clear()
            self._sampled = self._now

    def _host(self, node: str) -> Iterator[Point]:
        base = 0.12 + sum(node.encode()) % 7 / 40
        strained = node == "db-1" and self._now in self._incident
        busy = (0.85 if strained else base) * self._rng.uniform(0.85, 1.15)
        for mode, share in {"user": 0.8 * busy, "system": 0.2 * busy, "idle": 1 - busy}.items():
            yield Point("system.cpu.utilization", "1", GAUGE, share, {"cpu.mode": mode})
        yield Point("system.cpu.load_average.1m", "{thread}", GAUGE, 4 * busy)
        used = int((2 + 8 * base + busy) * GiB)
        yield Point("system.memory.usage", "By", LEVEL, used, {"system.memory.state": "used"})
        yield Point("system.filesystem.utilization", "1", GAUGE, 2 * base, {"system.filesystem.mountpoint": "/"})
        for name, key, directions in (
            ("system.network.io", "network.io.direction", {"receive": 3000, "transmit": 9000}),
            ("system.disk.io", "disk.io.direction", {"read": 2000, "write": 20_000}),
        ):
            for direction, kib in directions.items():
                self._totals[node, direction] += int(busy * kib * KiB)
                yield Point(name, "By", COUNTER, self._totals[node, direction], {key: direction})

    def _traffic(self, node: str, durations_ms: list[float]) -> bytes:
        self._totals[node, "requests"] += len(durations_ms)
        requests = Point("http.server.requests", "{request}", COUNTER, self._totals[node, "requests"])
        counts = Counter(bisect_left(BOUNDS_MS, took) for took in durations_ms)
        size = len(BOUNDS_MS)
        point = (
            wide(2, self._sampled) + wide(3, self._now) + wide(4, len(durations_ms)) + wide(5, math.fsum(durations_ms))
        )
        point += sized(6, struct.pack(f"<{size + 1}Q", *(counts[place] for place in range(size + 1))))
        point += sized(7, struct.pack(f"<{size}d", *BOUNDS_MS))
        histogram = metric_of("http.server.request.duration", "ms", sized(9, sized(1, point) + whole(2, DELTA)))
        return metrics_of([requests], self._now, self._booted_s) + histogram

    def _ship(self, node: str, signal: str, payload: bytes, gaps: tuple[Gap, ...] = ()) -> Shipment:
        clock = self._now + SKEWS_NS.get(node, 0)
        origin = Origin(node, f"demo/{node}", self._marks.get(node, ""), gaps=gaps, clock=clock)
        shipment = Shipment(signal, payload, origin, received=self._now)
        self._marks[node] = shipment.numbered()
        return shipment
