"""The server's own numbers, in Prometheus' format."""

from collections.abc import Iterator
from itertools import accumulate

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from ripstop.catalog.snapshot import Snapshot
from ripstop.common.units import SECOND
from ripstop.errors import REFUSAL_CODES
from ripstop.server.ingest.committer import Ingest
from ripstop.server.ingest.latencies import BOUNDS_S
from ripstop.server.query.lanes import Lanes
from ripstop.store.status import status_of
from ripstop.store.store import Store

STORED = {
    "batches": "Requests stored",
    "records": "Log lines, points and spans stored",
    "bytes": "Bytes of OTLP stored",
    "repaired_texts": "Texts that were not UTF-8",
}


class Exposition(Collector):
    def __init__(self, store: Store, ingest: Ingest, snapshot: Snapshot) -> None:
        self._status, self._acks, self._snapshot = status_of(store), ingest.acks, snapshot

    def collect(self) -> Iterator[Metric]:
        yield from self._intake()
        yield from self._holdings()
        yield from self._nodes()
        yield from ProcessCollector(registry=None).collect()

    def _intake(self) -> Iterator[Metric]:
        counters = self._status["intake"]
        for name, meaning in STORED.items():
            yield CounterMetricFamily(f"ripstop_ingested_{name}", meaning, counters.get(name, 0))
        rejected = CounterMetricFamily("ripstop_rejected_requests", "Requests refused", labels=["reason"])
        for code in REFUSAL_CODES:  # from zero, or `increase` would miss the first
            rejected.add_metric([code], counters.get(f"rejected_{code}", 0))
        yield rejected
        buckets = list(zip([*map(str, BOUNDS_S), "+Inf"], accumulate(self._acks.counts), strict=True))
        meaning = "From when a request has been read until it is durable"
        yield HistogramMetricFamily("ripstop_acknowledgement_seconds", meaning, buckets, self._acks.total_s)

    def _holdings(self) -> Iterator[Metric]:
        status, sealer = self._status, self._status["sealer"]
        for name, meaning, value in (
            ("journal_bytes", "The journal on disk", status["journal"]["bytes"]),
            ("backlog_bytes", "Journal that waits to be sealed", sealer["backlog_bytes"]),
            ("segments", "Segments held", status["segments"]["count"]),
            ("segment_bytes", "The size of the Segments", status["segments"]["bytes"]),
            ("disk_free_bytes", "Free where the data folder is", status["disk"]["free_bytes"]),
            ("memory_budget_bytes", "The memory budget", status["memory"]["budget_bytes"]),
            (
                "losses",
                "Losses that no operator has accepted",
                sum(not loss.accepted for loss in self._snapshot.losses),
            ),
        ):
            yield GaugeMetricFamily(f"ripstop_{name}", meaning, value)
        if archive := status["archive"]:
            yield GaugeMetricFamily("ripstop_archive_waiting_segments", "Not yet archived", archive["segments_waiting"])
        yield CounterMetricFamily("ripstop_sealing_failures", "Attempts at sealing that failed", sealer["failures"])
        held = GaugeMetricFamily("ripstop_memory_held_bytes", "Of the budget", labels=["holder"])
        for holder, size in status["memory"]["held_bytes"].items():
            held.add_metric([holder], size)
        yield held

    def _nodes(self) -> Iterator[Metric]:
        labels = ["node", "tracked"]
        received = GaugeMetricFamily(
            "ripstop_node_last_received_timestamp_seconds", "When it was last heard", labels=labels
        )
        skews = GaugeMetricFamily("ripstop_node_clock_skew_seconds", "How far its clock is ahead", labels=labels)
        for node, seen in self._snapshot.nodes.items():
            received.add_metric(values := [node, str(seen.tracked).lower()], seen.received / SECOND)
            skews.add_metric(values, (seen.clock - seen.received) / SECOND)
        yield from (received, skews)


async def expose(store: Store, ingest: Ingest, lanes: Lanes, request: web.BaseRequest) -> web.StreamResponse:
    def write(snapshot: Snapshot) -> bytes:
        return generate_latest(Exposition(store, ingest, snapshot))

    return await lanes.report(request, write, CONTENT_TYPE_PLAIN_0_0_4)
