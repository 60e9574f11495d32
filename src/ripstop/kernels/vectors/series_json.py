"""Writes series as the HTTP APIs of Prometheus and Loki do."""

import cython
from cython import address, cast, cfunc, nogil
from cython.cimports.libc.math import fabs, isfinite, isnan
from cython.cimports.libc.stdlib import atoi
from cython.cimports.libc.string import memchr

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.types import F64, I64, U64, Bytes, Doubles, Filled, Flag, Indices, Input, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.write import put_digits, put_escaped
from ripstop.kernels.vectors.label_sets import take_label_text
from ripstop.kernels.vectors.types import Grid, GridFlags


@cfunc
@nogil
def put_as_go_does(out: Buffer, value: F64, shortest: Text, is_positional: Flag) -> Void:
    """Lay out the shortest digits of a double, which come as JSON, with an exponent if it is very large or small."""
    if not isfinite(value):
        out.put_ascii(b"NaN" if isnan(value) else b"+Inf" if value > 0 else b"-Inf")
        return
    mark = cast(Bytes, memchr(shortest.start, ord("e"), shortest.size))
    if mark == cython.NULL:
        is_whole: Flag = shortest.start[shortest.size - 2] == ord(".") and shortest.start[shortest.size - 1] == ord("0")
        out.put(shortest.start, shortest.size - 2 if is_whole else shortest.size)
        return
    exponent = atoi(cast(cython.p_const_char, mark + 1))
    if not (is_positional or 1e-6 <= fabs(value) < 1e21):
        out.put(shortest.start, mark - shortest.start)
        out.put_ascii(b"e-" if exponent < 0 else b"e+")
        put_digits(out, -exponent if exponent < 0 else exponent, 2)
        return
    if value < 0:
        out.put_byte(ord("-"))
    if exponent < 0:
        out.put_ascii(b"0.")
        for _ in range(-exponent - 1):
            out.put_byte(ord("0"))
    digits: Size = 0
    for at in range(mark - shortest.start):
        if shortest.start[at] >= ord("0"):
            if digits and digits == exponent + 1:
                out.put_byte(ord("."))
            out.put_byte(shortest.start[at])
            digits += 1
    for _ in range(exponent + 1 - digits):
        out.put_byte(ord("0"))


def present_samples(values: Grid, present: GridFlags, times: Indices) -> tuple[Filled, Filled, Filled]:
    """Return the offsets of each row's samples, and their times and values."""
    if not (values.shape[0] == present.shape[0] and values.shape[1] == present.shape[1] == times.shape[0]):
        raise IndexError("the arrays differ in shape")
    offsets = Buffer(8 * values.shape[0] + 8)
    found_times = Buffer(8 * values.shape[0] * values.shape[1])
    found_values = Buffer(found_times.capacity)
    offsets.put_u64(0)
    with nogil:
        for row in range(values.shape[0]):
            for step in range(values.shape[1]):
                if present[row, step]:
                    found_times.put_u64(times[step])
                    found_values.put(address(values[row, step]), 8)
            offsets.put_u64(found_times.size >> 3)
    return offsets, found_times, found_values


def go_numbers(values: Doubles, listed: bytes, is_positional: Flag) -> Column:
    """Return doubles as Go writes them, given the same as a JSON array. Positional ones never have an exponent."""
    rest = Text(listed, len(listed) - 1)
    column = Column(values.shape[0], len(listed))
    with nogil:
        for row in range(values.shape[0]):
            start = rest.start + 1
            comma = cast(Bytes, memchr(start, ord(","), rest.size - 1))
            size = rest.size - 1 if comma == cython.NULL else comma - start
            column.start(row)
            put_as_go_does(column.data, values[row], Text(start, size), is_positional)
            if comma != cython.NULL:
                rest = Text(comma, rest.size - size - 1)
    return column


@cfunc
@nogil
def put_label_object(out: Buffer, labels: Text) -> Void:
    out.put_byte(ord("{"))
    while labels.size:
        out.put_byte(ord('"'))
        put_escaped(out, take_label_text(address(labels)))
        out.put_ascii(b'":"')
        put_escaped(out, take_label_text(address(labels)))
        out.put_ascii(b'",' if labels.size else b'"')
    out.put_byte(ord("}"))


def label_objects(sets: View) -> Filled:
    """Return a JSON array of label sets."""
    out = Buffer()
    out.put_byte(ord("["))
    for row in range(sets.rows):
        if row:
            out.put_byte(ord(","))
        put_label_object(out, sets.text(row))
    out.put_byte(ord("]"))
    return out


@cfunc
@nogil
def put_sample_pair(out: Buffer, ms: I64, text: Text, is_histogram: Flag) -> Void:
    out.put_ascii(b"[-" if ms < 0 else b"[")
    magnitude = cast(U64, -ms if ms < 0 else ms)
    put_digits(out, magnitude // 1000, 1)
    if magnitude % 1000:
        out.put_byte(ord("."))
        put_digits(out, magnitude % 1000, 3)
    if is_histogram:
        out.put_byte(ord(","))
        out.put_text(text)
        out.put_ascii(b"],")
    else:
        out.put_ascii(b',"')
        out.put_text(text)
        out.put_ascii(b'"],')


def series_objects(
    sets: View, offsets: Indices, times: Indices, texts: View, is_histogram: Input, instant: Flag
) -> Filled:
    """Return an object for each series that has samples, each followed by a comma.

    `texts` has each sample's value. `is_histogram` flags those that are JSON objects, and is empty if none is.
    """
    if offsets.shape[0] != sets.rows + 1 or not offsets[sets.rows] <= times.shape[0] == texts.rows:
        raise IndexError("the columns differ in length")
    out = Buffer(40 * texts.rows + 64)
    kinds: cython.int = 2 if is_histogram.shape[0] else 1
    with nogil:
        for row in range(sets.rows):
            if offsets[row] == offsets[row + 1]:
                continue
            out.put_ascii(b'{"metric":')
            put_label_object(out, sets.text(row))
            out.put_byte(ord(","))
            for kind in range(kinds):
                is_open: Flag = False
                for at in range(offsets[row], offsets[row + 1]):
                    if kinds > 1 and is_histogram[at] != kind:
                        continue
                    if not is_open:
                        out.put_ascii(b'"histogram' if kind else b'"value')
                        out.put_ascii(b'":' if instant else b's":[')
                        is_open = True
                    put_sample_pair(out, times[at], texts.text(at), kind)
                if is_open and not instant:
                    out.replace_last(ord("]"))
                    out.put_byte(ord(","))
            out.replace_last(ord("}"))
            out.put_byte(ord(","))
    return out
