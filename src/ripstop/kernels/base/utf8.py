"""Checks and repairs UTF-8, as Python's own decoder would."""

import cython
from cython import cfunc, declare, inline, nogil

from ripstop.kernels.base.buffer import Buffer, load_u32, load_u64
from ripstop.kernels.base.types import U8, U64, Bytes, Flag, Size, Text, Void

HIGH_BITS = declare(cython.const[U64], 0x8080808080808080)


@cfunc
@inline
@nogil
def is_continuation(byte: U8) -> Flag:
    """Is this a byte of a character, other than its first?"""
    return byte & 0xC0 == 0x80


@cfunc
@inline
@nogil
def sequence_size(at: Bytes, available: Size) -> Size:
    """Return the size of the character here or, negated, of the broken start of one."""
    lead = at[0]
    if lead < 0x80:
        return 1
    if lead < 0xC2 or lead > 0xF4:
        return -1
    size = 2
    if lead >= 0xE0:
        size = 4 if lead >= 0xF0 else 3
    # The second byte's range is narrower where that rules out overlong forms, surrogates, and points past U+10FFFF.
    low, high = 0x80, 0xBF
    if lead == 0xE0:
        low = 0xA0
    elif lead == 0xF0:
        low = 0x90
    elif lead == 0xED:
        high = 0x9F
    elif lead == 0xF4:
        high = 0x8F
    for place in range(1, size):
        if place >= available or not low <= at[place] <= high:
            return -place
        low, high = 0x80, 0xBF
    return size


@cfunc
@inline
@nogil
def is_utf8(text: Text) -> Flag:
    return is_ascii(text) or has_whole_characters(text)


@cfunc
@inline
@nogil
def is_ascii(text: Text) -> Flag:
    # The last load overlaps the others, which spares short texts a loop over their odd bytes.
    at = text.start
    size = text.size
    bits: U64 = 0
    if size >= 8:
        bits = load_u64(at + size - 8) | load_u64(at)
        for place in range(8, size - 8, 8):
            bits |= load_u64(at + place)
    elif size >= 4:
        bits = load_u32(at + size - 4) | load_u32(at)
    elif size:
        bits = at[0] | at[size >> 1] | at[size - 1]
    return bits & HIGH_BITS == 0


@cfunc
@nogil
def has_whole_characters(text: Text) -> Flag:
    place: Size = 0
    while place < text.size:
        size = sequence_size(text.start + place, text.size - place)
        if size < 0:
            return False
        place += size
    return True


@cfunc
@nogil
def put_repaired(out: Buffer, text: Text) -> Void:
    """Write a text with U+FFFD in place of each broken sequence."""
    place: Size = 0
    copied: Size = 0
    while place < text.size:
        size = sequence_size(text.start + place, text.size - place)
        if size < 0:
            out.put(text.start + copied, place - copied)
            out.put_ascii(b"\xef\xbf\xbd")
            copied = place - size
        place += size if size > 0 else -size
    out.put(text.start + copied, place - copied)
