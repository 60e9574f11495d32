"""Finds the time in a line of a log, and turns it into nanoseconds."""

from collections.abc import Callable
from os.path import commonprefix

import cython
from cython import address, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.string import memset

from ripstop.kernels.base.ascii import is_capital, is_digit, is_letter, peek
from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import I64, U8, Bytes, Code, Cursor, CursorRef, Flag, Size, Text, TimeParts, Void
from ripstop.kernels.json.values import days_since_epoch
from ripstop.kernels.lines.severity import ESCAPE, LEVEL_NAMES, skip_colour
from ripstop.kernels.lines.time_formats import days_in_month, take_formatted_time, take_name

# Where one is the start of another, the longer comes first.
TIME_FORMATS = [
    *(f"%Y-%m-%d{gap}%H:%M{seconds}" for seconds in (":%S", "%p%z") for gap in "T "),
    "%Y/%m/%d %H:%M:%S",
    "%Y.%m.%d %H:%M:%S",
    "%Y%m%dT%H%M%S",
    "%d/%b/%Y:%H:%M:%S",
    "%d/%b/%Y %H:%M:%S",
    "%d-%b-%Y %H:%M:%S",
    "%d %b %Y %H:%M:%S",
    *(
        f"%<{separator}%>{separator}%Y{gap}%H:%M{seconds}"
        for seconds in (":%S", "%p%z")
        for separator in "/.-"
        for gap in (" ", ", ")
    ),
    "%s",
    "%a %b %d %H:%M:%S %Y",
    "%a, %d %b %Y %H:%M:%S",
    "%b %d, %Y %H:%M:%S",
    "%b %d %Y %H:%M:%S",
    "%b %d %H:%M:%S",
    "%L%m%d %H:%M:%S",
]
NANOS = declare(cython.const[I64], 1_000_000_000)
DAY_S = declare(Code, 86400)
SEARCHED_BYTES = declare(Code, 200)
EPOCH_SEARCHED_BYTES = declare(Code, 16)  # a number further into a line is not its time
DISORDER_S = declare(Code, 600)  # how far out of order a log's lines may be
ZONE_STEP_S = declare(Code, 900)  # no zone changes its offset between quarter hours


