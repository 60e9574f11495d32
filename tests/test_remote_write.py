"""Prometheus's remote write: what it becomes in OTLP, and how the server answers."""

import math

import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from ripstop import kernels
from ripstop.errors import BadInput
from ripstop.otlp.batch import Signal
from testkit.messages import T0
from testkit.remote_write import CONTENT_TYPES, STALE, Series, encoded, histogram, sized, snappy

MS = T0 // 10**6
TRACE = "0af7651916cd43dd8448eb211c80319c"
both_versions = pytest.mark.parametrize("version", [1, 2])


def convert(version, all_series):
    """Return the writer, and the OTLP that it wrote, which must be regular."""
    writer = kernels.SampleWriter(64, 2**26)
    kernels.read_remote_write(encoded(version, all_series), version, writer)
    payload = writer.finish()
    report = kernels.Validator(Signal.metrics, payload)
    assert (report.irregular, report.records) == (False, writer.records)
    return writer, MetricsData.FromString(payload)


def texts(attributes):
    return {pair.key: pair.value.string_value for pair in attributes}


def metrics_of(request, scope="ripstop.prometheus"):
    scopes = [one for resource in request.resource_metrics for one in resource.scope_metrics]
    return [metric for one in scopes if one.scope.name == scope for metric in one.metrics]


def write(server, version, all_series, **headers):
    headers = {"content_type": CONTENT_TYPES[version], "content_encoding": "snappy"} | headers
    return server.send(snappy(encoded(version, all_series)), "/api/v1/write", **headers)


def written(response):
    kinds = ("Samples", "Histograms", "Exemplars")
    return [int(response.headers[f"X-Prometheus-Remote-Write-{kind}-Written"]) for kind in kinds]


@both_versions
def test_consecutive_series_share_their_resource_and_metric(version):
    all_series = [
        Series({"__name__": name, "cpu": cpu, "instance": host, "job": "node"}, [(MS, 1.5)])
        for host in ("a", "b")
        for name in ("cpu_seconds_total", "cpu_hertz")
        for cpu in "012"
    ]
    _, request = convert(version, all_series)
    assert [texts(one.resource.attributes) for one in request.resource_metrics] == [
        {"service.name": "node", "service.instance.id": host} for host in "ab"
    ]
    counter, gauge, *_ = metrics = metrics_of(request)
    assert len(metrics) == 4
    assert (counter.sum.is_monotonic, counter.sum.aggregation_temporality) == (True, 2)
    assert [(texts(point.attributes), point.time_unix_nano, point.as_double) for point in gauge.gauge.data_points] == [
        ({"cpu": cpu}, MS * 10**6, 1.5) for cpu in "012"
    ]


@both_versions
def test_labels_are_kept_as_sent_in_any_order_and_empty_ones_are_none(version):
    labels = {"zone": 'é "q"\n\\', "__name__": "dotted.name", "service.name": "x", "long": "v" * 300, "empty": ""}
    _, request = convert(version, [Series(labels, [(MS, 0.0)])])
    assert not request.resource_metrics[0].resource.attributes
    [metric] = metrics_of(request)
    assert metric.name == "dotted.name"
    attributes = texts(metric.gauge.data_points[0].attributes)
    assert list(attributes.items()) == [(name, labels[name]) for name in ("long", "service.name", "zone")]


@both_versions
def test_only_the_stale_marker_among_nans_has_no_value(version):
    _, request = convert(version, [Series({"__name__": "m"}, [(MS, math.nan), (MS + 1, STALE), (MS + 2, -math.inf)])])
    nan, stale, infinite = metrics_of(request)[0].gauge.data_points
    assert math.isnan(nan.as_double)
    assert (nan.flags, stale.flags, stale.HasField("as_double"), infinite.as_double) == (0, 1, False, -math.inf)


def test_version_2_brings_metadata_and_start_times_with_its_samples():
    _, request = convert(
        2,
        [
            Series({"__name__": "sent"}, [(MS, 1.0, MS - 5)], metadata=("counter", "Bytes sent.", "bytes")),
            Series({"__name__": "sent"}, [(MS, 1.0)], metadata=("gauge", b"broken \xff", "")),
            Series({"__name__": "took_count"}, [(MS, 1.0)], metadata=("summary", "", "")),
        ],
    )
    counter, gauge, count = metrics_of(request)
    assert (counter.description, counter.unit) == ("Bytes sent.", "bytes")
    assert counter.sum.data_points[0].start_time_unix_nano == (MS - 5) * 10**6
    assert [texts(metric.metadata)["prometheus.type"] for metric in (counter, gauge)] == ["counter", "gauge"]
    assert (gauge.description, gauge.WhichOneof("data"), count.WhichOneof("data")) == ("broken \ufffd", "gauge", "sum")


