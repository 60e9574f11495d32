"""Copies chosen rows out of a source, so that an answer does not keep the whole source in memory."""

import cython
from cython import cast, cclass, cfunc, declare, final, inline, nogil, p_longlong, p_ulonglong

from ripstop.kernels.base.buffer import Buffer, ascii_text, text_of
from ripstop.kernels.base.types import I64, U8, U32, U64, Code, Filled, Flag, Indices, Input, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.query.template import RowTemplate, Views, put_stored_row

# What a column's cells are. Those of any other kind are JSON.
NUMBER_CELLS = declare(Code, ord("n"))
STRING_CELLS = declare(Code, ord("s"))
LIST_CELLS = declare(Code, ord("l"))
ATTRIBUTE_CELLS = declare(Code, ord("a"))  # JSON that a template puts together from several columns

COLUMNS_MAX = declare(Code, 62)  # a row has a bit for each, one that is never set, and one to be marked by
ROW_WEIGHT = declare(Code, 96)  # what stands for a row's null cells, its braces and its id
NUMBER_WEIGHT = declare(Code, 32)
LONG_TEXT_BYTES = declare(Code, 256)


@cfunc
@inline
@nogil
def text_in(texts: Text, cell: U64) -> Text:
    """Return the text that a cell points to. A cell that came over the network may point anywhere."""
    start: Size = cell >> 32
    size: Size = cast(U32, cell)
    return Text(texts.start + start, size) if start + size <= texts.size else ascii_text(b"")


@cfunc
@inline
@nogil
def weight_of(kind: U8, text: Text) -> I64:
    """Return at least as many bytes as JSON takes for the text."""
    if kind != STRING_CELLS:
        return 4 * text.size if kind == LIST_CELLS else text.size
    special: U8 = 0
    for place in range(text.size):
        special |= (text.start[place] < 32) | (text.start[place] == ord('"')) | (text.start[place] == ord("\\"))
    weight: I64 = text.size
    for place in range(text.size if special else 0):
        byte = text.start[place]
        if byte in b'"\\\n\t\r':
            weight += 1
        elif byte < 32:
            weight += 5
    return weight


@final
@cclass
class Fragment:
    """Some rows of one source, column by column. A cell is a number, or the start and size of a text in `texts`.

    Rows that share a text, such as their resource, point to one copy. A row's weight is the most that it takes as JSON.
    """

    rows = declare(Size, visibility="readonly")
    weight = declare(I64, visibility="readonly")
    stored: U64  # a bit for each column that has cells
    starts: Size[64]  # of each such column, in `cells`
    masks: Buffer  # for each row, a bit for each cell that is not null
    weights: Buffer
    cells: Buffer
    texts: Buffer

    def __init__(self, rows: Size, stored: U64) -> None:
        """All its cells are null."""
        self.rows = rows
        self.stored = stored & ((cast(U64, 1) << COLUMNS_MAX) - 1)
        count: Size = 0
        for column in range(COLUMNS_MAX):
            self.starts[column] = count
            if self.stored >> column & 1:
                count += rows
        self.masks = zeroed(8 * rows)
        self.weights = zeroed(8 * rows)
        self.cells = zeroed(8 * count)
        self.texts = Buffer(128 * rows)

    def size(self) -> int:
        return self.masks.size + self.weights.size + self.cells.size + self.texts.capacity

    def row_weights(self) -> Filled:
        return self.weights

    def buffers(self) -> tuple[int, Filled, Filled, Filled]:
        """Return all that `fragment_of` needs."""
        return self.stored, self.masks, self.cells, self.texts

    def select(self, kinds: bytes, rows: list[int]) -> Fragment:  # noqa: F821
        """Return a copy of some of its rows."""
        chosen = Fragment(len(rows), self.stored)
        copies: dict[int, int] = {}  # of long texts, so that rows which shared one still do
        for place in range(chosen.rows):
            row: Size = rows[place]
            if not 0 <= row < self.rows:
                raise IndexError("the fragment has no such row")
            mask = cast(p_ulonglong, self.masks.data)[row] & self.stored
            chosen.add_weight(place, cast(p_longlong, self.weights.data)[row])
            for column in range(min(len(kinds), COLUMNS_MAX)):
                if mask >> column & 1:
                    cell = self.column(column)[row]
                    if cast(U8, kinds[column]) != NUMBER_CELLS:
                        cell = chosen.copy_text(self, cell, copies)
                    chosen.set(column, place, cell, 0)
        chosen.texts.check()
        return chosen

    @cfunc
    def copy_text(self, other: Fragment, cell: U64, copies: dict[int, int]) -> U64:  # noqa: F821
        text = text_in(other.texts.since(0), cell)
        if text.size < LONG_TEXT_BYTES:
            return self.add_text(text)
        if cell not in copies:
            copies[cell] = self.add_text(text)
        return copies[cell]

    @cfunc
    @inline
    @nogil
    def column(self, column: Size) -> p_ulonglong:
        return cast(p_ulonglong, self.cells.data) + self.starts[column]

    @cfunc
    @inline
    @nogil
    def add_text(self, text: Text) -> U64:
        start: U64 = self.texts.size
        self.texts.put_text(text)
        return start << 32 | text.size

    @cfunc
    @inline
    @nogil
    def add_weight(self, row: Size, weight: I64) -> Void:
        cast(p_longlong, self.weights.data)[row] += weight
        self.weight += weight

    @cfunc
    @inline
    @nogil
    def set(self, column: Size, row: Size, cell: U64, weight: I64) -> Void:
        self.column(column)[row] = cell
        cast(p_ulonglong, self.masks.data)[row] |= cast(U64, 1) << column
        self.add_weight(row, weight)

    @cfunc
    @nogil
    def gather_plain(self, column: Size, kind: U8, name_weight: I64, view: View, rows: Indices) -> Void:
        for place in range(self.rows):
            row = rows[place]
            if not view.has(row):
                continue
            if kind == NUMBER_CELLS:
                self.set(column, place, view.number(row), name_weight + NUMBER_WEIGHT)
            else:
                text = view.text(row)
                self.set(column, place, self.add_text(text), name_weight + weight_of(kind, text))

    @cfunc
    @nogil
    def gather_coded(self, column: Size, kind: U8, name_weight: I64, view: View, rows: Indices, seen: Buffer) -> Void:
        """Copy each text of the dictionary at most once. `seen` gets each one's cell and weight."""
        seen.size = 0
        seen.put_zeros(16 * view.texts)
        if seen.overflowed:
            return
        for place in range(self.rows):
            row = rows[place]
            if not view.has(row):
                continue
            known = cast(p_ulonglong, seen.data) + 2 * view.code(row)
            if not known[1]:
                known[0] = self.add_text(view.text(row))
                known[1] = name_weight + weight_of(kind, view.text(row))
            self.set(column, place, known[0], known[1])

    @cfunc
    @nogil
    def gather_written(
        self, column: Size, name_weight: I64, template: RowTemplate, views: Views, rows: Indices
    ) -> Void:
        for place in range(self.rows):
            start: U64 = self.texts.size
            put_stored_row(self.texts, template, views, rows[place])
            size: U64 = self.texts.size - start
            self.set(column, place, start << 32 | size, name_weight + size)


