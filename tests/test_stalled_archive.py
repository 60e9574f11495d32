"""An archive that takes connections and never answers costs only the queries that need it."""

import json
import socket

import pytest

from ripstop.store.settings import Settings
from ripstop.store.store import Store
from support.bucket import archive_all
from support.server import eventually, has_answered, response_on
from support.stores import put
from testkit.messages import T0, log_request

LATER = T0 + 10**12


@pytest.fixture
def start_stalled(s3, tmp_path, start_server):
    """Start a server with one line here, and one in an archive that has stalled."""
    with Store(tmp_path / "data", Settings(archive=s3.url, local_bytes=0)) as store:
        put(store, log_request("archived"))
        archive_all(store)
        eventually(lambda: not any((tmp_path / "data" / "segments").iterdir()))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _, port = silent.getsockname()

        def start(**environment):
            environment["AWS_ENDPOINT"] = f"http://127.0.0.1:{port}"
            server = start_server("--archive", s3.url, environment=environment)
            assert server.send(log_request("local", time=LATER)).status == 200
            return server

        yield start


def test_local_queries_and_monitoring_do_not_wait_for_it(start_stalled):
    server = start_stalled()
    stuck = []
    for _ in range(3):
        stuck += [server.begin("POST", "/api/query") for _ in range(6)]
        assert [row["body"] for row in server.rows(**{"from": LATER})] == ["local"]
    for path in ("/api/status", "/api/nodes", "/api/vitals", "/metrics", "/ready"):
        assert server.get(path).status == 200
    assert server.send(log_request("more")).status == 200
    assert not any(map(has_answered, stuck))
    assert server.held_mib("queries") >= 3 * 24


def test_a_query_that_is_stuck_in_a_read_is_answered_at_its_deadline(start_stalled):
    server = start_stalled(RIPSTOP_QUERY_TIMEOUT="1s")
    response = response_on(server.begin("POST", "/api/query"))
    error = json.loads(response.content)["error"]
    assert (response.status, error["code"]) == (503, "timeout")
    assert "--query-timeout" in error["message"] and "archive" in error["message"]
    assert server.held_mib("queries") > 0, "its thread should still be waiting"
