"""Finds the level in a line of a log, as one of OTLP's severity numbers."""

import cython
from cython import address, cfunc, declare, inline, nogil

from ripstop.common import levels
from ripstop.kernels.base.buffer import ascii_text, text_of
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import U8, Bytes, Code, CursorRef, Flag, Size, Text, Void
from ripstop.kernels.lines.time_formats import is_digit, is_letter, peek, take, take_digits, take_name

LEVEL_NAMES = declare(Interner, Interner())
LEVEL_NUMBERS = declare(U8[64])
LEVEL_KEY = declare(Text, ascii_text(b"level"))
LEVEL_BYTES = declare(Code, 160)  # how far into a line one may lie
PLAIN_LEVELS = declare(Size, len(levels.LEVELS))  # the first names, which are seldom a message's first word


def define_levels() -> None:
    for name in (*levels.LEVELS[1:], "warning", *levels.RANKS):
        if levels.RANKS[name]:
            LEVEL_NUMBERS[LEVEL_NAMES.add(text_of(name.encode()))] = 4 * levels.RANKS[name] - 3


define_levels()


@cfunc
@inline
@nogil
def skip_colour(cursor: CursorRef) -> Void:
    while take(cursor, 27):
        while cursor.at < cursor.limit and not is_letter(cursor.at[0]):
            cursor.at += 1
        cursor.at += cursor.at < cursor.limit


@cfunc
@nogil
def syslog_severity(priority: cython.int) -> cython.int:
    return b"\x15\x15\x15\x11\x0d\x0a\x09\x05"[priority & 7]


def severity_of_priority(priority: int) -> int:
    return syslog_severity(priority)


@cfunc
@nogil
def klog_severity(letter: U8) -> cython.int:
    return 9 if letter == ord("I") else 13 if letter == ord("W") else 17 if letter == ord("E") else 21


@cfunc
@nogil
def named_severity(value: Text) -> cython.int:
    """Read a field's value: a name, or a number from 10 to 60 as Pino and Bunyan write them."""
    cursor = enter(value)
    if (name := take_name(address(cursor), LEVEL_NAMES)) >= 0:
        return LEVEL_NUMBERS[name]
    number = take_digits(address(cursor), 2, 2, 10, 60)
    return number // 10 * 4 - 3 if number > 0 and value.size == 2 else 0


@cfunc
@nogil
def find_severity(line: Text, after_time: Bytes) -> cython.int:
    """A level is in capitals, or is set off from the message; otherwise "no error" would be an error."""
    cursor = enter(line)
    rest = address(cursor)
    if take(rest, ord("<")) and (priority := take_digits(rest, 1, 3, 0, 191)) >= 0 and take(rest, ord(">")):
        return syslog_severity(priority)
    limit = line.start + min(line.size, LEVEL_BYTES)
    leading: Flag = True
    before: U8 = ord(" ")
    while cursor.at < limit:
        skip_colour(rest)
        start = cursor.at
        if not is_letter(peek(rest)):
            leading |= before == ord(":") and peek(rest) == ord(" ")
            before = peek(rest)
            cursor.at += cursor.at < cursor.limit
            continue
        while is_letter(peek(rest)):
            cursor.at += 1
        after = peek(rest)
        shouted: Flag = start[0] <= 90 and cursor.at[-1] <= 90
        enclosed: Flag = before in b"[<:" and after in b"]>"
        keyed: Flag = before == ord("=") and start - line.start >= 6 and same_text(Text(start - 6, 5), LEVEL_KEY)
        apart: Flag = before not in b'/_"' and not is_digit(before) and after not in b"/_=" and not is_digit(after)
        if 3 <= cursor.at - start <= 13 and (enclosed or keyed or (apart and (shouted or leading))):
            word = enter(Text(start, cursor.at - start))
            name = take_name(address(word), LEVEL_NAMES)
            timed: Flag = after_time > line.start and 0 <= start - after_time <= 3 and name < PLAIN_LEVELS
            if name >= 0 and (enclosed or keyed or shouted or timed or after in b":\t"):
                return LEVEL_NUMBERS[name]
        leading, before = cursor.at <= after_time, cursor.at[-1]
    return 0
