"""Writes whatever has no flat form (nested values, events, links, exemplars) as JSON, and its shape beside it."""

import cython
from cython import address, cast, cclass, cfunc, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.protobuf import SIZED, advance, advance_in_run, enter, payload
from ripstop.kernels.base.types import I64, U32, U64, CursorRef, Flag, RuleRef, Size, Text, Void
from ripstop.kernels.json.write import put_json_number, put_json_text
from ripstop.kernels.otlp.schema import (
    ANY_VALUE,
    ARRAY_VALUE,
    BOOL,
    ENUM,
    INT32,
    KEY_VALUE,
    KEY_VALUE_LIST,
    MESSAGE,
    SINT32,
    STRING,
    TIME,
    UINT32,
    rule_at,
)
from ripstop.kernels.otlp.shape import CLOSE, OPEN, SKIP, TOKEN, put_step


@cfunc
@inline
@nogil
def number_of_wire_value(type: cython.int, value: U64) -> U64:
    """Return the number that a wire value stands for."""
    if type == ENUM or type == INT32:
        return cast(I64, cast(cython.int, value))
    if type == SINT32:
        return (cast(U32, value) >> 1) ^ -(value & 1)
    if type == BOOL:
        return value != 0
    return cast(U32, value) if type == UINT32 else value


@final
@cclass
class JsonWriter:
    """Writes to the JSON of one column, in the order of the wire, so that tokens can be taken back in turn."""

    out: Buffer
    shape: Buffer
    column: Size

    def __init__(self, out: Buffer, shape: Buffer, column: Size) -> None:
        self.out = out
        self.shape = shape
        self.column = column

    @cfunc
    @nogil
    def put_filler(self, token: cython.p_const_char) -> Void:
        """Write JSON with one token in it that stands for no bytes of the record."""
        self.out.put_ascii(token)
        put_step(self.shape, SKIP, 0, self.column, 0)

    @cfunc
    @nogil
    def put_member(self, rule: RuleRef, field: CursorRef) -> Void:
        self.out.put_byte(ord('"'))
        self.out.put(rule.name.start, rule.name.size - (10 if rule.type >= TIME else 0))  # less "_unix_nano"
        self.put_filler(b'":')
        self.put_field(rule, field)

    @cfunc
    @nogil
    def put_field(self, rule: RuleRef, field: CursorRef) -> Void:
        """Write a field and, if it repeats, the rest of its run."""
        if not rule.repeated:
            self.put_value(rule, field)
            return
        keyed: Flag = rule.type == MESSAGE and rule.child == KEY_VALUE
        self.out.put_byte(ord("{") if keyed else ord("["))
        self.put_value(rule, field)
        while advance_in_run(field):
            self.out.put_byte(ord(","))
            self.put_value(rule, field)
        self.out.put_byte(ord("}") if keyed else ord("]"))

    @cfunc
    @nogil
    def put_value(self, rule: RuleRef, field: CursorRef) -> Void:
        if rule.type == MESSAGE:
            put_step(self.shape, OPEN, 0, 0, field.number)
            self.put_message(rule.child, payload(field))
            put_step(self.shape, CLOSE, 0, 0, 0)
            return
        if rule.wire == SIZED:
            put_json_text(self.out, rule.type, payload(field))
        else:
            put_json_number(self.out, rule.type, number_of_wire_value(rule.type, field.value))
        put_step(self.shape, TOKEN, rule.type, self.column, field.number)

    @cfunc
    @nogil
    def put_message(self, message: cython.int, text: Text) -> Void:
        cursor = enter(text)
        field = address(cursor)
        more = advance(field)
        if message == KEY_VALUE:
            if more and rule_at(message, field).type == STRING:
                self.put_value(rule_at(message, field), field)
                more = advance(field)
            else:
                self.put_filler(b'""')
            self.out.put_byte(ord(":"))
        if ANY_VALUE <= message <= KEY_VALUE_LIST:  # these only wrap what they hold
            if more:
                self.put_field(rule_at(message, field), field)
            elif message >= ARRAY_VALUE:
                self.out.put_ascii(b"[]" if message == ARRAY_VALUE else b"{}")
            else:
                self.put_filler(b"null")
            return
        self.out.put_byte(ord("{"))
        while more:
            self.put_member(rule_at(message, field), field)
            more = advance(field)
            if more:
                self.out.put_byte(ord(","))
        self.out.put_byte(ord("}"))
