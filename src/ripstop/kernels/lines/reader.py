"""Turns lines of text into log records."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.string import memchr

from ripstop import limits
from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.protobuf import VARINT, WIDE, enter, open_field, put_number, put_sized
from ripstop.kernels.base.types import I64, Bytes, Code, Filled, Flag, Input, Line, LineRef, Progress, Size, Text, Void
from ripstop.kernels.base.utf8 import is_utf8
from ripstop.kernels.lines.containers import take_text, unwrap_line
from ripstop.kernels.lines.fields import ATTRIBUTES, FieldWriter
from ripstop.kernels.lines.find_time import Clock
from ripstop.kernels.lines.severity import find_severity, klog_severity

LOG_RECORDS = declare(Code, 2)
LINE_BYTES_MAX = declare(Size, limits.LINE_BYTES_MAX)
BROKEN_BYTES_MAX = declare(Size, limits.RECORD_BYTES_MAX // 4)  # repairing invalid UTF-8 can triple a text


@cfunc
@inline
@nogil
def trimmed(text: Text) -> Text:
    """NULs are left by a crash, or by a writer that kept its offset; a byte-order mark by any file that was joined."""
    cursor = enter(text)
    while cursor.at < cursor.limit and cursor.at[0] == 0:
        cursor.at += 1
    take_text(address(cursor), ascii_text(b"\xef\xbb\xbf"))
    while cursor.limit > cursor.at and cursor.limit[-1] in b"\r\0":
        cursor.limit -= 1
    return Text(cursor.at, cursor.limit - cursor.at)


@cfunc
@inline
@nogil
def is_blank(text: Text) -> Flag:
    cursor = enter(text)
    while cursor.at < cursor.limit and cursor.at[0] in b" \t":
        cursor.at += 1
    return cursor.at == cursor.limit


@final
@cclass
class LineReader:
    """One file's. A container's pieces are joined into lines, lines perhaps into entries, and each entry is a row."""

    clock = declare(Clock, visibility="readonly")
    runtime_clock: Clock
    fields: FieldWriter
    multiline: Flag
    out: Buffer
    scratch: Buffer
    stdout: Buffer  # the pieces so far of an unfinished line
    stderr: Buffer
    unfinished: Line[3]
    joined: Buffer  # the lines so far of an entry
    entry: Line
    entry_is_timed: Flag
    attributes: Text
    observed: I64
    partial: Flag
    progress: Progress
    settled: Progress  # as it was when last nothing was left open
    ambiguous = declare(bytes, visibility="readonly")

    def __init__(self, clock: Clock, multiline: Flag) -> None:
        self.clock, self.runtime_clock, self.fields = clock, Clock(None, None), FieldWriter(clock)
        self.multiline = multiline

    def read(
        self, text: Input, attributes: Input, observed: I64, partial: Flag, closing: Flag, bytes_max: Size
    ) -> tuple[Filled, dict[str, int]]:
        """Return records, as members of ScopeLogs, and how far they go. Only if `closing` is the last entry whole.

        Each gets these further `attributes`, and with `partial` is marked as part of a longer line.
        """
        self.out = self.fields.out = Buffer(2 * text.shape[0])
        self.scratch, self.stdout, self.stderr, self.joined = Buffer(), Buffer(), Buffer(), Buffer()
        self.attributes, self.observed, self.partial = text_of(attributes), observed, partial
        self.progress = self.settled = Progress(0, 0, 0, 0, 0, self.clock.previous)
        self.clock.ambiguous = Text(cython.NULL, 0)
        self.ambiguous = b""
        with nogil:
            self.walk(text_of(text), closing, bytes_max)
        if self.scratch.overflowed or self.stdout.overflowed or self.stderr.overflowed or self.joined.overflowed:
            raise MemoryError
        out, self.out.size, self.clock.previous = self.out, self.settled.size, self.settled.previous
        self.out = self.fields.out = self.scratch = self.stdout = self.stderr = self.joined = None  # type: ignore[assignment]
        return out, self.settled

    @cfunc
    @nogil
    def walk(self, text: Text, closing: Flag, bytes_max: Size) -> Void:
        at: Bytes = text.start
        limit = at + text.size
        began: Size = 0  # where the line being joined began, or -1 if another has ended since
        while at < limit and self.settled.size < bytes_max:
            began = began if self.stdout.size or self.stderr.size else at - text.start
            end = cast(Bytes, memchr(at, ord("\n"), limit - at))
            end = limit if end == cython.NULL else end
            line = unwrap_line(trimmed(Text(at, end - at)), self.runtime_clock, self.scratch)
            at = min(end + 1, limit)
            if line.stream == 1:
                self.gather(address(line), self.stdout)
            elif line.stream == 2:
                self.gather(address(line), self.stderr)
            if not line.unfinished:
                self.add(line, -1 if self.stdout.size or self.stderr.size else began)
                began = -1
                if not (self.multiline or self.stdout.size or self.stderr.size):
                    self.settle(at - text.start)
        if closing and at == limit:
            self.close_entry()
            self.partial = True
            self.put_entry(self.unfinished[1], self.stdout.since(0))
            self.put_entry(self.unfinished[2], self.stderr.since(0))
            self.settle(text.size)

    @cfunc
    @inline
    @nogil
    def settle(self, used: Size) -> Void:
        self.progress.used, self.progress.size, self.progress.previous = used, self.out.size, self.clock.previous
        self.settled = self.progress

    @cfunc
    @nogil
    def gather(self, line: LineRef, pieces: Buffer) -> Void:
        """Join a container's pieces. Their line takes the time of the first."""
        if not pieces.size:
            self.unfinished[line.stream] = line[0]
        if pieces.size or line.unfinished:
            pieces.put_text(line.text)
            line.text, line.time = pieces.since(0), self.unfinished[line.stream].time
            pieces.size *= line.unfinished
        line.text = trimmed(line.text)

    @cfunc
    @nogil
    def add(self, line: Line, began: Size) -> Void:
        if not self.multiline:
            self.put_entry(line, line.text)
            return
        timed: Flag = line.text.size and (line.text.start[0] == ord("{") or self.clock.find(line.text) != 0)
        if self.joined.size and line.stream == self.entry.stream and not timed and self.continues(line.text):
            self.joined.put_byte(ord("\n"))
        else:
            self.close_entry()
            if began >= 0:
                self.settle(began)
            self.entry, self.entry_is_timed = line, timed
        self.joined.put_text(line.text)

    @cfunc
    @nogil
    def continues(self, text: Text) -> Flag:
        """After a line with a time, any without one does. Otherwise it takes the look of a stack trace."""
        cursor = enter(text)
        indented: Flag = not text.size or text.start[0] in b" \t"
        return self.entry_is_timed or indented or take_text(address(cursor), ascii_text(b"Caused by: "))

    @cfunc
    @nogil
    def close_entry(self) -> Void:
        while self.joined.size and self.joined.data[self.joined.size - 1] == ord("\n"):
            self.joined.size -= 1
        self.put_entry(self.entry, self.joined.since(0))
        self.joined.size = 0

    @cfunc
    @nogil
    def put_entry(self, line: Line, text: Text) -> Void:
        sound = is_utf8(text)
        most = LINE_BYTES_MAX if sound else BROKEN_BYTES_MAX
        partial: Flag = self.partial or text.size > most
        self.progress.undecodable += not sound
        if not partial and is_blank(text):
            return
        while text.size:
            size = min(text.size, most)
            while most - 3 < size < text.size and text.start[size] & 0xC0 == 0x80:
                size -= 1
            self.put_record(line, Text(text.start, size), partial)
            text = Text(text.start + size, text.size - size)

    @cfunc
    @nogil
    def put_record(self, line: Line, text: Text, partial: Flag) -> Void:
        record, body = open_field(self.out, LOG_RECORDS), open_field(self.out, 5)
        put_sized(self.out, 1, text)
        self.out.close_length(body)
        if line.labels.size and text.size <= BROKEN_BYTES_MAX:
            self.fields.put_fields(line.labels)
        structured: Flag = text.size <= BROKEN_BYTES_MAX and self.fields.put_fields(text)
        time, severity = self.fields.time * structured, self.fields.severity * structured
        if not structured or (self.clock.given and not time):
            time = self.clock.find(text)
        if not structured:
            severity = (
                klog_severity(self.clock.stamp.level) if self.clock.stamp.level else find_severity(text, self.clock.end)
            )
        if self.clock.ambiguous.size:
            self.note_ambiguity(line.time)
        self.out.put_text(self.attributes)
        if line.stream:
            put_sized(self.out, ATTRIBUTES, ascii_text(b"\n\x0clog.iostream\x12\x08\n\x06stdout"))
            if line.stream == 2:
                self.out.size -= 3
                self.out.put_ascii(b"err")
        if partial:
            put_sized(self.out, ATTRIBUTES, ascii_text(b"\n\x0blog.partial\x12\x02\x10\x01"))
        if structured:
            self.fields.put_ids()
        if severity:
            put_number(self.out, 2, VARINT, severity)
        self.progress.timeless += not (line.time or time)
        self.clock.previous = line.time or time or self.clock.previous
        if self.clock.previous:
            put_number(self.out, 1, WIDE, self.clock.previous)
        if self.observed:
            put_number(self.out, 11, WIDE, self.observed)
        self.out.close_length(record)
        self.progress.rows += 1

    @cfunc
    @nogil
    def note_ambiguity(self, runtime_time: I64) -> Void:
        """It matters only if nothing else has given the file's lines a time."""
        written = self.clock.ambiguous
        self.clock.ambiguous = Text(cython.NULL, 0)
        if not (runtime_time or self.clock.ordered):
            with cython.gil:
                self.ambiguous = self.ambiguous or written.start[: written.size]
