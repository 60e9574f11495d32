"""Turns the fields of a line of JSON or logfmt into a log record's attributes, and notes its time, level and ids."""

import cython
from cython import address, cclass, cfunc, declare, final, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import VARINT, WIDE, enter, open_field, put_number, put_sized
from ripstop.kernels.base.types import I64, U8, U64, Code, Flag, Size, Text, Void
from ripstop.kernels.json.tokens import BARE, END, QUOTED, token_text
from ripstop.kernels.json.values import parse_double, parse_integer, put_unescaped, put_unhexed
from ripstop.kernels.json.walker import JsonWalker
from ripstop.kernels.lines.find_time import Clock
from ripstop.kernels.lines.severity import named_severity
from ripstop.kernels.lines.time_formats import is_digit, is_letter, peek, take

ATTRIBUTES = declare(Code, 6)
TIME_KEY = declare(Code, 0)
SEVERITY_KEY = declare(Code, 1)
TRACE_KEY = declare(Code, 2)  # and the span's follows
KEYS_BY_MEANING = [
    "time ts timestamp @timestamp t @t _time date datetime asctime Time Timestamp time_local time_iso8601 t.$date",
    "level lvl severity levelname loglevel log_level log.level @l Level LogLevel severity_text level_name "
    "LEVEL SEVERITY Severity detected_level",
    "trace_id traceId traceID trace.id TraceId",
    "span_id spanId spanID span.id SpanId",
]
KNOWN_KEYS = declare(Interner, Interner())
KEY_MEANINGS = declare(U8[64])
FIELD_DEPTH_MAX = declare(Code, 16)
KEY_BYTES_MAX = declare(Code, 1024)  # a nested key repeats its parents, so without this the work is quadratic
FIELDS_BYTES_MAX = declare(Code, 256 * 1024)  # of one record; the line itself still has any that do not fit


def define_keys() -> None:
    for meaning, keys in enumerate(KEYS_BY_MEANING):
        for key in keys.encode().split():
            KEY_MEANINGS[KNOWN_KEYS.add(text_of(key))] = meaning


define_keys()


@cfunc
@nogil
def meaning_of(key: Text) -> cython.int:
    known = KNOWN_KEYS.find(key)
    return KEY_MEANINGS[known] if known >= 0 else -1


@cfunc
@nogil
def put_id(out: Buffer, of_span: cython.int, text: Text) -> Void:
    """Write a log record's trace id or span id, if this is one."""
    before, mark = out.size, open_field(out, 9 + of_span)
    if text.size == 32 >> of_span and put_unhexed(out, text):
        out.close_length(mark)
    else:
        out.size = before