def test_version_1_metadata_is_an_annotation():
    _, request = convert(1, [Series({"__name__": "took"}, metadata=("histogram", "How long.", "seconds"))])
    assert not metrics_of(request)
    [metric] = metrics_of(request, "ripstop.prometheus.annotations")
    assert (metric.name, metric.description, metric.unit) == ("took", "How long.", "seconds")
    assert (texts(metric.metadata), metric.gauge.data_points[0].flags) == ({"prometheus.type": "histogram"}, 1)


@both_versions
def test_an_exemplar_needs_no_sample_beside_it(version):
    own = {"trace_id": TRACE, "span_id": "not hex", "user": "ann"}
    writer, request = convert(version, [Series({"__name__": "m", "le": "1"}, exemplars=[(MS, 0.25, own)])])
    assert (writer.samples, writer.exemplars) == (0, 1)
    [point] = metrics_of(request, "ripstop.prometheus.annotations")[0].gauge.data_points
    [exemplar] = point.exemplars
    assert (texts(point.attributes), texts(exemplar.filtered_attributes)) == ({"le": "1"}, own)
    assert (exemplar.trace_id.hex(), exemplar.span_id, exemplar.as_double) == (TRACE, b"", 0.25)


@both_versions
@pytest.mark.parametrize("number", [int, float])
def test_a_native_histogram_is_an_exponential_one(version, number):
    sent = histogram(MS, number(13), 7.5, -2, positive={-1: 4, 0: 1, 3: 2}, negative={2: 3}, zero=3)
    _, request = convert(version, [Series({"__name__": "m", "route": "/"}, histograms=[sent])])
    data = metrics_of(request)[0].exponential_histogram
    [point] = data.data_points
    assert (point.count, point.sum, point.scale, point.zero_count, point.zero_threshold) == (13, 7.5, -2, 3, 0.001)
    assert (point.positive.offset, point.positive.bucket_counts) == (-2, [4, 1, 0, 0, 2])
    assert (point.negative.offset, point.negative.bucket_counts) == (1, [3])
    assert (data.aggregation_temporality, texts(point.attributes), len(point.exemplars)) == (2, {"route": "/"}, 0)


@both_versions
def test_custom_buckets_are_explicit_ones_and_fractions_are_kept_exactly(version):
    sent = histogram(MS, 2.75, 9.0, -53, positive={1: 0.25, 3: 2.5}, bounds=(0.1, 1, 10))
    _, request = convert(version, [Series({"__name__": "m"}, histograms=[sent])])
    [point] = metrics_of(request)[0].histogram.data_points
    assert (point.explicit_bounds, point.bucket_counts, point.count) == ([0.1, 1, 10], [0, 0, 0, 3], 3)
    [exact] = point.exemplars[0].filtered_attributes
    assert [value.double_value for value in exact.value.array_value.values] == [2.75, 0, 0, 0.25, 0, 2.5]


def test_a_histogram_keeps_its_hint_and_can_be_stale():
    sent = [histogram(MS, 0, 0, hint=1), histogram(MS, 0, STALE), histogram(MS, 0, 0, hint=3)]
    _, request = convert(2, [Series({"__name__": "m"}, histograms=sent)])
    counter, gauge = (metric.exponential_histogram for metric in metrics_of(request))
    reset, stale = counter.data_points
    assert (reset.start_time_unix_nano, stale.flags, gauge.aggregation_temporality) == ((MS - 1) * 10**6, 1, 0)


