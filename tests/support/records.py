"""Reads what the collectors write, with the reference parser."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from ripstop.common.levels import LEVELS
from ripstop.common.units import format_time
from ripstop.otlp.batch import Signal, admit


def plain(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
    return kind and getattr(value, kind)


def records_in(payload):
    """They must be such as a store would take."""
    request = ExportLogsServiceRequest.FromString(admit(Signal.logs, bytes(payload), 2**25).payload)
    return [
        {
            "body": plain(record.body),
            "time": format_time(record.time_unix_nano) if record.time_unix_nano else None,
            "level": LEVELS[(record.severity_number + 3) // 4],
            "attributes": {pair.key: plain(pair.value) for pair in record.attributes},
            "resource": {pair.key: plain(pair.value) for pair in group.resource.attributes},
            "trace_id": record.trace_id.hex(),
            "span_id": record.span_id.hex(),
        }
        for group in request.resource_logs
        for scope in group.scope_logs
        for record in scope.log_records
    ]
