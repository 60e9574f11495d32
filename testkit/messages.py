"""Random OTLP requests, made with the reference protobuf classes."""

import struct

from google.protobuf.descriptor import FieldDescriptor as Field
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

REQUESTS = {
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
    "spans": ExportTraceServiceRequest,
}
T0 = 1_800_000_000 * 10**9
TEXTS = ["", "a", "café", 'say "hi"\\', "tab\tline\n\x00\x1f", "日本語 😀", "504", "x" * 200, "WARN", "null", "{}"]
KEYS = ["", "k", "K", "status", "host.name", "service.name", "service.instance.id", 'q"\n', "level", "a.b"]
DOUBLES = [0.0, -0.0, 1.5, 0.1, 1e300, 5e-324, 504.0, float("inf"), float("-inf"), float("nan"), 1 / 3]
ODD_NAN = struct.unpack("<d", struct.pack("<Q", 0x7FF8000000000002))[0]
SIGNED = {Field.TYPE_INT64: 63, Field.TYPE_SFIXED64: 63, Field.TYPE_INT32: 31, Field.TYPE_SINT32: 31}
UNSIGNED = {Field.TYPE_UINT64: 64, Field.TYPE_FIXED64: 64, Field.TYPE_UINT32: 32, Field.TYPE_FIXED32: 32}


def is_stable(field):
    """String tables belong to the profiles signal alone."""
    return not field.name.endswith("_strindex")


def set_value(any_value, value):
    if isinstance(value, dict):
        any_value.kvlist_value.SetInParent()
        add_attributes(any_value.kvlist_value.values, value)
    elif isinstance(value, list):
        any_value.array_value.SetInParent()
        for item in value:
            set_value(any_value.array_value.values.add(), item)
    elif value is not None:
        name = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}[type(value)]
        setattr(any_value, f"{name}_value", value)


def add_attributes(repeated, values):
    for key, value in values.items():
        set_value(repeated.add(key=key).value, value)


def log_request(*bodies, time=T0, gap=1000, node="web-1", service="api", attributes=None, **fields):
    request = ExportLogsServiceRequest()
    resource = request.resource_logs.add()
    add_attributes(resource.resource.attributes, {"host.name": node, "service.name": service})
    records = resource.scope_logs.add().log_records
    for place, body in enumerate(bodies):
        record = records.add(time_unix_nano=time + place * gap, **fields)
        set_value(record.body, body)
        add_attributes(record.attributes, attributes or {})
    return request.SerializeToString()


def wild_request(signal, rng):
    """Any field may be set, to any value that its type allows."""
    request = REQUESTS[signal]()
    _fill(request, rng, 0)
    return request


def _fill(message, rng, depth):
    fields = [field for field in message.DESCRIPTOR.fields if is_stable(field)]
    for field in rng.sample(fields, len(fields)):
        if rng.random() < (0.05 if depth < 2 else 0.35) or (field.message_type and depth > 9):
            continue
        if field.is_repeated:
            for _ in range(rng.choice([1, 1, 2, 3])):
                target = getattr(message, field.name)
                _fill(target.add(), rng, depth + 1) if field.message_type else target.append(_scalar(field, rng))
        elif field.message_type:
            getattr(message, field.name).SetInParent()
            _fill(getattr(message, field.name), rng, depth + 1)
        else:
            setattr(message, field.name, _scalar(field, rng))


def _scalar(field, rng):
    if field.name.endswith("unix_nano"):
        return rng.choice([0, 2**63, 2**63 - 1, 1_800_000_000, T0, T0 + rng.randrange(10**12), T0 + 5])
    if field.type == Field.TYPE_STRING:
        return rng.choice(KEYS if field.name == "key" else TEXTS)
    if field.type == Field.TYPE_BYTES:
        size = {"trace_id": 16, "bytes_value": rng.randrange(7)}.get(field.name, 8)
        return rng.choice([rng.randbytes(size), rng.randbytes(size), bytes(size), b""])
    if field.type == Field.TYPE_DOUBLE:
        return rng.choice([*DOUBLES, rng.random(), ODD_NAN])
    if field.type == Field.TYPE_BOOL:
        return rng.random() < 0.5
    if field.type == Field.TYPE_ENUM:
        return rng.choice([*field.enum_type.values_by_number, 99, -1])
    if field.type in SIGNED:
        return rng.choice([0, 1, -1, 504, 2 ** SIGNED[field.type] - 1, -(2 ** SIGNED[field.type])])
    return rng.choice([0, 1, 2, 300, 2 ** UNSIGNED[field.type] - 1])
