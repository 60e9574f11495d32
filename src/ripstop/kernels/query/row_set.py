"""The rows of several Fragments in one order, read by column or written by a template."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil, p_ulonglong

from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.types import U64, Code, Filled, Flag, Indices, Input, Size, Text, Void
from ripstop.kernels.json.write import put_integer
from ripstop.kernels.otlp.schema import DOUBLE, STRING
from ripstop.kernels.query.fragment import COLUMNS_MAX, Fragment, text_in, zeroed
from ripstop.kernels.query.template import (
    AS_IS,
    BODY,
    FLAG,
    PLAIN_BODY,
    PLAIN_TEXT,
    POINT_VALUE,
    RowTemplate,
    Slot,
    put_cell,
    put_lead,
)

ROWS_MAX = declare(Code, 2**24)
USUAL_ROW_BYTES = declare(Code, 384)  # as JSON, beside its own texts
MARK_BIT = declare(Code, 63)
MARK_COLUMN = MARK_BIT  # for Python

# One row: which of its cells are not null, its cell of the first column, and where the other columns start.
Row = cython.struct(mask=U64, cells=p_ulonglong, starts=cython.pointer[Size], texts=Text)


@cfunc
@inline
@nogil
def has_cell(row: cython.pointer[Row], column: Size) -> Flag:
    return 0 <= column < COLUMNS_MAX and row.mask >> column & 1 == 1


@cfunc
@inline
@nogil
def number_cell(row: cython.pointer[Row], column: Size) -> U64:
    return row.cells[row.starts[column]] if has_cell(row, column) else 0


@cfunc
@inline
@nogil
def text_cell(row: cython.pointer[Row], column: Size) -> Text:
    return text_in(row.texts, number_cell(row, column)) if has_cell(row, column) else ascii_text(b"")


@cfunc
@inline
@nogil
def line_cell(row: cython.pointer[Row], body: Size, body_is_json: Size) -> Text:
    """Return a body as a line of text. Bytes and NaN are stored as JSON strings, which need no escapes."""
    text = text_cell(row, body)
    if has_cell(row, body_is_json) and text.size >= 2 and text.start[0] == ord('"'):
        return Text(text.start + 1, text.size - 2)
    return text


@cfunc
@inline
@nogil
def put_slot(out: Buffer, slot: cython.pointer[Slot], row: cython.pointer[Row]) -> Void:
    form = slot.form
    if form == FLAG:
        put_lead(out, slot.prefix if row.mask >> (slot.column & 63) & 1 else slot.otherwise)
    elif has_cell(row, slot.column):
        put_lead(out, slot.prefix)
        if form == PLAIN_BODY:
            put_cell(out, PLAIN_TEXT, line_cell(row, slot.column, slot.second), 0)
            return
        if form == BODY:
            form = AS_IS if has_cell(row, slot.second) else STRING
        elif form == POINT_VALUE:
            form = DOUBLE
        put_cell(out, form, text_cell(row, slot.column), number_cell(row, slot.column))
    elif form == POINT_VALUE and has_cell(row, slot.second):
        put_lead(out, slot.prefix)
        put_integer(out, number_cell(row, slot.second))
    else:
        put_lead(out, slot.otherwise)


@final
@cclass
class RowSet:
    """Each Fragment comes with its rows' positions among `count`. A row whose position is past that is left out."""

    fragments: list[Fragment]  # the rows point into these
    memory: Buffer
    rows: cython.pointer[Row]
    count: Size
    size: Size  # of the Fragments' texts

    def __init__(self, count: Size, fragments: list[Fragment], positions: list[Indices]) -> None:
        if not 0 <= count < ROWS_MAX or len(fragments) != len(positions):
            raise ValueError("each Fragment needs its positions")
        self.fragments = list(fragments)
        self.memory = zeroed(count * cython.sizeof(Row))
        self.rows = cast(cython.pointer[Row], self.memory.data)
        self.count = count
        for number in range(len(fragments)):
            self.place(fragments[number], positions[number])

    def place(self, fragment: Fragment, positions: Indices) -> None:
        self.size += fragment.texts.size
        masks = cast(p_ulonglong, fragment.masks.data)
        cells = cast(p_ulonglong, fragment.cells.data)
        starts = address(fragment.starts[0])
        for row in range(min(fragment.rows, positions.shape[0])):
            if 0 <= positions[row] < self.count:
                mask = masks[row] & fragment.stored
                self.rows[positions[row]] = Row(mask, cells + row, starts, fragment.texts.since(0))

    def mark(self, flags: Input) -> None:
        """Set the flags that a slot of the form `flag` finds in MARK_COLUMN."""
        for place in range(min(self.count, flags.shape[0])):
            if flags[place]:
                self.rows[place].mask |= cast(U64, 1) << MARK_BIT

    def first_with(self, column: Size) -> int:
        """Return the first row whose cell there is not null, or the count of rows."""
        for place in range(self.count):
            if has_cell(self.rows + place, column):
                return place
        return self.count

    def numbers(self, column: Size) -> Column:
        found = Column(self.count)
        for place in range(self.count):
            if has_cell(self.rows + place, column):
                found.set(place, number_cell(self.rows + place, column))
        return found

    def texts(self, column: Size) -> Column:
        found = Column(self.count)
        with nogil:
            for place in range(self.count):
                if has_cell(self.rows + place, column):
                    found.start(place)
                    found.data.put_text(text_cell(self.rows + place, column))
        return found

    def lines(self, body: Size, body_is_json: Size) -> Column:
        """Return each body as a line of text."""
        found = Column(self.count)
        with nogil:
            for place in range(self.count):
                found.start(place)
                found.data.put_text(line_cell(self.rows + place, body, body_is_json))
        return found

    def write(self, template: RowTemplate, separator: bytes, start: Size = 0, stop: Size = ROWS_MAX) -> Filled:
        """Return the rows, or those from `start` up to `stop`, with the separator between them."""
        start = max(0, start)
        stop = min(stop, self.count)
        out = Buffer(max(0, stop - start) * (USUAL_ROW_BYTES + self.size // max(1, self.count)))
        between = Text(separator, len(separator))
        with nogil:
            for place in range(start, stop):
                if place > start:
                    out.put_text(between)
                for number in range(template.count):
                    put_slot(out, template.slots + number, self.rows + place)
        return out
