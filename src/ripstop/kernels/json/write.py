"""Writes values as JSON text."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil
from cython.cimports.libc.math import fabs, isinf, isnan, rint, signbit
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import strpbrk

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import F64, I64, U8, U32, U64, Code, Size, Text, Void
from ripstop.kernels.otlp.schema import BOOL, BYTES, DOUBLE, END_TIME, FIXED64, ID, STRING, TIME, UINT64

EPOCH_DAY = declare(Code, 719468)  # 1970 began so many days after the first of March in the year 0
ERA_DAYS = declare(Code, 146097)  # in 400 years, after which the calendar repeats
BASE64_DIGITS = declare(cython.p_const_char, b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")


@cfunc
@inline
@nogil
def double_of(bits: U64) -> F64:
    return cast(cython.p_double, address(bits))[0]


@cfunc
@inline
@nogil
def bits_of(value: F64) -> U64:
    return cast(cython.p_ulonglong, address(value))[0]


@cfunc
@nogil
def put_escaped(out: Buffer, text: Text) -> Void:
    """Write a text as it stands between JSON's quotes."""
    special: U8 = 0  # most texts have nothing to escape, which a loop with no branches finds out soonest
    for place in range(text.size):
        byte = text.start[place]
        special |= (byte < 32) | (byte == ord('"')) | (byte == ord("\\"))
    if not special:
        out.put_text(text)
        return
    copied: Size = 0
    for place in range(text.size):
        byte = text.start[place]
        if byte < 32 or byte in b'"\\':
            out.put(text.start + copied, place - copied)
            copied = place + 1
            out.put_byte(ord("\\"))
            if byte >= 32:
                out.put_byte(byte)
            elif byte == ord("\n"):
                out.put_byte(ord("n"))
            elif byte == ord("\t"):
                out.put_byte(ord("t"))
            elif byte == ord("\r"):
                out.put_byte(ord("r"))
            else:
                out.put_ascii(b"u00")
                put_hex(out, Text(text.start + place, 1))
    out.put(text.start + copied, text.size - copied)


@cfunc
@inline
@nogil
def hex_digit(value: U8) -> U8:
    return value + (ord("0") if value < 10 else ord("a") - 10)


@cfunc
@nogil
def put_hex(out: Buffer, text: Text) -> Void:
    if out.room(2 * text.size):
        digits = out.data + out.size
        for place in range(text.size):
            byte = text.start[place]
            digits[2 * place] = hex_digit(byte >> 4)
            digits[2 * place + 1] = hex_digit(byte & 15)
        out.size += 2 * text.size


@cfunc
@nogil
def put_base64(out: Buffer, text: Text) -> Void:
    for start in range(0, text.size, 3):
        size = min(3, text.size - start)
        bits: U32 = 0
        for place in range(size):
            bits |= text.start[start + place] << (16 - 8 * place)
        for place in range(4):
            out.put_byte(BASE64_DIGITS[(bits >> (18 - 6 * place)) & 63] if place <= size else ord("="))


@cfunc
@inline
@nogil
def fill_digits(at: cython.p_uchar, value: U64, count: Size) -> Void:
    """Write a number's last `count` digits, two at a time, since each division must wait for the one before."""
    while count >= 2:
        pair: U8 = value % 100
        value //= 100
        count -= 2
        at[count] = ord("0") + pair // 10
        at[count + 1] = ord("0") + pair % 10
    if count:
        at[0] = ord("0") + value % 10


@cfunc
@nogil
def put_digits(out: Buffer, value: U64, width: Size) -> Void:
    """Write a whole number, with leading zeros up to `width`."""
    count: Size = 1
    power: U64 = 10
    while count < 20 and value >= power:
        count += 1
        power *= 10
    count = max(count, width)
    if out.room(count):
        fill_digits(out.data + out.size, value, count)
        out.size += count


@cfunc
@nogil
def put_integer(out: Buffer, value: I64) -> Void:
    if value < 0:
        out.put_byte(ord("-"))
    put_digits(out, -cast(U64, value) if value < 0 else value, 1)


@cfunc
@nogil
def put_double(out: Buffer, value: F64) -> Void:
    """Write digits that read back as the same double, and never as an integer."""
    if isnan(value):
        out.put_ascii(b'"NaN"')
        return
    if isinf(value):
        out.put_ascii(b'"Infinity"' if value > 0 else b'"-Infinity"')
        return
    scale: U64 = 10
    for places in range(1, 7):  # most measurements have few decimals, and snprintf takes ten times as long
        scaled = rint(fabs(value) * scale)
        if scaled < 1e15 and scaled / scale == fabs(value):
            if signbit(value):
                out.put_byte(ord("-"))
            put_digits(out, cast(U64, scaled) // scale, 1)
            out.put_byte(ord("."))
            put_digits(out, cast(U64, scaled) % scale, places)
            return
        scale *= 10
    digits = declare(cython.char[32])
    for precision in range(15, 18):
        snprintf(digits, 32, b"%.*g", cast(cython.int, precision), value)
        if strtod(digits, cython.NULL) == value:
            break
    out.put_ascii(digits)
    if not strpbrk(digits, b".e"):
        out.put_ascii(b".0")


@cfunc
@nogil
def put_time(out: Buffer, ns: U64) -> Void:
    """Write RFC 3339 in UTC. Years are counted from March, which puts the leap day last."""
    seconds: U64 = ns // 1_000_000_000
    days: U64 = seconds // 86400 + EPOCH_DAY
    day_of_era: U64 = days % ERA_DAYS
    year: U64 = (day_of_era - day_of_era // 1460 + day_of_era // 36524 - day_of_era // 146096) // 365
    day: U64 = day_of_era - (365 * year + year // 4 - year // 100)
    month: U64 = (5 * day + 2) // 153
    if month >= 10:
        year += 1
    out.put_ascii(b"0000-00-00T00:00:00.000000000Z")
    if out.overflowed:
        return
    text = out.data + out.size - 30
    fill_digits(text, days // ERA_DAYS * 400 + year, 4)
    fill_digits(text + 5, (month + 2) % 12 + 1, 2)
    fill_digits(text + 8, day - (153 * month + 2) // 5 + 1, 2)
    fill_digits(text + 11, seconds // 3600 % 24, 2)
    fill_digits(text + 14, seconds // 60 % 60, 2)
    fill_digits(text + 17, seconds % 60, 2)
    fill_digits(text + 20, ns % 1_000_000_000, 9)


@cfunc
@nogil
def put_json_text(out: Buffer, type: cython.int, text: Text) -> Void:
    """Write a string, an id or bytes as a JSON string."""
    out.put_byte(ord('"'))
    if type == STRING:
        put_escaped(out, text)
    elif type == ID:
        put_hex(out, text)
    elif type == BYTES:
        put_base64(out, text)
    out.put_byte(ord('"'))


@cfunc
@nogil
def put_json_number(out: Buffer, type: cython.int, value: U64) -> Void:
    """Write a number of any of the schema's types as JSON."""
    if type == DOUBLE:
        put_double(out, double_of(value))
    elif type == BOOL:
        out.put_ascii(b"true" if value else b"false")
    elif type == TIME or type == END_TIME:
        out.put_byte(ord('"'))
        put_time(out, value)
        out.put_byte(ord('"'))
    elif type == UINT64 or type == FIXED64:
        put_digits(out, value, 1)
    else:
        put_integer(out, value)


def escaped(text: bytes) -> bytes:
    """Return `text` as it stands between the quotes in a JSON column."""
    out = Buffer()
    put_escaped(out, Text(text, len(text)))
    return out.to_bytes()
