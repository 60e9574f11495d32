"""Offer lines from many senders on a schedule, and time each acknowledgement from when its request was due."""

import asyncio
import json
import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import quantiles

import uvloop

from bench.signals import START_NS
from bench.stores import RIPSTOP, Ripstop
from bench.workload import fleet, text_source

SENDERS = 2000
STAGES = [(100_000, 15), (300_000, 5)]  # lines a second, and seconds; each sender sends once a second
HEAD = "POST /v1/logs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\nContent-Length: {}\r\n\r\n"


def requests_for(senders: int, lines: int) -> list[bytes]:
    batches = fleet(text_source(None), senders * lines, START_NS, senders, lines, 1)
    return [HEAD.format(len(batch.payload)).encode() + batch.payload for batch in batches]


async def offer(port: int, schedule: list[list[bytes]]) -> list[list[float]]:
    """`schedule` has each second's requests. Return each second's waits, retries included."""
    senders, waits = len(schedule[0]), [[] for _ in schedule]
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(senders)]
    began = time.perf_counter() + 0.2

    async def sender(place, reader, writer):
        for second, requests in enumerate(schedule):
            due = began + second + place / senders
            await asyncio.sleep(due - time.perf_counter())
            for _ in range(30):
                writer.write(requests[place])
                head = await reader.readuntil(b"\r\n\r\n")
                if head.startswith(b"HTTP/1.1 200"):
                    break
                await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
                await asyncio.sleep(2)
            waits[second].append(time.perf_counter() - due)
        writer.close()

    await asyncio.gather(*(sender(place, *connection) for place, connection in enumerate(connections)))
    return waits


def p99_ms(waits: list[list[float]]) -> float:
    return quantiles([wait for second in waits for wait in second], n=100)[98] * 1e3


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    schedule = [second for rate, seconds in STAGES for second in [requests_for(SENDERS, rate // SENDERS)] * seconds]
    with tempfile.TemporaryDirectory() as folder, closing(Ripstop(RIPSTOP, Path(folder, "data"))) as server:
        waits = uvloop.run(offer(server.port, schedule))
        server.reconnect()
        server.flush()
        stored = json.loads(server.call("POST", "/api/aggregate", {}))["rows"][0]["count"]
        offered = sum(rate * seconds for rate, seconds in STAGES)
        print(f"{stored} of {offered} lines stored; peak {server.peak_mib():.0f} MiB")
    for rate, seconds in STAGES:
        print(f"{rate} lines a second: acknowledgement p99 {p99_ms(waits[:seconds]):.0f} ms")
        del waits[:seconds]


if __name__ == "__main__":
    main()
