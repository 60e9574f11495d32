"""Run a real server as a busy cluster would, and watch its memory and file descriptors.

It takes all three signals from pods that come and go, runs rules, answers dashboards, and deletes and expires rows.
"""

import argparse
import json
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import urlencode

import psutil

from bench import doors, signals
from bench.stores import NDJSON, PROTOBUF, REMOTE_WRITE, RIPSTOP, Ripstop
from bench.workload import Batch, encode, workload
from testkit import pushes, remote_write

LINES_PER_S = 20_000
SPANS_PER_S = 2_000
PODS = 40
POD_LIFE_S = 60
POD_SERIES = 250
SCRAPE_S = 5
PARTS = 6
RETAINED_SHARE = 0.6  # of a part, so that the store has its full size from the second on
# From the second part of the run to the last.
MEMORY_GROWTH_MAX = 1.1
DESCRIPTOR_GROWTH_MAX = 1.25
RULES = [
    {"record": "pod:work:rate1m", "expr": "sum by (pod) (rate(work_total[1m]))"},
    {"alert": "PodIsBusy", "expr": "pod:work:rate1m > 0", "for": "10s"},
    {"alert": "PodHasErrors", "count": {"filter": "level>=error", "by": ["node"], "from": "-30s"}, "above": 0},
    {"alert": "SlowSpans", "count": {"signal": "spans", "measure": "p99(duration_ms)", "from": "-1m"}, "above": 1},
]
LOG_DOORS: list[tuple[str, dict[str, str], Callable[[Batch], bytes]]] = [
    *[("/v1/logs", PROTOBUF, lambda batch: encode(batch.lines))] * 4,
    ("/loki/api/v1/push", PROTOBUF, lambda batch: pushes.as_protobuf(doors.streams_of(batch))),
    ("/v1/lines", NDJSON, doors.json_lines),
    ("/elasticsearch/_bulk", NDJSON, doors.bulk_request),
]


def pod_name(number: int) -> str:
    """Name the pod that has this place now. They are replaced one after another."""
    generation = int(time.time() / POD_LIFE_S + number / PODS)
    return f"pod-{number}-{generation:x}"


class Cluster:
    """The server's users. Each has a thread, and goes on until `done` is set."""

    def __init__(self, server: Ripstop) -> None:
        self.done = threading.Event()
        self.counts: Counter[str] = Counter()
        self.slowest_s: dict[str, float] = {}  # of the calls to each path
        self._server = server
        self._began_ns = time.time_ns()

    def _send(self, path: str, headers: dict[str, str], body: bytes, unit: str, rows: int) -> None:
        status, _ = self._server.post(path, body, headers)
        self.counts[unit if status < 300 else f"refused {unit}"] += rows

    def _wait_until(self, seconds: float) -> bool:
        """Wait for this time of the run, and say whether the run goes on."""
        return not self.done.wait(seconds - (time.time_ns() - self._began_ns) / 1e9)

    def send_logs(self) -> None:
        rng = random.Random(1)
        workloads = (workload(name, None, 10**10, self._began_ns, 1) for name in ("text", "app"))
        sent = 0
        for batches in zip(*workloads, strict=True):
            for batch in batches:
                pod = pod_name(int(batch.lines[0].host.removeprefix("host-")))
                lines = [line._replace(host=pod) for line in batch.lines]
                path, headers, write = rng.choice(LOG_DOORS)
                self._send(path, headers, write(batch._replace(lines=lines)), "lines", len(lines))
                sent += len(lines)
            if not self._wait_until(sent / LINES_PER_S):
                return

    def send_spans(self) -> None:
        rng = random.Random(1)
        spans = 500
        for turn in count(1):
            self._send("/v1/traces", PROTOBUF, next(signals.spans(rng, time.time_ns())), "spans", spans)
            if not self._wait_until(turn * spans / SPANS_PER_S):
                return

    def send_metrics(self) -> None:
        for turn in count(1):
            labels = {"__name__": "work_total", "pod": pod_name(turn % PODS)}
            now_ms = time.time_ns() // 10**6
            series = [
                remote_write.Series(labels | {"kind": str(kind)}, [(now_ms, float(turn * kind))])
                for kind in range(POD_SERIES)
            ]
            body = remote_write.snappy(remote_write.encoded(1, series))
            self._send("/api/v1/write", REMOTE_WRITE, body, "points", len(series))
            if not self._wait_until(turn * SCRAPE_S / PODS):
                return

    def ask(self) -> None:
        rng = random.Random(1)
        while not self.done.wait(0.25):
            self._server.reconnect()
            call = deletion(rng) if self.counts["calls"] % 200 == 199 else question(rng)
            began = time.monotonic()
            answer = json.loads(self._server.call(*call))
            path = call[1].partition("?")[0].rstrip("0123456789")
            self.slowest_s[path] = max(self.slowest_s.get(path, 0), round(time.monotonic() - began, 2))
            self.counts["unreadable sources"] += len(answer.get("evidence", {}).get("unavailable", ()))
            self.counts["calls"] += 1


