"""What the rows of a request should be, worked out plainly from the reference parser's objects."""

import base64
import json
import math
from datetime import UTC, datetime

from testkit.messages import REQUESTS

LEVELS = ["unknown", "trace", "debug", "info", "warn", "error", "fatal"]
SPAN_KINDS = dict(enumerate(["unspecified", "internal", "server", "client", "producer", "consumer"]))


def time_text(ns):
    return f"{datetime.fromtimestamp(ns // 10**9, UTC):%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09d}Z"


def time_number(text):
    return int(datetime.fromisoformat(text[:19] + "Z").timestamp()) * 10**9 + int(text[20:29])


def key_of(row):
    return tuple(map(int, row["id"].split("-")))


def exactly(value):
    """Tell 1 from 1.0 and from true, and 0.0 from -0.0, as equality does not."""
    return json.dumps(value, sort_keys=True, indent=1)


def rows_of(signal, payload, batch, received):
    rows = []
    for envelope in getattr(REQUESTS[signal].FromString(payload), f"resource_{signal}"):
        resource = _attributes(envelope.resource.attributes)
        texts = {pair.key: pair.value.string_value for pair in envelope.resource.attributes}
        shared = {
            "node": texts.get("host.name") or texts.get("service.instance.id") or "unknown",
            "service": texts.get("service.name") or "unknown",
            "resource": resource,
            "resource_extra": _rest(envelope.resource, "attributes") | _only(envelope, "schema_url"),
        }
        for scoped in getattr(envelope, f"scope_{signal}"):
            shared["scope"] = _rest(scoped.scope, "") | _only(scoped, "schema_url")
            for time, record, row in {"logs": _logs, "metrics": _points, "spans": _spans}[signal](scoped):
                time = time or received
                row |= {"id": f"{time}-{batch}-{len(rows)}", "time": time_text(time)}
                row |= {"attributes": _attributes(record.attributes)} | shared
                row["extra"] |= _only(record, "trace_state dropped_attributes_count")
                row["extra"] |= _only(record, "dropped_events_count dropped_links_count")
                row["extra"] |= {name: time_text(ns) for name, ns in _times(record).items() if ns >= 2**63}
                rows.append(
                    {name: v for name, v in row.items() if v or name not in ("scope", "resource_extra", "extra")}
                )
    return rows


def _logs(scoped):
    for record in scoped.log_records:
        number, kind = record.severity_number, record.body.WhichOneof("value")
        level = LEVELS[(number + 3) // 4] if 0 < number <= 24 else record.severity_text.lower()
        row = {"level": level if level in LEVELS else "unknown", "body": _value(record.body)}
        row["extra"] = _only(record, "flags")
        if kind == "bytes_value":
            row["extra"]["body_base64"], row["body"] = row["body"], record.body.bytes_value.decode(errors="replace")
        row |= _ids(record, "trace_id span_id") | _time(record, "observed_time")
        row |= _only(record, "severity_number severity_text event_name")
        yield _usable(record.time_unix_nano) or _usable(record.observed_time_unix_nano), record, row


def _spans(scoped):
    for span in scoped.spans:
        start, end = _usable(span.start_time_unix_nano), _usable(span.end_time_unix_nano)
        row = {"name": span.name, "kind": SPAN_KINDS.get(span.kind, "unspecified"), "events": [], "links": []}
        row |= {"status": {1: "ok", 2: "error"}.get(span.status.code, "unset")}
        row |= {"status_message": span.status.message} if span.status.message else {}
        row |= {"duration_ms": (end - start) / 1e6 if start and end else None}
        row["extra"] = {"end_time": time_text(end)} if end and not start else {}
        row |= _ids(span, "trace_id span_id parent_span_id") | _only(span, "events links flags")
        yield start, span, row


def _points(scoped):
    for metric in scoped.metrics:
        kind = metric.WhichOneof("data")
        data = getattr(metric, kind or "gauge")
        temporality = {1: "delta", 2: "cumulative"}.get(getattr(data, "aggregation_temporality", 0), "unspecified")
        shared = {"name": metric.name, "unit": metric.unit, "kind": kind, "temporality": temporality}
        shared |= _only(metric, "description metadata") | ({"monotonic": True} if metric.sum.is_monotonic else {})
        for point in data.data_points:
            row = shared | {"value": None, "extra": {}} | _time(point, "start_time")
            row |= _only(point, "flags exemplars explicit_bounds scale zero_threshold")
            measured = _only(point, "as_int as_double count sum min max zero_count bucket_counts quantile_values")
            for side in ("positive", "negative") if kind == "exponential_histogram" else ():
                row |= {f"{side}_offset": offset for offset in _only(getattr(point, side), "offset").values()}
                measured |= {f"{side}_counts": c for c in _only(getattr(point, side), "bucket_counts").values()}
            names = {"as_int": "value", "as_double": "value", "quantile_values": "quantiles"}
            row |= {} if point.flags & 1 else {names.get(name, name): value for name, value in measured.items()}
            yield _usable(point.time_unix_nano), point, row


def _usable(time):
    return time if time < 2**63 else 0


def _time(record, name):
    time = _usable(_times(record)[name])
    return {name: time_text(time)} if time else {}


def _times(record):
    names = (field.name for field in record.DESCRIPTOR.fields if field.name.endswith("_unix_nano"))
    return {name.removesuffix("_unix_nano"): getattr(record, name) for name in names}


def _ids(record, names):
    return {name: getattr(record, name).hex() if any(getattr(record, name)) else None for name in names.split()}


def _only(message, names):
    return {name: value for name, value in _rest(message, "").items() if name in names.split()}


def _rest(message, but):
    return {
        field.name.removesuffix("_unix_nano"): _field(field, value)
        for field, value in message.ListFields()
        if field.name != but and not field.name.startswith(("scope_", "data_points"))
    }


def _field(field, value):
    if field.message_type and field.message_type.name == "KeyValue":
        return _attributes(value)
    return [_single(field, item) for item in value] if field.is_repeated else _single(field, value)


def _single(field, value):
    if field.message_type:
        return _rest(value, "")
    if field.name.endswith("unix_nano"):
        return time_text(value)
    return value.hex() if isinstance(value, bytes) else _number(value)


def _number(value):
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _attributes(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(any_value):
    match kind := any_value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in any_value.array_value.values]
        case "kvlist_value":
            return _attributes(any_value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(any_value.bytes_value).decode()
    return _number(getattr(any_value, kind))
