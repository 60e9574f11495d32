"""Turns OTLP's JSON into its protobuf."""

import re

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop import errors, limits
from ripstop.kernels.base.ascii import lowered
from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import SIZED, open_field, put_tag, put_wire_number, zigzag
from ripstop.kernels.base.types import I64, U32, U64, Code, FieldsMet, Flag, Input, RuleRef, Size, Text, Void
from ripstop.kernels.doors.refusals import (
    SIGNAL_COUNT,
    SIGNAL_NAMES,
    SkippedFields,
    check_size,
    wrong_signal,
)
from ripstop.kernels.json.tokens import END, QUOTED, next_token, token_text
from ripstop.kernels.json.values import parse_double, parse_integer, parse_whole_double, put_token_bytes
from ripstop.kernels.json.walker import JsonWalker
from ripstop.kernels.otlp.schema import (
    BODY_FIELD,
    BOOL,
    DOUBLE,
    ENUM,
    ENVELOPE,
    FIXED32,
    ID,
    INT32,
    INT64,
    LOG_RECORD,
    MESSAGE,
    MESSAGES,
    NUMBERS,
    PACKED,
    PLAIN,
    RECORD,
    RULES,
    SFIXED64,
    SINT32,
    UINT32,
    field_names,
    wire_of,
)

SEVERITY_NAMES = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"]
ENUMS = {
    "SEVERITY_NUMBER": ["UNSPECIFIED", *(name + step for name in SEVERITY_NAMES for step in ("", "2", "3", "4"))],
    "SPAN_KIND": ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"],
    "STATUS_CODE": ["UNSET", "OK", "ERROR"],
    "AGGREGATION_TEMPORALITY": ["UNSPECIFIED", "DELTA", "CUMULATIVE"],
}
ENUM_NAMES = declare(Interner, Interner())
ENUM_VALUES = declare(U32[64])
# A level of a value is at most three messages. The Validator applies the exact limit.
MESSAGE_DEPTH_MAX = declare(Size, 3 * limits.NESTING_MAX + 16)
USUAL_KEYS = declare(Text[17][40])  # each field's name in camelCase, laid out as RULES is
USUAL_KEY_BYTES: list[bytes] = []  # keeps alive what those point at
QUOTED_KEY_BYTES_MAX = declare(Code, 64)


def define_enums() -> None:
    for enum, names in ENUMS.items():
        for value, name in enumerate(names):
            spelling = f"{enum}_{name}".encode()
            ENUM_VALUES[ENUM_NAMES.add(text_of(spelling))] = value


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def define_usual_keys() -> None:
    for message in range(len(MESSAGES)):
        for number, name in field_names(message).items():
            USUAL_KEY_BYTES.append(camel_case(name).encode())
            USUAL_KEYS[message][number] = text_of(USUAL_KEY_BYTES[-1])


define_enums()
define_usual_keys()


@cfunc
@nogil
def names_field(key: Text, name: Text) -> Flag:
    """Is `key` this snake_case name, as it stands or in camelCase?"""
    place: Size = 0
    for at in range(name.size):
        letter = name.start[at]
        if letter == ord("_") and (place == key.size or key.start[place] != letter):
            continue
        if place == key.size or lowered(key.start[place]) != lowered(letter):
            return False
        place += 1
    return place == key.size


@cfunc
@inline
@nogil
def field_named(message: cython.int, key: Text) -> cython.int:
    """Return the number of the field that has this key, or 0."""
    if not key.size:
        return 0
    for number in range(1, NUMBERS):
        if same_text(key, USUAL_KEYS[message][number]):
            return number
    for number in range(1, NUMBERS):
        rule = address(RULES[message][number])
        if rule.type and rule.name.start[0] == lowered(key.start[0]) and names_field(key, rule.name):
            return number
    return 0


@cfunc
@inline
@nogil
def fits_type(type: cython.int, value: U64) -> Flag:
    """Is a whole number of 64 bits within the range of this type?"""
    if type == ENUM or type == INT32 or type == SINT32:
        return cast(I64, value) == cast(cython.int, value)
    if type == UINT32 or type == FIXED32:
        return value == cast(U32, value)
    return True


