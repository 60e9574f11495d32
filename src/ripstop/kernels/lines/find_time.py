"""Finds the time in a line of a log, and turns it into nanoseconds."""

from collections.abc import Callable
from os.path import commonprefix

import cython
from cython import address, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.string import memset

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import I64, U8, Bytes, Code, Cursor, CursorRef, Flag, Size, Stamp, Text, Void
from ripstop.kernels.json.values import days_since_epoch
from ripstop.kernels.lines.severity import LEVEL_NAMES, skip_colour
from ripstop.kernels.lines.time_formats import days_in_month, is_digit, is_letter, peek, take_name, take_stamp

# Where one is the start of another, the longer comes first.
TIME_FORMATS = [
    *(f"%Y-%m-%d{gap}%H:%M{seconds}" for seconds in (":%S", "%p%z") for gap in "T "),
    *(f"%Y{mark}%m{mark}%d %H:%M:%S" for mark in "/."),
    "%Y%m%dT%H%M%S",
    *("%d/%b/%Y:%H:%M:%S", "%d/%b/%Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%d %b %Y %H:%M:%S"),
    *(f"%<{mark}%>{mark}%Y{gap}%H:%M{seconds}" for seconds in (":%S", "%p%z") for mark in "/.-" for gap in (" ", ", ")),
    "%s",
    *("%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S", "%b %d, %Y %H:%M:%S", "%b %d %Y %H:%M:%S", "%b %d %H:%M:%S"),
    "%L%m%d %H:%M:%S",
]
NANOS = declare(cython.const[I64], 1_000_000_000)
DAY_S = declare(Code, 86400)
SEARCHED_BYTES = declare(Code, 200)
DISORDER_S = declare(Code, 600)  # how far out of order a log's lines may be
ZONE_STEP_S = declare(Code, 900)  # no zone changes its offset between quarter hours


