"""Send awkward requests at two sizes, ten times apart, and see how time and memory grow."""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

from bench.stores import RIPSTOP, Ripstop
from testkit.shapes import SHAPES

LARGER = {"empty records": 10**6, "distinct keys": 10**6, "distinct nodes": 10**5, "invalid UTF-8": 3 * 10**5}


def cost(payload: bytes) -> tuple[float, float]:
    """Return the seconds to store, search, seal and search again, and the server's peak MiB."""
    with tempfile.TemporaryDirectory() as folder, closing(Ripstop(RIPSTOP, Path(folder, "data"))) as server:
        began = time.perf_counter()
        server.send([payload], 1)
        for _ in ("in the tail", "sealed"):
            for call, request in (("query", {"limit": 10}), ("aggregate", {"filter": "NOT k7=*", "by": ["level"]})):
                assert json.loads(server.call("POST", f"/api/{call}", request))["evidence"]["complete"]
            server.flush()
        return time.perf_counter() - began, server.peak_mib()


def main() -> None:
    for name, make in SHAPES.items():
        count = LARGER.get(name, 200_000)
        (small_s, small_mib), (large_s, large_mib) = cost(make(count // 10)), cost(make(count))
        print(f"{name:20} {count:>8}: {large_s:5.2f} s, {large_s / small_s:4.1f} times a tenth's;", end=" ")
        print(f"{large_mib:.0f} MiB, from {small_mib:.0f}", flush=True)


if __name__ == "__main__":
    main()