@final
@cclass
class TimeParser:
    """Reads the times in one file's lines, by the `formats` given or else by the usual ones.

    `offsets_at` gives the zone's offset at a local time, in seconds: as that time first comes, and as it last does.
    """

    previous = declare(I64, visibility="public")  # the time of the line before
    written = declare(I64, visibility="public")  # in seconds. A time without a year is the last such before this.
    day_first = declare(cython.int, visibility="public")  # 1 or -1, once a date such as 25/12/2027 has shown which
    yearless = declare(Flag, visibility="readonly")
    ambiguous: Text  # the first date whose order nothing had settled
    saw_unambiguous: Flag
    parts: TimeParts  # of the time just found
    end: Bytes  # of the time just found
    formats: Interner
    shared_prefixes: Buffer  # for each format, how many bytes it starts with that the one before does
    has_own_formats: Flag
    offsets_at: object
    quarter: I64  # the quarter hour whose offsets follow
    first_offset: I64
    last_offset: I64

    def __init__(self, formats: list[str] | None, offsets_at: Callable[[int], tuple[int, int]] | None) -> None:
        self.formats = Interner()
        self.shared_prefixes = Buffer()
        self.has_own_formats = formats is not None
        self.offsets_at = offsets_at
        self.quarter = -1
        last = b""
        for format in dict.fromkeys(map(str.encode, TIME_FORMATS if formats is None else formats)):
            self.formats.add(text_of(format))
            self.shared_prefixes.put_byte(min(255, len(commonprefix([last, format]))))  # noqa: RUF071
            last = format

    @cfunc
    @nogil
    def find(self, line: Text) -> I64:
        """Return a line's time, or 0.

        A time that follows prose is part of the message: one word may come first, and before a number none.
        """
        cursor = enter(line)
        words = 0
        self.end = line.start
        self.parts.klog_level = 0
        if peek(address(cursor)) in b" \t" and not self.has_own_formats:
            return 0
        while cursor.at < line.start + min(line.size, SEARCHED_BYTES):
            skip_colour(address(cursor))
            before: U8 = cursor.at[-1] if cursor.at > line.start else 0
            if self.has_own_formats or words <= 1 or before == ord("["):
                time = self.read_at(cursor, words == 0 and cursor.at - line.start < EPOCH_SEARCHED_BYTES)
                if time:
                    return time
                if self.ambiguous.start == cursor.at:
                    break
            if self.pass_word(address(cursor)):
                words += 1
        self.parts.klog_level = 0
        return 0

    @cfunc
    @inline
    @nogil
    def pass_word(self, cursor: CursorRef) -> Flag:
        """Step to where a time could next begin. Return whether that passed a word of prose, other than a level."""
        word = cursor[0]
        is_level: Flag = take_name(address(word), LEVEL_NAMES) >= 0
        is_prose: Flag = word.at - cursor.at > 1 and not is_capital(word.at[-1]) and peek(address(word)) in b" :,=("
        while cursor.at < cursor.limit:
            passed = cursor.at[0]
            cursor.at += 1
            if passed in b" \t[(>=|,;\"'" or peek(cursor) == ESCAPE:
                break
            if self.has_own_formats and not is_digit(passed) and not is_letter(passed):
                break
        return is_prose and not is_level

    @cfunc
    @nogil
    def read(self, text: Text) -> I64:
        """Read the value of a field that is known to be a time."""
        return self.read_at(enter(text), True)

    @cfunc
    @nogil
    def read_at(self, start: Cursor, number_may_be_time: Flag) -> I64:
        """Return the time that starts exactly here, or 0."""
        first = peek(address(start))
        if not (self.has_own_formats or is_digit(first) or is_capital(first)):
            return 0
        misfit: Size = 256  # a format that starts with this much of the last fails as that did
        for place in range(self.formats.count):
            if self.shared_prefixes.data[place] >= misfit:
                continue
            cursor = start
            memset(address(self.parts), 0, cython.sizeof(TimeParts))
            misfit = take_formatted_time(self.formats.get(place), address(cursor), address(self.parts))
            if not misfit:
                return self.nanoseconds(Text(start.at, cursor.at - start.at), number_may_be_time)
        return 0

    @cfunc
    @inline
    @nogil
    def nanoseconds(self, text: Text, number_may_be_time: Flag) -> I64:
        """Return the time whose parts were just read from `text`, or 0 if they are not one."""
        epoch = self.parts.epoch
        if epoch and not self.has_own_formats and not (number_may_be_time and epoch < self.written + 366 * DAY_S):
            return 0
        if not self.parts.unordered:
            self.saw_unambiguous = True
        elif not self.order_day_and_month(text):
            return 0
        self.end = text.start + text.size
        seconds = epoch or self.seconds()
        return seconds * NANOS + self.parts.nanos if seconds > 0 else 0

    @cfunc
    @nogil
    def order_day_and_month(self, text: Text) -> Flag:
        """Put the day and month in their places. Return False if nothing has yet shown which is which."""
        parts = address(self.parts)
        if not self.day_first and parts.month != parts.day:
            if (parts.month > 12) == (parts.day > 12):
                if not self.ambiguous.size:
                    self.ambiguous = text
                return False
            self.day_first = 1 if parts.month > 12 else -1
        if self.day_first > 0:
            parts.month, parts.day = parts.day, parts.month
        return parts.month <= 12

    @cfunc
    @nogil
    def seconds(self) -> I64:
        """Return the parts as seconds since 1970 in UTC, or 0 if there is no such day."""
        parts = address(self.parts)
        if not parts.year:
            self.guess_year()
        if not self.day_exists():
            return 0
        local = self.local_seconds()
        if parts.zoned or self.offsets_at is None:
            return local - parts.offset
        if local // ZONE_STEP_S != self.quarter:
            self.look_up_offsets(local // ZONE_STEP_S)
        # An hour that comes twice is read as the first, unless that would be a long step back from the line before.
        early = local - self.first_offset
        late = local - self.last_offset
        steps_back: Flag = self.previous // NANOS - early > DISORDER_S
        return late if late > early and steps_back else early

    @cfunc
    @nogil
    def guess_year(self) -> Void:
        """Take the last year in which the date came before the file was written."""
        latest = self.written + 2 * DAY_S  # which allows for the widest difference between zones
        self.yearless = True
        self.parts.year = 1971 + self.written // (365 * DAY_S)
        while self.parts.year > 1970 and (self.local_seconds() > latest or not self.day_exists()):
            self.parts.year -= 1

    @cfunc
    @inline
    @nogil
    def day_exists(self) -> Flag:
        return self.parts.day <= days_in_month(self.parts.year, self.parts.month)

    @cfunc
    @inline
    @nogil
    def local_seconds(self) -> I64:
        parts = address(self.parts)
        days = days_since_epoch(parts.year, parts.month, parts.day)
        return days * DAY_S + 3600 * parts.hour + 60 * parts.minute + parts.second

    @cfunc
    @nogil
    def look_up_offsets(self, quarter: I64) -> Void:
        self.quarter = quarter
        with cython.gil:
            self.first_offset, self.last_offset = self.offsets_at(quarter * ZONE_STEP_S)  # type: ignore[operator]
