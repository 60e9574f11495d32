"""Turns JSON tokens back into the texts, bytes, numbers and times that they spell."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memchr, memcpy

from ripstop.kernels.base.ascii import is_capital, is_digit, is_letter, lowered
from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import F64, I64, U8, U32, U64, Bytes, Code, Flag, Size, Text, Void
from ripstop.kernels.json.write import EPOCH_DAY, bits_of
from ripstop.kernels.otlp.schema import BYTES, ID

HIGH_SURROGATES = declare(Code, 0xD800)
LOW_SURROGATES = declare(Code, 0xDC00)
SURROGATES_END = declare(Code, 0xE000)
REPLACEMENT_CHARACTER = declare(Code, 0xFFFD)


@cfunc
@inline
@nogil
def hex_value(digit: U8) -> cython.int:
    if is_digit(digit):
        return digit - ord("0")
    if ord("a") <= lowered(digit) <= ord("f"):
        return lowered(digit) - ord("a") + 10
    return -1


@cfunc
@inline
@nogil
def number_in_base(digits: Bytes, count: Size, base: cython.int) -> I64:
    """Read so many digits, or return -1 if one is not a digit in this base."""
    number: I64 = 0
    for place in range(count):
        digit = hex_value(digits[place])
        if not 0 <= digit < base:
            return -1
        number = number * base + digit
    return number


@cfunc
@nogil
def escaped_unit(at: Bytes, limit: Bytes) -> cython.int:
    """Return the UTF-16 unit of the `\\uXXXX` here, or -1."""
    if limit - at < 6 or at[0] != ord("\\") or at[1] != ord("u"):
        return -1
    return number_in_base(at + 2, 4, 16)


@cfunc
@inline
@nogil
def is_surrogate(point: I64) -> Flag:
    return HIGH_SURROGATES <= point < SURROGATES_END


@cfunc
@nogil
def put_code_point(out: Buffer, point: U32) -> Void:
    """Write a character as UTF-8."""
    if point < 0x80:
        out.put_byte(point)
        return
    following = 1
    if point >= 0x800:
        following = 3 if point >= 0x10000 else 2
    out.put_byte((0xFF80 >> following) | (point >> 6 * following))  # a high bit for each byte, and the first bits
    while following:
        following -= 1
        out.put_byte(0x80 | (point >> 6 * following) & 0x3F)


@cfunc
@inline
@nogil
def escaped_byte(letter: U8) -> U8:
    """Return the byte that a backslash and this letter stand for in JSON, or 0."""
    if letter in b'"\\/':
        return letter
    if letter == ord("n"):
        return ord("\n")
    if letter == ord("t"):
        return ord("\t")
    if letter == ord("r"):
        return ord("\r")
    if letter == ord("b"):
        return ord("\b")
    return ord("\f") if letter == ord("f") else 0


@cfunc
@nogil
def put_unicode_escape(out: Buffer, at: Bytes, limit: Bytes) -> Size:
    """Write the character of the `\\uXXXX` here, or of a pair of them. Return the bytes read: 0 if it is malformed."""
    unit = escaped_unit(at, limit)
    if unit < 0:
        return 0
    if HIGH_SURROGATES <= unit < LOW_SURROGATES:
        low = escaped_unit(at + 6, limit)
        if LOW_SURROGATES <= low < SURROGATES_END:
            put_code_point(out, 0x10000 + ((unit - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES))
            return 12
    put_code_point(out, REPLACEMENT_CHARACTER if is_surrogate(unit) else unit)  # JavaScript cuts strings inside a pair
    return 6


@cfunc
@nogil
def put_unescaped(out: Buffer, text: Text) -> Flag:
    """Write what a JSON string spells. Return False at an escape that JSON does not have."""
    at = text.start
    limit = text.start + text.size
    while (slash := cast(Bytes, memchr(at, ord("\\"), limit - at))) != cython.NULL:
        out.put(at, slash - at)
        byte = escaped_byte(slash[1]) if slash + 1 < limit else 0
        if byte:
            out.put_byte(byte)
            at = slash + 2
        else:
            at = slash + put_unicode_escape(out, slash, limit)
            if at == slash:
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
@inline
@nogil
def nibble(digit: U8) -> U8:
    """Return the value of what is known to be a hex digit. Letters have bit 6 set, and count from 1."""
    return (digit & 15) + 9 * (digit >> 6)


@cfunc
@nogil
def put_unhexed(out: Buffer, text: Text) -> Flag:
    """Write the bytes that hex digits spell. The loops have no branches, so that the C compiler vectorises them."""
    if text.size % 2 or not out.room(text.size // 2):
        return False
    source = text.start
    target = out.data + out.size
    wrong: U8 = 0
    for place in range(text.size):
        as_digit: U8 = source[place] - ord("0")
        as_letter: U8 = lowered(source[place]) - ord("a")
        wrong |= (as_digit > 9) & (as_letter > 5)
    for place in range(text.size // 2):
        target[place] = nibble(source[2 * place]) << 4 | nibble(source[2 * place + 1])
    out.size += text.size // 2
    return not wrong


@cfunc
@inline
@nogil
def base64_value(digit: U8) -> cython.int:
    if is_capital(digit):
        return digit - ord("A")
    if is_letter(digit):
        return digit - ord("a") + 26
    if is_digit(digit):
        return digit - ord("0") + 52
    if digit in b"+-":
        return 62
    return 63 if digit in b"/_" else -1


@cfunc
@nogil
def put_unbase64(out: Buffer, text: Text) -> Flag:
    """Write the bytes that Base64 spells, in either alphabet, padded or not, as protobuf's JSON mapping asks."""
    bits: U32 = 0
    held = 0
    for place in range(text.size):
        digit = text.start[place]
        if digit in b"=\\":  # some writers escape the slash
            continue
        value = base64_value(digit)
        if value < 0:
            return False
        bits = bits << 6 | value
        held += 6
        if held >= 8:
            held -= 8
            out.put_byte(bits >> held)
    return held < 6


