"""Puts records back together from their rows and shapes."""

import cython
from cython import address, cast, cclass, cfunc, final, inline, nogil
from cython.cimports.libc.string import memcpy

from ripstop.kernels.base.buffer import Buffer, load_u32, load_u64
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.hashing import hash_record, same_text
from ripstop.kernels.base.protobuf import SIZED, enter, open_field, put_number, put_sized, put_wire_number, zigzag
from ripstop.kernels.base.records import Records
from ripstop.kernels.base.types import U64, Bytes, Cursor, CursorRef, Flag, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.tokens import next_scalar
from ripstop.kernels.json.values import parse_double, parse_integer, parse_time, put_token_bytes, put_unhexed
from ripstop.kernels.otlp.schema import (
    ANY_VALUE,
    BOOL,
    DOUBLE,
    END_TIME,
    FIXED64,
    ID,
    KEY_FIELD,
    PACKED,
    RULES,
    SINT32,
    STRING,
    STRING_VALUE_FIELD,
    TIME,
    UINT64,
    VALUE_FIELD,
    wire_of,
)
from ripstop.kernels.otlp.shape import ATTRIBUTE, CELL, CLOSE, LITERAL, OPEN, TOKEN, put_literal


@cfunc
@inline
@nogil
def write_short_head(at: cython.p_uchar, number: cython.int, size: Size) -> cython.p_uchar:
    """Write a tag and a length that take a byte each, and return where they end."""
    at[0] = number << 3 | SIZED
    at[1] = size
    return at + 2


