"""The agent and `import`: how soon a line can be queried, what idling costs, and how fast a file is read."""

import argparse
import cProfile
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import psutil

from bench.stores import PATIENCE_S, Ripstop
from bench.workload import workload
from ripstop.collect.lines import LineParser, Place
from ripstop.collect.style import Style

PROGRAM = str(Path(sys.executable).with_name("ripstop"))
LATENCY_LINES, IDLE_S = 40, 20


@contextmanager
def client_of(server: Ripstop, *arguments: str | Path) -> Iterator[subprocess.Popen]:
    command = [PROGRAM, *arguments, "--server", f"http://127.0.0.1:{server.port}"]
    environment = {**os.environ, "RIPSTOP_TOKEN": server.token}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(server: Ripstop, rows: int, pause_s: float) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while sum(row["count"] for row in json.loads(server.call("POST", "/api/aggregate", {}))["rows"]) < rows:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{rows} rows never arrived")
        time.sleep(pause_s)


def quiet_agent(folder: Path) -> None:
    log = folder / "quiet.txt"
    waits = []
    with (
        closing(Ripstop(PROGRAM, folder / "quiet")) as server,
        client_of(server, "agent", "--state", folder / "quiet-state", "--tail", log) as agent,
        log.open("ab", 0) as file,
    ):
        for count in range(1, LATENCY_LINES + 2):
            began = time.perf_counter()
            file.write(b"a line\n")
            wait_for(server, count, 0.002)
            waits.append(time.perf_counter() - began)
            time.sleep(random.random() / 4)
        del waits[0]  # it includes the agent's start
        print(f"written to queried: median {median(waits) * 1e3:.0f} ms, worst {max(waits) * 1e3:.0f}")
        process = psutil.Process(agent.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_S)
        share = (sum(process.cpu_times()[:2]) - before) / IDLE_S
        print(f"idle: {share:.2%} of a core, {process.memory_info().rss / 2**20:.0f} MiB")


def rates(folder: Path, count: int) -> None:
    """Print the rate of each way in. Each is timed until its last line is stored, its start included."""
    log = folder / "large.txt"
    payloads = []
    with log.open("w") as file:
        for batch in workload("text", None, count, time.time_ns() - 3600 * 10**9, 1):
            payloads.append(batch.payload)
            file.writelines(f"{line.event.body}\n" for line in batch.lines)
    seconds = {}
    for way in ("OTLP", "import", "agent"):
        with closing(Ripstop(PROGRAM, folder / way)) as server:
            began = time.perf_counter()
            if way == "OTLP":
                server.send(payloads, 4)
            else:
                with client_of(server, way, *([log] if way == "import" else ["--state", folder / "s", "--tail", log])):
                    wait_for(server, count, 0.1)
            seconds[way] = time.perf_counter() - began
        print(f"{way}: {count / seconds[way]:,.0f} lines a second, {seconds['OTLP'] / seconds[way]:.2f} of OTLP's rate")


def python_calls(count: int = 200_000) -> None:
    """Print how many Python calls a line costs, which should go by the read and not by the line."""
    forms = {"text": b"2027-01-02 10:00:00 INFO request %d\n", "JSON": b'{"level":"info","msg":"request","n":%d}\n'}
    for name, form in forms.items():
        content = b"".join(form % number for number in range(count))
        lines = LineParser(Style(), None, "node", Place())
        with cProfile.Profile() as profile:
            while raw := content[lines.place.offset : lines.place.offset + lines.wanted]:
                lines.parse(raw, True, time.time())
        print(f"{name}: {sum(entry.callcount for entry in profile.getstats()) / count:.4f} Python calls a line")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000)
    count = parser.parse_args().lines
    with tempfile.TemporaryDirectory() as folder:
        quiet_agent(Path(folder))
        rates(Path(folder), count)
    python_calls()


if __name__ == "__main__":
    main()
