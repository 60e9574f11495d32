"""Cuts an OTLP request in two, so that the halves together hold all that it did."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ripstop.errors import RipstopError
from ripstop.limits import JOURNAL_FILE_BYTES_MAX, KiB
from ripstop.otlp.batch import Signal, admit
from ripstop.otlp.write import attributes, sized

# The fields that lead from a request to its records. A metric has one of five: a gauge, a sum, and so on.
RECORD_PATHS: dict[Signal, list[tuple[int, ...]]] = {
    Signal.logs: [(1,), (2,), (2,)],
    Signal.spans: [(1,), (2,), (2,)],
    Signal.metrics: [(1,), (2,), (2,), (5, 7, 9, 10, 11), (1,)],
}
BODY, ATTRIBUTES = 5, 6  # of a log record
KEY, VALUE, TEXT = 1, 2, 1  # of an attribute, and of its value
PARTIAL = attributes(ATTRIBUTES, {"log.partial": True})
REPEATED_BYTES_MAX = KiB  # a text, or all attributes, that both parts of a log record get whole
PART_SHARE_MAX = 0.9  # of a log record. If a part is larger, the bulk is something that cannot be cut.


class Halves(NamedTuple):
    first: bytes
    second: bytes


def halve(signal: Signal, request: bytes, may_cut_record: bool) -> Halves | None:
    """Return two requests that share its records, or else the parts of its one log record. None if neither can be."""
    try:
        regular = bytes(admit(signal, request, JOURNAL_FILE_BYTES_MAX).payload)
        return _halve_message(regular, RECORD_PATHS[signal], may_cut_record and signal == Signal.logs)
    except (RipstopError, DecodeError):
        return None


def _halve_message(message: bytes, path: Sequence[tuple[int, ...]], may_cut_record: bool) -> Halves | None:
    """Go down the path to the first message with several members, and share those out."""
    if not path:
        return _halve_log_record(message) if may_cut_record else None
    for field in path[0]:
        members, rest = _take_field(message, field)
        if len(members) > 1:
            middle = len(members) // 2
            return Halves(rest + _joined(field, members[:middle]), rest + _joined(field, members[middle:]))
        if members and (inner := _halve_message(members[0], path[1:], may_cut_record)):
            return Halves(rest + sized(field, inner.first), rest + sized(field, inner.second))
    return None


def _halve_log_record(record: bytes) -> Halves | None:
    """Cut its long texts in two, and mark both parts as `log.partial`."""
    bodies, rest = _take_field(record, BODY)
    pairs, rest = _take_field(rest, ATTRIBUTES)
    pairs = [pair for pair in pairs if sized(ATTRIBUTES, pair) != PARTIAL]
    parts = [rest, rest]
    for body in bodies:
        for side, half in enumerate(_halve_text(body) or (body, body)):
            parts[side] += sized(BODY, half)
    for side, shared in enumerate(_share_attributes(pairs, len(record))):
        parts[side] += shared + PARTIAL
    if max(map(len, parts)) > PART_SHARE_MAX * len(record):
        return None
    return Halves(*parts)


def _share_attributes(pairs: list[bytes], record_bytes: int) -> Halves:
    """Cut the long texts among them. Both parts get the others, unless those are the bulk of the record."""
    firsts, seconds, short = [], [], []
    for pair in pairs:
        values, key = _take_field(pair, VALUE)
        if values and (halves := _halve_text(values[0])):
            firsts.append(key + sized(VALUE, halves.first))
            seconds.append(key + sized(VALUE, halves.second))
        else:
            short.append(pair)
    if sum(map(len, short)) <= max(REPEATED_BYTES_MAX, record_bytes // 4):
        return Halves(_joined(ATTRIBUTES, firsts + short), _joined(ATTRIBUTES, seconds + short))
    common = list(filter(_says_where_from, short))
    others = [pair for pair in short if pair not in common]
    middle = len(others) // 2
    return Halves(
        _joined(ATTRIBUTES, firsts + others[:middle] + common), _joined(ATTRIBUTES, seconds + others[middle:] + common)
    )


def _says_where_from(pair: bytes) -> bool:
    keys, _ = _take_field(pair, KEY)
    return any(key.startswith((b"log.file.", b"log.iostream")) for key in keys)


def _halve_text(value: bytes) -> Halves | None:
    """Cut an AnyValue between two characters, if it is a long text."""
    texts, _ = _take_field(value, TEXT)
    if not texts or len(texts[0]) <= REPEATED_BYTES_MAX:
        return None
    text = texts[0]
    middle = len(text) // 2
    while text[middle] & 0xC0 == 0x80:  # it continues a character
        middle -= 1
    return Halves(sized(TEXT, text[:middle]), sized(TEXT, text[middle:]))


def _take_field(message: bytes, field: int) -> tuple[list[bytes], bytes]:
    """Return each value of a length-delimited field, and the message without it."""
    parsed = _message_with(field).FromString(message)
    values = list(parsed.values)
    parsed.ClearField("values")
    return values, parsed.SerializeToString()


def _joined(field: int, values: list[bytes]) -> bytes:
    joined: bytes = _message_with(field)(values=values).SerializeToString()
    return joined


@cache
def _message_with(field: int) -> Any:
    """Return a message type that knows only this field, as repeated bytes. Protobuf keeps the others unparsed."""
    file = descriptor_pb2.FileDescriptorProto(name="field.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    message = file.message_type.add(name="Message")
    message.field.add(name="values", number=field, type=kinds.TYPE_BYTES, label=kinds.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Message"))
