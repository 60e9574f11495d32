"""Ask the same questions when a store is not at rest: unsealed, just restarted, and while it takes more lines."""

import argparse
import gc
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from pathlib import Path

from bench.peers import DEFAULT_LINES, add_workload_arguments, prepare, report, time_queries
from bench.rivals import VictoriaLogs
from bench.stores import Ripstop, Server
from bench.workload import workload

UNSEALED_LINES = 250_000  # nearly a whole journal file
BACKGROUND_LINES_A_SECOND = 50_000


@contextmanager
def ingesting(servers: list[Server], payloads: list[bytes], lines_each: int) -> Iterator[None]:
    stop = threading.Event()

    def feed(server: Server) -> None:
        connection, due = server.connect(), time.monotonic()
        for payload in cycle(payloads):
            if stop.wait(
                (due := max(due + lines_each / BACKGROUND_LINES_A_SECOND, time.monotonic())) - time.monotonic()
            ):
                return
            server.deliver(connection, payload)

    feeders = [threading.Thread(target=feed, args=(server,)) for server in servers]
    for feeder in feeders:
        feeder.start()
    try:
        yield
    finally:
        stop.set()
        for feeder in feeders:
            feeder.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", choices=["unsealed", "restarted", "ingesting"])
    add_workload_arguments(parser)
    args = parser.parse_args()
    gc.disable()
    count = args.lines or min(DEFAULT_LINES[args.workload], UNSEALED_LINES if args.state == "unsealed" else 10**9)
    payloads, lines = prepare(args, count)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        programs = {Ripstop: args.ripstop, VictoriaLogs: args.victorialogs}
        servers = [
            stack.enter_context(closing(kind(program, Path(scratch, kind.name))))
            for kind, program in programs.items()
            if program
        ]
        for server in servers:
            server.send(payloads, 8)
            if not (args.state == "unsealed" and isinstance(server, Ripstop)):
                server.flush()
            server.settle()
        if args.state == "ingesting":  # with lines that are newer than any question's window
            later = list(workload(args.workload, args.corpus, 200_000, lines[0].time_ns + 10**9, args.seed + 1))
            stack.enter_context(ingesting(servers, [batch.payload for batch in later], len(later[0].lines)))
        ready = Server.restart if args.state == "restarted" else Server.reconnect
        return report(*time_queries(servers, args.workload, lines, args.seed, ready))


if __name__ == "__main__":
    raise SystemExit(main())
