"""Writes the few protobuf fields that go around records made by the kernels, and the records that are few."""

import struct
from collections.abc import Mapping
from typing import Any

Value = str | bytes | bool | int | float | list[Any] | dict[str, Any] | None


def varint(number: int) -> bytes:
    number, digits = number % 2**64, bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def whole(field: int, number: int) -> bytes:
    return varint(field << 3) + varint(number)


def wide(field: int, number: int | float) -> bytes:
    return varint(field << 3 | 1) + (
        struct.pack("<d", number) if isinstance(number, float) else (number % 2**64).to_bytes(8, "little")
    )


def sized(field: int, content: bytes | str) -> bytes:
    content = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    return varint(field << 3 | 2) + varint(len(content)) + content


def any_value(value: Value) -> bytes:
    """Bytes are text whose encoding is not to be trusted."""
    if isinstance(value, str | bytes):
        return sized(1, value)
    if isinstance(value, int):
        return whole(2 if isinstance(value, bool) else 3, value)
    if isinstance(value, list):
        return sized(5, b"".join(sized(1, any_value(item)) for item in value))
    return b"" if value is None else wide(4, value) if isinstance(value, float) else sized(6, attributes(1, value))


def attributes(field: int, values: Mapping[str, Value]) -> bytes:
    return b"".join(sized(field, sized(1, key) + sized(2, any_value(value))) for key, value in values.items())


def request_of(resource: Mapping[str, Value], members: bytes) -> bytes:
    """`members` are those of one scope: log records, or metrics. Requests joined end to end are a request."""
    return sized(1, sized(1, attributes(1, resource)) + sized(2, members))
