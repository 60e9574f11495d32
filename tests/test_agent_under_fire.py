"""A writer, rotation, and kill -9 of agent and server, all at random. `make agent-soak` runs it for longer."""

import os
import random
import subprocess
import sys
import time
from collections import Counter

import pytest

import ripstop
from ripstop.common.units import format_time
from support.agent import Agent, logrotate
from support.server import TOKEN, eventually

SEEDS, SECONDS = (int(os.environ.get(f"SOAK_{name}", default)) for name, default in (("SEEDS", 1), ("SECONDS", 12)))
# It opens its log again now and then, as a daemon does on SIGHUP, and keeps its own account of what it wrote.
WRITER = """import os, random, sys, time
log, account, stop = sys.argv[1:]
rng, number = random.Random(0), 0
with open(account, "w") as accounted:
    while not os.path.exists(stop):
        with open(log, "ab", 0) as file:
            for _ in range(rng.randrange(1, 60)):
                number += 1
                began = time.time_ns()
                file.write(b"line %d %s\\n" % (number, b"." * rng.randrange(300)))
                print(number, began, time.time_ns(), file=accounted)
                time.sleep(rng.random() / 2000)
"""


def rotate(log, how):
    logrotate(log.parent, log, "rotate 500", "compress", "delaycompress", "nocreate" if how == "rename" else how)
    eventually(log.exists)  # so its writer has let go of the file that the next rotation compresses


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("how", ["rename", "copytruncate"])
def test_every_line_arrives_once_or_lies_in_a_gap(tmp_path, start_server, how, seed):
    rng, log, account, stop = random.Random(seed), *(tmp_path / name for name in ("app.txt", "account", "stop"))
    server, done = start_server("--journal-file", "256KiB"), Counter()
    arguments = tmp_path / "state", server.url, "--tail", tmp_path / "*.txt", "--spool", "8MiB"
    agent, writer = Agent(*arguments), subprocess.Popen([sys.executable, "-c", WRITER, log, account, stop])
    try:
        eventually(server.rows)
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            time.sleep(rng.random() / 2)
            done[upset := rng.choice(["rotate"] * 4 + ["agent"] * 2 + ["server"])] += 1
            if upset == "rotate":
                rotate(log, how)
            elif upset == "agent":
                agent.kill()
                for _ in range(rng.choice([0, 0, 1, 3])):
                    time.sleep(0.05)
                    done["rotate"] += 1
                    rotate(log, how)
                agent = Agent(*arguments)
            else:
                server.kill()
                server = start_server("--journal-file", "256KiB", "--listen", server.address)
        stop.touch()
        writer.wait()
        written = {number: times for number, *times in map(str.split, account.read_text().splitlines())}

        def unexplained():
            stored = Counter(row["body"].split()[1] for row in store.logs(limit=None))
            assert set(stored.values()) == {1} and set(stored) <= set(written)
            done["lost"] = len(missing := [written[number] for number in written.keys() - stored.keys()])
            done["written"] = len(written)
            if how == "rename" or "last" not in stored:
                return missing
            return [times for times in missing if not in_a_gap(*map(int, times))]

        def in_a_gap(began, ended):
            gaps = store.logs(start=began, end=ended + 1).evidence.gaps
            return any(gap.node == "web-1" and gap.start <= format_time(ended) for gap in gaps)

        with ripstop.connect(server.url, TOKEN) as store:
            with log.open("a") as file:
                print("line last", file=file)
            written["last"] = ["0", "0"]
            eventually(lambda: not unexplained())
            time.sleep(3)  # for a late duplicate, or a needless gap
            agent.stop()
            assert not unexplained()
            assert how == "copytruncate" or store.logs(limit=None).evidence.gaps == []
        print(how, seed, dict(done))
    finally:
        writer.kill()
        agent.kill()
