"""The one logfmt parser: it splits a line into words, and tells those that are `key=value` from the rest."""

import cython
from cython import cfunc, declare, inline, nogil

from ripstop.kernels.base.ascii import peek, take
from ripstop.kernels.base.types import U8, Code, CursorRef, Flag, Text, Void
from ripstop.kernels.json.tokens import BARE, END, QUOTED, next_token

PAIR = declare(Code, 1)
NOT_A_PAIR = declare(Code, 2)


@cfunc
@inline
@nogil
def is_white_space(byte: U8) -> Flag:
    return byte in b" \t\r\n"


@cfunc
@inline
@nogil
def skip_word(cursor: CursorRef) -> Void:
    at = cursor.at
    while at < cursor.limit and not is_white_space(at[0]):
        at += 1
    cursor.at = at


@cfunc
@inline
@nogil
def next_logfmt_word(cursor: CursorRef, key: cython.pointer[Text]) -> cython.int:
    """Step over the next word, and return PAIR, NOT_A_PAIR or END.

    A pair's value is left in the cursor as a JSON token would be. It is QUOTED, or else BARE, and then runs to the next
    white space, whatever it holds: that of `k=abc=` is `abc=`. The key and the value may be empty.
    """
    while is_white_space(peek(cursor)):
        cursor.at += 1
    start = at = cursor.at
    if at == cursor.limit:
        return END
    while at < cursor.limit and at[0] not in b'=" \t\r\n':
        at += 1
    key[0] = Text(start, at - start)
    cursor.at = at
    if not take(cursor, ord("=")):
        skip_word(cursor)
        return NOT_A_PAIR
    if peek(cursor) == ord('"'):
        return PAIR if next_token(cursor) == QUOTED else NOT_A_PAIR
    cursor.start = cursor.at
    cursor.kind = BARE
    skip_word(cursor)
    return PAIR
