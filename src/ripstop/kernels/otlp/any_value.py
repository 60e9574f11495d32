"""Writes any JSON value as the OTLP AnyValue of its type."""

import cython
from cython import address, cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.protobuf import VARINT, WIDE, open_field, put_number, put_sized
from ripstop.kernels.base.types import U64, Code, CursorRef, Flag, Size, Text, Void
from ripstop.kernels.json.tokens import BARE, QUOTED, next_token, token_text
from ripstop.kernels.json.values import parse_double, parse_integer, put_unescaped, put_unescaped_or_raw
from ripstop.kernels.otlp.schema import KEY_FIELD, STRING_VALUE_FIELD, VALUE_FIELD

BOOL_VALUE_FIELD = declare(Code, 2)
INT_VALUE_FIELD = declare(Code, 3)
DOUBLE_VALUE_FIELD = declare(Code, 4)
ARRAY_VALUE_FIELD = declare(Code, 5)
KVLIST_VALUE_FIELD = declare(Code, 6)
VALUES_FIELD = declare(Code, 1)  # of both an ArrayValue and a KeyValueList
VALUE_DEPTH_MAX = declare(Code, 16)


@cfunc
@nogil
def put_any_value(out: Buffer, number: cython.int, cursor: CursorRef, depth: Size) -> Flag:
    """Write the value whose first token `cursor` has passed, and pass the rest. Return False if it is malformed."""
    start = open_field(out, number)
    sound: Flag = True
    if cursor.kind == QUOTED:
        string_start = open_field(out, STRING_VALUE_FIELD)
        put_unescaped_or_raw(out, token_text(cursor))
        out.close_length(string_start)
    elif cursor.kind == BARE:
        put_bare_value(out, token_text(cursor))
    elif cursor.kind == ord("["):
        sound = put_array_value(out, cursor, depth + 1)
    elif cursor.kind == ord("{"):
        sound = put_kvlist_value(out, cursor, depth + 1)
    else:
        sound = False
    out.close_length(start)
    return sound


@cfunc
@inline
@nogil
def put_bare_value(out: Buffer, text: Text) -> Void:
    """Write a token that has no quotes. A whole number too large for 64 bits stays text, to keep its digits."""
    bits: U64 = 0
    if parse_integer(text, True, address(bits)):
        put_number(out, INT_VALUE_FIELD, VARINT, bits)
    elif same_text(text, ascii_text(b"true")):
        put_number(out, BOOL_VALUE_FIELD, VARINT, 1)
    elif same_text(text, ascii_text(b"false")):
        put_number(out, BOOL_VALUE_FIELD, VARINT, 0)
    elif has_point_or_exponent(text) and parse_double(text, address(bits)):
        put_number(out, DOUBLE_VALUE_FIELD, WIDE, bits)
    elif not same_text(text, ascii_text(b"null")):
        put_sized(out, STRING_VALUE_FIELD, text)


@cfunc
@inline
@nogil
def has_point_or_exponent(text: Text) -> Flag:
    for place in range(text.size):
        if text.start[place] in b".eE":
            return True
    return False


@cfunc
@nogil
def put_array_value(out: Buffer, cursor: CursorRef, depth: Size) -> Flag:
    start = open_field(out, ARRAY_VALUE_FIELD)
    more: Flag = next_token(cursor) != ord("]")
    while more:
        if depth >= VALUE_DEPTH_MAX or not put_any_value(out, VALUES_FIELD, cursor, depth):
            return False
        more = take_comma(cursor)
    out.close_length(start)
    return cursor.kind == ord("]")


@cfunc
@nogil
def put_kvlist_value(out: Buffer, cursor: CursorRef, depth: Size) -> Flag:
    start = open_field(out, KVLIST_VALUE_FIELD)
    more: Flag = next_token(cursor) != ord("}")
    while more:
        if depth >= VALUE_DEPTH_MAX or not put_key_value(out, cursor, depth):
            return False
        more = take_comma(cursor)
    out.close_length(start)
    return cursor.kind == ord("}")


@cfunc
@nogil
def put_key_value(out: Buffer, cursor: CursorRef, depth: Size) -> Flag:
    start = open_field(out, VALUES_FIELD)
    key_start = open_field(out, KEY_FIELD)
    if cursor.kind != QUOTED or not put_unescaped(out, token_text(cursor)) or next_token(cursor) != ord(":"):
        return False
    out.close_length(key_start)
    next_token(cursor)
    sound = put_any_value(out, VALUE_FIELD, cursor, depth)
    out.close_length(start)
    return sound


@cfunc
@inline
@nogil
def take_comma(cursor: CursorRef) -> Flag:
    """Pass the token after a value and, if that is a comma, the one after it too."""
    if next_token(cursor) != ord(","):
        return False
    next_token(cursor)
    return True
