"""Time LogQL queries beside their native twins, over a window that moves, taking turns to go first."""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean
from urllib.parse import urlencode

from bench.stores import RIPSTOP, Ripstop
from bench.workload import LINE_GAP_US, NEEDLES, workload

SECOND, ROUNDS, ALL = 10**9, 12, '{service_name=~".+"}'
STEPPED = {"step": "2s"}
TWINS = {
    "newest 100": (ALL, {"limit": 100}),
    "newest 1,000 of a host": ('{host_name="host-0007"}', {"limit": 1000, "filter": "host.name=host-0007"}),
    "rare text": (f"{ALL} |= `{NEEDLES[3]}`", {"limit": 100, "filter": NEEDLES[3]}),
    "pattern": (f"{ALL} |~ `(?i)fail.*\\d`", {"limit": 100, "filter": '~"(?i)fail.*\\d"'}),
    "Grafana's histogram": (
        f"sum by (level, detected_level) (count_over_time({ALL} |= `` | drop __error__[2s]))",
        STEPPED | {"by": ["level"]},
    ),
    "rate by host": (f"sum by (host_name) (rate({ALL}[2s]))", STEPPED | {"by": ["host.name"], "measure": "rate"}),
    "count of a text": (f"sum(count_over_time({ALL} |= `error`[2s]))", STEPPED | {"filter": "error"}),
    "every stream": (
        f"count_over_time({ALL}[2s])",
        STEPPED | {"by": ["service", "host.name", "level", "severity_text", "log.file.path", "log.iostream"]},
    ),
}


def timed(server: Ripstop, *call: object) -> tuple[float, dict]:
    began = time.perf_counter()
    content = server.call(*call)
    return (time.perf_counter() - began) * 1e3, json.loads(content)


def compare(server: Ripstop, logql: str, native: dict, start: int, end: int, first: int) -> list[float]:
    """Return the milliseconds of each. A range takes in its end, so the native window is a nanosecond later."""
    lines = "limit" in native
    asked = {
        "query": logql,
        "start": start + 2 * SECOND * (not lines),
        "end": end,
        "step": 2,
        "limit": native.get("limit", 1),
    }
    calls = [
        ("GET", "/loki/api/v1/query_range?" + urlencode(asked)),
        (
            "POST",
            "/api/query" if lines else "/api/aggregate",
            native | {"from": start + (not lines), "to": end + (not lines)},
        ),
    ]
    order = first, 1 - first  # the second finds the caches warm
    found = dict(zip(order, (timed(server, *calls[place]) for place in order), strict=True))
    samples = [sample for series in found[0][1]["data"]["result"] for sample in series["values"]]
    total = len(samples) if lines else sum(float(value) for _, value in samples) * (2 if "measure" in native else 1)
    if total != sum(row.get("count", 1) for row in found[1][1]["rows"]):
        raise SystemExit(f"the twins disagree: {logql}")
    return [found[0][0], found[1][0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=2_000_000)
    arguments = parser.parse_args()
    start, steps = (int(time.time()) // 2 - 1800) * 2 * SECOND, arguments.lines * LINE_GAP_US // 2_000_000
    payloads = [batch.payload for batch in workload("text", arguments.corpus, arguments.lines, start, 1)]
    with tempfile.TemporaryDirectory() as folder, closing(Ripstop(RIPSTOP, Path(folder, "data"))) as server:
        server.send(payloads, 4)
        server.flush()
        for name, twins in TWINS.items():
            windows = [
                (start + 2 * SECOND * turn, start + 2 * SECOND * (steps - turn), turn % 2) for turn in range(ROUNDS)
            ]
            logql, native = map(
                geometric_mean, zip(*(compare(server, *twins, *window) for window in windows), strict=True)
            )
            print(f"{name:24} LogQL {logql:7.2f} ms, native {native:7.2f} ms: {logql / native:.2f}")


if __name__ == "__main__":
    main()
