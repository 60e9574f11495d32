"""Reads a push to Loki in protobuf, once it is out of its snappy."""

import cython
from cython import address, cclass, cfunc, declare, final, inline, nogil

from ripstop import errors
from ripstop.kernels.base.ascii import take
from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.protobuf import BROKEN, SIZED, advance, enter, field_text, find_field, payload
from ripstop.kernels.base.types import I64, U64, Bytes, Code, CursorRef, Flag, Input, Size, Text
from ripstop.kernels.doors.loki_push import PushWriter
from ripstop.kernels.doors.refusals import check_size
from ripstop.kernels.json.tokens import QUOTED, next_token, token_text
from ripstop.kernels.labels.go_strings import put_go_unescaped

# The fields of a push, of a stream, of an entry, of its time, and of an item of its metadata.
PUSH_STREAMS = declare(Code, 1)
STREAM_LABELS = declare(Code, 1)
STREAM_ENTRIES = declare(Code, 2)
ENTRY_TIME = declare(Code, 1)
ENTRY_LINE = declare(Code, 2)
ENTRY_METADATA = declare(Code, 3)
TIME_SECONDS = declare(Code, 1)
TIME_NANOS = declare(Code, 2)
METADATA_NAME = declare(Code, 1)
METADATA_VALUE = declare(Code, 2)


@cfunc
@inline
@nogil
def nanoseconds_of(timestamp: Text) -> I64:
    """Read protobuf's Timestamp. One before 1970, or too late for 64 bits, is no time."""
    seconds: U64 = find_field(timestamp, TIME_SECONDS).value
    if seconds >> 33:
        return 0
    return seconds * 1_000_000_000 + find_field(timestamp, TIME_NANOS).value


@final
@cclass
class LokiProtobufReader:
    """Passes a push to a PushWriter. A method returns False once it has noted what was `expected`, and where."""

    push: PushWriter
    name: Buffer  # of a label, unescaped
    value: Buffer
    expected: cython.p_const_char
    failed_at: Bytes

    def __init__(self, out: Buffer) -> None:
        self.push = PushWriter(out)
        self.name = Buffer()
        self.value = Buffer()

    @cfunc
    @nogil
    def fail(self, expected: cython.p_const_char, at: Bytes) -> Flag:
        self.expected = expected
        self.failed_at = at
        return False

    @cfunc
    @nogil
    def read_push(self, request: Text) -> Flag:
        cursor = enter(request)
        has_streams: Flag = False
        while advance(address(cursor)):
            if cursor.number != PUSH_STREAMS:
                continue
            has_streams = True
            if cursor.kind != SIZED:
                return self.fail(b"a stream", cursor.tag)
            if not self.read_stream(payload(address(cursor))):
                return False
        if cursor.kind == BROKEN:
            return self.fail(b"a field", cursor.tag)
        if request.size and not has_streams:
            return self.fail(b"streams, in field 1,", request.start)
        return True

    @cfunc
    @nogil
    def read_stream(self, stream: Text) -> Flag:
        self.push.open_stream()
        if not self.read_labels(field_text(stream, STREAM_LABELS)):
            return self.fail(b'labels such as {job="api"}', stream.start)
        self.push.close_labels()
        cursor = enter(stream)
        has_entries: Flag = False
        has_unknown_holder: Flag = False
        while advance(address(cursor)):
            if cursor.number != STREAM_ENTRIES:
                has_unknown_holder |= cursor.number != STREAM_LABELS and cursor.kind == SIZED
                continue
            has_entries = True
            if cursor.kind != SIZED or not self.read_entry(payload(address(cursor))):
                return self.fail(b"an entry with a time and a line", cursor.tag)
        if cursor.kind == BROKEN:
            return self.fail(b"a field", cursor.tag)
        if has_unknown_holder and not has_entries:
            return self.fail(b"a stream with its entries in field 2", stream.start)
        self.push.close_stream()
        return True

    @cfunc
    @nogil
    def read_labels(self, labels: Text) -> Flag:
        """Read `{name="value", "quoted.name"="value"}`, with Go's escapes."""
        cursor = enter(labels)
        rest = address(cursor)
        if not take(rest, ord("{")):
            return False
        while True:
            while take(rest, ord(" ")) or take(rest, ord(",")):
                pass
            if take(rest, ord("}")):
                return cursor.at == cursor.limit
            if not take_go_string(rest, self.name):
                while cursor.at < cursor.limit and cursor.at[0] not in b'= ",':
                    self.name.put_byte(cursor.at[0])
                    cursor.at += 1
            while take(rest, ord(" ")):
                pass
            if not (self.name.size and take(rest, ord("=")) and take_go_string(rest, self.value)):
                return False
            self.push.put_label(self.name.since(0), self.value.since(0))

    @cfunc
    @nogil
    def read_entry(self, entry: Text) -> Flag:
        line = field_text(entry, ENTRY_LINE)
        self.push.open_entry(nanoseconds_of(field_text(entry, ENTRY_TIME)), line)
        cursor = enter(entry)
        has_known_field: Flag = False
        while advance(address(cursor)):
            if cursor.number > ENTRY_METADATA:
                continue
            if cursor.kind != SIZED:
                return False
            has_known_field = True
            if cursor.number == ENTRY_METADATA:
                item = payload(address(cursor))
                self.push.put_metadata(field_text(item, METADATA_NAME), field_text(item, METADATA_VALUE))
        self.push.close_entry(line)
        return cursor.kind != BROKEN and (has_known_field or not entry.size)


@cfunc
@nogil
def take_go_string(cursor: CursorRef, out: Buffer) -> Flag:
    """Step over a string in quotes, and leave only its text in `out`."""
    out.size = 0
    ahead = cursor[0]
    if next_token(address(ahead)) != QUOTED:
        return False
    cursor[0] = ahead
    return put_go_unescaped(out, token_text(cursor))


def otlp_of_loki_protobuf(request: Input, size_max: Size) -> bytes:
    out = Buffer(request.shape[0], size_max)
    reader = LokiProtobufReader(out)
    with nogil:
        sound = reader.read_push(text_of(request))
    out.overflowed |= reader.name.overflowed or reader.value.overflowed
    check_size(out)
    if not sound:
        place = reader.failed_at - text_of(request).start
        raise errors.BadInput(f"this is not a Loki push: expected {reader.expected.decode()} at byte {place}")
    return out.to_bytes()
