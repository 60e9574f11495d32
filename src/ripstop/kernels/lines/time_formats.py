"""Reads a date and time as it is written, by a format in the manner of strptime."""

import cython
from cython import address, cfunc, declare, inline, nogil

from ripstop.kernels.base.ascii import is_capital, is_digit, is_letter, lowered, peek, take, take_digits
from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.types import I64, U8, CursorRef, Flag, Size, Text, TimePartsRef, Void

# In hours. Those that name several zones, such as CST and IST, are left to the reader's own zone.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9}
ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
MONTHS = "january february march april may june july august september october november december"
DAYS = "monday tuesday wednesday thursday friday saturday sunday"
ZONE_NAMES = declare(Interner, Interner())
ZONE_HOURS = declare(cython.int[32])
MONTH_NAMES = declare(Interner, Interner())  # of three letters, and in full
MONTH_NUMBERS = declare(cython.int[24])
DAY_NAMES = declare(Interner, Interner())


def define_calendar() -> None:
    for zone, hours in ZONES.items():
        ZONE_HOURS[ZONE_NAMES.add(text_of(zone.lower().encode()))] = hours
    for number, name in enumerate(MONTHS.encode().split(), 1):
        for spelling in (name[:3], name):
            MONTH_NUMBERS[MONTH_NAMES.add(text_of(spelling))] = number
    for name in DAYS.encode().split():
        for spelling in (name[:3], name):
            DAY_NAMES.add(text_of(spelling))


define_calendar()


@cfunc
@inline
@nogil
def take_space(cursor: CursorRef) -> Flag:
    """Step over a space, or a no-break one, wide or narrow. Java 20 and later put a narrow one before PM."""
    at = cursor.at
    left = cursor.limit - at
    if left >= 2 and at[0] == 0xC2 and at[1] == 0xA0:
        cursor.at += 2
    elif left >= 3 and at[0] == 0xE2 and at[1] == 0x80 and at[2] == 0xAF:
        cursor.at += 3
    return cursor.at > at or take(cursor, ord(" "))


@cfunc
@nogil
def take_name(cursor: CursorRef, names: Interner) -> Size:
    """Step over a run of letters. Return its number among the names, which are in lower case, or -1."""
    word = declare(U8[16])
    size: Size = 0
    while is_letter(peek(cursor)):
        word[size & 15] = lowered(cursor.at[0])
        size += 1
        cursor.at += 1
    return names.find(Text(address(word[0]), size)) if 0 < size <= 16 else -1


@cfunc
@nogil
def take_fraction(cursor: CursorRef) -> I64:
    """Read the digits of a fraction of a second, as nanoseconds."""
    value: I64 = 0
    scale: I64 = 100_000_000
    while is_digit(peek(cursor)):
        value += scale * (cursor.at[0] - ord("0"))
        scale //= 10
        cursor.at += 1
    return value


@cfunc
@nogil
def take_point_and_fraction(cursor: CursorRef, parts: TimePartsRef) -> Void:
    if cursor.limit - cursor.at > 1 and cursor.at[0] in b".," and is_digit(cursor.at[1]):
        cursor.at += 1
        parts.nanos = take_fraction(cursor)


@cfunc
@nogil
def take_am_or_pm(cursor: CursorRef, parts: TimePartsRef) -> Void:
    ahead = cursor[0]
    rest = address(ahead)
    take_space(rest)
    half = peek(rest)
    if half not in b"APap" or not 1 <= parts.hour <= 12:
        return
    ahead.at += 1
    if (take(rest, ord("M")) or take(rest, ord("m"))) and not is_letter(peek(rest)):
        parts.hour %= 12
        if half in b"Pp":
            parts.hour += 12
        cursor.at = ahead.at


@cfunc
@nogil
def take_zone(cursor: CursorRef, parts: TimePartsRef) -> Void:
    """Read a zone's name, its offset, or both, as in GMT+0100."""
    ahead = cursor[0]
    rest = address(ahead)
    spaced: Flag = take_space(rest)
    offset_start = ahead.at
    zone = take_name(rest, ZONE_NAMES) if is_capital(peek(rest)) or not spaced else -1
    if zone >= 0 and peek(rest) != ord("_"):
        parts.zoned = True
        parts.offset = 3600 * ZONE_HOURS[zone]
        cursor.at = offset_start = ahead.at
        spaced = False
    ahead.at = offset_start
    if take_offset(rest, parts, spaced):
        cursor.at = ahead.at


