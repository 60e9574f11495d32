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
HISTORY_NS, SAMPLE_NS, REQUESTS_PER_S = 65 * MINUTE, 10 * SECOND, 2
BOUNDS_MS = (5, 10, 15, 20, 30, 50, 75, 100, 250, 500, 1000, 2500, 5000)
ABSENT_NODE, SKEWED_NODE, SKEW_NS = "web-3", "app-1", 1400 * 10**6
DELTA = 1


class Fleet:
    def __init__(self, now: int) -> None:
        self._rng, self._now, self._booted_s = random.Random(1), now - HISTORY_NS, now / SECOND - 86400
        self._shop, self._sampled = Shop(self._rng), self._now
        self._incident = range(now - 22 * MINUTE, now - 15 * MINUTE)
        self._absence = range(now - 44 * MINUTE, now - 39 * MINUTE)
        self._totals, self._marks = Counter[tuple[str, str]](), dict[str, str]()

    def advance(self, until: int) -> Iterator[Shipment]:
        while self._now < until:
            stretch = range(self._now, min(until, self._now + SAMPLE_NS))
            self._now = stretch.stop
            self._trade(stretch)
            if self._absence.stop in stretch:
                gap = Gap("the agent was not running", self._absence.start, self._absence.stop, ABSENT_NODE)
                yield self._ship(ABSENT_NODE, "logs", b"", (gap,))
            for signal, (node, service), members in self._gather():
                if node != ABSENT_NODE or not (stretch.start in self._absence and stretch.stop in self._absence):
                    yield self._ship(node, signal, request_of({"host.name": node, "service.name": service}, members))

    def _trade(self, stretch: range) -> None:
        for edge, text in ((self._incident.start, "started"), (self._incident.stop, "finished")):
            if edge in stretch:
                self._shop.announce(edge, f"migration 0042 {text}: ALTER TABLE orders ADD COLUMN gift_note")
        busy = 1 + 0.25 * math.sin(stretch.start / (4 * MINUTE)) + self._rng.uniform(-0.15, 0.15)
        for _ in range(round(len(stretch) / SECOND * REQUESTS_PER_S * busy)):
            at = self._rng.choice(stretch)
            troubled = at in self._incident
            self._shop.serve(at - PATIENCE_NS * troubled - SECOND // 10, troubled)

    def _gather(self) -> Iterator[tuple[str, Sender, bytes]]:
        for signal, written in (("logs", self._shop.logs), ("spans", self._shop.spans)):
            yield from ((signal, sender, members) for sender, members in written.items())
            written.clear()
        if self._now - self._sampled >= SAMPLE_NS:
            for node in (node for nodes in NODES.values() for node in nodes):
                yield "metrics", (node, "host"), metrics_of(self._host(node), self._now, self._booted_s)
            for sender, durations_ms in self._shop.durations_ms.items():
                yield "metrics", sender, self._traffic(sender[0], durations_ms)
                durations_ms.clear()
            self._sampled = self._now

    def _host(self, node: str) -> Iterator[Point]:
        base, strained = 0.12 + sum(node.encode()) % 7 / 40, node == "db-1" and self._now in self._incident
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
        counts, size = Counter(bisect_left(BOUNDS_MS, took) for took in durations_ms), len(BOUNDS_MS)
        point = (
            wide(2, self._sampled) + wide(3, self._now) + wide(4, len(durations_ms)) + wide(5, math.fsum(durations_ms))
        )
        point += sized(6, struct.pack(f"<{size + 1}Q", *(counts[place] for place in range(size + 1))))
        point += sized(7, struct.pack(f"<{size}d", *BOUNDS_MS))
        histogram = metric_of("http.server.request.duration", "ms", sized(9, sized(1, point) + whole(2, DELTA)))
        return metrics_of([requests], self._now, self._booted_s) + histogram

    def _ship(self, node: str, signal: str, payload: bytes, gaps: tuple[Gap, ...] = ()) -> Shipment:
        clock = self._now + SKEW_NS * (node == SKEWED_NODE)
        origin = Origin(node, f"demo/{node}", self._marks.get(node, ""), gaps=gaps, clock=clock)
        shipment = Shipment(signal, payload, origin, received=self._now)
        self._marks[node] = shipment.numbered()
        return shipment
