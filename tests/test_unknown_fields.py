"""A door skips unknown fields, as OTLP requires, but refuses a request whose records it would thereby lose."""

import json
from itertools import permutations

import pyarrow as pa
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import ripstop
from ripstop.otlp.write import request_of, sized, whole, wide
from ripstop.protocol.shipment import Shipment
from testkit.messages import T0

JSON, PUSH = "application/json", "/loki/api/v1/push"
LISTS = {"logs": "resourceLogs", "metrics": "resourceMetrics", "traces": "resourceSpans"}
FUTURE = sized(99, b"new")
HELLO = sized(5, sized(1, "hello"))


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def metrics(*metrics):
    return {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}


def log_request(**record):
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [record]}]}]).SerializeToString()


def metric_request(**data):
    scope = {"metrics": [{"name": "http.server.time", **data}]}
    return ExportMetricsServiceRequest(resource_metrics=[{"scope_metrics": [scope]}]).SerializeToString()


def span_request(**span):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [span]}]}]).SerializeToString()


POINTS = {"data_points": [{"time_unix_nano": T0}]}
TIMELESS = log_request(severity_number=9, body={"string_value": "hello"})
USUAL_REQUESTS = {
    "logs": [log_request(time_unix_nano=T0, body={"int_value": 1}), TIMELESS, TIMELESS.replace(b"hello", b"caf\xe9s")],
    "metrics": [
        metric_request(**{kind: POINTS}) for kind in ("gauge", "sum", "histogram", "exponential_histogram", "summary")
    ],
    "traces": [
        span_request(trace_id=b"t" * 16, span_id=b"s" * 8, name=name, start_time_unix_nano=T0) for name in ("GET", "")
    ],
}


def snappy(body):
    return pa.compress(body, "snappy", asbytes=True)


def refusal(server, body, path, **headers):
    """Return the message of a 400, having seen that nothing was stored."""
    before = server.call("status", "GET")["intake"]
    response = server.send(body, path, **headers)
    assert response.status == 400
    after = server.call("status", "GET")["intake"]
    assert after.get("batches") == before.get("batches")
    assert after["rejected_bad_input"] == before.get("rejected_bad_input", 0) + 1
    return response.content.decode(errors="replace").replace('\\"', '"')


@pytest.mark.parametrize("signal", LISTS)
def test_a_body_of_only_unknown_keys_is_told_what_was_expected(server, signal):
    message = refusal(server, '{"message":"hello"}', f"/v1/{signal}", content_type=JSON)
    assert '"message" at byte 1' in message and f'expected "{LISTS[signal]}"' in message
    for unknown in (FUTURE, whole(1, 5)):
        assert "expected resource_" in refusal(server, unknown, f"/v1/{signal}")


@pytest.mark.parametrize(
    ("signal", "body", "key", "expected"),
    [
        ("logs", {"resourceLogs": [{"message": "hello"}]}, "message", "scopeLogs"),
        ("logs", {"resourceLogs": [{"resource": {}, "logs": [{"body": {}}]}]}, "logs", "scopeLogs"),
        ("logs", {"resourceLogs": [{"scopeLogs": [{"scope": {}, "records": [{}]}]}]}, "records", "logRecords"),
        ("logs", {"resourceLogs": [*logs({})["resourceLogs"], {"logs": [{}]}]}, "logs", "scopeLogs"),
        ("logs", logs({"severityNumber": 9}, {"message": "hello"}), "message", "body"),
        ("logs", logs({"severityNumber": 9, "body": {"message": "hello"}}), "message", "stringValue"),
        ("traces", {"resourceSpans": [{"resource": {}, "instrumentationLibrarySpans": [{}]}]}, "inst", "scopeSpans"),
        ("metrics", metrics({"name": "up", "intGauge": {"dataPoints": [{}]}}), "intGauge", "gauge"),
        ("metrics", metrics({"name": "up", "gauge": {"points": [{}]}}), "points", "dataPoints"),
        ("metrics", metrics({"name": "up", "gauge": {"dataPoints": [{"value": 1}]}}), "value", "asDouble"),
    ],
)
def test_records_under_deeper_unknown_keys_are_refused(server, signal, body, key, expected):
    message = refusal(server, json.dumps(body), f"/v1/{signal}", content_type=JSON)
    assert f'the key "{key}' in message and f'"{expected}"' in message


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (sized(1, sized(1, b"") + sized(1000, sized(2, HELLO))), "scope_logs (2)"),
        (sized(1, sized(2, FUTURE)), "log_records (2)"),
        (request_of({}, sized(2, HELLO) + sized(2, FUTURE)), "body (5)"),
    ],
)
def test_records_in_deeper_unknown_fields_are_refused(server, body, expected):
    assert expected in refusal(server, body, "/v1/logs")


