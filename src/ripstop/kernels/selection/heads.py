"""Reads what the first points of runs say beyond their labels."""

import cython
from cython import address, cast, cfunc, declare, inline, nogil, p_void

from ripstop.kernels.base.buffer import Buffer, ascii_text
from ripstop.kernels.base.column import Column
from ripstop.kernels.base.hashing import Interner, same_text
from ripstop.kernels.base.protobuf import enter
from ripstop.kernels.base.types import U64, Filled, Flag, Size, Text, Void
from ripstop.kernels.base.view import View
from ripstop.kernels.json.tokens import next_member, next_token, token_text
from ripstop.kernels.json.values import parse_double


@cfunc
@inline
@nogil
def same_in_all(views: Buffer, row: Size, other: Size) -> Flag:
    for place in range(views.size // 8):
        if not cast(View, cast(cython.pp_void, views.data)[place]).same_in(row, other):
            return False
    return True


def distinct_rows(columns: list[View], rows: Size) -> tuple[Filled, Filled]:
    """Return the first of each set of equal rows, and each row's set, both in 64 bits."""
    views = Buffer()
    for column in columns:
        pointer = cast(p_void, cast(View, column, typecheck=True))
        views.put(address(pointer), 8)
    distinct = Interner()
    cells = Buffer()
    firsts = Buffer()
    numbers = Buffer(8 * rows)
    number: Size = 0
    with nogil:
        for row in range(rows):
            if not (row and same_in_all(views, row, row - 1)):
                cells.size = 0
                for place in range(views.size // 8):
                    put_row_cell(cells, cast(View, cast(cython.pp_void, views.data)[place]), row)
                number = distinct.add(cells.since(0))
                if 8 * number == firsts.size:
                    firsts.put_u64(row)
            numbers.put_u64(number)
    cells.check()
    distinct.texts.check()
    return firsts, numbers


@cfunc
@inline
@nogil
def put_row_cell(out: Buffer, view: View, row: Size) -> Void:
    out.put_byte(view.has(row))
    if view.offsets == cython.NULL:
        out.put_u64(view.number(row))
    elif view.indices != cython.NULL:
        out.put_u32(view.code(row) if view.has(row) else 0)
    else:
        out.put_u32(view.text(row).size)
        out.put_text(view.text(row))


def split_quantiles(quantiles: View) -> tuple[Column, Column]:
    """Return, from summaries' JSON, a list of each one's quantiles and a list of their values."""
    levels = Column(quantiles.rows)
    values = Column(quantiles.rows)
    key = declare(Text)
    with nogil:
        for row in range(quantiles.rows):
            if not quantiles.has(row):
                continue
            levels.start(row)
            values.start(row)
            cursor = enter(quantiles.text(row))
            while next_token(address(cursor)) in (ord("["), ord(",")):
                level: U64 = 0
                value: U64 = 0
                while next_member(address(cursor), address(key)):
                    is_level = same_text(key, ascii_text(b"quantile"))
                    parse_double(token_text(address(cursor)), address(level) if is_level else address(value))
                levels.data.put_u64(level)
                values.data.put_u64(value)
    return levels, values
