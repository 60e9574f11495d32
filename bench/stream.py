"""Send ten times the usual lines as they are made, ask every shape of question, and report the peak of memory."""

import argparse
import random
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bench import shapes
from bench.peers import DEFAULT_LINES
from bench.stores import RIPSTOP, Ripstop
from bench.workload import workload

BOUND_MIB = 256 + 160
REQUESTS_A_BURST = 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=10 * DEFAULT_LINES["text"])
    args = parser.parse_args()
    batches = workload("text", args.corpus, args.lines, time.time_ns() - args.lines * 10**5, 1)
    with tempfile.TemporaryDirectory() as scratch, closing(Ripstop(RIPSTOP, Path(scratch, "data"))) as server:
        while burst := list(islice(batches, REQUESTS_A_BURST)):
            server.send([batch.payload for batch in burst], 8)
            last = burst[-1].lines[::-1]
        server.flush()
        print(f"after ingest: peak {server.peak_mib():.0f} MiB")
        for shape, question in shapes.draw("text", last, random.Random(1), 0).items():
            began, whole = time.perf_counter(), replace(question, from_ns=0, to_ns=2**62)
            server.read(whole, server.ask(whole))
            print(f"{shape:20} {(time.perf_counter() - began) * 1e3:6.0f} ms")
        (stored,) = server.read(count := shapes.Question(to_ns=2**62), server.ask(count)).values()
        print(f"after queries: peak {server.peak_mib():.0f} MiB of {BOUND_MIB}; {stored} lines stored")
        return stored != args.lines or server.peak_mib() > BOUND_MIB


if __name__ == "__main__":
    raise SystemExit(main())
