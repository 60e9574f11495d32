"""Run ingest, queries and retention against a real server, and watch its memory and file descriptors."""

import argparse
import json
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

import psutil

from bench.stores import PROTOBUF, RIPSTOP, Ripstop
from bench.workload import workload

LINES_PER_S = 20_000
PARTS = 6
# From the second part of the run to the last.
MEMORY_GROWTH_MAX = 1.1
DESCRIPTOR_GROWTH_MAX = 1.25


def ingest(server: Ripstop, done: threading.Event, counts: Counter[str]) -> None:
    connection = server.connect()
    began = time.time_ns()
    for batches in zip(*(workload(name, None, 10**10, began, 1) for name in ("text", "app")), strict=True):
        for batch in batches:
            connection.request("POST", "/v1/logs", batch.payload, PROTOBUF)
            response = connection.getresponse()
            response.read()
            counts["lines" if response.status == 200 else "refused lines"] += len(batch.lines)
        if done.wait(counts["lines"] / LINES_PER_S - (time.time_ns() - began) / 1e9):
            return


def ask(server: Ripstop, done: threading.Event, counts: Counter[str]) -> None:
    rng = random.Random(1)
    while not done.wait(0.4):
        word = f"{rng.randrange(10**4):04}"
        window = {"from": f"-{rng.randrange(5, 400)}s"}
        logql = urlencode(
            {"query": f'sum by (host_name) (rate({{service_name=~".+"}} |= "{word}" [10s]))', "since": "1m"}
        )
        call = rng.choice(
            [
                ("POST", "/api/query", window | {"filter": word, "limit": 1000, "highlight": True}),
                ("POST", "/api/query", {"filter": f"user.id>{word}", "budget": {"ms": 50}}),
                ("POST", "/api/aggregate", window | {"by": ["node"], "step": "5s", "measure": "p95(duration_ms)"}),
                ("GET", f"/api/traces/{word}"),
                ("GET", "/api/fields?from=-10s"),
                ("GET", f"/loki/api/v1/query_range?{logql}"),
            ]
        )
        server.reconnect()
        answer = json.loads(server.call(*call))
        counts["unreadable sources"] += len(answer.get("evidence", {}).get("unavailable", ()))
        counts["queries"] += 1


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    part_s = int(parser.parse_args().minutes * 60 / PARTS)
    done = threading.Event()
    counts: Counter[str] = Counter()
    parts = []
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Ripstop(RIPSTOP, Path(folder, "data"), "--retention", "3m")) as server,
        ThreadPoolExecutor() as pool,
    ):
        process = psutil.Process(server.process.pid)
        loads = [pool.submit(load, server, done, counts) for load in (ingest, ask)]
        for _ in range(PARTS):
            usage = median_usage(process, part_s)
            parts.append(usage)
            print(f"median {usage.mib:.0f} MiB, {usage.descriptors:.0f} descriptors;", dict(counts), flush=True)
        done.set()
        for load in loads:
            load.result()
        removed = json.loads(server.call("GET", "/api/status"))["retention"]["batches_removed"]
        print(f"peak {server.peak_mib():.0f} MiB; retention removed {removed} Batches")
    _, settled, *_, last = parts
    memory_grew = last.mib > MEMORY_GROWTH_MAX * settled.mib
    descriptors_grew = last.descriptors > DESCRIPTOR_GROWTH_MAX * settled.descriptors
    raise SystemExit(memory_grew or descriptors_grew or counts["unreadable sources"] > 0)


if __name__ == "__main__":
    main()
