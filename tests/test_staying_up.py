"""A server rides out stalled senders, signals, a held folder and a lack of descriptors, and says if it is ready."""

import json
import resource
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgspec
import pytest

import ripstop
from ripstop.protocol.shipment import Shipment
from support.server import eventually, response_on, run
from testkit.messages import log_request

EXPORT = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"


def test_a_body_that_stalls_is_to_be_sent_again_at_every_door(start_server):
    server = start_server(limits={"BODY_SILENCE_S": 0.5})
    paths = ["/v1/logs", "/v1/metrics", "/v1/traces", "/loki/api/v1/push", "/api/batches"]
    stalled = [server.begin("POST", path, b"{", content_length=9, content_type="application/json") for path in paths]
    for connection in stalled:
        response = response_on(connection)
        assert (response.status, response.getheader("Retry-After")) == (503, "2")
    finished = threading.Event()
    with grpc.insecure_channel(server.grpc_address) as channel:
        call = channel.stream_unary(EXPORT).future(iter(finished.wait, True))
        assert call.code() == grpc.StatusCode.UNAVAILABLE
        finished.set()
    assert server.call("status", "GET")["intake"]["rejected_timeout"] == 6
    assert b'ripstop_rejected_requests_total{reason="timeout"} 6' in server.get("/metrics").content


def test_refused_batches_are_counted(server):
    admin = {"Authorization": f"Bearer {server.token}"}
    malformed = msgspec.msgpack.encode([Shipment("logs", b"\x0a\x05")])
    for body, headers, status in [(b"", {}, 401), (b"\xc1", admin, 400), (malformed, admin, 400)]:
        assert server.request("POST", "/api/batches", body, headers).status == status
    counters = server.call("status", "GET")["intake"]
    assert (counters.get("rejected_unauthorized"), counters.get("rejected_bad_input")) == (1, 2)


def test_a_hangup_does_not_end_it(server):
    server.process.send_signal(signal.SIGHUP)
    assert server.send(log_request("still here")).status == 200
    assert server.process.poll() is None


def test_it_waits_for_a_command_but_not_for_another_server(tmp_path, start_server):
    log = tmp_path / "data.log"
    with ThreadPoolExecutor() as pool:
        with ripstop.open(tmp_path / "data"):
            starting = pool.submit(start_server)
            eventually(lambda: starting.done() or (log.exists() and "waiting for it to finish" in log.read_text()))
        server = starting.result()
    second = run("serve", "--data", server.data, "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0")
    assert second.returncode == 1 and f"the server at {server.url}" in second.stderr.decode()


def test_it_is_not_ready_while_it_turns_senders_away(start_server):
    server = start_server(limits={"JOURNAL_BACKLOG_BYTES_MAX": 1000})
    assert server.request("GET", "/ready").content == b"ok\n"
    assert [server.send(log_request("x" * 1000)).status for _ in range(2)] == [200, 503]
    response = server.request("GET", "/ready")
    assert response.status == 503 and b"waiting to be sealed" in response.content
    assert server.request("GET", "/healthz").content == b"ok\n"
    server.call("seal")
    assert server.request("GET", "/ready").status == 200


def test_ready_warns_of_failed_sealing_without_saying_where(start_server):
    server = start_server("--journal-file", "1KiB")
    (server.data / "segments").rmdir()
    (server.data / "segments").touch()
    assert server.send(log_request("x" * 2000)).status == 200
    eventually(lambda: b"warning" in server.request("GET", "/ready").content, 10)
    response = server.request("GET", "/ready")
    assert response.status == 200 and b"seal" in response.content
    assert b"/" not in response.content


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can change another process's limits")
def test_running_out_of_descriptors_passes(start_server):
    server = start_server()
    large = log_request("x" * 2**20)
    protobuf = {"content_type": "application/x-protobuf"}
    sender = server.begin("POST", "/v1/logs", content_length=len(large), **protobuf)
    asker = server.begin("POST", "/api/sql", content_length=99)
    eventually(lambda: server.held_mib("intake"))
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    sender.sendall(large)
    asker.sendall(json.dumps({"query": "SELECT 1"}).ljust(99).encode())
    assert [response_on(it).status for it in (sender, asker)] == [503, 503]
    turned_away = [socket.create_connection(it.split(":")) for it in (server.address, server.grpc_address) * 5]
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, usual)
    assert server.send(large).status == 200
    with grpc.insecure_channel(server.grpc_address) as channel:
        channel.unary_unary(EXPORT)(log_request("by gRPC"), timeout=30)
    assert server.call("seal")["segments"]["rows"]["logs"] == 2
    for connection in turned_away:
        connection.close()
