"""Turns lines of text into log records."""

import cython
from cython import cast, cfunc, declare, nogil
from cython.cimports.libc.string import memchr

from ripstop.kernels.buffer import Buffer, text_of
from ripstop.kernels.c import Bytes, Code, Filled, Input, Size, Text, Void
from ripstop.kernels.utf8 import is_utf8
from ripstop.kernels.wire import open_field, put_sized

LOG_RECORDS = declare(Code, 2)


@cfunc
@nogil
def put_line(out: Buffer, line: Text, fields: Text) -> Void:
    record = open_field(out, LOG_RECORDS)
    body = open_field(out, 5)
    put_sized(out, 1, line)
    out.close_length(body)
    out.put_text(fields)
    out.close_length(record)


def records_of_lines(text: Input, fields: Input, lines_max: Size) -> tuple[Filled, int, int, int]:
    """Write each line that is not empty, with these further `fields`, as a member of ScopeLogs.

    Return them, the bytes used, the number of rows, and how many of those are not UTF-8.
    """
    out = Buffer(2 * text.shape[0])
    start = text_of(text).start
    at: Bytes = start
    limit = start + text.shape[0]
    rows, broken = 0, 0
    with nogil:
        while at < limit and rows < lines_max:
            end = cast(Bytes, memchr(at, ord("\n"), limit - at))
            end = limit if end == cython.NULL else end
            line = Text(at, end - at - (end > at and end[-1] == ord("\r")))
            at = min(end + 1, limit)
            if line.size:
                put_line(out, line, text_of(fields))
                rows += 1
                broken += not is_utf8(line)
    return out, at - start, rows, broken
