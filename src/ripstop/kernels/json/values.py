"""Turns JSON tokens back into the texts, bytes, numbers and times that they spell."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memchr, memcpy

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.types import F64, I64, U8, U32, U64, Bytes, Flag, Input, Size, Text, Void
from ripstop.kernels.json.write import bits_of
from ripstop.kernels.otlp.schema import BYTES, ID


@cfunc
@inline
@nogil
def hex_value(digit: U8) -> cython.int:
    if 48 <= digit <= 57:
        return digit - 48
    return (digit | 32) - 87 if 97 <= digit | 32 <= 102 else -1


@cfunc
@nogil
def escaped_unit(at: Bytes, limit: Bytes) -> cython.int:
    """Return the UTF-16 unit of the `\\uXXXX` here, or -1."""
    if limit - at < 6 or at[0] != ord("\\") or at[1] != ord("u"):
        return -1
    unit = 0
    for place in range(2, 6):
        if hex_value(at[place]) < 0:
            return -1
        unit = unit << 4 | hex_value(at[place])
    return unit


@cfunc
@nogil
def put_code_point(out: Buffer, point: U32) -> Void:
    more: Size = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    out.put_byte(point >> 6 * more | (0xFF80 >> more if more else 0))
    for place in range(more):
        out.put_byte(point >> 6 * (more - 1 - place) & 63 | 128)


@cfunc
@nogil
def put_unescaped(out: Buffer, text: Text) -> Flag:
    at, limit = text.start, text.start + text.size
    while (slash := cast(Bytes, memchr(at, ord("\\"), limit - at))) != cython.NULL:
        out.put(at, slash - at)
        letter = slash[1] if slash + 1 < limit else 0
        at = slash + 2
        if letter in b'"\\/':
            out.put_byte(letter)
        elif letter in b"ntr":
            out.put_byte(10 if letter == ord("n") else 9 if letter == ord("t") else 13)
        elif letter in b"bf":
            out.put_byte(8 if letter == ord("b") else 12)
        elif (point := escaped_unit(slash, limit)) >= 0:
            at = slash + 6
            if point >> 10 == 0x36 and escaped_unit(at, limit) >> 10 == 0x37:
                point = 0x10000 + ((point & 1023) << 10 | escaped_unit(at, limit) & 1023)
                at += 6
            put_code_point(out, 0xFFFD if point >> 11 == 0x1B else point)  # JavaScript cuts strings inside a pair
        else:
            return False
    out.put(at, limit - at)
    return True


@cfunc
@inline
@nogil
def put_unescaped_or_raw(out: Buffer, text: Text) -> Void:
    """Unescape a text, or write it as it stands if its escapes are not JSON's, as those of a Windows path are not."""
    start = out.size
    if not put_unescaped(out, text):
        out.size = start
        out.put_text(text)


@cfunc
@nogil
def put_go_unescaped(out: Buffer, text: Text) -> Flag:
    """Go has JSON's escapes, and some more."""
    at, limit = text.start, text.start + text.size
    while (slash := cast(Bytes, memchr(at, ord("\\"), limit - at))) != cython.NULL:
        out.put(at, slash - at)
        letter = slash[1] if slash + 1 < limit else 0
        octal: Flag = letter in b"0123"
        size: Size = 4 if octal or letter == ord("x") else 6 if letter == ord("u") else 10 if letter == ord("U") else 2
        at = slash + size
        if size > limit - slash:
            return False
        point: I64 = 0
        for place in range(2 - octal, size):
            point = point << 4 - octal | hex_value(slash[place]) if point >= 0 else -1
        if not 0 <= point <= 0x10FFFF or point >> 11 == 0x1B:
            return False
        if size > 4:
            put_code_point(out, point)
        elif size == 4 or letter in b"av":
            out.put_byte(point if size == 4 else 7 if letter == ord("a") else 11)
        elif not put_unescaped(out, Text(slash, 2)):
            return False
    out.put(at, limit - at)
    return True


def go_unescaped(text: Input) -> bytes | None:
    out = Buffer()
    return out.to_bytes() if put_go_unescaped(out, text_of(text)) else None


