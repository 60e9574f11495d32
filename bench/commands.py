"""Time each command and the Python API as a user waits for them, start included, on a small store and a large."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil

from bench.stores import RIPSTOP, Ripstop
from bench.workload import workload

COMMANDS = {
    "--help": ["--help"],
    "status": ["status"],
    "logs WORD": ["logs", "connection"],
    "count --by": ["count", "--by", "node"],
    "logs --all": ["logs", "--all"],
    "logs --all --json": ["logs", "--all", "--json"],
    "sql, a count by node": ["sql", "SELECT node, count(*) FROM logs GROUP BY ALL"],
    "sql, over all text": ["sql", "SELECT max(length(body)) FROM logs"],
    "export": ["export"],
    "verify": ["verify"],
}
PYTHON = {
    "Python, 100 rows": "store.logs().rows",
    "Python, a tenth as rows": "store.logs(limit={tenth}).rows",
    "Python, a tenth as Arrow": "store.logs(limit={tenth}).to_arrow()",
}


def seconds(command: list[str], environment: dict[str, str], turns: int = 3) -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return median(once() for _ in range(turns))


def idle_mib(server: Ripstop) -> float:
    time.sleep(3)
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def measure(scratch: Path, corpus: Path | None, count: int) -> dict[str, float]:
    batches = list(workload("text", corpus, count, time.time_ns() - 3600 * 10**9, 7))
    (text := scratch / "lines.log").write_text("".join(f"{line.event.body}\n" for it in batches for line in it.lines))
    with closing(Ripstop(RIPSTOP, scratch / "data")) as server:
        server.send([batch.payload for batch in batches], 8)
        server.flush()
        server.close()
        began = time.perf_counter()
        server.start()
        figures = {"serve, until it answers": time.perf_counter() - began}
        print(f"idle with {count:,} lines: {idle_mib(server):.0f} MiB")
        environment = {"RIPSTOP_DATA": str(server.data), "RIPSTOP_TOKEN": server.token}
        figures |= {name: seconds([RIPSTOP, *arguments], environment) for name, arguments in COMMANDS.items()}
        for name, call in PYTHON.items():
            program = f"import ripstop; store = ripstop.open('{server.data}'); {call.format(tenth=count // 10)}"
            figures[name] = seconds([sys.executable, "-c", program], environment)
    figures["logs WORD, with no server"] = seconds([RIPSTOP, *COMMANDS["logs WORD"]], environment)
    figures["import, with no server"] = seconds([RIPSTOP, "import", str(text), "--data", str(scratch / "new")], {}, 1)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--lines", type=int, nargs="+", default=[2000, 2_000_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, closing(Ripstop(RIPSTOP, Path(scratch, "data"))) as server:
        print(f"idle with an empty store: {idle_mib(server):.0f} MiB")
    columns = []
    for count in args.lines:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(Path(scratch), args.corpus, count))
    print(f"{'seconds, by lines':28}", *(f"{count:10,}" for count in args.lines))
    for name in columns[0]:
        print(f"{name:28}", *(f"{column[name]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
