"""Steps a cursor through ASCII text. A `take` function steps over what it looks for, if that comes next."""

from cython import cfunc, inline, nogil

from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.types import I64, U8, CursorRef, Flag, Size, Text


@cfunc
@inline
@nogil
def is_digit(byte: U8) -> Flag:
    return ord("0") <= byte <= ord("9")


@cfunc
@inline
@nogil
def is_capital(byte: U8) -> Flag:
    return ord("A") <= byte <= ord("Z")


@cfunc
@inline
@nogil
def lowered(letter: U8) -> U8:
    """Return a letter in lower case. What becomes of any other byte is no letter."""
    return letter | 32


@cfunc
@inline
@nogil
def is_letter(byte: U8) -> Flag:
    return ord("a") <= lowered(byte) <= ord("z")


@cfunc
@inline
@nogil
def peek(cursor: CursorRef) -> U8:
    """Return the next byte, or 0 at the end."""
    return cursor.at[0] if cursor.at < cursor.limit else 0


@cfunc
@inline
@nogil
def take(cursor: CursorRef, byte: U8) -> Flag:
    if cursor.at < cursor.limit and cursor.at[0] == byte:
        cursor.at += 1
        return True
    return False


@cfunc
@inline
@nogil
def take_any(cursor: CursorRef) -> Flag:
    if cursor.at < cursor.limit:
        cursor.at += 1
        return True
    return False


@cfunc
@inline
@nogil
def take_text(cursor: CursorRef, text: Text) -> Flag:
    if cursor.limit - cursor.at >= text.size and same_text(Text(cursor.at, text.size), text):
        cursor.at += text.size
        return True
    return False


@cfunc
@inline
@nogil
def take_digits(cursor: CursorRef, least: Size, most: Size, low: I64, high: I64) -> I64:
    """Step over up to `most` digits and return their value: -1 if they are too few, or it is out of the range."""
    start = cursor.at
    value: I64 = 0
    while cursor.at - start < most and is_digit(peek(cursor)):
        value = 10 * value + (cursor.at[0] - ord("0"))
        cursor.at += 1
    return value if cursor.at - start >= least and low <= value <= high else -1
