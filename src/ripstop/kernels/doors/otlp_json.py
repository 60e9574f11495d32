"""Turns OTLP's JSON into its protobuf."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, nogil

from ripstop import limits
from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import SIZED, open_field, put_tag, put_wire_number, zigzag
from ripstop.kernels.base.types import U32, U64, Flag, Input, RuleRef, Size, Text, Void
from ripstop.kernels.json.tokens import END, QUOTED, token_text
from ripstop.kernels.json.values import parse_double, parse_integer, parse_whole_double, put_token_bytes
from ripstop.kernels.json.walker import JsonWalker
from ripstop.kernels.otlp.schema import (
    BOOL,
    DOUBLE,
    ENUM,
    FIXED32,
    ID,
    INT32,
    INT64,
    MESSAGE,
    NUMBERS,
    PACKED,
    RULES,
    SFIXED64,
    SINT32,
    UINT32,
    wire_of,
)

ENUMS = {
    "SEVERITY_NUMBER": [
        "UNSPECIFIED",
        *(
            level + step
            for level in ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")
            for step in ("", "2", "3", "4")
        ),
    ],
    "SPAN_KIND": ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"],
    "STATUS_CODE": ["UNSET", "OK", "ERROR"],
    "AGGREGATION_TEMPORALITY": ["UNSPECIFIED", "DELTA", "CUMULATIVE"],
}
ENUM_NAMES = declare(Interner, Interner())
ENUM_VALUES = declare(U32[64])
# A level of a value is at most three messages. The Validator applies the exact limit.
MESSAGE_DEPTH_MAX = declare(Size, 3 * limits.NESTING_MAX + 16)


def define_enums() -> None:
    for enum, names in ENUMS.items():
        for value, name in enumerate(names):
            spelling = f"{enum}_{name}".encode()
            ENUM_VALUES[ENUM_NAMES.add(text_of(spelling))] = value


define_enums()


@cfunc
@nogil
def names_field(key: Text, name: Text) -> Flag:
    """Is `key` this snake_case name, as it stands or in camelCase?"""
    place: Size = 0
    for at in range(name.size):
        letter = name.start[at]
        if letter == ord("_") and (place == key.size or key.start[place] != letter):
            continue
        if place == key.size or key.start[place] | 32 != letter | 32:
            return False
        place += 1
    return place == key.size


@cfunc
@nogil
def field_named(message: cython.int, key: Text) -> cython.int:
    """Return its number, or 0."""
    for number in range(1, NUMBERS if key.size else 0):
        rule = address(RULES[message][number])
        if rule.type and rule.name.start[0] == key.start[0] | 32 and names_field(key, rule.name):
            return number
    return 0


@final
@cclass
class JsonReader(JsonWalker):
    """Each method begins with the first token of its value already passed."""

    @cfunc
    @nogil
    def read_message(self, message: cython.int, depth: Size) -> Flag:
        if depth > MESSAGE_DEPTH_MAX:
            return self.fail(b"a value that is nested less deeply")
        key = declare(Text)
        more = self.first_key(address(key))
        while more:
            number = field_named(message, key)
            if number == 0 or self.is_word(b"null"):
                self.skip()
            else:
                self.read_field(address(RULES[message][number]), number, depth)
            more = self.next_key(address(key))
        return self.expected == cython.NULL

    @cfunc
    @nogil
    def read_field(self, rule: RuleRef, number: cython.int, depth: Size) -> Void:
        if not rule.repeated and rule.type != PACKED:
            self.read_value(rule, number, depth)
            return
        more = self.first_item()
        mark = open_field(self.out, number) if more and rule.type == PACKED else 0
        while more:
            more = self.read_number(rule.child) if rule.type == PACKED else self.read_value(rule, number, depth)
            more = more and self.next_item()
        if mark:
            self.out.close_length(mark)

    @cfunc
    @nogil
    def read_value(self, rule: RuleRef, number: cython.int, depth: Size) -> Flag:
        if rule.wire != SIZED:
            put_tag(self.out, number, rule.wire)
            return self.read_number(rule.type)
        mark = open_field(self.out, number)
        if rule.type == MESSAGE:
            if not self.read_message(rule.child, depth + 1):
                return False
        elif self.cursor.kind != QUOTED or not put_token_bytes(self.out, rule.type, token_text(address(self.cursor))):
            return self.fail(b"an id in hex" if rule.type == ID else b"a well-formed string")
        self.out.close_length(mark)
        return True

    @cfunc
    @nogil
    def read_number(self, type: cython.int) -> Flag:
        text = token_text(address(self.cursor))
        value: U64 = 0
        signed_: Flag = type == INT64 or type == SFIXED64 or ENUM <= type <= SINT32
        if type == BOOL:
            value = self.is_word(b"true")
            if not value and not self.is_word(b"false"):
                return self.fail(b"true or false")
        elif type == DOUBLE:
            if not parse_double(text, address(value)):
                return self.fail(b"a number")
        elif (type == ENUM or type == INT32) and ENUM_NAMES.find(text) >= 0:
            value = ENUM_VALUES[ENUM_NAMES.find(text)]
        elif not (parse_integer(text, signed_, address(value)) or parse_whole_double(text, signed_, address(value))):
            return self.fail(b"a whole number in its field's range, or the name of one")
        if (ENUM <= type <= UINT32 or type == FIXED32) and (value + (cast(U64, signed_) << 31)) >> 32:
            return self.fail(b"a number that fits 32 bits")
        put_wire_number(self.out, wire_of(type), zigzag(value) if type == SINT32 else value)
        return True


def protobuf_of_json(root: cython.int, request: Input, size_max: Size) -> bytes:
    reader = JsonReader()
    reader.begin(request, size_max)
    with nogil:
        if reader.step() != END:
            reader.read_message(root, 0)
    return reader.finish("OTLP JSON", request)
