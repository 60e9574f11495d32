"""What OTLP senders meet, over HTTP and gRPC."""

import base64
import gzip
import json
import socket
import uuid
import zlib
from importlib import import_module

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Link, StatusCode

from ripstop.common.zstd import zstd
from ripstop.limits import MiB
from support.server import TOKEN
from testkit.messages import log_request

EXPORT_LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"


@pytest.fixture
def word():
    return uuid.uuid4().hex


def export(server, payload, **options):
    with grpc.insecure_channel(server.grpc_address) as channel:
        return channel.unary_unary(EXPORT_LOGS)(payload, timeout=30, **options)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_the_python_sdk_sends_all_three_signals(server, monkeypatch, protocol, word):
    monkeypatch.setenv(
        "OTEL_EXPORTER_OTLP_ENDPOINT", server.url if protocol == "http" else f"http://{server.grpc_address}"
    )
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")

    def exporter(module, name):
        return getattr(import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{module}_exporter"), name)()

    resource = Resource.create({"service.name": word})
    tracing, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    tracing.add_span_processor(BatchSpanProcessor(exporter("trace", "OTLPSpanExporter")))
    logs.add_log_record_processor(BatchLogRecordProcessor(exporter("log", "OTLPLogExporter")))
    reader = PeriodicExportingMetricReader(exporter("metric", "OTLPMetricExporter"))
    views = [View(instrument_name="size", aggregation=ExponentialBucketHistogramAggregation())]
    metrics = MeterProvider([reader], resource, views=views)
    meter, tracer = metrics.get_meter("shop"), tracing.get_tracer("shop")
    with tracer.start_as_current_span("checkout") as outer:
        with tracer.start_as_current_span("pay", links=[Link(outer.get_span_context())]) as inner:
            inner.add_event("declined", {"attempt": 2})
            inner.set_status(StatusCode.ERROR, "no funds")
            logs.get_logger("shop").emit(body="card declined", severity_text="WARN", attributes={"status": 402})
        meter.create_counter("orders").add(3)
        meter.create_gauge("queue").set(1.5)
        meter.create_histogram("latency", "ms").record(42)
        meter.create_histogram("size").record(8)
    for provider in (tracing, logs, metrics):
        provider.shutdown()

    for _ in ("in the tail", "sealed"):
        (line,) = server.rows(f"service={word} declined level>=warn status=402")
        checkout, pay = server.rows(f"trace_id={line['trace_id']}", signal="spans")
        assert (pay["parent_span_id"], pay["span_id"]) == (checkout["span_id"], line["span_id"])
        assert (pay["status"], pay["status_message"]) == ("error", "no funds")
        assert (pay["events"][0]["attributes"], pay["links"][0]["span_id"]) == ({"attempt": 2}, checkout["span_id"])
        points = {row["name"]: row for row in server.rows(f"service={word}", signal="metrics")}
        assert (points["orders"]["value"], points["queue"]["value"], points["latency"]["sum"]) == (3, 1.5, 42)
        assert points["size"]["kind"] == "exponential_histogram"
        assert points["orders"]["exemplars"][0]["trace_id"] == line["trace_id"]
        server.call("seal")


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("identity", bytes),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("deflate", zlib.compress),
        ("zstd", zstd.compress),
    ],
)
def test_a_body_may_be_compressed_and_chunked_but_not_cut_short(server, word, encoding, compress):
    body = compress(log_request(*[word] * 9000))
    assert server.send(body[:-3], content_encoding=encoding).status == 400
    response = server.send(iter([body[:20], body[20:]]), content_encoding=encoding)
    assert (response.status, response.content) == (200, b"")
    assert len(server.rows(word)) == 9000


def test_json_is_answered_in_json(server, word):
    record = {"body": {"stringValue": word}, "traceId": "5B" * 16, "timeUnixNano": "5", "severityNumber": 17}
    body = json.dumps({"resource_logs": [{"scopeLogs": [{"logRecords": [record]}]}]})
    response = server.send(body, content_type="application/json;charset=UTF-8")
    assert (response.status, response.getheader("Content-Type"), response.content) == (200, "application/json", b"{}")
    assert [(row["trace_id"], row["level"]) for row in server.rows(word)] == [("5b" * 16, "error")]
    refusal = server.send(body[:-5], content_type="application/json")
    assert (refusal.status, json.loads(refusal.content)["code"]) == (400, 3)


def test_empty_requests_succeed(server):
    assert server.send(b"").status == server.send(b"{}", content_type="application/json").status == 200
    assert server.send(b"", content_encoding="gzip").status == 200
    assert export(server, b"") == b""


