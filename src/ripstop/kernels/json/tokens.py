"""Reads JSON text a token at a time."""

import cython
from cython import cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import load_u64
from ripstop.kernels.base.protobuf import BROKEN, payload
from ripstop.kernels.base.types import U8, U64, Bytes, Code, CursorRef, Flag, Size, Text

# A token's kind is its punctuation, or one of these.
END = declare(Code, 0)
QUOTED = declare(Code, 1)
BARE = declare(Code, 2)
EACH_BYTE = declare(cython.const[cython.ulonglong], 0x0101010101010101)


@cfunc
@inline
@nogil
def flag_bytes(word: U64, byte: U8) -> U64:
    """Set the top bit of the first byte of a word that equals `byte`. Those of later bytes may be set wrongly."""
    differences: U64 = word ^ (EACH_BYTE * byte)
    return (differences - EACH_BYTE) & ~differences & (EACH_BYTE << 7)


@cfunc
@inline
@nogil
def first_flagged(flags: U64) -> Size:
    """Count the bytes before the first whose top bit is set."""
    below_first: U64 = (flags - 1) & ~flags
    one_for_each: U64 = (below_first >> 7) & EACH_BYTE
    return (one_for_each * EACH_BYTE) >> 56  # the product's top byte is the sum of all eight


@cfunc
@inline
@nogil
def closing_quote(at: Bytes, limit: Bytes) -> Bytes:
    """Return where the quote that ends a string is, or `limit`. Eight bytes are tested at once."""
    while at < limit:
        while limit - at >= 8:
            word = load_u64(at)
            flags = flag_bytes(word, ord('"')) | flag_bytes(word, ord("\\"))
            if flags:
                at += first_flagged(flags)
                break
            at += 8
        if at == limit or at[0] == ord('"'):
            break
        at += 2 if at[0] == ord("\\") and at + 1 < limit else 1
    return at


@cfunc
@nogil
def next_token(cursor: CursorRef) -> cython.int:
    """Step over one token and return its kind. The payload of a QUOTED one keeps its quotes."""
    at: Bytes = cursor.at
    limit = cursor.limit
    while at < limit and at[0] in b" \n\r\t":
        at += 1
    cursor.start = at
    if at == limit:
        cursor.kind = END
    elif at[0] == ord('"'):
        at = closing_quote(at + 1, limit)
        if at < limit:
            cursor.kind = QUOTED
            at += 1
        else:
            cursor.kind = BROKEN
    elif at[0] in b"{}[],:":
        cursor.kind = at[0]
        at += 1
    else:
        while at < limit and at[0] not in b' \n\r\t{}[],:"':
            at += 1
        cursor.kind = BARE
    cursor.at = at
    return cursor.kind


@cfunc
@inline
@nogil
def token_text(cursor: CursorRef) -> Text:
    """Return the token just passed, without any quotes but with its escapes."""
    return Text(cursor.start + 1, cursor.at - cursor.start - 2) if cursor.kind == QUOTED else payload(cursor)


@cfunc
@nogil
def next_scalar(cursor: CursorRef) -> Text:
    """Step over punctuation, and return the next key, string or number."""
    while next_token(cursor) > BARE:
        pass
    return token_text(cursor)


@cfunc
@nogil
def finish_value(cursor: CursorRef) -> Flag:
    """Having passed a value's first token, pass the rest. The payload is then the whole value."""
    start = cursor.start
    kind = cursor.kind
    if kind not in (ord("{"), ord("[")):
        return kind == QUOTED or kind == BARE
    depth: Size = 1
    while depth and next_token(cursor) > END:
        if cursor.kind in (ord("{"), ord("[")):
            depth += 1
        elif cursor.kind in (ord("}"), ord("]")):
            depth -= 1
    cursor.start = start
    cursor.kind = kind
    return depth == 0


@cfunc
@nogil
def next_member(cursor: CursorRef, key: cython.pointer[Text]) -> Flag:
    """Step over the next member of an object. The payload is its value."""
    if next_token(cursor) not in (ord("{"), ord(",")) or next_token(cursor) != QUOTED:
        return False
    key[0] = token_text(cursor)
    next_token(cursor)  # the colon
    next_token(cursor)
    return finish_value(cursor)
