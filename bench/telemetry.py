"""Time metrics and spans, in and out, and check every answer against a baseline's.

For metrics that is VictoriaMetrics, if given. For spans it is DuckDB, in this process, on Ripstop's own Parquet files.
"""

import argparse
import json
import math
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import duckdb

from bench.peers import DRAWS, time_ingest
from bench.rivals import VictoriaMetrics
from bench.signals import metrics, spans
from bench.stores import RIPSTOP, Ripstop, Server

ROWS_A_REQUEST = 500
Numbers = list[float]
Pair = tuple[Callable[[], Numbers], Callable[[], Numbers] | None, float]  # ours, theirs, and how far they may differ


def load(server: Server, payloads: list[bytes]) -> None:
    rows = len(payloads) * ROWS_A_REQUEST
    figures = time_ingest(server, payloads, rows, 8) | {"disk bytes/line": server.disk_bytes() / rows}
    figures["sent bytes/line"] = sum(map(len, payloads)) / rows
    print(f"{server.name:16}", "; ".join(f"{what} {figure:.3g}" for what, figure in figures.items()), flush=True)


def ours(server: Ripstop, name: str, column: str, **request: object) -> Callable[[], Numbers]:
    return lambda: [row[column] for row in json.loads(server.call("POST", f"/api/{name}", request))["rows"]]


def metric_questions(server: Ripstop, peer: Server | None, start_s: int, seconds: int, turn: int) -> dict[str, Pair]:
    """The window is whole minutes. Their steps end where ours begin, and a millisecond less puts each point alike."""
    first, end = start_s + 60, start_s + seconds // 60 * 60
    gauge, counter, host = f"metric_{2 * turn}", f"metric_{2 * turn + 1}", f"host-{turn:04d}"
    common = {"signal": "metrics", "from": first * 10**9, "to": end * 10**9, "step": "1m"}

    def pair(promql: str, tolerance: float = 1e-9, **request: object) -> Pair:
        times = {"start": first + 59.999, "end": end - 0.001, "step": 60, "nocache": 1}

        def theirs() -> Numbers:
            answer = json.loads(peer.call("GET", "/api/v1/query_range?" + urlencode({"query": promql} | times)))
            return [float(value) for series in answer["data"]["result"] for _, value in series["values"]]

        return ours(server, "aggregate", "value", **common, **request), peer and theirs, tolerance

    one = f'{gauge}{{host.name="{host}",device="device-3"}}'
    return {
        "one series": pair(
            f"avg_over_time({one}[1m])", filter=f"name={gauge} node={host} device=device-3", measure="avg(value)"
        ),
        "highest by host": pair(
            f"max by (host.name) (max_over_time({gauge}[1m]))",
            filter=f"name={gauge}",
            by=["node"],
            measure="max(value)",
        ),
        "rate by service": pair(
            f"sum by (service.name) (rate({counter}[1m]))",
            0.01,
            filter=f"name={counter}",
            by=["service"],
            measure="rate",
        ),
        "all of one host": pair(
            f'sum(sum_over_time({{host.name="{host}"}}[1m]) keep_metric_names)',
            filter=f"node={host}",
            measure="sum(value)",
        ),
    }


def span_questions(server: Ripstop, turn: int) -> dict[str, Pair]:
    table, ms = f"read_parquet('{server.data}/segments/*/spans.parquet')", 60 + turn

    def theirs(sql: str) -> Callable[[], list]:
        return lambda: [row[0] for row in duckdb.sql(sql.replace("FROM", f"FROM {table}")).fetchall()]

    (trace,) = theirs(f"SELECT trace_id FROM ORDER BY hash(span_id, {turn}) LIMIT 1")()
    return {
        "one trace": (
            lambda: [row["duration_ms"] for row in json.loads(server.call("GET", f"/api/traces/{trace}"))["rows"]],
            theirs(f"SELECT duration_ns / 1e6 FROM WHERE trace_id = '{trace}'"),
            1e-9,
        ),
        "newest slow spans": (
            ours(server, "query", "duration_ms", signal="spans", filter=f"duration_ms>{ms}"),
            theirs(f"SELECT duration_ns / 1e6 FROM WHERE duration_ns > {ms}e6 ORDER BY time DESC LIMIT 100"),
            1e-9,
        ),
        "failures by service": (
            ours(server, "aggregate", "count", signal="spans", filter=f"http.status_code>{400 + turn}", by=["service"]),
            theirs(f'SELECT count() FROM WHERE "attr.int.http.status_code" > {400 + turn} GROUP BY service'),
            0,
        ),
        "a quantile by name": (
            ours(server, "aggregate", "value", signal="spans", by=["name"], measure=f"p{90 + turn}(duration_ms)"),
            theirs(f"SELECT quantile_disc(duration_ns, 0.{90 + turn}) / 1e6 FROM GROUP BY name"),
            0.01,
        ),
    }


def compare(draw: Callable[[int], dict[str, Pair]]) -> int:
    """Print the medians of all draws but the first, and return how many answers differed."""
    times: dict[str, list[list[float]]] = {}
    wrong = 0
    for turn in range(1 + DRAWS):
        for shape, (*stores, tolerance) in draw(turn).items():
            answers = []
            for ask, taken in zip(filter(None, stores), times.setdefault(shape, [[], []]), strict=False):
                began = time.perf_counter()
                answers.append(sorted(ask()))
                taken.append((time.perf_counter() - began) * 1e3)
            mine, other = answers[0], answers[-1]
            close = (math.isclose(one, two, rel_tol=tolerance) for one, two in zip(mine, other, strict=True))
            if not (mine and len(mine) == len(other) and all(close)):
                wrong += 1
                print(f"WRONG {shape}: {len(mine)} values from {mine[:3]}, not {len(other)} from {other[:3]}")
    for shape, rows in times.items():
        print(f"  {shape:22}", " / ".join(f"{median(taken[1:]):.1f}" for taken in rows if taken), "ms")
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--victoriametrics", metavar="PROGRAM")
    parser.add_argument("--rows", type=int, default=2_000_000)
    args = parser.parse_args()
    requests, rng = args.rows // ROWS_A_REQUEST, random.Random(1)
    seconds = requests // 4
    start_s = (int(time.time()) - 600 - seconds) // 60 * 60
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        server = stack.enter_context(closing(Ripstop(RIPSTOP, Path(scratch, "metrics"))))
        server.ingest_path = "/v1/metrics"
        peer = args.victoriametrics and VictoriaMetrics(args.victoriametrics, Path(scratch, "peer"))
        payloads = list(islice(metrics(rng, start_s * 10**9), requests))
        for store in (server, stack.enter_context(closing(peer))) if peer else (server,):
            load(store, payloads)
        wrong = compare(lambda turn: metric_questions(server, peer, start_s, seconds, turn))
        server = stack.enter_context(closing(Ripstop(RIPSTOP, Path(scratch, "spans"))))
        server.ingest_path = "/v1/traces"
        load(server, list(islice(spans(rng), requests)))
        return wrong + compare(lambda turn: span_questions(server, turn)) > 0


if __name__ == "__main__":
    raise SystemExit(main())
