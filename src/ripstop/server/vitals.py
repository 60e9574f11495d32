"""Keeps the last hour of how the pipeline was doing, in memory, for the console's charts."""

import asyncio
import time
from collections import Counter, deque
from typing import Any

from aiohttp import web

from ripstop.common.units import format_time
from ripstop.server.http import json_response
from ripstop.server.ingest import Ingest
from ripstop.store.store import Store

SAMPLE_EVERY_S, SAMPLES = 2, 1800


class Vitals:
    def __init__(self, store: Store, ingest: Ingest) -> None:
        self._store, self._acks = store, ingest.acks
        self._samples: deque[dict[str, Any]] = deque(maxlen=SAMPLES)

    async def keep_sampling(self) -> None:
        store, then, before = self._store, time.monotonic(), self._totals()
        while True:
            await asyncio.sleep(SAMPLE_EVERY_S)
            now, totals = time.monotonic(), self._totals()
            added, seconds, slowest_s = totals - before, now - then, self._acks.take_slowest()
            self._samples.append(
                {
                    "time": format_time(time.time_ns()),
                    "records_per_s": added["records"] / seconds,
                    "bytes_per_s": added["bytes"] / seconds,
                    "rejections_per_s": sum(n for name, n in added.items() if name.startswith("rejected_")) / seconds,
                    "ack_mean_s": added["ack_ns"] / added["acks"] / 1e9 if added["acks"] else None,
                    "ack_slowest_s": slowest_s or None,
                    "journal_bytes": store.journal.size,
                    "backlog_bytes": store.sealer.backlog_bytes,
                    "held_bytes": store.ledger.statistics(),
                }
            )
            then, before = now, totals

    def _totals(self) -> Counter[str]:
        return Counter(
            dict(self._store.counters) | {"acks": sum(self._acks.counts), "ack_ns": int(self._acks.total_s * 1e9)}
        )

    async def answer(self, _: web.BaseRequest) -> web.Response:
        return json_response({"rows": list(self._samples)})
