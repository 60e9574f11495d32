"""Spreads records over columns, and notes the shape of each. This is the second half of decoding."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.column import Column, column_of
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import SIZED, advance, enter, payload, read_value, whole_field
from ripstop.kernels.base.records import Records
from ripstop.kernels.base.types import I64, U8, Code, CursorRef, Filled, Flag, Input, RuleRef, Size, Text, Void
from ripstop.kernels.base.utf8 import put_repaired
from ripstop.kernels.json.write import put_hex
from ripstop.kernels.otlp.locate import time_field
from ripstop.kernels.otlp.schema import (
    ANY_VALUE,
    BYTES,
    END_TIME,
    ENUM,
    FIELDS,
    ID,
    KEY_FIELD,
    MESSAGE,
    PACKED,
    SPAN_START_FIELD,
    STRING,
    TIME,
    rule_at,
    wire_of,
)
from ripstop.kernels.otlp.shape import ATTRIBUTE, CELL, CLOSE, OPEN, put_literal, put_step
from ripstop.kernels.otlp.to_json import JsonWriter, number_of_wire_value

REMAINDER = declare(Code, 0)  # the first column takes every field that has none of its own
SPREAD = declare(Code, -1)


@final
@cclass
class ColumnMap:
    """Which column each field goes to. An attribute is named by its key and by the AnyValue field of its type."""

    width: Size
    routes: cython.short[17][40]
    attributes: Size
    body_is_json: Size
    keys: Interner
    attribute_routes: U8[8][256]

    def __init__(self, names: list[str], attributes: list[tuple[bytes, int]]) -> None:
        places = {f">{name}": place for place, name in enumerate(names)} | {">": SPREAD}
        for message, fields in enumerate(FIELDS.values()):
            for number, *_, route in fields:
                self.routes[message][int(number)] = places.get(route, REMAINDER)
        self.attributes = places.get(">attributes", SPREAD)
        self.body_is_json = places.get(">body_is_json", REMAINDER)
        self.width = len(names) + len(attributes)
        self.keys = Interner()
        if self.width > 256:
            raise ValueError("a shape can name at most 256 columns")
        for place, (key, value_field) in enumerate(attributes, len(names)):
            self.attribute_routes[self.keys.add(text_of(key))][value_field] = place


@final
@cclass
class Shredder:
    """Fills a column for each of those in a ColumnMap, from a fixed number of records."""

    columns = declare(list, visibility="readonly")
    map: ColumnMap
    writers: list[JsonWriter]
    column_at: cython.p_void[256]  # these two repeat the lists, which cannot be read without the GIL
    writer_at: cython.p_void[256]
    shape: Buffer
    rows: Size
    row: Size
    record: Text
    key: Size  # the last that had a column, by its number in the map
    next_keys: U8[256]  # which last followed each, and mostly will again

    def __init__(self, map: ColumnMap, rows: Size) -> None:
        self.map = map
        self.rows = rows
        self.shape = Buffer()
        self.columns = []
        self.writers = []
        for place in range(map.width):
            column = Column(rows)
            writer = JsonWriter(column.data, self.shape, place)
            self.columns.append(column)
            self.writers.append(writer)
            self.column_at[place] = cast(cython.p_void, column)
            self.writer_at[place] = cast(cython.p_void, writer)

    def shred(self, records: Records, messages: Input) -> tuple[Filled, Column]:
        """Fill `columns`. Return each row's shape, as a 32-bit number, and the shapes so numbered."""
        if not records.count == messages.shape[0] == self.rows:
            raise IndexError("each row needs one record and one message type")
        numbers = Buffer(4 * records.count)
        shapes = Interner()
        with nogil:
            for row in range(records.count):
                self.row = row
                self.record = records.get(row)
                self.shape.size = 0
                self.spread(messages[row], self.record)
                numbers.put_u32(shapes.add(self.shape.since(0)))
        if self.shape.overflowed:
            raise MemoryError
        return numbers, column_of(shapes)

    @cfunc
    @nogil
    def spread(self, message: cython.int, text: Text) -> Void:
        """Put each field of a message where the map says, and add to the shape the step that undoes that."""
        cursor = enter(text)
        while advance(field := address(cursor)):
            rule = rule_at(message, field)
            place: Size = self.map.routes[message][cursor.number if rule.type else 0]
            if place == SPREAD or (rule.type == MESSAGE and rule.child == ANY_VALUE):
                put_step(self.shape, OPEN, 0, 0, cursor.number)
                if place == SPREAD:
                    self.spread(rule.child, payload(field))
                else:
                    self.put_body(place, payload(field))
                put_step(self.shape, CLOSE, 0, 0, 0)
            elif place == self.map.attributes:
                if not self.put_attribute(field):
                    self.open_member(place)
                    cast(JsonWriter, self.writer_at[place]).put_value(rule, field)
                    self.close_member(place)
            elif place != REMAINDER and rule.type == MESSAGE:
                cast(Column, self.column_at[place]).start(self.row)
                cast(JsonWriter, self.writer_at[place]).put_field(rule, field)
            elif place != REMAINDER and self.put_cell(cast(Column, self.column_at[place]), rule, field):
                if rule.type == ENUM:  # the column will hold its name
                    put_literal(self.shape, whole_field(field))
                elif rule.type == PACKED:
                    put_step(self.shape, CELL, PACKED + rule.child, place, cursor.number)
                else:
                    put_step(self.shape, CELL, rule.type, place, cursor.number)
            elif rule.type == 0 or rule.type == ID or (cursor.value == 0 and not rule.repeated):
                put_literal(self.shape, whole_field(field))  # it says nothing, but some encoders write it out
            else:
                self.open_member(REMAINDER)
                cast(JsonWriter, self.writer_at[REMAINDER]).put_member(rule, field)
                self.close_member(REMAINDER)

    @cfunc
    @inline
    @nogil
    def put_cell(self, column: Column, rule: RuleRef, field: CursorRef) -> Flag:
        """Fill a cell from a field, or return False for a time or id that counts as absent."""
        if rule.type == END_TIME:
            start = time_field(self.record, SPAN_START_FIELD)
            if start == 0 or cast(I64, field.value) <= 0:
                return False
            column.set(self.row, field.value - start)
        elif rule.wire != SIZED:
            if rule.type == TIME and cast(I64, field.value) <= 0:
                return False
            column.set(self.row, number_of_wire_value(rule.type, field.value))
        elif rule.type == ID:
            at = field.start
            while at < field.at and at[0] == 0:
                at += 1
            if at == field.at:
                return False
            column.start(self.row)
            put_hex(column.data, payload(field))
        elif rule.type == PACKED:
            column.start(self.row)
            numbers = enter(payload(field))
            numbers.kind = wire_of(rule.child)
            while read_value(address(numbers)):
                column.data.put_u64(numbers.value)
        else:
            column.start(self.row)
            column.data.put_text(payload(field))
        return True

    @cfunc
    @inline
    @nogil
    def put_attribute(self, field: CursorRef) -> Flag:
        """Put an attribute in its own column, or return False if none is for this key and type."""
        pair = enter(payload(field))
        if self.map.keys.count == 0 or not advance(address(pair)) or pair.number != KEY_FIELD:
            return False
        key: Size = self.next_keys[self.key]
        if not same_text(self.map.keys.get(key), payload(address(pair))):
            key = self.map.keys.find(payload(address(pair)))
        if key < 0 or not advance(address(pair)):
            return False
        self.next_keys[self.key] = key
        self.key = key
        value = enter(payload(address(pair)))
        place = self.map.attribute_routes[key][value.number & 7] if advance(address(value)) else 0
        if place:
            rule = rule_at(ANY_VALUE, address(value))
            self.put_cell(cast(Column, self.column_at[place]), rule, address(value))
            put_step(self.shape, ATTRIBUTE, value.number, place, field.number)
        return place != 0

    @cfunc
    @inline
    @nogil
    def put_body(self, place: Size, text: Text) -> Void:
        value = enter(text)
        field = address(value)
        if not advance(field):
            return
        rule = rule_at(ANY_VALUE, field)
        cast(Column, self.column_at[place]).start(self.row)
        if rule.type == STRING:
            cast(Column, self.column_at[place]).data.put_text(payload(field))
            put_step(self.shape, CELL, STRING, place, value.number)
        elif rule.type == BYTES:
            put_repaired(cast(Column, self.column_at[place]).data, payload(field))
            self.open_member(REMAINDER)
            cast(JsonWriter, self.writer_at[REMAINDER]).put_filler(b'"body_base64":')
            cast(JsonWriter, self.writer_at[REMAINDER]).put_value(rule, field)
            self.close_member(REMAINDER)
        else:
            cast(Column, self.column_at[self.map.body_is_json]).set(self.row, 1)
            cast(JsonWriter, self.writer_at[place]).put_value(rule, field)

    @cfunc
    @nogil
    def open_member(self, place: Size) -> Void:
        """Begin this row's JSON object, or reopen it."""
        if cast(Column, self.column_at[place]).last_row == self.row:
            cast(Column, self.column_at[place]).data.replace_last(ord(","))
        else:
            cast(Column, self.column_at[place]).start(self.row)
            cast(Column, self.column_at[place]).data.put_byte(ord("{"))

    @cfunc
    @nogil
    def close_member(self, place: Size) -> Void:
        cast(Column, self.column_at[place]).data.put_byte(ord("}"))