@final
@cclass
class Clock:
    """One file's. `offsets_at` gives a zone's offset at a local time, in seconds: as it first comes, and as it last."""

    previous = declare(I64, visibility="public")
    written = declare(I64, visibility="public")  # in seconds. A time without a year is the last such before this.
    day_first = declare(cython.int, visibility="public")  # 1 or -1, once a date such as 25/12/2027 has shown which
    yearless = declare(Flag, visibility="readonly")
    ambiguous: Text  # the first date whose order nothing had settled
    ordered: Flag  # some time has been written in a way that leaves no doubt
    stamp: Stamp
    end: Bytes  # of the time just found
    formats: Interner
    shared: Buffer  # for each format, how many bytes it starts with that the one before does
    given: Flag
    offsets_at: object
    quarter: I64
    offsets: I64[2]

    def __init__(self, formats: list[str] | None, offsets_at: Callable[[int], tuple[int, int]] | None) -> None:
        self.formats, self.given, self.offsets_at, self.quarter = Interner(), formats is not None, offsets_at, -1
        self.shared, last = Buffer(), b""
        for format in dict.fromkeys(map(str.encode, TIME_FORMATS if formats is None else formats)):
            self.formats.add(text_of(format))
            self.shared.put_byte(min(255, len(commonprefix([last, format]))))  # noqa: RUF071
            last = format

    @cfunc
    @nogil
    def find(self, line: Text) -> I64:
        """A time that follows prose is part of the message: one word may come first, and before a number none."""
        cursor = enter(line)
        words = 0
        self.end, self.stamp.level = line.start, 0
        if peek(address(cursor)) in b" \t" and not self.given:
            return 0
        while cursor.at < line.start + min(line.size, SEARCHED_BYTES):
            skip_colour(address(cursor))
            before: U8 = cursor.at[-1] if cursor.at > line.start else 0
            if self.given or words <= 1 or before == ord("["):
                if time := self.take(cursor, words == 0 and cursor.at - line.start < 16):
                    return time
                if self.ambiguous.start == cursor.at:
                    break
            words += self.pass_word(address(cursor))
        self.stamp.level = 0
        return 0

    @cfunc
    @inline
    @nogil
    def pass_word(self, cursor: CursorRef) -> Flag:
        """Step to where a time could next begin. Return whether that passed a plain word, other than a level."""
        ahead = cursor[0]
        level: Flag = take_name(address(ahead), LEVEL_NAMES) >= 0
        plain: Flag = not level and ahead.at - cursor.at > 1 and ahead.at[-1] >= 97 and peek(address(ahead)) in b" :,=("
        while cursor.at < cursor.limit:
            cursor.at += 1
            if cursor.at[-1] in b" \t[(>=|,;\"'" or peek(cursor) == 27:
                break
            if self.given and not is_digit(cursor.at[-1]) and not is_letter(cursor.at[-1]):
                break
        return plain

    @cfunc
    @nogil
    def read(self, text: Text) -> I64:
        """Read the value of a field that is known to be a time."""
        return self.take(enter(text), True)

    @cfunc
    @nogil
    def take(self, start: Cursor, number_may_be_time: Flag) -> I64:
        first = peek(address(start))
        misfit: Size = 256  # a format that starts with this much of the last fails as that did
        for place in range(self.formats.count if self.given or is_digit(first) or 65 <= first <= 90 else 0):
            if self.shared.data[place] >= misfit:
                continue
            cursor = start
            memset(address(self.stamp), 0, cython.sizeof(Stamp))
            misfit = take_stamp(self.formats.get(place), address(cursor), address(self.stamp))
            if not misfit:
                epoch = self.stamp.epoch
                if epoch and not self.given and not (number_may_be_time and epoch < self.written + 366 * DAY_S):
                    return 0
                if self.stamp.unordered and not self.order_day_and_month(Text(start.at, cursor.at - start.at)):
                    return 0
                self.ordered |= not self.stamp.unordered
                self.end, seconds = cursor.at, epoch or self.seconds()
                return seconds * NANOS + self.stamp.nanos if seconds > 0 else 0
        return 0

    @cfunc
    @nogil
    def order_day_and_month(self, written: Text) -> Flag:
        stamp = address(self.stamp)
        if not self.day_first and stamp.month != stamp.day:
            self.day_first = (stamp.month > 12) - (stamp.day > 12)
            if not self.day_first:
                self.ambiguous = self.ambiguous if self.ambiguous.size else written
                return False
        if self.day_first > 0:
            stamp.month, stamp.day = stamp.day, stamp.month
        return stamp.month <= 12

    @cfunc
    @nogil
    def seconds(self) -> I64:
        stamp = address(self.stamp)
        of_day: I64 = 3600 * stamp.hour + 60 * stamp.minute + stamp.second
        if not stamp.year:
            self.yearless, stamp.year = True, 1971 + self.written // (365 * DAY_S)
            # Two days allow for the widest difference between zones.
            while stamp.year > 1970 and (
                days_since_epoch(stamp.year, stamp.month, stamp.day) * DAY_S + of_day > self.written + 2 * DAY_S
                or stamp.day > days_in_month(stamp.year, stamp.month)
            ):
                stamp.year -= 1
        if stamp.day > days_in_month(stamp.year, stamp.month):
            return 0
        local: I64 = days_since_epoch(stamp.year, stamp.month, stamp.day) * DAY_S + of_day
        if stamp.zoned or self.offsets_at is None:
            return local - stamp.offset
        if local // ZONE_STEP_S != self.quarter:
            self.look_up(local // ZONE_STEP_S)
        # An hour that comes twice is read as the first, unless that would be a long step back from the line before.
        early, late, previous = local - self.offsets[0], local - self.offsets[1], self.previous // NANOS
        return late if late > early and previous - early > DISORDER_S else early

    @cfunc
    @nogil
    def look_up(self, quarter: I64) -> Void:
        self.quarter = quarter
        with cython.gil:
            self.offsets[0], self.offsets[1] = self.offsets_at(quarter * ZONE_STEP_S)  # type: ignore[operator]
