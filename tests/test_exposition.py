"""The kernel that reads scraped text, against prometheus-client's parsers."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from prometheus_client import CollectorRegistry, Counter, Enum, Gauge, Histogram, Info, Summary, exposition, parser
from prometheus_client.openmetrics import exposition as open_exposition
from prometheus_client.openmetrics import parser as open_parser

from ripstop import kernels
from ripstop.errors import BadInput
from ripstop.otlp.batch import Signal

MS = 1_800_000_000_000


def points_of(writer):
    """Return each point that was written, after its scope's name, its metric and all its labels."""
    payload = writer.finish()
    assert not kernels.Validator(Signal.metrics, payload).irregular
    found = []
    for resource in MetricsData.FromString(payload).resource_metrics:
        [scope] = resource.scope_metrics
        for metric in scope.metrics:
            for point in getattr(metric, metric.WhichOneof("data")).data_points:
                pairs = [*resource.resource.attributes, *point.attributes]
                found.append((scope.scope.name, metric, {pair.key: pair.value.string_value for pair in pairs}, point))
    return found


def read(text, open_metrics=False, labels=None, honor=False):
    writer = kernels.SampleWriter(64, 2**24)
    reader = kernels.ExpositionReader(writer, kernels.TargetLabels(labels or {}, honor), MS)
    reader.read(text.encode() if isinstance(text, str) else text, open_metrics)
    return reader, writer


def samples_in(*arguments, **options):
    points = points_of(read(*arguments, **options)[1])
    kept = [(metric, labels, point) for scope, metric, labels, point in points if scope == "ripstop.prometheus"]
    return [(metric.name, labels, repr(point.as_double)) for metric, labels, point in kept]


texts = st.text(st.sampled_from('ab é"\\\n,{}=#n😀'), min_size=1, max_size=8)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(texts, texts, st.floats()), max_size=4), st.booleans())
def test_every_type_reads_as_the_reference_parser_reads_it(observations, open_metrics):
    registry = CollectorRegistry()
    options = {"documentation": "Help.", "labelnames": ["a", "b"], "registry": registry}
    gauge = Gauge("level", **options)
    counter = Counter("sent", **options)
    histogram = Histogram("took", buckets=[0.5, 1e9], **options)
    summary = Summary("size", **options)
    Info("build", "Help.", registry=registry).info({"version": "1.10"})
    Enum("state", "Help.", states=["on", "off"], registry=registry)
    for first, second, value in observations:
        gauge.labels(first, second).set(value)
        amount = abs(value) % 1e12 if math.isfinite(value) else 1
        counter.labels(first, second).inc(amount)
        histogram.labels(first, second).observe(amount)
        summary.labels(first, second).observe(amount)
    text = (open_exposition if open_metrics else exposition).generate_latest(registry).decode()
    families = (open_parser if open_metrics else parser).text_string_to_metric_families(text)
    expected = [(one.name, one.labels, repr(float(one.value))) for family in families for one in family.samples]
    assert samples_in(text, open_metrics) == expected


def test_text_that_people_write_by_hand_is_read():
    text = '\n  # a comment\r\n#\nplain 1\r\n\tspaced { a = "1" , b="\\d" , }\t-Inf  \n'
    text += '{"dotted.name","k.k"="v"} 2e3\ne{a=""} 0'
    assert samples_in(text) == [
        ("plain", {}, "1.0"),
        ("spaced", {"a": "1", "b": "\\d"}, "-inf"),
        ("dotted.name", {"k.k": "v"}, "2000.0"),
        ("e", {}, "0.0"),
    ]


def test_metadata_goes_only_to_the_series_of_its_family():
    text = '# TYPE t histogram\n# UNIT t s\n# HELP t A \\"b\\"\\n\nt_bucket{le="1"} 1\nt_count 1\nt_other 1\n# EOF\n'
    metrics = [metric for _, metric, _, _ in points_of(read(text, open_metrics=True)[1])]
    assert [(metric.description, metric.unit, metric.WhichOneof("data")) for metric in metrics] == [
        ('A "b"\n', "s", "sum"),
        ('A "b"\n', "s", "sum"),
        ("", "", "gauge"),
    ]


def test_times_are_milliseconds_but_seconds_in_open_metrics_which_has_exemplars():
    [(*_, point)] = points_of(read("m 1 1700000000123\n")[1])
    assert point.time_unix_nano == 1_700_000_000_123 * 10**6
    text = 'm_total 1 1700000000.123 # {id="x"} 0.5 1700000000.1\nn_total 1 # {} 2\n# EOF'
    sample, timed, _, untimed = (point for *_, point in points_of(read(text, open_metrics=True)[1]))
    assert sample.time_unix_nano == 1_700_000_000_123 * 10**6
    assert (timed.exemplars[0].time_unix_nano, timed.exemplars[0].as_double) == (1_700_000_000_100 * 10**6, 0.5)
    assert untimed.exemplars[0].time_unix_nano == MS * 10**6


def test_a_label_that_the_target_has_too_is_renamed_or_honoured():
    text = 'm{job="own",exported_job="earlier",zone="z"} 1'
    labels = {"job": "node", "instance": "i", "zone": "east"}
    target = {"service.name": "node", "service.instance.id": "i", "zone": "east"}
    renamed = {"exported_job": "earlier", "exported_exported_job": "own", "exported_zone": "z"}
    assert samples_in(text, labels=labels) == [("m", target | renamed, "1.0")]
    honoured = target | {"service.name": "own", "exported_job": "earlier", "zone": "z"}
    assert samples_in(text, labels=labels, honor=True) == [("m", honoured, "1.0")]


def test_a_series_that_goes_is_marked_stale_unless_it_had_its_own_times():
    earlier, _ = read('# TYPE c counter\nc{a="1",b="2"} 1\nc{a="gone"} 1\ntimed 1 1700000000000')
    later, _ = read('c{b="2",a="1"} 2')
    writer = kernels.SampleWriter(64, 2**20)
    earlier.series.mark_gone(later.series, kernels.TargetLabels({"zone": "z"}, False), MS, writer)
    [(_, metric, labels, point)] = points_of(writer)
    assert (metric.name, metric.WhichOneof("data"), labels, point.flags) == ("c", "sum", {"a": "gone", "zone": "z"}, 1)


@pytest.mark.parametrize("bad", [b"m 2", b'n{a="1",a="2"} 1', b'n{a="\xff"} 1', b"n 1 -5"])
def test_a_sample_that_is_not_valid_costs_no_other(bad):
    reader, writer = read(b"m 1\n" + bad + b"\no 1")
    assert (reader.scraped, writer.samples, writer.refused) == (3, 2, 1)


@pytest.mark.parametrize(
    ("text", "open_metrics", "message"),
    [
        ("<html>", False, "a metric's name in line 1"),
        ("m 1\nm", False, "a number in line 2"),
        ("m 1,5", False, "a number"),
        ('m{a="1" b="2"} 1', False, "a comma"),
        ('m{a="1} 1', False, "in quotes"),
        ("m{a} 1", False, "`=`"),
        ("m 1 2 3", False, "the end of the line"),
        ("m 1 now", False, "a time"),
        ("# TYPE m meter", False, "a type"),
        ("m 1\n", True, "`# EOF` at the end"),
        ("# EOF\nm 1\n", True, "nothing after"),
    ],
)
def test_text_that_is_not_in_the_format_is_refused_with_its_line(text, open_metrics, message):
    with pytest.raises(BadInput, match=message):
        read(text, open_metrics)
