"""Packed labels: names and values by turns, in the order of the names, each followed by a byte that UTF-8 never has."""

import os

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.string import memcmp

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.hashing import Interner, hash_text
from ripstop.kernels.base.types import U64, Code, Flag, Size, Text, Void
from ripstop.kernels.selection.types import (
    LabelCursor,
    LabelCursorRef,
    SeriesKey,
)

PACKED_END = declare(Code, 0xFF)
LOW_KEY_SEED = declare(U64, int.from_bytes(os.urandom(8)))
HIGH_KEY_SEED = declare(U64, int.from_bytes(os.urandom(8)))


@cfunc
@inline
@nogil
def order_of_texts(left: Text, right: Text) -> cython.int:
    """Return a number below, at or above zero, as `left` sorts before, with or after `right`."""
    order = memcmp(left.start, right.start, min(left.size, right.size))
    return order if order else (left.size > right.size) - (left.size < right.size)


@cfunc
@inline
@nogil
def labels_in(packed: Text) -> LabelCursor:
    nothing = Text(packed.start, 0)
    return LabelCursor(packed, nothing, nothing, nothing)


@cfunc
@inline
@nogil
def take_label(cursor: LabelCursorRef) -> Flag:
    """Step over one label. At the end, return False and leave `whole` empty."""
    start = cursor.rest.start
    cursor.whole.size = 0
    if not cursor.rest.size:
        return False
    name_size: Size = 0
    while start[name_size] != PACKED_END:
        name_size += 1
    size: Size = name_size + 1
    while start[size] != PACKED_END:
        size += 1
    cursor.name = Text(start, name_size)
    cursor.value = Text(start + name_size + 1, size - name_size - 1)
    cursor.whole = Text(start, size + 1)
    cursor.rest = Text(start + size + 1, cursor.rest.size - size - 1)
    return True


@cfunc
@nogil
def put_merged_labels(out: Buffer, parts: LabelCursorRef, count: Size) -> Void:
    """Write the labels of several parts, which share no name, as one set."""
    for part in range(count):
        take_label(parts + part)
    while True:
        first: LabelCursorRef = cython.NULL
        for part in range(count):
            if parts[part].whole.size and (first == cython.NULL or order_of_texts(parts[part].name, first.name) < 0):
                first = parts + part
        if first == cython.NULL:
            return
        out.put_text(first.whole)
        take_label(first)


@cfunc
def interner_of(texts: list[bytes]) -> Interner:
    interner = Interner()
    for text in texts:
        interner.add(Text(cast(bytes, text), len(text)))
    return interner


@cfunc
@inline
@nogil
def interner_bytes(interner: Interner) -> Size:
    return interner.texts.capacity + interner.extents.capacity + interner.slots.capacity


@final
@cclass
class LabelPool:
    """Numbers the distinct parts of series' labels, and knows the key of each. Part 0 has no labels."""

    parts: Interner
    keys: Buffer

    def __init__(self) -> None:
        self.parts = Interner()
        self.keys = Buffer()
        self.add(self.keys.since(0))

    @cfunc
    def check(self) -> object:
        self.parts.texts.check()
        return self.keys.check()

    @cfunc
    @nogil
    def add(self, packed: Text) -> Size:
        known = self.parts.count
        number = self.parts.add(packed)
        if self.parts.count > known:
            key = SeriesKey(0, 0)
            cursor = labels_in(packed)
            while take_label(address(cursor)):
                key.low += hash_text(cursor.whole, LOW_KEY_SEED)
                key.high += hash_text(cursor.whole, HIGH_KEY_SEED)
            self.keys.put(address(key), cython.sizeof(SeriesKey))
        return number

    @cfunc
    @inline
    @nogil
    def key(self, part: Size) -> SeriesKey:
        return cast(cython.pointer[SeriesKey], self.keys.data)[part]

    @cfunc
    @inline
    @nogil
    def labels(self, part: Size) -> LabelCursor:
        return labels_in(self.parts.get(part))
