"""Turns a push to Loki, in JSON or protobuf, into an OTLP request: each stream a resource, each entry a record."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import (
    BROKEN,
    SIZED,
    VARINT,
    WIDE,
    advance,
    enter,
    field_text,
    find_field,
    open_field,
    payload,
    put_number,
    put_sized,
)
from ripstop.kernels.base.types import I64, U8, U64, Code, Cursor, CursorRef, Extent, Flag, Input, Size, Text, Void
from ripstop.kernels.json.tokens import QUOTED, next_member, next_token, token_text
from ripstop.kernels.json.values import parse_integer, put_go_unescaped, put_unescaped
from ripstop.kernels.json.walker import JsonWalker
from ripstop.kernels.lines.fields import ATTRIBUTES, SEVERITY_KEY, TRACE_KEY, meaning_of, put_id
from ripstop.kernels.lines.severity import find_severity, named_severity
from ripstop.kernels.lines.time_formats import take

# The labels that may name a stream's service, in Loki's order, and its host. The first of each is OTLP's own.
NAMING_LABELS = [
    "service.name service_name service app application app_name name app_kubernetes_io_name container container_name "
    "k8s_container_name component workload job k8s_job_name",
    "host.name host_name host hostname node_name nodename",
]
NAMERS = declare(Interner, Interner())
NAMER_KINDS = declare(U8[32])
NO_NAMER = declare(Code, 32)
FIRST_NAMERS = declare(Size[2])


def define_namers() -> None:
    for kind, labels in enumerate(NAMING_LABELS):
        FIRST_NAMERS[kind] = NAMERS.count
        for label in labels.encode().split():
            NAMER_KINDS[NAMERS.add(text_of(label))] = kind


define_namers()


@cfunc
@nogil
def severity_in(line: Text) -> cython.int:
    if not line.size or line.start[0] != ord("{"):
        return find_severity(line, line.start)
    cursor, key = enter(line), line
    while next_member(address(cursor), address(key)):
        if meaning_of(key) == SEVERITY_KEY:
            return named_severity(token_text(address(cursor)))
    return 0


@final
@cclass
class PushReader(JsonWalker):
    """The `_json` methods begin with the first token of their value already passed."""

    texts: Buffer  # a name and its value, unescaped
    names: Buffer  # of a stream's service and host
    line: Buffer
    namers: Size[2]
    named: Extent[2]  # in `names`
    stream_severity: cython.int
    severity: cython.int

    def __init__(self) -> None:
        self.texts, self.names, self.line = Buffer(), Buffer(), Buffer()

    @cfunc
    @nogil
    def put_attribute(self, number: cython.int, key: Text, value: Text) -> Void:
        pair = open_field(self.out, number)
        put_sized(self.out, 1, key)
        inner = open_field(self.out, 2)
        put_sized(self.out, 1, value)
        self.out.close_length(inner)
        self.out.close_length(pair)
        if meaning_of(key) == SEVERITY_KEY and not self.severity:
            self.severity = named_severity(value)

    @cfunc
    @nogil
    def open_resource(self) -> Size:
        self.namers[0] = self.namers[1] = NO_NAMER
        self.names.size = self.severity = 0
        return open_field(self.out, 1)

    @cfunc
    @nogil
    def put_label(self, key: Text, value: Text) -> Void:
        self.put_attribute(1, key, value)
        if value.size and 0 <= (namer := NAMERS.find(key)) < self.namers[NAMER_KINDS[max(0, namer)]]:
            self.namers[NAMER_KINDS[namer]], self.named[NAMER_KINDS[namer]] = namer, Extent(self.names.size, value.size)
            self.names.put_text(value)

    @cfunc
    @nogil
    def close_resource(self, mark: Size) -> Void:
        self.out.overflowed |= self.names.overflowed
        for kind in range(2):
            if FIRST_NAMERS[kind] < self.namers[kind] < NO_NAMER and not self.out.overflowed:
                name = Text(self.names.data + self.named[kind].offset, self.named[kind].size)
                self.put_attribute(1, NAMERS.get(FIRST_NAMERS[kind]), name)
        if self.namers[0] == NO_NAMER:
            self.put_attribute(1, NAMERS.get(0), ascii_text(b"unknown_service"))
        self.out.close_length(mark)
        self.stream_severity = self.severity

    @cfunc
    @nogil
    def open_record(self, time: I64, line: Text) -> Size:
        record = open_field(self.out, 2)
        put_number(self.out, 1, WIDE, time)
        body = open_field(self.out, 5)
        put_sized(self.out, 1, line)
        self.out.close_length(body)
        self.severity = self.stream_severity
        return record

    @cfunc
    @nogil
    def put_metadata(self, key: Text, value: Text) -> Void:
        """An id also goes where OTLP keeps it, so that the line joins its trace."""
        self.put_attribute(ATTRIBUTES, key, value)
        if meaning_of(key) >= TRACE_KEY:
            put_id(self.out, meaning_of(key) - TRACE_KEY, value)

    @cfunc
    @nogil
    def close_record(self, mark: Size, line: Text) -> Void:
        if severity := self.severity or severity_in(line):
            put_number(self.out, 2, VARINT, severity)
        self.out.close_length(mark)
        self.out.overflowed |= self.texts.overflowed

    @cfunc
    @nogil
    def read_protobuf(self) -> Flag:
        while advance(field := address(self.cursor)):
            if field.number == 1 and not (field.kind == SIZED and self.read_stream(payload(field))):
                return self.fail(b"a stream")
        return self.cursor.kind != BROKEN or self.fail(b"a field")

    @cfunc
    @nogil
    def read_stream(self, stream: Text) -> Flag:
        whole, resource = open_field(self.out, 1), self.open_resource()
        if not self.read_labels(enter(field_text(stream, 1))):
            return self.fail(b'labels such as {job="api"}')
        self.close_resource(resource)
        scope, cursor = open_field(self.out, 2), enter(stream)
        while advance(field := address(cursor)):
            if field.number == 2 and not (field.kind == SIZED and self.read_entry(payload(field))):
                return False
        self.out.close_length(scope)
        self.out.close_length(whole)
        return cursor.kind != BROKEN

    @cfunc
    @nogil
    def read_labels(self, labels: Cursor) -> Flag:
        cursor = address(labels)
        if not take(cursor, ord("{")):
            return False
        while True:
            while take(cursor, ord(" ")) or take(cursor, ord(",")):
                pass
            if take(cursor, ord("}")):
                return cursor.at == cursor.limit
            self.texts.size = 0
            if not self.take_quoted(cursor):
                while cursor.at < cursor.limit and cursor.at[0] not in b'= ",':
                    self.texts.put_byte(cursor.at[0])
                    cursor.at += 1
            size = self.texts.size
            while take(cursor, ord(" ")):
                pass
            if not (size and take(cursor, ord("=")) and self.take_quoted(cursor)):
                return False
            self.put_label(Text(self.texts.data, size), self.texts.since(size))

    @cfunc
    @nogil
    def take_quoted(self, cursor: CursorRef) -> Flag:
        ahead = cursor[0]
        if next_token(address(ahead)) != QUOTED:
            return False
        cursor[0] = ahead
        return put_go_unescaped(self.texts, token_text(cursor))

    @cfunc
    @nogil
    def read_entry(self, entry: Text) -> Flag:
        stamp, line, cursor = field_text(entry, 1), field_text(entry, 2), enter(entry)
        seconds: U64 = find_field(stamp, 1).value
        time: I64 = seconds * 1_000_000_000 + find_field(stamp, 2).value if not seconds >> 33 else 0
        record = self.open_record(time, line)
        while advance(field := address(cursor)):
            if field.number == 3:
                self.put_metadata(field_text(payload(field), 1), field_text(payload(field), 2))
        self.close_record(record, line)
        return cursor.kind != BROKEN

    @cfunc
    @nogil
    def push_json(self) -> Flag:
        key = declare(Text)
        found: Flag = False
        more = self.first_key(address(key))
        while more:
            if same_text(key, ascii_text(b"streams")):
                found, listed = True, self.first_item()
                while listed:
                    listed = self.stream_json() and self.next_item()
            else:
                self.skip()
            more = self.next_key(address(key))
        return found or self.fail(b'an object with "streams"')

    @cfunc
    @nogil
    def stream_json(self) -> Flag:
        """Values that come before their labels are passed over, and read afterwards."""
        key = declare(Text)
        labelled: Flag = False
        whole, waiting = open_field(self.out, 1), enter(Text(self.cursor.at, 0))
        more = self.first_key(address(key))
        while more:
            if same_text(key, ascii_text(b"stream")) and not labelled:
                labelled, resource = True, self.open_resource()
                self.pairs_json(True)
                self.close_resource(resource)
            elif not same_text(key, ascii_text(b"values")):
                if same_text(key, ascii_text(b"entries")):
                    return self.fail(b'"values", not the "entries" of the old API')
                self.skip()
            elif labelled:
                self.values_json()
            elif waiting.kind:
                return self.fail(b'one list of "values"')
            else:
                waiting = self.cursor
                self.skip()
            more = self.next_key(address(key))
        if not labelled:
            return self.fail(b'a "stream" of labels')
        if waiting.kind and self.expected == cython.NULL:
            after, self.cursor = self.cursor, waiting
            self.values_json()
            self.cursor = after if self.expected == cython.NULL else self.cursor
        self.out.close_length(whole)
        return self.expected == cython.NULL

    @cfunc
    @nogil
    def values_json(self) -> Void:
        scope = open_field(self.out, 2)
        more: Flag = not self.is_word(b"null") and self.first_item()
        while more:
            more = self.entry_json() and self.next_item()
        self.out.close_length(scope)

    @cfunc
    @nogil
    def entry_json(self) -> Flag:
        time: U64 = 0
        if not (self.first_item() and parse_integer(token_text(address(self.cursor)), True, address(time))):
            return self.fail(b"a time in nanoseconds")
        self.line.size = 0
        if not (self.next_item() and self.string_json(self.line)):
            return self.fail(b"a line")
        record = self.open_record(cast(I64, time), self.line.since(0))
        if self.next_item():
            self.pairs_json(False)
            if self.next_item():
                return self.fail(b"the end of the entry")
        self.out.overflowed |= self.line.overflowed
        self.close_record(record, self.line.since(0))
        return self.expected == cython.NULL

    @cfunc
    @nogil
    def pairs_json(self, of_stream: Flag) -> Void:
        key = declare(Text)
        more = self.first_key(address(key))
        while more:
            self.texts.size = 0
            size = self.texts.size if put_unescaped(self.texts, key) else -1
            if size < 0 or not self.string_json(self.texts):
                self.fail(b"a name and a value, both strings")
            elif of_stream:
                self.put_label(Text(self.texts.data, size), self.texts.since(size))
            else:
                self.put_metadata(Text(self.texts.data, size), self.texts.since(size))
            more = self.next_key(address(key))

    @cfunc
    @nogil
    def string_json(self, out: Buffer) -> Flag:
        return self.cursor.kind == QUOTED and put_unescaped(out, token_text(address(self.cursor)))


def protobuf_of_push(request: Input, is_json: Flag, size_max: Size) -> bytes:
    reader = PushReader()
    reader.begin(request, size_max)
    with nogil:
        if is_json:
            reader.step()
            reader.push_json()
        else:
            reader.read_protobuf()
    return reader.finish("a Loki push", request)
