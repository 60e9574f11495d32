"""Reads JSON text a token at a time."""

import cython
from cython import cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import load_u64
from ripstop.kernels.base.protobuf import BROKEN, payload
from ripstop.kernels.base.types import U64, Bytes, Code, CursorRef, Flag, Size, Text

# A token's kind is its punctuation mark, or one of these.
END = declare(Code, 0)
QUOTED = declare(Code, 1)
BARE = declare(Code, 2)
EACH_BYTE = declare(cython.const[cython.ulonglong], 0x0101010101010101)


@cfunc
@inline
@nogil
def closing_quote(at: Bytes, limit: Bytes) -> Bytes:
    """Or `limit`. Eight bytes are tested at once for a quote or a backslash; the lowest that is flagged is one."""
    while at < limit:
        while limit - at >= 8:
            quotes: U64 = load_u64(at) ^ EACH_BYTE * 0x22
            slashes: U64 = load_u64(at) ^ EACH_BYTE * 0x5C
            if flags := ((quotes - EACH_BYTE) & ~quotes | (slashes - EACH_BYTE) & ~slashes) & EACH_BYTE << 7:
                at += ((flags - 1 & ~flags) >> 7 & EACH_BYTE) * EACH_BYTE >> 56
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
        cursor.kind = QUOTED if at < limit else BROKEN
        at += at < limit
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
    return Text(cursor.start + 1, cursor.at - cursor.start - 2) if cursor.kind == QUOTED else payload(cursor)


@cfunc
@nogil
def next_scalar(cursor: CursorRef) -> Text:
    while next_token(cursor) > BARE:
        pass
    return token_text(cursor)


@cfunc
@nogil
def finish_value(cursor: CursorRef) -> Flag:
    """Having passed a value's first token, pass the rest. The payload is then the whole value."""
    start, kind = cursor.start, cursor.kind
    depth: Size = kind in (ord("{"), ord("["))
    if not depth:
        return kind == QUOTED or kind == BARE
    while depth and next_token(cursor) > END:
        depth += (cursor.kind in (ord("{"), ord("["))) - (cursor.kind in (ord("}"), ord("]")))
    cursor.start, cursor.kind = start, kind
    return depth == 0


@cfunc
@nogil
def next_member(cursor: CursorRef, key: cython.pointer[Text]) -> Flag:
    """Step over the next member of an object. The payload is its value."""
    if next_token(cursor) not in (ord("{"), ord(",")) or next_token(cursor) != QUOTED:
        return False
    key[0] = token_text(cursor)
    next_token(cursor)
    next_token(cursor)
    return finish_value(cursor)