@final
@cclass
class Rebuilder:
    """Follows each row's shape to write its record.

    A shape that makes no sense gives wrong bytes, which a comparison or a digest then shows. It never strays.
    """

    views: list[View]
    keys: list[bytes]
    view_at: cython.p_void[256]
    key_at: Text[256]
    tokens: Cursor[256]
    token_turns: Size[256]
    open_starts: Size[256]  # of the messages that are open
    times: View
    shapes: View
    out: Buffer
    row: Size
    turn: Size  # counts records rebuilt, so that each starts its columns' tokens afresh

    def __init__(self, views: list[View], keys: list[bytes], times: View, shapes: View) -> None:
        """`views` are the columns as shapes number them; `keys` has the attribute key of each, if any."""
        self.views = [*views, View()]  # the last stands for any column that a damaged shape may name
        self.keys = [*keys, b""]
        self.times = times
        self.shapes = shapes
        for place in range(256):
            self.view_at[place] = cast(cython.p_void, self.views[min(place, len(views))])
            key: bytes = self.keys[min(place, len(keys))]
            self.key_at[place] = Text(key, len(key))

    def rebuild(self, size_hint: Size) -> Records:
        """Return the records of all the rows."""
        self.out = Buffer(size_hint)
        extents = Buffer(8 * self.shapes.rows)
        with nogil:
            for row in range(self.shapes.rows):
                start = self.out.size
                self.put_record(row)
                extents.put_u32(start)
                extents.put_u32(self.out.size - start)
        return Records(self.out, extents)

    def digest(self, batches: View, indices: View) -> int:
        """Return what `digest_entries` gave for these records, if they rebuild."""
        self.out = Buffer()
        total: U64 = 0
        with nogil:
            for row in range(self.shapes.rows):
                self.out.size = 0
                self.put_record(row)
                total += hash_record(
                    self.out.since(0), self.times.number(row), batches.number(row), indices.number(row)
                )
        return total

    def mended_shapes(self, records: Records) -> Column | None:
        """Compare each row with its record. If any differs, return shapes in which those hold their whole record."""
        self.out = Buffer()
        first: Size = 0
        with nogil:
            while first < records.count and self.is_exact(first, records.get(first)):
                first += 1
        if first == records.count:
            return None
        mended = Column(records.count)
        with nogil:
            for row in range(records.count):
                mended.start(row)
                if self.is_exact(row, records.get(row)):
                    mended.data.put_text(self.shapes.text(row))
                else:
                    put_literal(mended.data, records.get(row))
        return mended

    @cfunc
    @nogil
    def is_exact(self, row: Size, record: Text) -> Flag:
        self.out.size = 0
        self.put_record(row)
        return same_text(self.out.since(0), record)

    @cfunc
    @nogil
    def put_record(self, row: Size) -> Void:
        shape = self.shapes.text(row)
        at: Bytes = shape.start
        limit = at + shape.size
        depth: cython.uchar = 0
        self.row = row
        self.turn += 1
        while limit - at >= 4:
            step, type, place, number = at[0], at[1], at[2], at[3]
            at += 4
            if step == CELL:
                self.put_cell(cast(View, self.view_at[place]), type, number)
            elif step == ATTRIBUTE:
                self.put_attribute(place, type & 7, number)
            elif step == OPEN:
                self.open_starts[depth] = open_field(self.out, number)
                if depth < 255:
                    depth += 1
            elif step == CLOSE:
                if depth:
                    depth -= 1
                    self.out.close_length(self.open_starts[depth])
            elif step == LITERAL:
                size: Size = min(cast(Size, load_u32(at - 4) >> 8), limit - at)
                self.out.put(at, size)
                at += size
            else:
                token = next_scalar(self.token_cursor(place))
                if step == TOKEN:
                    self.put_token(token, type, number)

    @cfunc
    @inline
    @nogil
    def token_cursor(self, place: Size) -> CursorRef:
        if self.token_turns[place] != self.turn:
            self.token_turns[place] = self.turn
            self.tokens[place] = enter(cast(View, self.view_at[place]).text(self.row))
        return address(self.tokens[place])

    @cfunc
    @inline
    @nogil
    def put_attribute(self, place: Size, value_field: cython.int, number: cython.int) -> Void:
        type = RULES[ANY_VALUE][value_field].type
        key = self.key_at[place]
        text = cast(View, self.view_at[place]).text(self.row)
        if type == STRING and key.size + text.size < 128 - 6 and self.out.room(8 + key.size + text.size):
            # The commonest field of all. Its lengths are known and take a byte each, so nothing need be gone back to.
            at = self.out.data + self.out.size
            self.out.size += 8 + key.size + text.size
            at = write_short_head(at, number, 6 + key.size + text.size)
            at = write_short_head(at, KEY_FIELD, key.size)
            memcpy(at, key.start, key.size)
            at = write_short_head(at + key.size, VALUE_FIELD, 2 + text.size)
            at = write_short_head(at, STRING_VALUE_FIELD, text.size)
            memcpy(at, text.start, text.size)
            return
        pair = open_field(self.out, number)
        put_sized(self.out, KEY_FIELD, key)
        value = open_field(self.out, VALUE_FIELD)
        self.put_cell(cast(View, self.view_at[place]), type, value_field)
        self.out.close_length(value)
        self.out.close_length(pair)

    @cfunc
    @inline
    @nogil
    def put_cell(self, view: View, type: cython.int, number: cython.int) -> Void:
        if type == STRING:
            put_sized(self.out, number, view.text(self.row))
        elif type == ID or type > PACKED:
            text = view.text(self.row)
            field_start = open_field(self.out, number)
            if type == ID:
                put_unhexed(self.out, text)
            else:
                for place in range(0, text.size - 7, 8):
                    put_wire_number(self.out, wire_of(type - PACKED), load_u64(text.start + place))
            self.out.close_length(field_start)
        else:
            start = self.times.number(self.row) if type == END_TIME else 0
            self.put_value(view.number(self.row) + start, type, number)

    @cfunc
    @nogil
    def put_token(self, token: Text, type: cython.int, number: cython.int) -> Void:
        if wire_of(type) == SIZED:
            field_start = open_field(self.out, number)
            put_token_bytes(self.out, type, token)
            self.out.close_length(field_start)
            return
        value: U64 = 0
        if type == BOOL:
            value = token.size == 4  # true
        elif type == DOUBLE:
            parse_double(token, address(value))
        elif type >= TIME:
            value = parse_time(token)
        else:
            parse_integer(token, type != UINT64 and type != FIXED64, address(value))
        self.put_value(value, type, number)

    @cfunc
    @inline
    @nogil
    def put_value(self, value: U64, type: cython.int, number: cython.int) -> Void:
        put_number(self.out, number, wire_of(type), zigzag(value) if type == SINT32 else value)
