"""Reads a Parquet page of plain texts that may be null. Arrow reads only all the pages of a row group."""

from cython import address, nogil

from ripstop import errors
from ripstop.kernels.base.buffer import text_of
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.protobuf import NARROW, enter, read_value, read_varint
from ripstop.kernels.base.types import Flag, Input, Size


def put_page(column: Column, row: Size, rows: Size, levels: Input, values: Input) -> None:
    """`levels` has a bit for each row with a text, in runs that are either repeats of one or packed eight to a byte."""
    runs, texts, end = enter(text_of(levels)), enter(text_of(values)), row + rows
    texts.kind = NARROW  # each follows its length, in four bytes
    sound: Flag = column.last_row < row and 0 <= rows <= column.rows - row
    with nogil:
        while sound and row < end and read_varint(address(runs)):
            packed: Flag = runs.value & 1
            length: Size = runs.value >> 1
            size: Size = length if packed else 1
            sound = size <= runs.limit - runs.at
            for place in range(min(8 * length if packed else length, end - row) if sound else 0):
                if runs.at[place >> 3] >> (place & 7) & 1 if packed else runs.at[0]:
                    sound &= read_value(address(texts)) and texts.at + texts.value <= texts.limit
                    column.start(row)
                    column.data.put(texts.at, texts.value * sound)
                    texts.at += texts.value * sound
                row += 1
            runs.at += size * sound
    if not sound or row < end or texts.at < texts.limit:
        raise errors.Damaged("a page does not hold the texts that it should")