@cfunc
@inline
@nogil
def take_offset(cursor: CursorRef, parts: TimePartsRef, spaced: Flag) -> Flag:
    """Read an offset such as +01, +0100 or +01:00. `spaced` says that a space came before it."""
    negative = take(cursor, ord("-"))
    if not (negative or take(cursor, ord("+"))):
        return False
    hours = take_digits(cursor, 2, 2, 0, 14)
    minutes: I64 = 0
    if take(cursor, ord(":")) or is_digit(peek(cursor)):
        minutes = take_digits(cursor, 2, 2, 0, 45)
    elif spaced and negative and hours > 9:  # as in "10:00:00 -12 items"
        return False
    if hours < 0 or minutes % 15 != 0 or is_digit(peek(cursor)):
        return False
    seconds = 3600 * hours + 60 * minutes
    parts.zoned = True
    parts.offset = -seconds if negative else seconds
    return True


@cfunc
@nogil
def take_epoch(cursor: CursorRef, parts: TimePartsRef) -> Flag:
    """Read a time since 1970. Ten digits are seconds, and each further three a finer unit."""
    parts.epoch = take_digits(cursor, 10, 10, 1_000_000_000, 9_000_000_000)
    after_seconds = cursor.at
    parts.nanos = take_fraction(cursor)
    finer_digits = cursor.at - after_seconds
    if not finer_digits:
        take_point_and_fraction(cursor, parts)
    return parts.epoch > 0 and finer_digits % 3 == 0 and finer_digits <= 9


@cfunc
@nogil
def take_directive(letter: U8, cursor: CursorRef, parts: TimePartsRef) -> Flag:
    """Read what a percent sign and this letter stand for."""
    value: I64 = 0  # negative if it does not fit
    if letter == ord("Y"):
        value = parts.year = take_digits(cursor, 4, 4, 1970, 2261)
    elif letter == ord("y"):
        value = take_digits(cursor, 2, 2, 0, 99)
        parts.year = value + (1900 if value >= 70 else 2000)
    elif letter == ord("m"):
        value = parts.month = take_digits(cursor, 1, 2, 1, 12)
    elif letter == ord("<"):  # `%<` and `%>` are a day and a month, in an order that the format does not know
        value = parts.month = take_digits(cursor, 1, 2, 1, 31)
        parts.unordered = True
    elif letter in b"de>":
        value = parts.day = take_digits(cursor, 1, 2, 1, 31)
    elif letter in b"bB":
        value = take_name(cursor, MONTH_NAMES)
        if value >= 0:
            parts.month = MONTH_NUMBERS[value]
    elif letter in b"aA":
        value = take_name(cursor, DAY_NAMES)
    elif letter in b"HI":
        value = parts.hour = take_digits(cursor, 1, 2, 0, 23)
    elif letter == ord("M"):
        value = parts.minute = take_digits(cursor, 2, 2, 0, 59)
    elif letter == ord("S"):
        value = parts.second = take_digits(cursor, 2, 2, 0, 60)
        take_point_and_fraction(cursor, parts)
    elif letter == ord("f"):
        parts.nanos = take_fraction(cursor)
    elif letter == ord("s"):
        return take_epoch(cursor, parts)
    elif letter == ord("L"):  # klog's level, which it writes against the date
        parts.klog_level = peek(cursor)
        return parts.klog_level in b"IWEF" and take(cursor, parts.klog_level)
    elif letter == ord("%"):
        return take(cursor, letter)
    if letter in b"Sp":
        take_am_or_pm(cursor, parts)
    if letter in b"Sz":
        take_zone(cursor, parts)
    return value >= 0


@cfunc
@inline
@nogil
def take_formatted_time(format: Text, cursor: CursorRef, parts: TimePartsRef) -> Size:
    """Return 0 if the text fits the format, or else how much of the format it took to see that it does not.

    `%S` takes any fraction, half of the day and zone after it. `%p` and `%z` may be absent. Spaces may repeat.
    """
    place: Size = 0
    while place < format.size:
        letter: U8 = format.start[place]
        place += 1
        if letter == ord("%") and place < format.size:
            place += 1
            if not take_directive(format.start[place - 1], cursor, parts):
                return place
        elif letter == ord(" "):
            if not take_space(cursor):
                return place
            while take_space(cursor):
                pass
        elif not take(cursor, letter):
            return place
    return place + 1 if is_digit(peek(cursor)) else 0


@cfunc
@nogil
def days_in_month(year: I64, month: I64) -> I64:
    if month != 2:
        return 30 if month in (4, 6, 9, 11) else 31
    leap: Flag = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    return 29 if leap else 28
