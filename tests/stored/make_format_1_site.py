"""Writes format-1-site/, which holds all that the last release of format 1 left on disk or handed out.

With a built checkout of commit 78c60ca in OLD, on Linux:

    PYTHONPATH=OLD/src:OLD/tests python tests/stored/make_format_1_site.py

| Part             | What it is                                                                            |
| archive/         | a folder archive, with the servers east and west                                      |
| east/            | east's data folder. Its first Segments are only in the archive, and it has a journal  |
| east.tar         | east's export                                                                         |
| hub/             | a server with a token of each role, to which the agent has delivered two lines        |
| agent/           | the agent's state. Two more lines of app.log are in its spool, and two are unread     |
| stuck-histogram/ | a lone histogram point that could not be sealed, and a later journal file behind it   |
| lone-counter/    | a sealed lone counter point, in a table that stock pyarrow cannot read                |
| expected.json    | what that release answered, its page tokens, and the tokens' secrets                  |

East knows its archive as /proc/self/cwd/archive, so it finds a copy in whichever folder a test runs it.
"""

import json
import os
import random
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from support.messages import REQUESTS, T0, add_attributes, log_request, wild_request

import ripstop
from ripstop.errors import RipstopError
from ripstop.store.settings import Settings
from ripstop.store.store import Store
from support.agent import Agent
from support.server import COMMAND, Server, eventually, run
from support.stores import ask, contents, pages, put

HERE = "/proc/self/cwd"
SITE = Path(__file__).resolve().with_name("format-1-site")
NOT_KEPT = shutil.ignore_patterns("lock", "reserve", "admin-token", "archive-cache", "cache", "*.log", "*.out")
SECOND = 10**9
PAGED = {
    "query": {"filter": "line", "order": "oldest", "limit": 7},
    "aggregate": {"by": ["service"], "step": "10s", "budget": {"rows": 10}},
}


def archiving_store(name, **settings):
    with mock.patch("socket.gethostname", return_value=name):
        return Store(Path(name), Settings(archive=f"{HERE}/archive", **settings))


def put_lines(store, server, part):
    texts = [f"line {number} of part {part} from {server}" for number in range(12)]
    put(store, log_request(*texts, time=T0 + part * 20 * SECOND, gap=SECOND, node=server))


def wait_for_archive(store):
    eventually(lambda: not ask(store, "status")["archive"]["segments_waiting"])


def write_archive():
    rng = random.Random(1)
    with archiving_store("east", local_bytes=0) as east:
        for signal in ("metrics", "spans"):
            requests = (wild_request(signal, rng).SerializeToString() for _ in range(999))
            put(east, next(request for request in requests if 900 < len(request) < 2000), signal)
        for part in (0, 1):
            put_lines(east, "east", part)
            east.seal()
        eventually(lambda: not os.listdir("east/segments"))
    with archiving_store("east") as east:
        put_lines(east, "east", 2)
        east.seal()
        wait_for_archive(east)
        put_lines(east, "east", 3)
        expected = {"east": contents(east), "pages": {}}
        for name, request in PAGED.items():
            first, *later = pages(east, name, **request)
            assert later
            rest = [row for page in later for row in page["rows"]]
            expected["pages"][name] = {"request": request | {"page": first["next_page"]}, "rest": rest}
    with archiving_store("west") as west:
        put_lines(west, "west", 1)
        west.seal()
        wait_for_archive(west)
    shutil.rmtree("west")
    with ripstop.open(f"file://{HERE}/archive") as archive:
        expected["archive"] = archive.logs(order="oldest", limit=None).rows
    Path("east.tar").write_bytes(run("export", "--data", "east").stdout)
    return expected


def write_hub_and_agent(stack):
    """The agent has a new tmpfs for /var/log, so a test can give its copy of app.log the same path and inode."""
    hub = Server(Path("hub"))
    stack.callback(hub.kill)
    names = {"read": "viewer", "write": "sender", "agent": "web-1", "admin": "operator"}
    secrets = {role: hub.call("tokens/create", name=name, role=role)["token"] for role, name in names.items()}
    secrets["revoked"] = hub.call("tokens/create", name="former", role="admin")["token"]
    hub.call("tokens/revoke", name="former")
    tokens = hub.call("tokens", "GET")

    lines = [f"2027-01-01T00:00:0{number}Z INFO line {number}\n" for number in range(6)]
    Path("app.log").write_text("".join(lines[:2]))
    script = 'mount -t tmpfs none /var/log && cp app.log /var/log && exec "$@"'
    with mock.patch("support.agent.COMMAND", ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND]):
        flags = "--tail", "/var/log/app.log", "--no-host-metrics"
        agent = Agent(Path("agent"), hub.url, *flags, RIPSTOP_TOKEN=secrets["agent"])
    stack.callback(agent.kill)
    eventually(lambda: len(hub.rows()) == 2)
    hub.stop()
    log = Path(f"/proc/{agent.process.pid}/root/var/log/app.log")
    inode = log.stat().st_ino
    with log.open("a") as file:
        file.writelines(lines[2:4])
    eventually(lambda: any(b"line 3" in path.read_bytes() for path in Path("agent/spool").iterdir()))
    agent.stop()
    return {"secrets": secrets, "tokens": tokens, "app.log": {"inode": inode, "lines": lines}}


def lone_point(kind):
    request = REQUESTS["metrics"]()
    resource = request.resource_metrics.add()
    add_attributes(resource.resource.attributes, {"host.name": "web-1", "service.name": "api"})
    metric = resource.scope_metrics.add().metrics.add(name=kind)
    if kind == "histogram":
        metric.histogram.data_points.add(time_unix_nano=T0, count=3, sum=7, bucket_counts=[1, 2], explicit_bounds=[2])
    else:
        metric.sum.is_monotonic = True
        metric.sum.data_points.add(time_unix_nano=T0, as_int=7)
    return request.SerializeToString()


def write_stuck_histogram():
    with Store(Path("stuck-histogram")) as store:
        put(store, lone_point("histogram"), "metrics")
        store.close_active()
        put(store, log_request("behind the histogram"))
        try:
            store.seal()
        except RipstopError as error:
            assert "bucket_counts" in str(error)
            return {"stuck-histogram": contents(store)}
    raise AssertionError("this release seals a lone histogram point")


def write_lone_counter():
    with Store(Path("lone-counter")) as store:
        put(store, lone_point("counter"), "metrics")
        store.seal()
        expected = contents(store)
    [table] = Path("lone-counter").glob("segments/*/metrics.parquet")
    try:
        pq.read_table(table)
    except (OSError, pa.ArrowException):
        return {"lone-counter": expected}
    raise AssertionError("pyarrow reads this release's lone counter point")


def main():
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        expected = write_archive() | write_stuck_histogram() | write_lone_counter() | write_hub_and_agent(stack)
        Path("expected.json").write_text(json.dumps(expected) + "\n")
        shutil.copytree(scratch, SITE, ignore=NOT_KEPT)


if __name__ == "__main__":
    main()