@final
@cclass
class FieldWriter(JsonWalker):
    clock: Clock
    key: Buffer
    start: Size
    time: I64
    severity: cython.int
    ids: Text[2]

    def __init__(self, clock: Clock) -> None:
        self.clock, self.key = clock, Buffer()

    @cfunc
    @nogil
    def put_fields(self, line: Text) -> Flag:
        """Write nothing unless the whole line is one JSON object, or all pairs."""
        self.cursor, self.start, self.key.size = enter(line), self.out.size, 0
        self.time = self.severity = self.ids[0].size = self.ids[1].size = 0
        if self.step() == ord("{"):
            whole: Flag = self.put_members(ATTRIBUTES, 0, 0) and self.step() == END
        else:
            self.cursor = enter(line)
            whole = self.put_pairs()
        if not whole:
            self.out.size = self.start
        return whole

    @cfunc
    @nogil
    def put_ids(self) -> Void:
        for place in range(2):
            put_id(self.out, place, self.ids[place])

    @cfunc
    @nogil
    def put_pairs(self) -> Flag:
        cursor = address(self.cursor)
        while cursor.at < cursor.limit:
            start = cursor.at
            while is_letter(peek(cursor)) or (is_digit(peek(cursor)) and cursor.at > start) or peek(cursor) in b"_.-@/":
                cursor.at += 1
            key = Text(start, cursor.at - start)
            if not 0 < key.size <= KEY_BYTES_MAX or not take(cursor, ord("=")):
                return False
            cursor.start, cursor.kind = cursor.at, BARE
            if peek(cursor) == ord('"'):
                self.step()
            while cursor.kind == BARE and cursor.at < cursor.limit and cursor.at[0] not in b" \t\n":
                cursor.at += 1
            if cursor.kind < END or not self.put_pair(ATTRIBUTES, key, -1):
                return False
            if cursor.at < cursor.limit and cursor.at[0] not in b" \t":
                return False
            while take(cursor, ord(" ")) or take(cursor, ord("\t")):
                pass
        return True

    @cfunc
    @nogil
    def put_members(self, number: cython.int, key_start: Size, depth: Size) -> Flag:
        """The members of an object among the attributes become attributes too, with dotted keys."""
        prefix = self.key.size
        if self.step() == ord("}"):
            return True
        while self.cursor.kind == QUOTED and depth < FIELD_DEPTH_MAX:
            self.key.size = prefix
            if not put_unescaped(self.key, token_text(address(self.cursor))) or self.key.size > KEY_BYTES_MAX:
                return False
            if self.step() != ord(":"):
                return False
            if self.step() == ord("{") and number == ATTRIBUTES:
                self.key.put_byte(ord("."))
                if not self.put_members(number, key_start, depth + 1):
                    return False
            elif not self.put_pair(number, self.key.since(key_start), depth):
                return False
            if self.step() != ord(","):
                self.key.size = prefix
                return self.cursor.kind == ord("}")
            self.step()
        return False

    @cfunc
    @nogil
    def put_pair(self, number: cython.int, key: Text, depth: Size) -> Flag:
        """The value's first token has been passed. A negative depth is logfmt's, in which every value is text."""
        scalar: Flag = self.cursor.kind == QUOTED or self.cursor.kind == BARE
        if number == ATTRIBUTES and scalar and self.is_the_time(key, token_text(address(self.cursor))):
            return True
        before, pair = self.out.size, open_field(self.out, number)
        put_sized(self.out, 1, key)
        if not self.put_value(2, depth):
            return False
        self.out.close_length(pair)
        if number == ATTRIBUTES and self.out.size - self.start > FIELDS_BYTES_MAX:
            self.out.size = before
        return self.out.size - self.start < 8 * FIELDS_BYTES_MAX

    @cfunc
    @nogil
    def is_the_time(self, key: Text, value: Text) -> Flag:
        """Note what the field says of the record. Of several that say the same, the first counts."""
        meaning = meaning_of(key)
        if meaning == TIME_KEY and not self.time:
            self.time = self.clock.read(value)
            return self.time != 0
        if meaning == SEVERITY_KEY and not self.severity:
            self.severity = named_severity(value)
        elif meaning >= TRACE_KEY and not self.ids[meaning - TRACE_KEY].size:
            self.ids[meaning - TRACE_KEY] = value
        return False

    @cfunc
    @nogil
    def put_value(self, number: cython.int, depth: Size) -> Flag:
        value, kind = open_field(self.out, number), self.cursor.kind
        if kind == QUOTED:
            inner = open_field(self.out, 1)
            if not put_unescaped(self.out, token_text(address(self.cursor))):
                self.out.size = inner  # Go's escapes, or a Windows path
                self.out.put_text(token_text(address(self.cursor)))
        elif kind == BARE:
            inner = 0
            self.put_bare(token_text(address(self.cursor)), depth >= 0)
        elif kind == ord("{") or kind == ord("["):
            inner = open_field(self.out, 6 if kind == ord("{") else 5)
            if not (self.put_members(1, self.key.size, depth + 1) if kind == ord("{") else self.put_items(depth + 1)):
                return False
        else:
            return False
        if inner:
            self.out.close_length(inner)
        self.out.close_length(value)
        return True

    @cfunc
    @nogil
    def put_items(self, depth: Size) -> Flag:
        if self.step() == ord("]"):
            return True
        while depth < FIELD_DEPTH_MAX and self.put_value(1, depth):
            if self.step() != ord(","):
                return self.cursor.kind == ord("]")
            self.step()
        return False

    @cfunc
    @nogil
    def put_bare(self, text: Text, typed: Flag) -> Void:
        """A whole number too large for 64 bits stays text, to keep its digits."""
        bits: U64 = 0
        fractional: Flag = False
        for place in range(text.size if typed else 0):
            fractional |= text.start[place] in b".eE"
        if typed and parse_integer(text, True, address(bits)):
            put_number(self.out, 3, VARINT, bits)
        elif fractional and parse_double(text, address(bits)):
            put_number(self.out, 4, WIDE, bits)
        elif typed and (same_text(text, ascii_text(b"true")) or same_text(text, ascii_text(b"false"))):
            put_number(self.out, 2, VARINT, text.size == 4)
        elif not (typed and same_text(text, ascii_text(b"null"))):
            put_sized(self.out, 1, text)