@cfunc
@nogil
def put_token_bytes(out: Buffer, type: cython.int, text: Text) -> Flag:
    """Write the bytes that a string spells for a field of this type."""
    if type == ID:
        return put_unhexed(out, text)
    return put_unbase64(out, text) if type == BYTES else put_unescaped(out, text)


@cfunc
@nogil
def parse_double(text: Text, bits: cython.p_ulonglong) -> Flag:
    """Read a number into the bits of a double."""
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
    negative: Flag = signed_ and text.size > 0 and text.start[0] == ord("-")
    first: Size = 1 if negative else 0
    most: U64 = ~cast(U64, 0)
    if signed_:
        most >>= 1
    if negative:
        most += 1
    total: U64 = 0
    for place in range(first, text.size):
        digit: U8 = text.start[place] - ord("0")
        if digit > 9 or total > (most - digit) // 10:
            return False
        total = 10 * total + digit
    value[0] = -total if negative else total
    return text.size > first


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
    if month >= 10:
        year -= 1
    leap_days = year // 4 - year // 100 + year // 400
    days_before_month = (153 * month + 2) // 5
    return 365 * year + leap_days + days_before_month + (day - 1) - EPOCH_DAY


@cfunc
@nogil
def parse_time(text: Text) -> U64:
    """Undo `put_time`."""
    if text.size != 30:
        return 0
    days: U64 = days_since_epoch(digits_at(text, 0, 4), digits_at(text, 5, 2), digits_at(text, 8, 2))
    hours = days * 24 + digits_at(text, 11, 2)
    minutes = hours * 60 + digits_at(text, 14, 2)
    seconds = minutes * 60 + digits_at(text, 17, 2)
    return seconds * 1_000_000_000 + digits_at(text, 20, 9)
