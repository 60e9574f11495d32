"""Finds a text in every cell of a column, in one pass over the column's bytes."""

import cython
from cython import address, cfunc, declare, inline, nogil
from cython.cimports.libc.string import memcmp

from ripstop.kernels.base.buffer import load_u64, text_of
from ripstop.kernels.base.hashing import same_text
from ripstop.kernels.base.types import U8, U64, Bytes, Code, Flag, Input, Output, Size, Text
from ripstop.kernels.base.view import View

STRIDE = declare(Code, 64)


@cfunc
@inline
@nogil
def starts_with(at: Bytes, needle: Text, fold: Flag) -> Flag:
    if not fold:
        return memcmp(at, needle.start, needle.size) == 0
    for place in range(needle.size):
        if at[place] + (32 if 65 <= at[place] <= 90 else 0) != needle.start[place]:
            return False
    return True


@cfunc
@inline
@nogil
def find_text(data: Bytes, start: Size, end: Size, needle: Text, blind: U8) -> Size:
    """Return where the needle first lies between `start` and `end`, or -1. `blind` is the bit of case, or 0."""
    half, last = needle.size // 2, needle.size - 1
    first_byte: U8 = needle.start[0] | blind
    half_byte: U8 = needle.start[half] | blind
    last_byte: U8 = needle.start[last] | blind
    likely = declare(U8[64])
    while start + STRIDE + last <= end:
        at = data + start
        for place in range(STRIDE):  # no branch, so the compiler compares 16 bytes at once
            likely[place] = -(
                (at[place] | blind == first_byte)
                & (at[place + half] | blind == half_byte)
                & (at[place + last] | blind == last_byte)
            )
        any_likely: U64 = 0
        for word in range(0, STRIDE, 8):
            any_likely |= load_u64(address(likely[word]))
        for word in range(0, STRIDE if any_likely else 0, 8):
            for place in range(8 if load_u64(address(likely[word])) else 0):
                if likely[word + place] and starts_with(at + word + place, needle, blind):
                    return start + word + place
        start += STRIDE
    for place in range(start, end - last):
        if starts_with(data + place, needle, blind):
            return place
    return -1


def check_search(view: View, flags: Size) -> None:
    if view.indices != cython.NULL or view.offsets == cython.NULL or flags != view.rows:
        raise TypeError("a search needs plain texts, and one flag for each")


def mark_equal(view: View, text: Input, found: Output) -> None:
    """Too quick to be worth giving up the GIL for."""
    check_search(view, found.shape[0])
    for row in range(view.rows):
        found[row] = same_text(view.text(row), text_of(text))


def mark_containing(view: View, needle: Input, fold: Flag, found: Output) -> None:
    """Set `found` for each cell that holds the needle, which is not empty. With `fold`, it is in lower case."""
    check_search(view, found.shape[0])
    offsets, text = view.offsets, text_of(needle)
    row: Size = 0
    with nogil:
        while row < view.rows:
            start, end = offsets[row], offsets[view.rows]
            # Two calls, so that the compiler makes a loop for each.
            place = find_text(view.data, start, end, text, 32) if fold else find_text(view.data, start, end, text, 0)
            if place < 0:
                break
            while offsets[row + 1] <= place:
                row += 1
            found[row] = place + text.size <= offsets[row + 1] and view.has(row)
            row += 1
