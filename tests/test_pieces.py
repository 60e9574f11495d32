"""Batches that are cut up for a server that refuses them, and imports that are interrupted in the middle of one."""

import json

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ripstop.client.client import Client
from ripstop.client.local import LocalLink
from ripstop.collect.halving import halve
from ripstop.collect.importer import ImportCounts, Importer
from ripstop.collect.style import Style
from ripstop.errors import BadInput, Unreachable
from ripstop.otlp.batch import Signal
from ripstop.otlp.write import any_value, attributes, request_of, sized
from ripstop.store.settings import Settings
from ripstop.store.store import Store
from support.records import records_in
from support.stores import bodies


def all_pieces(signal, request):
    halves = halve(signal, request, may_cut_record=False)
    return [piece for half in halves for piece in all_pieces(signal, half)] if halves else [request]


@pytest.mark.parametrize("kind", ["gauge", "sum", "histogram", "exponential_histogram", "summary"])
def test_each_point_keeps_its_metric_scope_and_resource(kind):
    def request(*metrics):
        scope = {"scope": {"name": "s"}, "metrics": metrics}
        return ExportMetricsServiceRequest(resource_metrics=[{"schema_url": "u", "scope_metrics": [scope]}])

    def metric(name, times):
        data = {"data_points": [{"time_unix_nano": time} for time in times]}
        return {"name": name, kind: data | ({"is_monotonic": True} if kind == "sum" else {})}

    pieces = all_pieces(Signal.metrics, request(metric("a", [1, 2, 3]), metric("b", [4])).SerializeToString())
    expected = [request(metric(name, [time])) for time, name in enumerate("aaab", 1)]
    assert list(map(ExportMetricsServiceRequest.FromString, pieces)) == expected


def test_a_span_is_never_cut():
    spans = [{"name": name * 5000} for name in "abc"]
    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()
    pieces = all_pieces(Signal.spans, request)
    assert len(pieces) == 3 and halve(Signal.spans, pieces[0], may_cut_record=True) is None


def test_a_record_of_many_attributes_shares_them_out():
    fields = {f"key{number}": number for number in range(1000)}
    record = sized(5, any_value(json.dumps(fields))) + attributes(6, fields | {"log.file.path": "/a"})
    parts = [records_in(half)[0] for half in halve(Signal.logs, request_of({}, sized(2, record)), may_cut_record=True)]
    assert json.loads(parts[0]["body"] + parts[1]["body"]) == fields
    marked = {"log.file.path": "/a", "log.partial": True}
    assert parts[0]["attributes"] | parts[1]["attributes"] == fields | marked
    assert all(marked.items() < part["attributes"].items() and len(part["attributes"]) < 600 for part in parts)


@pytest.fixture
def strict_store(tmp_path):
    with Store(tmp_path / "strict", Settings(request_bytes_max=100_000)) as store:
        yield store


def load(link, path):
    Importer(Client(link), "node", Style(), False, print).load(str(path), ImportCounts(), lambda *_: None)


@pytest.mark.parametrize("pieces_a_run", [1, 3])
def test_an_import_that_dies_between_pieces_stores_each_line_once(strict_store, tmp_path, pieces_a_run):
    class Dying(LocalLink):
        stored = 0

        def send(self, shipments):
            super().send(shipments)
            self.stored += 1
            if self.stored == pieces_a_run:
                raise Unreachable("no answer")

    lines = [f"line {number} {'.' * 500}" for number in range(1200)]
    lines[600] = "".join(map(str, range(120_000)))
    path = tmp_path / "app.log"
    path.write_text("".join(f"{line}\n" for line in lines))
    for run in range(100):
        try:
            load(Dying(strict_store), path)
            break
        except Unreachable:
            if run == 2:
                lines.append("written meanwhile")
                path.write_text("".join(f"{line}\n" for line in lines))
    assert run > 3 and "".join(bodies(strict_store)) == "".join(lines)


def test_a_store_that_refuses_everything_costs_no_line(store, tmp_path):
    class Refusing(LocalLink):
        def send(self, shipments):
            raise BadInput("unknown field")

    (path := tmp_path / "app.log").write_text("a\nb\n")
    with pytest.raises(BadInput, match="unknown field"):
        load(Refusing(store), path)
    load(LocalLink(store), path)
    assert bodies(store) == ["a", "b"]
