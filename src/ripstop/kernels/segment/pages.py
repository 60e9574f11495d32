"""Reads a Parquet page of plain texts that may be null. Arrow reads only all the pages of a row group."""

from cython import address, cast, cfunc, inline, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import bit_at, text_of
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.protobuf import NARROW, enter, read_value, read_varint
from ripstop.kernels.base.types import CursorRef, Flag, Input, Size, Text


@cfunc
@inline
@nogil
def put_plain_text(column: Column, row: Size, values: CursorRef) -> Flag:
    """Move the next text into a row. Each follows its length, in four bytes."""
    values.kind = NARROW
    if not read_value(values) or cast(Size, values.value) > values.limit - values.at:
        return False
    column.start(row)
    column.data.put(values.at, values.value)
    values.at += values.value
    return True


@cfunc
@nogil
def put_texts(column: Column, row: Size, end: Size, levels: Text, values: Text) -> Flag:
    """Fill the rows up to `end`. Return whether the levels and the values were sound, and matched."""
    runs = enter(levels)
    texts = enter(values)
    while row < end and read_varint(address(runs)):
        packed: Flag = runs.value & 1
        count: Size = runs.value >> 1  # of bytes if it is packed, and else of rows
        size: Size = count if packed else 1
        if size > runs.limit - runs.at:
            return False
        for place in range(min(8 * count if packed else count, end - row)):
            present: Flag = bit_at(runs.at, place) if packed else runs.at[0] != 0
            if present and not put_plain_text(column, row, address(texts)):
                return False
            row += 1
        runs.at += size
    return row == end and texts.at == texts.limit


def put_page(column: Column, row: Size, rows: Size, levels: Input, values: Input) -> None:
    """Put a page's texts into a column, from `row` on, or raise Damaged.

    `levels` has a bit for each row with a text, in runs that are either repeats of one or packed eight to a byte.
    """
    sound: Flag = column.last_row < row and 0 <= rows <= column.rows - row
    with nogil:
        sound = sound and put_texts(column, row, row + rows, text_of(levels), text_of(values))
    if not sound:
        raise errors.Damaged("a page does not hold the texts that it should")
