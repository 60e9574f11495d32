"""Writes pushes as Loki's shippers do. A stream is its labels and its entries: a time, a line, and perhaps metadata."""

import json

import pyarrow as pa

from ripstop.otlp.write import sized, whole

Stream = tuple[dict[str, str], list[tuple]]


def as_json(streams: list[Stream]) -> bytes:
    listed = [
        {"stream": labels, "values": [[str(time), *rest] for time, *rest in entries]} for labels, entries in streams
    ]
    return json.dumps({"streams": listed}, separators=(",", ":")).encode()


def as_protobuf(streams: list[Stream]) -> bytes:
    return pa.compress(as_plain_protobuf(streams), "snappy", asbytes=True)


def as_plain_protobuf(streams: list[Stream]) -> bytes:
    parts = []
    for labels, entries in streams:
        pairs = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())
        parts.append(sized(1, sized(1, f"{{{pairs}}}") + b"".join(sized(2, _entry(*entry)) for entry in entries)))
    return b"".join(parts)


def _entry(time: int, line: str, metadata: dict[str, str] | None = None) -> bytes:
    pairs = (sized(3, sized(1, name) + sized(2, value)) for name, value in (metadata or {}).items())
    return sized(1, whole(1, time // 10**9) + whole(2, time % 10**9)) + sized(2, line) + b"".join(pairs)
