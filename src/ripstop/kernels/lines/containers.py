"""Takes a container's own output out of the line in which its runtime logged it."""

from cython import address, cfunc, nogil

from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.protobuf import enter, payload
from ripstop.kernels.base.types import CursorRef, Flag, Line, LineRef, Text
from ripstop.kernels.json.tokens import QUOTED, next_member, token_text
from ripstop.kernels.json.values import put_unescaped
from ripstop.kernels.lines.find_time import Clock
from ripstop.kernels.lines.time_formats import peek, take


@cfunc
@nogil
def take_text(cursor: CursorRef, text: Text) -> Flag:
    found: Flag = cursor.limit - cursor.at >= text.size and same_text(Text(cursor.at, text.size), text)
    cursor.at += text.size * found
    return found


@cfunc
@nogil
def take_stream(cursor: CursorRef, line: LineRef) -> Flag:
    line.stream = 1 if take_text(cursor, ascii_text(b"stdout")) else 2 * take_text(cursor, ascii_text(b"stderr"))
    return line.stream != 0


@cfunc
@nogil
def unwrap_cri(text: Text, clock: Clock, line: LineRef) -> Flag:
    """`TIME stdout F text`. In place of F, P says that the text goes on in the stream's next line."""
    cursor = enter(text)
    rest = address(cursor)
    if text.size < 29 or text.start[10] != ord("T"):
        return False
    while cursor.at < cursor.limit and cursor.at[0] != ord(" "):
        cursor.at += 1
    if not (take(rest, ord(" ")) and take_stream(rest, line) and take(rest, ord(" ")) and peek(rest) in b"PF"):
        return False
    line.unfinished = peek(rest) == ord("P")
    while cursor.at < cursor.limit and not take(rest, ord(" ")):  # further tags may follow
        cursor.at += 1
    line.text, line.time = Text(cursor.at, cursor.limit - cursor.at), clock.read(text)
    return line.time != 0


@cfunc
@nogil
def unwrap_docker(text: Text, clock: Clock, scratch: Buffer, line: LineRef) -> Flag:
    """`{"log":"text\\n","stream":"stdout","time":"TIME"}`. Without the newline, the text goes on."""
    cursor = enter(text)
    field, key = address(cursor), Text(text.start, 0)
    if not take_text(field, ascii_text(b'{"log":"')):
        return False
    cursor, scratch.size = enter(text), 0
    while next_member(field, address(key)):
        value = enter(token_text(field))
        if same_text(key, ascii_text(b"log")):
            if cursor.kind != QUOTED or not put_unescaped(scratch, token_text(field)):
                return False
        elif same_text(key, ascii_text(b"stream")):
            take_stream(address(value), line)
        elif same_text(key, ascii_text(b"time")):
            line.time = clock.read(token_text(field))
        elif same_text(key, ascii_text(b"attrs")):
            line.labels = payload(field)
        else:
            return False  # something else wrote it, and none of that may be lost
    line.text = scratch.since(0)
    line.unfinished = not (scratch.size and scratch.data[scratch.size - 1] == ord("\n"))
    line.text.size -= not line.unfinished
    return line.stream != 0 and line.time != 0 and cursor.kind == ord("}") and cursor.at == cursor.limit


@cfunc
@nogil
def unwrap_line(text: Text, clock: Clock, scratch: Buffer) -> Line:
    """Any other line is itself, in stream 0."""
    plain = Line(text, Text(text.start, 0), 0, 0, False)
    line = plain
    return (
        line if unwrap_docker(text, clock, scratch, address(line)) or unwrap_cri(text, clock, address(line)) else plain
    )
