"""Rewrites any valid request as a regular one that means what the reference parser would read."""

import cython
from cython import address, cast, cclass, cfunc, final, nogil
from cython.cimports.libc.string import memmove

from ripstop import errors
from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import (
    SIZED,
    advance,
    enter,
    field_text,
    open_field,
    payload,
    put_number,
    put_wire_number,
    read_value,
    whole_field,
)
from ripstop.kernels.base.types import Bytes, CursorRef, Extent, ExtentRef, Input, RuleRef, Size, Text, Void
from ripstop.kernels.base.utf8 import put_repaired
from ripstop.kernels.otlp.schema import KEY_FIELD, KEY_VALUE, MESSAGE, NUMBERS, PACKED, RULES, STRING, rule_at, wire_of


@final
@cclass
class Regulariser:
    """Writes a request again, with the fields of each message in the order of their numbers.

    A message given more than once means its parts joined, so each step works on a run of parts, kept on a stack.
    """

    base: Bytes
    out: Buffer
    parts: Buffer
    keys: Interner
    last_places: Buffer  # for each key, where in `out` its last attribute lies

    def __init__(self, request: Input, size_max: Size) -> None:
        self.base = text_of(request).start
        self.out = Buffer(request.shape[0], size_max)
        self.parts = Buffer()
        self.keys = Interner()
        self.last_places = Buffer()

    @cfunc
    @nogil
    def push(self, text: Text) -> Void:
        extent = Extent(text.start - self.base, text.size)
        self.parts.put(address(extent), cython.sizeof(Extent))

    @cfunc
    @nogil
    def part(self, place: Size) -> Text:
        extent = cast(ExtentRef, self.parts.data + place)
        return Text(self.base + extent.offset, extent.size)

    @cfunc
    @nogil
    def write_message(self, message: cython.int, first: Size) -> Void:
        """Write the message whose parts are on the stack from `first`, and pop them."""
        for number in range(1, NUMBERS):
            if RULES[message][number].type and self.parts.size > first:
                self.write_field(message, number, first)
        self.parts.size = first

    @cfunc
    @nogil
    def write_field(self, message: cython.int, number: cython.int, first: Size) -> Void:
        """Write all that the parts say of one field."""
        rule = address(RULES[message][number])
        top = self.parts.size
        start = self.out.size
        last = enter(Text(self.base, 0))  # of a field that does not repeat, the last value wins
        packed_start: Size = 0
        for place in range(first, top, 8):
            cursor = enter(self.part(place))
            field = address(cursor)
            while advance(field):
                other = rule_at(message, field)
                if other != rule:
                    if other.bit == rule.bit and cursor.kind == other.wire:  # the oneof changed
                        self.parts.size = top
                        last.number = 0
                elif rule.type == PACKED:
                    if cursor.kind == SIZED or cursor.kind == wire_of(rule.child):
                        packed_start = packed_start or open_field(self.out, number)
                        self.write_numbers(rule, field)
                elif cursor.kind == rule.wire:
                    if cursor.value and rule.type == MESSAGE:
                        self.push(payload(field))
                    if not rule.repeated:
                        last = cursor
                    else:
                        self.write_value(rule, field, top)
        if packed_start:
            self.out.close_length(packed_start)
        elif last.number:
            self.write_value(rule, address(last), top)
        elif rule.repeated and rule.type == MESSAGE and rule.child == KEY_VALUE:
            self.drop_shadowed(start)

    @cfunc
    @nogil
    def write_value(self, rule: RuleRef, field: CursorRef, top: Size) -> Void:
        if rule.wire != SIZED:
            put_number(self.out, field.number, rule.wire, field.value)
            return
        start = open_field(self.out, field.number)
        if rule.type == MESSAGE:
            self.write_message(rule.child, top)
        elif rule.type == STRING:
            put_repaired(self.out, payload(field))
        else:
            self.out.put_text(payload(field))
        self.out.close_length(start)

    @cfunc
    @nogil
    def write_numbers(self, rule: RuleRef, field: CursorRef) -> Void:
        numbers = enter(payload(field))
        numbers.kind = wire_of(rule.child)
        while read_value(address(numbers)):
            put_wire_number(self.out, numbers.kind, numbers.value)

    @cfunc
    @nogil
    def drop_shadowed(self, start: Size) -> Void:
        """Of the attributes written since `start`, keep the last for each key."""
        self.keys.clear()
        self.last_places.size = 0
        cursor = enter(self.out.since(start))
        field = address(cursor)
        while advance(field):
            key = self.keys.add(field_text(payload(field), KEY_FIELD))
            self.last_places.put_zeros(4 * self.keys.count - self.last_places.size)
            if self.last_places.overflowed or self.keys.texts.overflowed:
                self.out.overflowed = True
                return
            cast(cython.p_uint, self.last_places.data)[key] = cursor.tag - self.out.data
        cursor = enter(self.out.since(start))
        self.out.size = start
        while advance(field):
            key = self.keys.find(field_text(payload(field), KEY_FIELD))
            if cast(cython.p_uint, self.last_places.data)[key] == cursor.tag - self.out.data:
                memmove(self.out.data + self.out.size, cursor.tag, whole_field(field).size)
                self.out.size += whole_field(field).size


def regularise(root: cython.int, request: Input, size_max: Size) -> bytes:
    """Return the regular form of a request that has passed the Validator."""
    writer = Regulariser(request, size_max)
    with nogil:
        writer.push(text_of(request))
        writer.write_message(root, 0)
    if writer.out.overflowed or writer.parts.overflowed:
        raise errors.TooLarge(f"with its invalid UTF-8 repaired, the request is larger than {size_max} bytes")
    return writer.out.to_bytes()
