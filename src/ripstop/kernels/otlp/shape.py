"""A shape is a record without its values: the steps that put it back together from a row.

A step is four bytes: what to do, a type, a column and a field number. A LITERAL's last three are its length.
"""

import cython
from cython import cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import Code, Text, Void

LITERAL = declare(Code, 0)  # copy the bytes that follow
OPEN = declare(Code, 1)  # begin a message, whose length is worked out at its CLOSE
CLOSE = declare(Code, 2)
CELL = declare(Code, 3)  # a field whose value is the column's cell
TOKEN = declare(Code, 4)  # a field whose value is the next string or number in the column's JSON
SKIP = declare(Code, 5)  # pass a token that stands for no bytes
ATTRIBUTE = declare(Code, 6)  # a whole attribute, from the column that has its key


@cfunc
@inline
@nogil
def put_step(shape: Buffer, step: cython.uint, type: cython.uint, column: cython.uint, number: cython.uint) -> Void:
    shape.put_u32(step | type << 8 | column << 16 | number << 24)


@cfunc
@nogil
def put_literal(shape: Buffer, text: Text) -> Void:
    shape.put_u32(LITERAL | text.size << 8)
    shape.put_text(text)