@cfunc
@nogil
def put_unhexed(out: Buffer, text: Text) -> Flag:
    if text.size % 2 or not out.room(text.size // 2):
        return False
    source, target = text.start, out.data + out.size
    wrong: U8 = 0
    for place in range(text.size):
        wrong |= (cast(U8, source[place] - 48) > 9) & (cast(U8, (source[place] | 32) - 97) > 5)
    for place in range(text.size // 2):
        high, low = source[2 * place], source[2 * place + 1]
        target[place] = (high & 15) + 9 * (high >> 6) << 4 | (low & 15) + 9 * (low >> 6)
    out.size += text.size // 2
    return not wrong


@cfunc
@nogil
def put_unbase64(out: Buffer, text: Text) -> Flag:
    """Both alphabets are read, padded or not, as protobuf's JSON mapping asks."""
    bits: U32 = 0
    held = 0
    for place in range(text.size):
        digit = text.start[place]
        if digit in b"=\\":  # some writers escape the slash
            continue
        if 97 <= digit | 32 <= 122:
            bits = bits << 6 | (digit - 65 if digit < 97 else digit - 71)
        elif 48 <= digit <= 57:
            bits = bits << 6 | digit + 4
        elif digit in b"+-/_":
            bits = bits << 6 | (62 if digit in b"+-" else 63)
        else:
            return False
        held += 6
        if held >= 8:
            held -= 8
            out.put_byte(bits >> held)
    return held < 6


@cfunc
@nogil
def put_token_bytes(out: Buffer, type: cython.int, text: Text) -> Flag:
    if type == ID:
        return put_unhexed(out, text)
    return put_unbase64(out, text) if type == BYTES else put_unescaped(out, text)


@cfunc
@nogil
def parse_double(text: Text, bits: cython.p_ulonglong) -> Flag:
    digits = declare(cython.char[400])
    end = declare(cython.p_char)
    if not 0 < text.size < 400:
        return False
    memcpy(digits, text.start, text.size)
    digits[text.size] = 0
    bits[0] = bits_of(strtod(digits, address(end)))
    return end == digits + text.size


@cfunc
@nogil
def parse_integer(text: Text, signed_: Flag, value: cython.p_ulonglong) -> Flag:
    """Read plain digits that fit 64 bits."""
    negative: Size = signed_ and text.size > 0 and text.start[0] == ord("-")
    most: U64 = (cast(U64, 1) << 63) - 1 + negative if signed_ else ~cast(U64, 0)
    total: U64 = 0
    for place in range(negative, text.size):
        digit: U8 = text.start[place] - 48
        if digit > 9 or total > (most - digit) // 10:
            return False
        total = 10 * total + digit
    value[0] = -total if negative else total
    return text.size > negative


@cfunc
@nogil
def parse_whole_double(text: Text, signed_: Flag, value: cython.p_ulonglong) -> Flag:
    """Read a whole number written like `1.7e18`."""
    if not parse_double(text, value):
        return False
    real: F64 = cast(cython.p_double, value)[0]
    if real != floor(real) or not (-9.2e18 if signed_ else 0) <= real <= 9.2e18:
        return False
    value[0] = cast(I64, real)
    return True


@cfunc
@nogil
def digits_at(text: Text, start: Size, size: Size) -> U64:
    value: U64 = 0
    parse_integer(Text(text.start + start, size), False, address(value))
    return value


@cfunc
@nogil
def days_since_epoch(year: I64, month: I64, day: I64) -> I64:
    month = (month + 9) % 12  # from March, which puts the leap day last
    year -= month >= 10
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469


@cfunc
@nogil
def parse_time(text: Text) -> U64:
    """Undo `put_time`."""
    if text.size != 30:
        return 0
    days: U64 = days_since_epoch(digits_at(text, 0, 4), digits_at(text, 5, 2), digits_at(text, 8, 2))
    seconds = ((days * 24 + digits_at(text, 11, 2)) * 60 + digits_at(text, 14, 2)) * 60 + digits_at(text, 17, 2)
    return seconds * 1_000_000_000 + digits_at(text, 20, 9)
