"""Reads a date and time as it is written, by a format in the manner of strptime."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.types import I64, U8, CursorRef, Flag, Size, StampRef, Text, Void

# In hours. Those that name several zones, such as CST and IST, are left to the reader's own zone.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9}
ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
MONTHS = "january february march april may june july august september october november december"
DAYS = "monday tuesday wednesday thursday friday saturday sunday"
ZONE_NAMES = declare(Interner, Interner())
ZONE_HOURS = declare(cython.int[32])
CALENDAR_NAMES = declare(Interner, Interner())  # three letters and then all, of twelve months and seven days
CALENDAR_PLACES = declare(cython.int[64])


def define_calendar() -> None:
    for zone, hours in ZONES.items():
        ZONE_HOURS[ZONE_NAMES.add(text_of(zone.lower().encode()))] = hours
    for place, name in enumerate(f"{MONTHS} {DAYS}".encode().split(), 1):
        for spelling in (name[:3], name):
            CALENDAR_PLACES[CALENDAR_NAMES.add(text_of(spelling))] = place


define_calendar()


@cfunc
@inline
@nogil
def peek(cursor: CursorRef) -> U8:
    return cursor.at[0] if cursor.at < cursor.limit else 0


@cfunc
@inline
@nogil
def take(cursor: CursorRef, byte: U8) -> Flag:
    found: Flag = cursor.at < cursor.limit and cursor.at[0] == byte
    cursor.at += found
    return found


@cfunc
@inline
@nogil
def take_space(cursor: CursorRef) -> Flag:
    """Or a no-break one, wide or narrow. Java 20 and later put a narrow one before PM."""
    at, left = cursor.at, cursor.limit - cursor.at
    if left >= 2 and at[0] == 0xC2 and at[1] == 0xA0:
        cursor.at += 2
    elif left >= 3 and at[0] == 0xE2 and at[1] == 0x80 and at[2] == 0xAF:
        cursor.at += 3
    return cursor.at > at or take(cursor, ord(" "))


@cfunc
@inline
@nogil
def is_digit(byte: U8) -> Flag:
    return 48 <= byte <= 57


@cfunc
@inline
@nogil
def is_letter(byte: U8) -> Flag:
    return 97 <= byte | 32 <= 122


@cfunc
@inline
@nogil
def take_digits(cursor: CursorRef, least: Size, most: Size, low: I64, high: I64) -> I64:
    """Return -1 unless there are that many, with a value in that range."""
    start = cursor.at
    value: I64 = 0
    while cursor.at - start < most and is_digit(peek(cursor)):
        value = 10 * value + (cursor.at[0] - 48)
        cursor.at += 1
    return value if cursor.at - start >= least and low <= value <= high else -1


@cfunc
@nogil
def take_name(cursor: CursorRef, names: Interner) -> Size:
    """Step over a run of letters. Return its number among the names, which are in lower case, or -1."""
    word = declare(U8[16])
    size: Size = 0
    while is_letter(peek(cursor)):
        word[size & 15] = cursor.at[0] | 32
        size += 1
        cursor.at += 1
    return names.find(Text(address(word[0]), size)) if 0 < size <= 16 else -1


@cfunc
@nogil
def take_fraction(cursor: CursorRef) -> I64:
    """In nanoseconds."""
    value: I64 = 0
    scale: I64 = 100_000_000
    while is_digit(peek(cursor)):
        value += scale * (cursor.at[0] - 48)
        scale //= 10
        cursor.at += 1
    return value


@cfunc
@nogil
def take_point(cursor: CursorRef, stamp: StampRef) -> Void:
    if cursor.limit - cursor.at > 1 and cursor.at[0] in b".," and is_digit(cursor.at[1]):
        cursor.at += 1
        stamp.nanos = take_fraction(cursor)


@cfunc
@nogil
def take_half_of_day(cursor: CursorRef, stamp: StampRef) -> Void:
    ahead = cursor[0]
    take_space(address(ahead))
    half = peek(address(ahead))
    ahead.at += half in b"APap"
    if half in b"APap" and (take(address(ahead), ord("M")) or take(address(ahead), ord("m"))):  # noqa: SIM102
        if 1 <= stamp.hour <= 12 and not is_letter(peek(address(ahead))):
            stamp.hour = stamp.hour % 12 + 12 * (half in b"Pp")
            cursor.at = ahead.at


@cfunc
@nogil
def take_zone(cursor: CursorRef, stamp: StampRef) -> Void:
    """A name, an offset, or both, as in GMT+0100."""
    ahead = cursor[0]
    rest = address(ahead)
    spaced: Flag = take_space(rest)
    start = ahead.at
    if (65 <= peek(rest) <= 90 or not spaced) and (zone := take_name(rest, ZONE_NAMES)) >= 0 and peek(rest) != ord("_"):
        stamp.zoned, stamp.offset, cursor.at, spaced = True, 3600 * ZONE_HOURS[zone], ahead.at, False
        start = ahead.at
    ahead.at = start
    sign = 1 if take(rest, ord("+")) else -1 if take(rest, ord("-")) else 0
    if sign and (hours := take_digits(rest, 2, 2, 0, 14)) >= 0:
        colon = take(rest, ord(":"))
        whole: Flag = not colon and not is_digit(peek(rest))
        minutes = 0 if whole else take_digits(rest, 2, 2, 0, 45)
        # In "10:00:00 -12 items" it is no zone.
        if minutes % 15 == 0 and not is_digit(peek(rest)) and not (whole and spaced and sign < 0 and hours > 9):
            stamp.zoned, stamp.offset, cursor.at = True, sign * (3600 * hours + 60 * minutes), ahead.at


@cfunc
@nogil
def take_epoch(cursor: CursorRef, stamp: StampRef) -> Flag:
    """Ten digits are seconds, and each further three a finer unit."""
    seconds, start = take_digits(cursor, 10, 10, 1_000_000_000, 9_000_000_000), cursor.at
    stamp.nanos = take_fraction(cursor)
    finer = cursor.at - start
    if not finer:
        take_point(cursor, stamp)
    stamp.epoch = seconds
    return seconds > 0 and finer % 3 == 0 and finer <= 9


@cfunc
@nogil
def take_directive(letter: U8, cursor: CursorRef, stamp: StampRef) -> Flag:
    value: I64 = 0
    if letter == ord("Y"):
        value = stamp.year = take_digits(cursor, 4, 4, 1970, 2261)
    elif letter == ord("y"):
        value = take_digits(cursor, 2, 2, 0, 99)
        stamp.year = value + (1900 if value >= 70 else 2000)
    elif letter in b"m<":  # `%<` and `%>` are a day and a month, in an order that the format does not know
        value = stamp.month = take_digits(cursor, 1, 2, 1, 12 if letter == ord("m") else 31)
        stamp.unordered = letter == ord("<")
    elif letter in b"de>":
        value = stamp.day = take_digits(cursor, 1, 2, 1, 31)
    elif letter in b"bBaA":
        name = take_name(cursor, CALENDAR_NAMES)
        value = CALENDAR_PLACES[name] if name >= 0 and (CALENDAR_PLACES[name] <= 12) == (letter in b"bB") else -1
        stamp.month = value if letter in b"bB" else stamp.month
    elif letter in b"HI":
        value = stamp.hour = take_digits(cursor, 1, 2, 0, 23)
    elif letter == ord("M"):
        value = stamp.minute = take_digits(cursor, 2, 2, 0, 59)
    elif letter == ord("S"):
        value = stamp.second = take_digits(cursor, 2, 2, 0, 60)
        take_point(cursor, stamp)
    elif letter == ord("f"):
        stamp.nanos = take_fraction(cursor)
    elif letter == ord("s"):
        return take_epoch(cursor, stamp)
    elif letter == ord("L"):  # klog's level, which it writes against the date
        stamp.level = peek(cursor)
        return stamp.level in b"IWEF" and take(cursor, stamp.level)
    elif letter == ord("%"):
        return take(cursor, letter)
    if letter in b"Sp":
        take_half_of_day(cursor, stamp)
    if letter in b"Sz":
        take_zone(cursor, stamp)
    return value >= 0


@cfunc
@inline
@nogil
def take_stamp(format: Text, cursor: CursorRef, stamp: StampRef) -> Size:
    """Return 0 if it fits, or else how much of the format it took to see that it does not.

    `%S` takes any fraction, half of the day and zone after it. `%p` and `%z` may be absent. Spaces may repeat.
    """
    place: Size = 0
    while place < format.size:
        letter: U8 = format.start[place]
        place += 1
        if letter == ord("%") and place < format.size:
            place += 1
            if not take_directive(format.start[place - 1], cursor, stamp):
                return place
        elif not (take_space(cursor) if letter == ord(" ") else take(cursor, letter)):
            return place
        while letter == ord(" ") and take_space(cursor):
            pass
    return place + 1 if is_digit(peek(cursor)) else 0


@cfunc
@nogil
def days_in_month(year: I64, month: I64) -> I64:
    leap: Flag = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    return 28 + cast(I64, leap) if month == 2 else 30 + (month + month // 8) % 2
