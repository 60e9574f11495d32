"""Count what each shape of question fetches from a cold archive, then time a full scan on one and two Dask workers."""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import ripstop
from bench import shapes
from bench.stores import Ripstop
from bench.workload import workload
from ripstop.otlp.batch import Signal, admit
from ripstop.store.settings import Settings
from ripstop.store.store import Store
from testkit.cluster import cluster
from testkit.s3 import S3


class Reader(Ripstop):
    """Asks the same questions as of a server."""

    def __init__(self, client) -> None:
        self.call = lambda method, path, body: client.link.call(path.removeprefix("/api/"), body)


def fill(folder: Path, url: str, payloads: list[bytes]) -> None:
    with Store(folder, Settings(archive=url)) as store:
        for payload in payloads:
            store.append([admit(Signal.logs, payload, len(payload))])
        store.seal()
        while store.archiver.status()["segments_waiting"]:
            time.sleep(0.1)


def cold_questions(s3: S3, scratch: Path, name: str, lines: list) -> None:
    size = sum(s3.sizes().values())
    print(f"{size / 1e6:.1f} MB in the archive")
    unbounded = {"newest 50, with no window": shapes.Question(limit=50, to_ns=2**62)}
    for shape, question in (unbounded | shapes.draw(name, lines, random.Random(1), 1)).items():
        os.environ["XDG_CACHE_HOME"], s3.requests, s3.bytes = tempfile.mkdtemp(dir=scratch), 0, 0
        with ripstop.open(s3.url) as archive:
            found = (reader := Reader(archive)).read(question, reader.ask(question))
        verdict = "" if shapes.is_right(question, shapes.scan(question, lines), found) else " WRONG"
        print(f"{shape:30} {s3.requests:5} requests, {s3.bytes / 1e6:6.2f} MB, {s3.bytes / size:6.1%}{verdict}")


def full_scans(url: str, scratch: Path) -> None:
    """From a folder, since moto's server would take one of the cores. Each pattern is new, so nothing is remembered."""
    for workers in (1, 2):
        with cluster(scratch, workers) as (address, _), ripstop.open(url, cluster=address) as archive:
            times = []
            for turn in range(4):
                began = time.perf_counter()
                archive.aggregate(f'~"[a-z]+[0-9]{{{5 + turn}}}$"')
                times.append(time.perf_counter() - began)
            print(f"a full scan on {workers}: {min(times[1:]):.2f} s; the first, with imports, {times[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["text", "app"], nargs="?", default="text")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, default=2_000_000)
    arguments = parser.parse_args()
    batches = list(
        workload(arguments.workload, arguments.corpus, arguments.lines, (int(time.time()) - 3600) * 10**9, 1)
    )
    lines = sorted((line for batch in batches for line in batch.lines), key=lambda line: -line.time_ns)
    with tempfile.TemporaryDirectory() as folder, S3() as s3:
        os.environ |= s3.environment
        for name, url in (("one", s3.url), ("two", on_disk := Path(folder, "archive").as_uri())):
            fill(Path(folder, name), url, [batch.payload for batch in batches])
        cold_questions(s3, Path(folder), arguments.workload, lines)
        del batches, lines
        full_scans(on_disk, Path(folder))


if __name__ == "__main__":
    main()