def test_a_refused_request_stores_nothing_and_is_counted(server, word):
    before = server.call("status", "GET")["intake"].get("rejected_bad_input", 0)
    response = server.send(log_request(word) + b"\x0a\x05")
    assert response.status == 400 and "malformed" in Status.FromString(response.content).message
    with pytest.raises(grpc.RpcError, match="malformed") as refusal:
        export(server, log_request(word) + b"\x0a\x05")
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert server.send(log_request(word), content_type="text/plain").status == 415
    assert server.send(log_request(word), content_encoding="br").status == 415
    assert server.rows(word) == []
    assert server.call("status", "GET")["intake"]["rejected_bad_input"] == before + 2


def test_requests_up_to_the_limit_pass_and_larger_do_not(server, word):
    large = log_request(*[word + "x" * 2 * MiB] * 3)
    assert export(server, large) == b""  # past gRPC's usual 4 MiB
    assert server.send(gzip.compress(large * 2), content_encoding="gzip").status == 413
    assert server.send(None, content_length=str(9 * MiB)).status == 413
    with pytest.raises(grpc.RpcError) as refusal:
        export(server, large * 2)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert server.call("aggregate", filter=word)["rows"][0]["count"] == 3


def test_a_sender_that_asks_first_is_told_to_go_on(server):
    host, port = server.address.split(":")
    with socket.create_connection((host, port), 10) as connection:
        head = "POST /v1/logs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 2\r\n"
        connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{}")
        assert connection.recv(100).startswith(b"HTTP/1.1 200")


def test_a_passing_fault_asks_senders_to_try_again(start_server):
    server = start_server()
    (server.data / "journal").rmdir()
    response = server.send(log_request("kept"))
    assert (response.status, response.getheader("Retry-After")) == (503, "2")
    with pytest.raises(grpc.RpcError) as refusal:
        export(server, log_request("kept"))
    trailers = dict(refusal.value.trailing_metadata())
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"]).retry_delay.seconds == 2
    assert Status.FromString(trailers["grpc-status-details-bin"]).details[0].Is(RetryInfo.DESCRIPTOR)
    (server.data / "journal").mkdir()
    assert server.send(log_request("kept")).status == 200
    assert len(server.rows()) == 1


@pytest.mark.parametrize(
    "headers",
    [{"origin": "http://localhost"}, {"x_forwarded_for": "::1"}, {"host": "logs.example"}],
)
def test_only_a_plainly_local_sender_needs_no_token(server, headers):
    assert server.send(b"", **headers).status == 401
    assert server.send(b"", **headers, authorization=f"Bearer {TOKEN}").status == 200


def test_reading_needs_the_token(server):
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    statuses = {"": 401, "Bearer ": 401, "Bearer wrong": 401, "Basic é": 401, f"bearer {TOKEN}": 200, basic: 200}
    for authorization, status in statuses.items():
        assert server.request("POST", "/api/query", "{}", {"Authorization": authorization}).status == status
    assert server.request("GET", "/healthz").status == 200
    assert TOKEN not in server.log.read_text()
    assert (server.data / "admin-token").stat().st_mode & 0o077 == server.data.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_what_was_acknowledged_survives_a_restart(start_server, stop):
    server = start_server("--journal-file", "2KiB")
    for number in range(60):
        assert server.send(log_request(f"line {number}")).status == 200
    assert not getattr(server, stop)()
    assert [row["body"] for row in start_server().rows()] == [f"line {number}" for number in range(60)]


def test_a_small_request_that_inflates_greatly_is_stored(server):
    line = "inflated " + "x" * 2**20
    assert server.send(gzip.compress(log_request(line)), content_encoding="gzip").status == 200
    assert [row["body"] for row in server.rows("inflated")] == [line]


def test_requests_that_share_a_connection_are_each_acknowledged_until_one_closes_it(server, word):
    payload = log_request(word)
    head = "POST /v1/logs HTTP/1.1\r\nHost: localhost\r\n"
    head += "Content-Type: application/x-protobuf\r\nContent-Length: {}\r\n{}\r\n"
    with socket.create_connection(server.address.split(":"), 30) as connection:
        for extra in ("", "", "Connection: close\r\n"):
            connection.sendall(head.format(len(payload), extra).encode() + payload)
        *heads, rest = connection.makefile("rb").read().split(b"\r\n\r\n")
    assert [head.startswith(b"HTTP/1.1 200") and b"Content-Length: 0" in head for head in heads] == [True] * 3
    assert not rest and len(server.call("query", filter=word)["rows"]) == 3
