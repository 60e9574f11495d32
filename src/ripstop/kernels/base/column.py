"""Fills Arrow's column layouts. A cell is a number or a run of bytes."""

import cython
from cython import cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.types import U64, Filled, Size, Text, Void


@final
@cclass
class Column:
    """A column being filled, in row order. Cells that are passed over are null."""

    valid: Buffer
    slots: Buffer  # each row's number, or the offsets of the rows in `data`
    data: Buffer
    rows = declare(Size, visibility="readonly")
    filled = declare(Size, visibility="readonly")
    last_row: Size

    def __init__(self, rows: Size, capacity: Size = 64) -> None:
        self.rows, self.last_row = rows, -1
        self.valid, self.slots, self.data = Buffer(rows // 8 + 1), Buffer(8 * rows + 8), Buffer(capacity)
        self.valid.put_zeros(rows // 8 + 1)

    def numbers(self) -> list[Filled]:
        self.slots.put_zeros(8 * self.rows - self.slots.size)
        return [self.valid, self.slots]

    def texts(self) -> list[Filled]:
        self.start_cells(self.rows)
        return [self.valid, self.slots, self.data]

    def coded(self) -> tuple[Filled, Filled, "Column"]:
        """Return which rows have a text, its number among the distinct ones, in 32 bits, and those."""
        self.start_cells(self.rows)
        self.data.check()
        ends, distinct, codes = cast(cython.p_int, self.slots.data), Interner(), Buffer(4 * self.rows)
        with nogil:
            for row in range(self.rows):
                text = Text(self.data.data + ends[row], ends[row + 1] - ends[row])
                codes.put_u32(distinct.add(text) if self.valid.data[row >> 3] >> (row & 7) & 1 else 0)
        return self.valid, codes, column_of(distinct)

    @cfunc
    @inline
    @nogil
    def mark(self, row: Size) -> Void:
        valid = self.valid.data
        valid[row >> 3] |= 1 << (row & 7)
        self.filled += 1
        self.last_row = row

    @cfunc
    @inline
    @nogil
    def start_cells(self, last: Size) -> Void:
        offsets, end = cast(cython.p_int, self.slots.data), self.data.size
        for row in range(self.slots.size >> 2, last + 1):
            offsets[row] = end
        self.slots.size = 4 * last + 4

    @cfunc
    @inline
    @nogil
    def start(self, row: Size) -> Void:
        """What is next put in `data` is this row's cell."""
        self.start_cells(row)
        self.mark(row)

    @cfunc
    @inline
    @nogil
    def set(self, row: Size, value: U64) -> Void:
        numbers = cast(cython.p_ulonglong, self.slots.data)
        for skipped in range(self.slots.size >> 3, row):
            numbers[skipped] = 0
        numbers[row] = value
        self.slots.size = 8 * row + 8
        self.mark(row)


@cfunc
def column_of(texts: Interner) -> Column:
    column = Column(texts.count)
    for number in range(texts.count):
        column.start(number)
        column.data.put_text(texts.get(number))
    column.data.overflowed |= texts.texts.overflowed
    return column
