"""The parts of series' labels, each packed as a label set is, and the keys by which series are joined."""

import os

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.hashing import Interner, hash_text
from ripstop.kernels.base.types import U64, Flag, Size, Text, Void
from ripstop.kernels.selection.types import (
    LabelCursor,
    LabelCursorRef,
    SeriesKey,
)
from ripstop.kernels.vectors.label_sets import compare_label_texts, take_label_text

LOW_KEY_SEED = declare(U64, int.from_bytes(os.urandom(8)))
HIGH_KEY_SEED = declare(U64, int.from_bytes(os.urandom(8)))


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
    cursor.name = take_label_text(address(cursor.rest))
    cursor.value = take_label_text(address(cursor.rest))
    cursor.whole = Text(start, cursor.rest.start - start)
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
            if parts[part].whole.size and (
                first == cython.NULL or compare_label_texts(parts[part].name, first.name) < 0
            ):
                first = parts + part
        if first == cython.NULL:
            return
        out.put_text(first.whole)
        take_label(first)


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
