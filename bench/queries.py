"""Queries where they are hardest: on a long tail, over many Segments, and many at once. Then what each saving earns."""

import asyncio
import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from unittest.mock import patch

from bench.load import offer, p99_ms, requests_for
from bench.sealing import first_batches
from bench.signals import START_NS, spans
from bench.stores import RIPSTOP, Ripstop
from bench.workload import Event, Line, encode, workload
from ripstop.limits import MiB
from ripstop.otlp.batch import Batch, Signal
from ripstop.store.operations import perform
from ripstop.store.settings import Settings
from ripstop.store.store import Store

SCAN = {"filter": '~"[a-z]+[0-9]{9}$"'}  # no filter can rule anything out for it
WORST = [("aggregate", SCAN | {"by": ["node"], "step": "1s"}), ("query", {"filter": 'NOT ~"^$"', "limit": 10_000})]


def timed(action, turns: int = 5) -> float:
    def once(turn: int) -> float:
        began = time.perf_counter()
        action(turn)
        return (time.perf_counter() - began) * 1e3

    return median(map(once, range(turns)))


def long_tail(folder: Path) -> None:
    payloads = [batch.payload for batch in first_batches("ordered", 320 * MiB)]
    with closing(Ripstop(RIPSTOP, folder, "--journal-file", "512MiB")) as server:
        server.send(payloads, 8)
        first = timed(lambda _: server.call("POST", "/api/query", {"to": 1}), 1)
        empty = timed(lambda _: server.call("POST", "/api/query", {"to": 1}))
        newest = timed(lambda _: server.call("POST", "/api/query", {"limit": 50}), 1)
        scan = timed(lambda turn: server.call("POST", "/api/aggregate", {"filter": f"absent-{turn}"}))
        print(f"320 MiB of tail: full scan {scan:.0f} ms; empty window {empty:.1f}; newest 50, uncached, {newest:.1f}")
        print(f"  the first query after the ingest {first:.0f} ms; peak {server.peak_mib():.0f} MiB")


def many_segments(folder: Path) -> None:
    with Store(folder, Settings(journal_file_bytes=1)) as store:
        for count in (30, 3000):
            for number in range(store.journal.next_number, count + 1):
                lines = [
                    Line(START_NS + number * 1000 + n, "host", Event("api", "INFO", f"line {n}", {}))
                    for n in range(100)
                ]
                store.append([Batch(Signal.logs, encode(lines))])
            store.seal()
            newest = timed(lambda _: perform(store, "query", b'{"limit": 50}'), 51)
            print(f"{count} Segments: newest 50 in {newest:.2f} ms")


def many_at_once(folder: Path) -> None:
    with closing(Ripstop(RIPSTOP, folder)) as server, ThreadPoolExecutor(16) as pool:
        server.send([batch.payload for batch in first_batches("ordered", 256 * MiB)], 8)
        schedule = [requests_for(500, 100)] * 12
        until = time.monotonic() + len(schedule)

        def ask(place: int) -> list[int]:
            connection, statuses = server.connect(), []
            while time.monotonic() < until:
                name, request = WORST[place % 2]
                body = request | {"filter": f"{request['filter']} NOT absent-{place}-{len(statuses)}"}
                connection.request(
                    "POST", f"/api/{name}", json.dumps(body), {"Authorization": f"Bearer {server.token}"}
                )
                statuses.append((response := connection.getresponse()).status)
                response.read()
            return statuses

        asking = pool.map(ask, range(16))
        waits = asyncio.run(offer(server.port, schedule))
        statuses = [status for found in asking for status in found]
        print(f"16 at once, under 50,000 lines a second: {statuses.count(200)} of {len(statuses)} answered;", end=" ")
        print(f"acknowledgement p99 {p99_ms(waits):.0f} ms; peak {server.peak_mib():.0f} MiB")


def savings(folder: Path) -> None:
    with Store(folder) as store:
        for batch in workload("text", None, 10**6, START_NS, 1):
            store.append([Batch(Signal.logs, batch.payload)])
        for payload, _ in zip(spans(random.Random(1)), range(2000), strict=False):
            store.append([Batch(Signal.spans, payload)])
        store.seal()

        def ask(name: str, request: dict, turns: int = 1) -> float:
            return timed(lambda _: perform(store, name, json.dumps(request).encode()), turns)

        print(f"a repeated aggregate: {ask('aggregate', SCAN):.0f} ms, then {ask('aggregate', SCAN, 5):.1f}")
        slow = {"signal": "spans", "filter": "duration_ms>1000"}
        with patch("ripstop.query.filter.ranges.WASTE_WORTH_A_FILE_S", 1e9):
            without = ask("query", slow, 5)
        building, built = ask("query", slow), ask("query", slow, 21)
        print(f"a range filter: {without:.1f} ms; {building:.0f} while it builds sidecars; then {built:.1f}")
        both = {"filter": '~"[a-z]+.[0-9]+.*e" ~"[xz]$"'}
        with patch("ripstop.query.filter.predicate.Conjunction._in_order", lambda self: self._parts):
            written = ask("aggregate", both | {"by": ["node"]})
        print(f"two patterns: {written:.0f} ms in the order written, {ask('aggregate', both):.0f} as measured")


if __name__ == "__main__":
    for part in (long_tail, many_at_once, savings, many_segments):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch, "data"))
