"""Takes the entries that a Locator made apart into columns, and digests the records that they stand for."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer, text_of
from ripstop.kernels.base.hashing import Interner, hash_record
from ripstop.kernels.base.types import U64, Bytes, Entry, EntryRef, Filled, Flag, Input, Size, Text


@cfunc
@inline
@nogil
def is_earlier(left: EntryRef, right: EntryRef) -> Flag:
    """Has `left` the lower key? Records lie in the order of their Batch numbers and indices."""
    return left.time < right.time or (left.time == right.time and left.record.offset < right.record.offset)


@final
@cclass
class EntryColumns:
    """Some entries, as a column for each of their parts."""

    rows = declare(Size, visibility="readonly")
    first = declare(tuple, visibility="readonly")  # the lowest key
    last = declare(tuple, visibility="readonly")
    keys = declare(tuple, visibility="readonly")  # times, Batch numbers and indices, in 64 bits
    messages = declare(Buffer, visibility="readonly")
    records = declare(Buffer, visibility="readonly")  # their extents
    record_bytes = declare(Size, visibility="readonly")

    def __init__(self, entries: Input) -> None:
        rows = self.rows = entries.shape[0] // cython.sizeof(Entry)
        if not rows:
            raise IndexError("there must be at least one entry")
        times, batches, indices = Buffer(8 * rows), Buffer(8 * rows), Buffer(8 * rows)
        self.keys = times, batches, indices
        self.messages = Buffer(rows)
        self.records = Buffer(8 * rows)
        first = last = start = cast(EntryRef, text_of(entries).start)
        with nogil:
            for row in range(rows):
                entry = start + row
                times.put_u64(entry.time)
                batches.put_u64(entry.batch)
                indices.put_u64(entry.index)
                self.messages.put_byte(entry.message)
                self.records.put(address(entry.record), 8)
                self.record_bytes += entry.record.size
                first = entry if is_earlier(entry, first) else first
                last = entry if is_earlier(last, entry) else last
        self.first = (first.time, first.batch, first.index)
        self.last = (last.time, last.batch, last.index)


def distinct_words(words: cython.const[cython.ulonglong][:]) -> tuple[Filled, Filled]:
    """Return the distinct words in order of first appearance, and each one's place among them, in 32 bits."""
    distinct = Interner()
    codes = Buffer(4 * words.shape[0])
    with nogil:
        for row in range(words.shape[0]):
            codes.put_u32(distinct.add(Text(cast(Bytes, address(words[row])), 8)))
    return distinct.texts, codes


def digest_entries(entries: Input, data: Input, offset: Size) -> int:
    """Sum a hash of each record with its key, so that their order does not matter. `data` lies at `offset`."""
    start = cast(EntryRef, text_of(entries).start)
    text = text_of(data)
    total: U64 = 0
    with nogil:
        for row in range(entries.shape[0] // cython.sizeof(Entry)):
            entry = start + row
            place: Size = entry.record.offset - offset
            if 0 <= place <= text.size - entry.record.size:
                total += hash_record(Text(text.start + place, entry.record.size), entry.time, entry.batch, entry.index)
    return total