@final
@cclass
class OtlpJsonReader(JsonWalker):
    """Writes a request to `out` as it reads it. Each method begins with the first token of its value already passed."""

    out: Buffer
    skipped: SkippedFields
    stray_signal: cython.int  # another signal of which the request has a list, or -1

    def __init__(self, out: Buffer) -> None:
        self.out = out
        self.skipped = SkippedFields()
        self.stray_signal = -1

    @cfunc
    @nogil
    def read_message(self, message: cython.int, role: cython.int, depth: Size) -> Flag:
        if depth > MESSAGE_DEPTH_MAX:
            return self.fail(b"a value that is nested less deeply")
        key = declare(Text)
        met = declare(FieldsMet)
        met.known = met.children = False
        met.unknown.size = met.unknown_holder.size = 0
        more = self.first_key(address(key))
        while more:
            number = field_named(message, key)
            if number == 0:
                self.skip_unknown(key, address(met), depth)
            else:
                rule = address(RULES[message][number])
                met.known = True
                met.children |= rule.role != PLAIN
                if not self.is_word(b"null"):
                    self.read_field(rule, number, depth)
            more = self.next_key(address(key))
        if met.unknown.size and role != PLAIN:
            self.skipped.note(message, role, met)
        return self.expected == cython.NULL

    @cfunc
    @nogil
    def skip_unknown(self, key: Text, met: cython.pointer[FieldsMet], depth: Size) -> Void:
        quoted_key = Text(key.start - 1, key.size + 2)
        if not met.unknown.size:
            met.unknown = quoted_key
        if self.is_at_filled_container():
            if not met.unknown_holder.size:
                met.unknown_holder = quoted_key
            if depth == 0:
                self.note_stray_signal(key)
        self.skip()

    @cfunc
    @nogil
    def is_at_filled_container(self) -> Flag:
        ahead = self.cursor
        return ahead.kind in (ord("["), ord("{")) and next_token(address(ahead)) not in (ord("]"), ord("}"))

    @cfunc
    @nogil
    def note_stray_signal(self, key: Text) -> Void:
        for signal in range(SIGNAL_COUNT):
            if field_named(signal, key):
                self.stray_signal = signal

    @cfunc
    @nogil
    def read_field(self, rule: RuleRef, number: cython.int, depth: Size) -> Void:
        if rule.type == PACKED:
            self.read_packed(rule, number)
        elif rule.repeated:
            more = self.first_item()
            while more:
                more = self.read_value(rule, number, depth) and self.next_item()
        else:
            self.read_value(rule, number, depth)

    @cfunc
    @nogil
    def read_packed(self, rule: RuleRef, number: cython.int) -> Void:
        if not self.first_item():
            return
        start = open_field(self.out, number)
        while self.read_number(rule.child) and self.next_item():
            pass
        self.out.close_length(start)

    @cfunc
    @nogil
    def read_value(self, rule: RuleRef, number: cython.int, depth: Size) -> Flag:
        if rule.wire != SIZED:
            put_tag(self.out, number, rule.wire)
            return self.read_number(rule.type)
        start = open_field(self.out, number)
        if rule.type == MESSAGE:
            role = rule.role
            if role == RECORD:
                self.skipped.records += 1
            elif rule == address(RULES[LOG_RECORD][BODY_FIELD]):
                role = RECORD  # the JSON is not kept, so a body of unknown keys is as much a loss as such a record
            if not self.read_message(rule.child, role, depth + 1):
                return False
        elif self.cursor.kind != QUOTED or not put_token_bytes(self.out, rule.type, token_text(address(self.cursor))):
            return self.fail(b"an id in hex" if rule.type == ID else b"a well-formed string")
        self.out.close_length(start)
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
        if not fits_type(type, value):
            return self.fail(b"a number that fits 32 bits")
        put_wire_number(self.out, wire_of(type), zigzag(value) if type == SINT32 else value)
        return True


def lost_to_unknown_key(signal: cython.int, request: Input, skipped: SkippedFields) -> Exception:
    key = skipped.field.start[: min(skipped.field.size, QUOTED_KEY_BYTES_MAX)].decode(errors="replace")
    place = skipped.field.start - text_of(request).start
    expected = ", ".join([f'"{camel_case(name)}"' for name in field_names(skipped.message).values()])
    return errors.BadInput(
        f"this is not OTLP JSON for {SIGNAL_NAMES[signal]}: the key {key} at byte {place} is unknown, "
        f"and what it holds would be lost; expected {expected}"
    )


def protobuf_of_json(signal: cython.int, request: Input, size_max: Size) -> bytes:
    """Return the request as protobuf. Raise BadInput if it is malformed, or if its records lie under unknown keys."""
    out = Buffer(request.shape[0], size_max)
    reader = OtlpJsonReader(out)
    reader.begin(request)
    with nogil:
        if reader.step() != END:
            reader.read_message(signal, ENVELOPE, 0)
    check_size(out)
    reader.finish("OTLP JSON", request)
    if reader.stray_signal >= 0:
        raise wrong_signal(reader.stray_signal, signal)
    if reader.skipped.held_records():
        raise lost_to_unknown_key(signal, request, reader.skipped)
    return out.to_bytes()
