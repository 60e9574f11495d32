"""Reads strings with Go's escapes, in which Loki's labels and LogQL's texts are written."""

import cython
from cython import cast, cfunc, nogil
from cython.cimports.libc.string import memchr

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.types import Bytes, Flag, Input, Size, Text
from ripstop.kernels.json.values import escaped_byte, is_surrogate, number_in_base, put_code_point


@cfunc
@nogil
def put_go_escape(out: Buffer, at: Bytes, limit: Bytes) -> Size:
    """Write what the escape here stands for, and return its size, or 0 if it is malformed."""
    letter = at[1] if at + 1 < limit else 0
    if letter in b"uU":
        size: Size = 6 if letter == ord("u") else 10
        point = number_in_base(at + 2, size - 2, 16) if size <= limit - at else -1
        if not 0 <= point <= 0x10FFFF or is_surrogate(point):
            return 0
        put_code_point(out, point)
        return size
    if letter in b"x0123":
        if limit - at < 4:
            return 0
        value = number_in_base(at + 2, 2, 16) if letter == ord("x") else number_in_base(at + 1, 3, 8)
        if value < 0:
            return 0
        out.put_byte(value)
        return 4
    if letter in b"av":
        out.put_byte(ord("\a") if letter == ord("a") else ord("\v"))
    elif escaped_byte(letter):
        out.put_byte(escaped_byte(letter))
    else:
        return 0
    return 2


@cfunc
@nogil
def put_go_unescaped(out: Buffer, text: Text) -> Flag:
    """Write what a Go string spells, or return False if it is malformed."""
    at = text.start
    limit = text.start + text.size
    while (slash := cast(Bytes, memchr(at, ord("\\"), limit - at))) != cython.NULL:
        out.put(at, slash - at)
        at = slash + put_go_escape(out, slash, limit)
        if at == slash:
            return False
    out.put(at, limit - at)
    return True


def go_unescaped(text: Input) -> bytes | None:
    """Return what a Go string spells, or None if it is malformed."""
    out = Buffer()
    return out.to_bytes() if put_go_unescaped(out, text_of(text)) else None