@cfunc
def zeroed(size: Size) -> Buffer:
    buffer = Buffer(size)
    buffer.put_zeros(size)
    return buffer


@final
@cclass
class Gatherer:
    """Makes Fragments of the same columns. Each has a kind, and the weight of its name."""

    kinds: Input
    name_weights: Input
    attributes: RowTemplate

    def __init__(self, kinds: Input, name_weights: Input, attributes: RowTemplate) -> None:
        if not kinds.shape[0] == name_weights.shape[0] <= COLUMNS_MAX:
            raise IndexError("each of a few columns needs a kind and a weight")
        self.kinds = kinds
        self.name_weights = name_weights
        self.attributes = attributes

    def gather(self, columns: list[View], rows: Indices) -> Fragment:
        """`columns` starts with one for each kind. The template of attributes may point to any."""
        views = Views(columns)
        stored: U64 = 0
        for column in range(self.kinds.shape[0]):
            if self.kinds[column] == ATTRIBUTE_CELLS or cast(View, views.at(column)).rows:
                stored |= cast(U64, 1) << column
        fragment = Fragment(rows.shape[0], stored)
        seen = Buffer()
        with nogil:
            for place in range(fragment.rows):
                fragment.add_weight(place, ROW_WEIGHT)
            for column in range(self.kinds.shape[0]):
                if stored >> column & 1:
                    self.gather_column(fragment, column, views, rows, seen)
        seen.check()
        fragment.texts.check()
        return fragment

    @cfunc
    @nogil
    def gather_column(self, fragment: Fragment, column: Size, views: Views, rows: Indices, seen: Buffer) -> Void:
        kind, name_weight = self.kinds[column], self.name_weights[column]
        is_coded: Flag = cast(View, views.at(column)).indices != cython.NULL
        if kind == ATTRIBUTE_CELLS:
            fragment.gather_written(column, name_weight, self.attributes, views, rows)
        elif is_coded:
            fragment.gather_coded(column, kind, name_weight, cast(View, views.at(column)), rows, seen)
        else:
            fragment.gather_plain(column, kind, name_weight, cast(View, views.at(column)), rows)


def fragment_of(stored: U64, masks: Input, cells: Input, texts: Input) -> Fragment:
    """Return a Fragment like the one whose `buffers` these were, but for its weights."""
    fragment = Fragment(masks.shape[0] // 8, stored)
    if masks.shape[0] != fragment.masks.size or cells.shape[0] != fragment.cells.size:
        raise ValueError("the columns differ in length")
    fragment.masks.size = 0
    fragment.masks.put_text(text_of(masks))
    fragment.cells.size = 0
    fragment.cells.put_text(text_of(cells))
    fragment.texts.put_text(text_of(texts))
    fragment.texts.check()
    return fragment
