"""Arrow's column layouts, as kernels fill and read them. A cell is a number or a run of bytes."""

import cython
from cython import cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.buffer import Buffer, ascii_text, load_u64
from ripstop.kernels.c import I64, U64, Bytes, Filled, Flag, Size, Text, Void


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

    def __init__(self, rows: Size) -> None:
        self.rows, self.last_row = rows, -1
        self.valid, self.slots, self.data = Buffer(rows // 8 + 1), Buffer(8 * rows + 8), Buffer()
        self.valid.put_zeros(rows // 8 + 1)

    def numbers(self) -> list[Filled]:
        self.slots.put_zeros(8 * self.rows - self.slots.size)
        return [self.valid, self.slots]

    def texts(self) -> list[Filled]:
        self.start_cells(self.rows)
        return [self.valid, self.slots, self.data]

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
@inline
@nogil
def load_signed(numbers: Bytes, place: Size, width: Size) -> I64:
    if width == 8:
        return load_u64(numbers + 8 * place)
    if width == 4:
        return cast(cython.p_const_int, numbers)[place]
    return cast(cython.p_const_short, numbers)[place] if width == 2 else cast(cython.p_const_schar, numbers)[place]


@final
@cclass
class View:
    """A column being read, through the addresses of buffers that `owner` keeps alive. With none, all is null."""

    owner: object
    rows: Size
    valid: Bytes
    indices: Bytes
    offsets: cython.p_const_int
    data: Bytes
    width: Size  # of an index, if there are any; else of what the offsets count, if there are any; else of a number

    def __init__(
        self,
        owner: object = None,
        rows: Size = 0,
        valid: Size = 0,
        indices: Size = 0,
        offsets: Size = 0,
        data: Size = 0,
        width: Size = 1,
    ) -> None:
        self.owner, self.rows, self.width = owner, rows, width
        self.valid, self.data = cast(Bytes, valid), cast(Bytes, data)
        self.indices, self.offsets = cast(Bytes, indices), cast(cython.p_const_int, offsets)

    @cfunc
    @inline
    @nogil
    def has(self, row: Size) -> Flag:
        return row < self.rows and (self.valid == cython.NULL or self.valid[row >> 3] >> (row & 7) & 1 == 1)

    @cfunc
    @inline
    @nogil
    def number(self, row: Size) -> U64:
        return load_signed(self.data, row, self.width) if self.offsets == cython.NULL and self.has(row) else 0

    @cfunc
    @inline
    @nogil
    def text(self, row: Size) -> Text:
        if self.offsets == cython.NULL or not self.has(row):
            return ascii_text(b"")
        unit = self.width
        if self.indices != cython.NULL:
            row, unit = load_signed(self.indices, row, self.width), 1
        return Text(self.data + self.offsets[row] * unit, (self.offsets[row + 1] - self.offsets[row]) * unit)
