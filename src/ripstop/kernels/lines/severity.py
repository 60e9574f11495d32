"""Finds the level in a line of a log, as one of OTLP's severity numbers."""

import cython
from cython import address, cfunc, declare, inline, nogil

from ripstop.common import levels
from ripstop.kernels.base.ascii import is_capital, is_digit, is_letter, peek, take, take_any, take_digits
from ripstop.kernels.base.buffer import ascii_text, text_of
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import U8, Bytes, Code, CursorRef, Flag, Size, Text, Void
from ripstop.kernels.lines.time_formats import take_name

INFO_SEVERITY = declare(Code, 9)
WARN_SEVERITY = declare(Code, 13)
ERROR_SEVERITY = declare(Code, 17)
FATAL_SEVERITY = declare(Code, 21)
# Of emergency, alert, critical, error, warning, notice, informational and debug.
SYSLOG_SEVERITIES = declare(U8[8], [21, 21, 21, 17, 13, 10, 9, 5])

ESCAPE = declare(Code, 27)
LEVEL_NAMES = declare(Interner, Interner())
LEVEL_NUMBERS = declare(U8[64])
LEVEL_KEY = declare(Text, ascii_text(b"level"))
LEVEL_BYTES = declare(Code, 160)  # how far into a line one may lie
PLAIN_LEVELS = declare(Size, len(levels.LEVELS))  # the first names, which are seldom a message's first word


@cfunc
@inline
@nogil
def severity_of_rank(rank: Size) -> cython.int:
    """Return the first of a level's four severity numbers. Rank 1 is trace, and 6 fatal."""
    return 4 * rank - 3


def define_levels() -> None:
    for name in (*levels.LEVELS[1:], "warning", *levels.RANKS):
        if levels.RANKS[name]:
            LEVEL_NUMBERS[LEVEL_NAMES.add(text_of(name.encode()))] = severity_of_rank(levels.RANKS[name])


define_levels()


@cfunc
@inline
@nogil
def skip_colour(cursor: CursorRef) -> Void:
    """Step over a terminal's escape sequences, each of which ends in a letter."""
    while take(cursor, ESCAPE):
        while cursor.at < cursor.limit and not is_letter(cursor.at[0]):
            cursor.at += 1
        take_any(cursor)


@cfunc
@nogil
def syslog_severity(priority: cython.int) -> cython.int:
    return SYSLOG_SEVERITIES[priority & 7]


def severity_of_priority(priority: int) -> int:
    """Return the severity number for a syslog priority."""
    return syslog_severity(priority)


@cfunc
@nogil
def klog_severity(letter: U8) -> cython.int:
    if letter == ord("I"):
        return INFO_SEVERITY
    if letter == ord("W"):
        return WARN_SEVERITY
    return ERROR_SEVERITY if letter == ord("E") else FATAL_SEVERITY


@cfunc
@nogil
def named_severity(value: Text) -> cython.int:
    """Read a field's value: a name, or a number from 10 to 60 as Pino and Bunyan write them."""
    cursor = enter(value)
    while take(address(cursor), ord(" ")):  # loggers pad their levels to one width
        pass
    name = take_name(address(cursor), LEVEL_NAMES)
    if name >= 0:
        return LEVEL_NUMBERS[name]
    number = take_digits(address(cursor), 2, 2, 10, 60)
    return severity_of_rank(number // 10) if number > 0 and value.size == 2 else 0


@cfunc
@nogil
def find_severity(line: Text, after_time: Bytes) -> cython.int:
    """Return the severity of a line that has no fields, or 0.

    A level is in capitals, or is set off from the message; otherwise "no error" would be an error.
    """
    cursor = enter(line)
    rest = address(cursor)
    if take(rest, ord("<")):
        priority = take_digits(rest, 1, 3, 0, 191)
        if priority >= 0 and take(rest, ord(">")):
            return syslog_severity(priority)
    limit = line.start + min(line.size, LEVEL_BYTES)
    leading: Flag = True  # no word of the message has come yet
    before: U8 = ord(" ")
    while cursor.at < limit:
        skip_colour(rest)
        start = cursor.at
        if not is_letter(peek(rest)):
            if before == ord(":") and peek(rest) == ord(" "):
                leading = True
            before = peek(rest)
            take_any(rest)
            continue
        while is_letter(peek(rest)):
            cursor.at += 1
        after = peek(rest)
        shouted: Flag = is_capital(start[0]) and is_capital(cursor.at[-1])
        enclosed: Flag = before in b"[<:" and after in b"]>"
        keyed: Flag = before == ord("=") and start - line.start >= 6 and same_text(Text(start - 6, 5), LEVEL_KEY)
        apart: Flag = before not in b'/_"' and not is_digit(before) and after not in b"/_=" and not is_digit(after)
        if 3 <= cursor.at - start <= 13 and (enclosed or keyed or (apart and (shouted or leading))):
            word = enter(Text(start, cursor.at - start))
            name = take_name(address(word), LEVEL_NAMES)
            follows_time: Flag = after_time > line.start and 0 <= start - after_time <= 3 and name < PLAIN_LEVELS
            if name >= 0 and (enclosed or keyed or shouted or follows_time or after in b":\t"):
                return LEVEL_NUMBERS[name]
        leading = cursor.at <= after_time
        before = cursor.at[-1]
    return 0
