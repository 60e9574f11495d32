"""Measure what a row of each signal costs one server: CPU and time, sealing included, and disk."""

import argparse
import random
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path

from bench.peers import time_ingest
from bench.signals import START_NS, metrics, spans
from bench.stores import RIPSTOP, Ripstop
from bench.workload import workload

ROWS, ROWS_A_REQUEST = 2_000_000, 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    lines = workload("text", parser.parse_args().corpus, ROWS, START_NS, 1)
    signals = {"logs": (batch.payload for batch in lines), "metrics": metrics(random.Random(1))}
    for name, requests in (signals | {"traces": spans(random.Random(1))}).items():
        payloads = list(islice(requests, ROWS // ROWS_A_REQUEST))
        with tempfile.TemporaryDirectory() as folder, closing(Ripstop(RIPSTOP, Path(folder, "data"))) as server:
            server.ingest_path = f"/v1/{name}"
            figures = time_ingest(server, payloads, ROWS, 8)
            figures |= {
                "sent bytes/line": sum(map(len, payloads)) / ROWS,
                "disk bytes/line": server.disk_bytes() / ROWS,
            }
            print(f"{name:8}", "; ".join(f"{what} {figure:.3g}" for what, figure in figures.items()), flush=True)


if __name__ == "__main__":
    main()