def deletion(rng: random.Random) -> tuple[Any, ...]:
    return "POST", "/api/delete", {"filter": f"node={pod_name(rng.randrange(PODS))} level>=error"}


def question(rng: random.Random) -> tuple[Any, ...]:
    word = f"{rng.randrange(10**4):04}"
    window = {"from": f"-{rng.randrange(5, 400)}s"}
    now = int(time.time())
    panel = {"start": now - 300, "end": now, "step": 15}
    logql = f'sum by (host_name) (rate({{service_name=~".+"}} |= "{word}" [10s]))'
    promql = rng.choice(["sum by (pod) (rate(work_total[1m]))", "topk(5, pod:work:rate1m)", "count(ALERTS)"])
    traceql = f'{{name="GET /items"}} >> {{duration > {rng.randrange(50)}ms}}'
    return rng.choice(
        [
            ("POST", "/api/query", window | {"filter": word, "limit": 1000, "highlight": True}),
            ("POST", "/api/query", {"filter": f"user.id>{word}", "budget": {"ms": 50}}),
            ("POST", "/api/aggregate", window | {"by": ["node"], "step": "5s", "measure": "p95(duration_ms)"}),
            ("POST", "/api/patterns", {"from": "-10s"}),
            ("GET", f"/api/traces/{word}"),
            ("GET", "/api/fields?from=-10s"),
            ("GET", "/api/alerts"),
            ("GET", "/loki/api/v1/query_range?" + urlencode({"query": logql, "since": "1m"})),
            ("GET", "/api/v1/query_range?" + urlencode(panel | {"query": promql})),
            ("GET", "/api/v1/label/pod/values"),
            ("GET", "/api/search?" + urlencode({"q": traceql, "start": now - 60, "end": now})),
        ]
    )


class Usage(NamedTuple):
    mib: float
    descriptors: float


def median_usage(process: psutil.Process, seconds: int) -> Usage:
    sizes = []
    descriptors = []
    for _ in range(seconds):
        time.sleep(1)
        sizes.append(process.memory_info().rss / 2**20)
        descriptors.append(process.num_fds())
    return Usage(median(sizes), median(descriptors))


def watch(server: Ripstop, part_s: int) -> tuple[list[Usage], Counter[str]]:
    process = psutil.Process(server.process.pid)
    cluster = Cluster(server)
    parts = []
    with ThreadPoolExecutor(4) as pool:
        uses = cluster.send_logs, cluster.send_spans, cluster.send_metrics, cluster.ask
        users = [pool.submit(use) for use in uses]
        try:
            while len(parts) < PARTS and not any(user.done() for user in users):
                usage = median_usage(process, part_s)
                parts.append(usage)
                print(
                    f"median {usage.mib:.0f} MiB, {usage.descriptors:.0f} descriptors;",
                    dict(cluster.counts),
                    flush=True,
                )
        finally:
            cluster.done.set()
    for user in users:
        user.result()
    print("slowest calls, in seconds:", cluster.slowest_s)
    return parts, cluster.counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    part_s = int(parser.parse_args().minutes * 60 / PARTS)
    retention = f"{round(RETAINED_SHARE * part_s)}s"
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "rules.yml")
        rules.write_text(json.dumps({"groups": [{"name": "pods", "interval": "5s", "rules": RULES}]}))
        with closing(Ripstop(RIPSTOP, Path(folder, "data"), "--retention", retention, "--rules", str(rules))) as server:
            parts, counts = watch(server, part_s)
            removed = json.loads(server.call("GET", "/api/status"))["retention"]["batches_removed"]
            alerts = json.loads(server.call("GET", "/api/alerts"))
            print(f"peak {server.peak_mib():.0f} MiB; retention removed {removed} Batches")
    firing = Counter(alert["name"] for alert in alerts["rows"] if alert["state"] == "firing")
    print("firing at the end:", dict(firing))
    _, settled, *_, last = parts
    faults = {
        "memory grew": last.mib > MEMORY_GROWTH_MAX * settled.mib,
        "descriptors grew": last.descriptors > DESCRIPTOR_GROWTH_MAX * settled.descriptors,
        "a rule was quiet": any(rule["alert"] not in firing for rule in RULES if "alert" in rule),
        "a source could not be read": counts["unreadable sources"] > 0,
        "a request was refused": any(name.startswith("refused") for name in counts),
        "retention removed nothing": not removed,
    }
    raise SystemExit("; ".join(fault for fault, is_so in faults.items() if is_so) or 0)


if __name__ == "__main__":
    main()