@both_versions
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (Series([("__name__", "m"), ("a", "1"), ("a", "2")], [(MS, 1.0)]), "m: it has a label twice"),
        (Series({"__name__": "m", "a": b"\xff"}, [(MS, 1.0)]), "not UTF-8"),
        (Series({"__name__": "m", "": "v"}, [(MS, 1.0)]), "no name"),
        (Series({}, [(MS, 1.0)]), "no labels"),
        (Series({"__name__": "m", "a": "v" * 2**20}, [(MS, 1.0)]), "too large"),
        (Series({"__name__": "m"}, [(-1, 1.0)]), "between 1970 and 2262"),
        (Series({"__name__": "m"}, [(MS * 1000, 1.0)]), "between 1970 and 2262"),
        (Series({"__name__": "m"}, histograms=[histogram(MS, 1, 1, 9)]), "schema"),
        (Series({"__name__": "m"}, histograms=[histogram(MS, 1, 1, positive={0: -1})]), "negative"),
        (Series({"__name__": "m"}, histograms=[histogram(MS, 2, 1, positive={0: 1, 10**9: 1})]), "too many"),
        (Series({"__name__": "m"}, histograms=[histogram(MS, 1, 1, -53, {2: 1}, bounds=[1])]), "custom bounds"),
        (Series({"__name__": "m"}, histograms=[histogram(MS, 0, 1, -53, bounds=[2, 1])]), "custom bounds"),
        (Series({"__name__": "m"}, exemplars=[(MS, 1.0, [("a", "1"), ("a", "1")])]), "exemplar"),
    ],
)
def test_a_sample_that_is_not_valid_costs_no_other(version, bad, reason):
    good = Series({"__name__": "m", "a": "good"}, [(MS, 1.0)])
    writer, _ = convert(version, [good, bad, good])
    assert (writer.refused, writer.records) == (1, 2)
    assert reason in writer.first_refusal()


def test_a_symbol_that_is_missing_refuses_its_series():
    writer = kernels.SampleWriter(64, 2**20)
    request = encoded(2, [Series({"__name__": "m"}, [(MS, 1.0)])]).replace(sized(4, "m"), b"")
    kernels.read_remote_write(request, 2, writer)
    assert (writer.records, "symbol" in writer.first_refusal()) == (0, True)


@both_versions
def test_a_request_that_is_cut_short_or_of_the_other_version_is_refused(version):
    all_series = [Series({"__name__": "m"}, [(MS, 1.0)])]
    for request in (encoded(version, all_series)[:-1], encoded(3 - version, all_series)):
        with pytest.raises(BadInput, match=f"not remote write {version}"):
            kernels.read_remote_write(request, version, kernels.SampleWriter(64, 2**20))


@both_versions
def test_the_server_stores_a_request_and_says_what_it_wrote(server, version):
    labels = {"__name__": f"stored_{version}", "job": "api", "instance": "web-1:80"}
    exemplars = [(MS, 1.0, {"trace_id": TRACE})]
    all_series = [Series(labels, [(MS, 1.0), (MS + 1, 2.0)], [histogram(MS + 2, 0, 0)], exemplars)]
    response = write(server, version, all_series)
    assert (response.status, written(response)) == (204, [2, 1, 1])
    rows = server.rows(f"name=stored_{version}", signal="metrics")
    assert [(row["service"], row["node"]) for row in rows] == [("api", "web-1:80")] * 4
    assert write(server, version, []).status == 204


def test_a_request_that_is_partly_valid_is_partly_stored_and_never_retried(server):
    response = write(server, 2, [Series({"__name__": "partly"}, [(-5, 1.0), (MS, 2.0)])])
    assert (response.status, written(response)) == (400, [1, 0, 0])
    assert response.content.startswith(b"1 refused and 1 stored; the first refused is partly: its time")
    assert len(server.rows("name=partly", signal="metrics")) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"content_type": 'Application/X-Protobuf; proto="prometheus.WriteRequest"'}, 204),
        ({"content_type": "application/x-protobuf;proto=io.prometheus.write.v3.Request"}, 415),
        ({"content_type": "application/json"}, 415),
        ({"content_encoding": "zstd"}, 415),
        ({"content_type": CONTENT_TYPES[2]}, 400),
        ({"host": "store.example"}, 401),
    ],
)
def test_content_is_negotiated(server, headers, status):
    response = write(server, 1, [Series({"__name__": "m"}, [(MS, 1.0)])], **headers)
    assert (response.status, written(response)) == (status, [int(status == 204), 0, 0])


def test_a_small_request_may_stand_for_much_but_not_for_more_than_the_limit(server):
    def request(samples):
        return [Series({"__name__": "wide", "text": "x" * 10_000}, [(MS + n, 1.0) for n in range(samples)])]

    assert written(write(server, 2, request(200))) == [200, 0, 0]
    assert write(server, 2, request(2000)).status == 413
