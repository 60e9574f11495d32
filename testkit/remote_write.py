"""Requests of Prometheus's remote write, in either version, written from its specifications."""

import struct
from dataclasses import dataclass, field

import pyarrow as pa

STALE = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]
CONTENT_TYPES = {1: "application/x-protobuf", 2: "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
TYPES = ["unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"]


@dataclass
class Series:
    labels: dict | list  # a list of pairs may repeat a name
    samples: list = field(default_factory=list)  # (ms, value), or with the start's ms too
    histograms: list = field(default_factory=list)  # as `histogram` encodes them
    exemplars: list = field(default_factory=list)  # (ms, value, labels)
    metadata: tuple = ()  # the type, help and unit; version 1 sends them apart


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def number(field, value):
    return varint(field << 3) + varint(value) if value else b""


def double(field, value):
    return varint(field << 3 | 1) + struct.pack("<d", value)


def sized(field, content):
    content = content.encode() if isinstance(content, str) else content
    return varint(field << 3 | 2) + varint(len(content)) + content


def zigzag(value):
    return value << 1 ^ value >> 63


def histogram(ms, count, total, schema=0, positive=None, negative=None, zero=0, bounds=(), hint=0, start_ms=0):
    """Encode a native histogram, whose counts are floats if `count` is. Buckets are counts by index."""
    is_float = isinstance(count, float)
    message = double(2, count) + double(7, zero) if is_float else b"\x08" + varint(count) + number(6, zero)
    message += double(3, total) + number(4, zigzag(schema)) + double(5, 0.001)
    for spans_field, buckets in ((8, negative or {}), (11, positive or {})):
        spans = []
        end = 0
        for index in sorted(buckets):
            if not spans or index > end:
                spans.append([index - end, 0])
            spans[-1][1] += 1
            end = index + 1
        message += b"".join(sized(spans_field, number(1, zigzag(gap)) + number(2, size)) for gap, size in spans)
        counts = [buckets[index] for index in sorted(buckets)]
        if is_float:
            message += sized(spans_field + 2, struct.pack(f"<{len(counts)}d", *counts))
        else:
            deltas = [now - before for before, now in zip([0, *counts], counts, strict=False)]
            message += sized(spans_field + 1, b"".join(varint(zigzag(delta)) for delta in deltas))
    message += number(14, hint) + number(15, ms) + sized(16, struct.pack(f"<{len(bounds)}d", *bounds))
    return message + number(17, start_ms)


def _pairs(labels):
    return labels.items() if isinstance(labels, dict) else labels


def _sample(ms, value, start_ms=0):
    return sized(2, double(1, value) + number(2, ms) + number(3, start_ms))


def _version_1(all_series):
    def labels_of(labels):
        return b"".join(sized(1, sized(1, name) + sized(2, value)) for name, value in _pairs(labels))

    messages = []
    families = []
    for series in all_series:
        parts = [labels_of(series.labels), *(_sample(*sample[:2]) for sample in series.samples)]
        parts += [sized(3, labels_of(own) + double(2, value) + number(3, ms)) for ms, value, own in series.exemplars]
        parts += [sized(4, encoded) for encoded in series.histograms]
        messages.append(sized(1, b"".join(parts)))
        if series.metadata:
            type, help, unit = series.metadata
            name = sized(2, series.labels["__name__"])
            families.append(sized(3, number(1, TYPES.index(type)) + name + sized(4, help) + sized(5, unit)))
    return b"".join(messages + families)


def _version_2(all_series):
    symbols = {"": 0}

    def symbol(text):
        return symbols.setdefault(text, len(symbols))

    def labels_of(labels):
        return sized(1, b"".join(varint(symbol(text)) for pair in _pairs(labels) for text in pair))

    messages = []
    for series in all_series:
        parts = [labels_of(series.labels), *(_sample(*sample) for sample in series.samples)]
        parts += [sized(3, encoded) for encoded in series.histograms]
        parts += [sized(4, labels_of(own) + double(2, value) + number(3, ms)) for ms, value, own in series.exemplars]
        type, help, unit = series.metadata or ("unknown", "", "")
        parts.append(sized(5, number(1, TYPES.index(type)) + number(3, symbol(help)) + number(4, symbol(unit))))
        messages.append(sized(5, b"".join(parts)))
    return b"".join([*(sized(4, text) for text in symbols), *messages])


def encoded(version, all_series):
    return _version_1(all_series) if version == 1 else _version_2(all_series)


def snappy(message):
    return pa.compress(message, "snappy", asbytes=True)
