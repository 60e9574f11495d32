"""The two kinds of shelf: a Segment's table of row groups, and a journal file's blocks."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import groupby

import numpy as np

from ripstop.errors import Damaged
from ripstop.journal.frames import CHUNK_BYTES, Chunk
from ripstop.journal.index import Block, Index, IndexedFile, columns_of, node_bit
from ripstop.limits import MiB
from ripstop.memory.cache import Cache
from ripstop.otlp.arrays import Cells, Numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED
from ripstop.query.sources import Scan, Shelf, Source
from ripstop.segment import filters
from ripstop.segment.manifest import KeyRange, Page, Table
from ripstop.segment.reader import Segment, group_identity, keep_column

JOINED_GROUPS, JOINED_BYTES_MAX = 8, 12 * MiB


class SegmentShelf(Shelf):
    def __init__(self, segment: Segment, signal: Signal) -> None:
        summary = segment.summary
        name = f"{segment.name}/{signal.name}.parquet"
        super().__init__(name, signal, summary.spans[signal.name], summary.next_batch, segment.cache)
        self.segment, self.table_name = segment, signal.name

    def _table(self) -> Table:
        return self.segment.manifest().tables[self.table_name]

    def sources(self, chosen: int) -> Iterator[Source]:
        for place, group in enumerate(self._table().groups if chosen else ()):
            if chosen >> place & 1:
                yield Source(self, place, group.rows, group.first, group.last)

    def identity(self, source: Source) -> Hashable:
        return group_identity(self.segment.id, self.signal, source.place, len(source.parts))

    def read(self, scan: Scan, names: list[str]) -> None:
        reader, place = self.segment.reader(self.table_name), scan.source.place
        groups = range(place, place + (len(scan.source.parts) or 1))
        sizes = reader.chunk_sizes(groups)
        stored = [name for name in names if name in sizes]
        cached = [self.cache.get((scan.identity, name)) for name in stored]
        found = dict.fromkeys(names) | dict(zip(stored, cached, strict=True))
        if None in cached:
            for name, array in reader.read(groups, [name for name in stored if found[name] is None]).items():
                found[name] = keep_column(self.cache, scan.identity, name, array) if scan.keeping else Cells(array)
                scan.bytes_read += sizes[name]
        scan.columns |= found

    def read_searched(self, scan: Scan, pages: int, rows: Numbers | None) -> Cells | None:
        """Only a whole column is cached. So one that is asked for again is read whole, if the cache has much room."""
        reader, name, place = self.segment.reader(self.table_name), SEARCHED[self.signal], scan.source.place
        listed = reader.table.groups[place].pages
        if scan.source.parts or len(listed) < 2 or name in scan.columns or self.cache.get((scan.identity, name)):
            return scan.get(name)
        needed = [page for page in listed if pages >> page.number & 1]
        if rows is not None:
            after = set(np.array([page.row for page in listed]).searchsorted(rows, "right").tolist())
            needed = [page for page in needed if page.number - listed[0].number + 1 in after]
        if len(needed) == len(listed):
            return scan.get(name)
        if (wanted := _bits_of(needed)) & ~scan.pages:
            if self.cache.is_roomy and self.cache.recurs((scan.identity, Page)):
                with suppress(Damaged):  # it may be in a page that is not needed
                    return scan.get(name)
            scan.pages, scan.some_texts = wanted, Cells(reader.read_pages(range(place, place + 1), wanted))
            scan.bytes_read += sum(page.size for page in needed)
        return scan.some_texts

    def joined(self, sources: list[Source]) -> Iterator[Source]:
        """Python's share of a visit is the same however many rows it has. Runs are aligned, so that they recur."""
        groups = self._table().groups
        largest = max(self.segment.reader(self.table_name).largest_group_bytes, *(it.record_bytes for it in groups))
        length = max(1, min(JOINED_GROUPS, JOINED_BYTES_MAX // max(1, largest)))
        for run, found in groupby(sources, lambda source: source.place // length):
            if 1 < len(parts := tuple(found)) == min(length, len(groups) - run * length):
                first, last = min(part.first for part in parts), max(part.last for part in parts)
                yield Source(self, parts[0].place, sum(part.rows for part in parts), first, last, parts)
            else:
                yield from parts

    def attribute_columns(self) -> tuple[str, ...]:
        return self.segment.reader(self.table_name).attribute_columns

    def pages_containing(self, grams: list[int]) -> int:
        return self.segment.probe(self.table_name, filters.GRAMS, grams, all_of=True)

    def may_have(self, pages: int) -> int:
        if not (pages and (table := self._table()).paged):
            return pages
        return sum(1 << place for place, group in enumerate(table.groups) if pages & _bits_of(group.pages))

    def may_hold(self, hashes: list[int]) -> int:
        return self.segment.probe(self.table_name, filters.VALUES, hashes, all_of=False)


def _bits_of(pages: list[Page]) -> int:
    return sum(1 << page.number for page in pages)


class TailShelf(Shelf):
    """The index must hold a block of this signal."""

    def __init__(self, file: IndexedFile, index: Index, signal: Signal, cache: Cache) -> None:
        self._file, self._blocks = file, (blocks := [block for block in index.blocks if block.signal == signal])
        first, last = min(block.first for block in blocks), max(block.last for block in blocks)
        span = KeyRange(sum(block.rows for block in blocks), len(blocks), first, last)
        super().__init__(file.name, signal, span, index.next_number, cache)

    def sources(self, chosen: int) -> Iterator[Source]:
        for place, block in enumerate(self._blocks):
            if chosen >> place & 1:
                yield Source(self, place, block.rows, block.first, block.last)

    def identity(self, source: Source) -> Hashable:
        return self.name, *self._blocks[source.place][:5]

    def read(self, scan: Scan, names: list[str]) -> None:
        def decode() -> tuple[dict[str, Cells], int]:
            block = self._blocks[scan.source.place]
            columns = {name: Cells(array).narrowed() for name, array in columns_of(block, self._chunk(block)).items()}
            scan.bytes_read += block.end - block.start
            return columns, sum(cells.size() for cells in columns.values())

        if not scan.columns:
            scan.columns.update(scan.remember(None, decode))
        for name in names:
            scan.columns.setdefault(name, None)

    def _chunk(self, block: Block) -> Chunk:
        """A huge Batch has many blocks, and is read and checked once for them all."""
        key, size = (self.name, "chunk", block.start, block.end), block.end - block.start
        chunk: Chunk = self.cache.get(key) or self._file.chunk_of(block)
        if size > CHUNK_BYTES:
            self.cache.put(key, chunk, size, bulky=True)
        return chunk

    def may_follow(self, batch: int) -> int:
        return sum(1 << place for place, block in enumerate(self._blocks) if block.next_batch > batch + 1)

    def may_come_from(self, node: str) -> int:
        return sum(1 << place for place, block in enumerate(self._blocks) if block.nodes & node_bit(node))
