"""The one cursor through which kernels read protobuf. It checks every offset."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import Buffer, load_u32, load_u64
from ripstop.kernels.base.types import I64, U32, U64, Code, Cursor, CursorRef, Flag, Size, Text, Void

# The wire types.
VARINT = declare(Code, 0)
WIDE = declare(Code, 1)
SIZED = declare(Code, 2)
GROUP = declare(Code, 3)
GROUP_END = declare(Code, 4)
NARROW = declare(Code, 5)
BROKEN = declare(Code, -1)
GROUP_DEPTH_MAX = declare(Code, 100)  # the reference parser's


@cfunc
@inline
@nogil
def enter(text: Text) -> Cursor:
    """Return a cursor at the start of a text."""
    return Cursor(text.start, text.start + text.size, text.start, text.start, 0, 0, 0, False)


@cfunc
@inline
@nogil
def payload(cursor: CursorRef) -> Text:
    """Return the content of the field or token just passed."""
    return Text(cursor.start, cursor.at - cursor.start)


@cfunc
@inline
@nogil
def whole_field(cursor: CursorRef) -> Text:
    """Return the field just passed, with its tag."""
    return Text(cursor.tag, cursor.at - cursor.tag)


@cfunc
@inline
@nogil
def read_varint(cursor: CursorRef) -> Flag:
    if cursor.at < cursor.limit and cursor.at[0] < 128:
        cursor.value = cursor.at[0]
        cursor.at += 1
        return True
    cursor.value = 0
    for place in range(min(10, cursor.limit - cursor.at)):
        byte = cursor.at[place]
        cursor.value |= cast(U64, byte & 127) << 7 * place
        if byte < 128:
            cursor.padded |= byte == 0
            cursor.at += place + 1
            return True
    return False


@cfunc
@inline
@nogil
def read_tag(cursor: CursorRef) -> Flag:
    if not read_varint(cursor) or cursor.value < 8 or cursor.value >> 32:
        return False
    cursor.number = cursor.value >> 3
    cursor.kind = cursor.value & 7
    return True


@cfunc
@inline
@nogil
def read_value(cursor: CursorRef) -> Flag:
    cursor.start = cursor.at
    if cursor.kind == SIZED:
        if not read_varint(cursor) or cursor.value > cast(U64, cursor.limit - cursor.at):
            return False
        cursor.start = cursor.at
        cursor.at += cursor.value
    elif cursor.kind == WIDE and cursor.limit - cursor.at >= 8:
        cursor.value = load_u64(cursor.at)
        cursor.at += 8
    elif cursor.kind == NARROW and cursor.limit - cursor.at >= 4:
        cursor.value = load_u32(cursor.at)
        cursor.at += 4
    else:
        return cursor.kind == VARINT and read_varint(cursor)
    return True


@cfunc
@nogil
def skip_group(cursor: Cursor, depth: Size) -> Size:
    """Return the size of the group that `cursor` has just opened, or 0 if it is malformed."""
    number = cursor.number
    start = cursor.at
    while depth < GROUP_DEPTH_MAX and read_tag(address(cursor)):
        if cursor.kind == GROUP_END:
            return cursor.at - start if cursor.number == number else 0
        size = skip_group(cursor, depth + 1) if cursor.kind == GROUP else 0
        if size:
            cursor.at += size
        elif not read_value(address(cursor)):
            break
    return 0


@cfunc
@inline
@nogil
def advance(cursor: CursorRef) -> Flag:
    """Step over one field. False at the end, where `kind` is BROKEN if the bytes were malformed."""
    if cursor.at >= cursor.limit:
        return False
    at = cursor.tag = cursor.at
    if at[0] & 0x87 == SIZED and at[0] > 7 and cursor.limit - at > 1 and at[1] < min(128, cursor.limit - at - 1):
        # Most fields are short strings and messages, whose tag and length take a byte each.
        cursor.number = at[0] >> 3
        cursor.kind = SIZED
        cursor.value = at[1]
        cursor.start = at + 2
        cursor.at = at + 2 + cursor.value
        return True
    if read_tag(cursor):
        if read_value(cursor):
            return True
        size = skip_group(cursor[0], 0) if cursor.kind == GROUP else 0
        if size:
            cursor.at += size
            return True
    cursor.kind = BROKEN
    cursor.at = cursor.limit
    return False


@cfunc
@inline
@nogil
def advance_in_run(cursor: CursorRef) -> Flag:
    """Step over the next field only if it repeats this one."""
    ahead = cursor[0]
    if not advance(address(ahead)) or ahead.number != cursor.number:
        return False
    cursor[0] = ahead
    return True


@cfunc
@inline
@nogil
def find_field(message: Text, number: cython.int) -> Cursor:
    """Return a cursor just past the first such field. If there is none, its number, value and payload are empty."""
    cursor = enter(message)
    while advance(address(cursor)):
        if cursor.number == number:
            return cursor
    return enter(Text(message.start, 0))


@cfunc
@inline
@nogil
def field_text(message: Text, number: cython.int) -> Text:
    """Return the content of the first such field, which is empty if there is none."""
    cursor = find_field(message, number)
    return payload(address(cursor))


@cfunc
@inline
@nogil
def zigzag(value: U64) -> U64:
    """Return a number as an sint32 has it on the wire."""
    return cast(U32, (value << 1) ^ (cast(I64, value) >> 63))


@cfunc
@inline
@nogil
def put_tag(out: Buffer, number: cython.int, wire: cython.int) -> Void:
    out.put_varint(number << 3 | wire)


@cfunc
@inline
@nogil
def open_field(out: Buffer, number: cython.int) -> Size:
    """Begin a field that has a length. Pass what is returned to `out.close_length` to end it."""
    put_tag(out, number, SIZED)
    return out.open_length()


@cfunc
@inline
@nogil
def put_sized(out: Buffer, number: cython.int, text: Text) -> Void:
    put_tag(out, number, SIZED)
    out.put_varint(text.size)
    out.put_text(text)


@cfunc
@inline
@nogil
def put_wire_number(out: Buffer, wire: cython.int, value: U64) -> Void:
    if wire == VARINT:
        out.put_varint(value)
    elif wire == WIDE:
        out.put_u64(value)
    else:
        out.put_u32(value)


@cfunc
@inline
@nogil
def put_number(out: Buffer, number: cython.int, wire: cython.int, value: U64) -> Void:
    put_tag(out, number, wire)
    put_wire_number(out, wire, value)