@pytest.mark.parametrize(("sent", "addressed"), list(permutations(LISTS, 2)))
def test_a_request_at_another_signals_address_is_told_its_own(server, sent, addressed):
    for body in USUAL_REQUESTS[sent]:
        assert f"/v1/{sent}" in refusal(server, body, f"/v1/{addressed}")
    for body in ({LISTS[sent]: [{}]}, {LISTS[addressed]: [{}], LISTS[sent]: [{}]}):
        assert f"/v1/{sent}" in refusal(server, json.dumps(body), f"/v1/{addressed}", content_type=JSON)


@pytest.mark.parametrize(
    ("signal", "body", "rows"),
    [
        *((signal, empty, 0) for signal in LISTS for empty in ("", "{}", b"")),
        ("logs", '{"resourceLogs": [], "future": [{}]}', 0),
        ("logs", '{"resourceLogs": null, "resourceSpans": []}', 0),
        ("logs", '{"resourceLogs": [{"resource": {"future": [1]}, "future": 1}]}', 0),
        ("logs", json.dumps(logs({}, {"severityNumber": 9, "future": [{}]}) | {"future": [{}]}), 2),
        (
            "metrics",
            json.dumps(metrics({"name": "new", "future": {"a": 1}}, {"name": "up", "gauge": {"dataPoints": [{}]}})),
            1,
        ),
        ("logs", request_of({}, sized(2, HELLO + FUTURE) + FUTURE) + FUTURE, 1),
        ("logs", sized(1, b"") + FUTURE, 0),
        # Each of these is also a well-formed request of another signal.
        ("logs", request_of({"broken": b"\xff"}, sized(2, sized(5, sized(1, "123456789")))), 1),
        ("logs", request_of({}, sized(2, sized(5, sized(1, "hello") + sized(15, b"new")))), 1),
        ("metrics", request_of({}, sized(2, sized(1, "up") + sized(5, sized(1, wide(3, 1) + whole(15, 1))))), 1),
        # Counts that are not packed are known, though their wire type is not the usual one.
        ("metrics", request_of({}, sized(2, sized(1, "took") + sized(9, sized(1, wide(6, 1))))), 1),
        *((signal, body, 1) for signal, bodies in USUAL_REQUESTS.items() for body in bodies),
    ],
)
def test_empty_requests_and_unknown_fields_beside_known_ones_succeed(server, signal, body, rows):
    before = server.call("status", "GET")["intake"].get("records", 0)
    headers = {"content_type": JSON} if isinstance(body, str) else {}
    assert server.send(body, f"/v1/{signal}", **headers).status == 200
    assert server.call("status", "GET")["intake"].get("records", 0) == before + rows


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('{"message": "hello"}', '"streams" at byte 0'),
        ('{"streams": [{"stream": {"job": "a"}, "lines": [["1", "hello"]]}]}', '"values" at byte 13'),
        (snappy(FUTURE), "streams, in field 1"),
        (snappy(sized(1, sized(1, '{job="a"}') + FUTURE)), "entries in field 2"),
        (snappy(sized(1, sized(1, '{job="a"}') + sized(2, FUTURE))), "a time and a line"),
        (snappy(sized(1, sized(1, '{job="a"}') + sized(2, whole(1, T0) + sized(2, "hello")))), "a time and a line"),
    ],
)
def test_a_push_whose_lines_are_in_unknown_fields_is_refused(server, body, expected):
    assert expected in refusal(server, body, PUSH, content_type=JSON if isinstance(body, str) else "")


@pytest.mark.parametrize(
    "body",
    [
        "",
        "{}",
        '{"streams": null, "future": 1}',
        '{"streams": [{"stream": {}}, {"stream": {}, "values": [], "future": 1}]}',
        b"",
        snappy(b""),
        snappy(sized(1, sized(1, "{}") + sized(2, sized(2, "hello") + FUTURE) + whole(3, 7) + FUTURE) + FUTURE),
    ],
)
def test_an_empty_push_and_unknown_fields_beside_known_ones_succeed(server, body):
    assert server.send(body, PUSH, content_type=JSON if isinstance(body, str) else "").status == 204


def test_what_was_once_acknowledged_can_still_be_shipped_and_copied(tmp_path):
    payloads = [FUTURE, USUAL_REQUESTS["metrics"][1], request_of({}, sized(2, FUTURE))]
    with ripstop.open(tmp_path) as client:
        client.link.send([Shipment("logs", payload) for payload in payloads])
        client.link.call("seal", {})
        assert [item.payload for item in client.link.stream("export", {})] == payloads
