"""Metric points as plain values, and the OTLP requests that carry them."""

import random
from dataclasses import dataclass, field

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

MS = 10**6
START_MS = 1_700_000_000_000
PROMETHEUS = "ripstop.prometheus"


@dataclass
class Point:
    """A histogram's `value` is its buckets' counts, a summary's its quantiles, and None is no recorded value."""

    name: str
    ms: int
    value: object
    kind: str = "gauge"  # or counter, histogram, exponential or summary
    unit: str = ""
    attributes: dict = field(default_factory=dict)
    resource: dict = field(default_factory=dict)
    scope: str = ""
    bounds: tuple = ()
    scale: int = 0
    offset: int = 0
    delta_ms: int = 0  # how long it covers, if it is a delta
    exemplars: tuple = ()  # each a value, a time and a trace id
    description: str = ""


def put_attributes(pairs, attributes):
    for key, value in attributes.items():
        kind = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}[type(value)]
        setattr(pairs.add(key=key).value, kind, value)


def request_of(points):
    request = ExportMetricsServiceRequest()
    for point in points:
        envelope = request.resource_metrics.add()
        put_attributes(envelope.resource.attributes, point.resource)
        scope = envelope.scope_metrics.add()
        scope.scope.name = point.scope
        metric = scope.metrics.add(name=point.name, unit=point.unit, description=point.description)
        data = getattr(metric, {"counter": "sum", "exponential": "exponential_histogram"}.get(point.kind, point.kind))
        if point.kind not in ("gauge", "summary"):
            data.aggregation_temporality = 1 if point.delta_ms else 2
        if point.kind == "counter":
            data.is_monotonic = True
        _fill(data.data_points.add(time_unix_nano=START_MS * MS + round(point.ms * MS)), point)
    return request.SerializeToString()


def _fill(sent, point):
    put_attributes(sent.attributes, point.attributes)
    if point.delta_ms:
        sent.start_time_unix_nano = sent.time_unix_nano - point.delta_ms * MS
    if point.kind == "histogram":
        sent.explicit_bounds.extend(point.bounds)
    for value, ms, trace_id in point.exemplars:
        sent.exemplars.add(as_double=value, time_unix_nano=(START_MS + ms) * MS, trace_id=bytes.fromhex(trace_id))
    if point.value is None:
        sent.flags = 1
    elif point.kind in ("gauge", "counter"):
        setattr(sent, "as_int" if isinstance(point.value, int) else "as_double", point.value)
    elif point.kind == "summary":
        sent.count = 7
        sent.sum = 3.5
        for quantile, value in point.value.items():
            sent.quantile_values.add(quantile=float(quantile), value=value)
    else:
        sent.count = sum(point.value)
        sent.sum = sum(point.value) / 2
        if point.kind == "histogram":
            sent.bucket_counts.extend(point.value)
        else:
            sent.scale = point.scale
            sent.positive.offset = point.offset
            sent.positive.bucket_counts.extend(point.value)


# A metric's name, kind and unit, its name in Prometheus, and whether it is sent as deltas.
METRICS = [
    ("memory.used", "gauge", "By", "memory_used_bytes", False),
    ("http.requests", "counter", "{request}", "http_requests_total", False),
    ("jobs.done", "counter", "", "jobs_done_total", True),
    ("http.duration", "histogram", "s", "http_duration_seconds", False),
    ("queue.wait", "histogram", "ms", "queue_wait_milliseconds", True),
    ("rpc.size", "exponential", "By", "rpc_size_bytes", False),
    ("gc.pause", "summary", "s", "gc_pause_seconds", False),
]
FAMILIES = {name: family for name, _, _, family, _ in METRICS}
RESOURCES = [
    {},
    {"service.name": "api", "service.instance.id": "a"},
    {"service.name": "api", "host.name": "one"},
    {"service.name": "api", "host.name": "two", "k8s.pod.restarts": 3},
]
ATTRIBUTES = [
    {},
    {"http.route": "/"},
    {"http.route": '/é"\n', "code": 200},
    {"code": "200"},
    {"code": 200},
    {"ok": True},
]


def random_points(rng, count):
    """Return points of a few series, in no order. A series' sample at one time is always the same, as in a retry."""
    return [_point_at(rng.randrange(120), 1000 * rng.randrange(12)) for _ in range(count)]


def _point_at(series, ms):
    rng = random.Random(series)
    resource = rng.choice(RESOURCES)
    if series % 5 == 0:
        attributes = rng.choice([{}, {"le": "1.0"}, {"odd.name": "kept", "code": "200"}])
        point = Point(rng.choice(["up", "sent.as__is"]), ms, None, attributes=attributes, scope=PROMETHEUS)
        point.kind = rng.choice(["gauge", "counter"])
        point.resource = rng.choice(RESOURCES[:2])
    else:
        name, kind, unit, _, is_delta = rng.choice(METRICS)
        point = Point(name, ms, None, kind, unit, rng.choice(ATTRIBUTES), resource, rng.choice(["", "library"]))
        point.delta_ms = 1000 if is_delta else 0
    rng.seed(f"{point.name} {ms}")
    point.bounds = rng.choice([(), (0.5, 1), (0.5, 1, 2.5)])
    point.scale = rng.choice([-1, 3, 10])
    point.offset = rng.randrange(-9, 9)
    values = {
        "histogram": [rng.randrange(9) for _ in range(len(point.bounds) + 1)],
        "exponential": [rng.randrange(3) for _ in range(rng.randrange(9))],
        "summary": {0: rng.random(), 0.99: 0.0},
    }
    if rng.random() < 0.9:
        point.value = values.get(point.kind, rng.choice([rng.random(), rng.randrange(99)]))
    return point
