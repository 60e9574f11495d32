"""Row groups and blocks of the tail, as one kind of thing that a query reads or skips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from ripstop.cache import Cache
from ripstop.journal.frames import CHUNK_BYTES, Chunk
from ripstop.journal.index import Block, Index, IndexedFile, columns_of, node_bit
from ripstop.limits import MiB
from ripstop.otlp.arrays import INT, Cells, Numbers, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import Key
from ripstop.otlp.tables import SEARCHED
from ripstop.segment import filters
from ripstop.segment.manifest import Page, Span, Table
from ripstop.segment.parquet import EVERY_PAGE
from ripstop.segment.reader import EVERY_GROUP, Segment, group_identity, keep_column

T = TypeVar("T")
JOINED_GROUPS, JOINED_BYTES_MAX = 8, 12 * MiB


class Source(NamedTuple):
    shelf: "Shelf"
    place: int
    rows: int
    first: Key
    last: Key
    parts: tuple["Source", ...] = ()  # if it is neighbours joined

    @property
    def name(self) -> str:
        return f"{self.shelf.name}#{self.place}"


class Shelf(ABC):
    """One signal's sources in one Segment or journal file.

    The `may_` methods answer with a bit for each source. A clear bit is a promise; a set one only a maybe.
    """

    def __init__(self, name: str, signal: Signal, span: Span, next_batch: int, cache: Cache) -> None:
        self.name, self.signal, self.span, self.next_batch, self.cache = name, signal, span, next_batch, cache

    @abstractmethod
    def sources(self, chosen: int) -> Iterator[Source]: ...

    @abstractmethod
    def identity(self, source: Source) -> Hashable:
        """Return what names a source's content in the cache."""

    @abstractmethod
    def read(self, scan: "Scan", names: list[str]) -> None:
        """Add at least these columns to `scan.columns`."""

    def joined(self, sources: list[Source]) -> Iterator[Source]:
        return iter(sources)

    def attribute_columns(self) -> tuple[str, ...]:
        return ()

    def pages_containing(self, grams: list[int]) -> int:
        """Return a bit for each page of the searched column that may have all these. Without pages, a source is one."""
        return EVERY_PAGE

    def may_have(self, pages: int) -> int:
        return pages

    def read_searched(self, scan: "Scan", pages: int, rows: Numbers | None) -> Cells | None:
        return scan.get(SEARCHED[self.signal])

    def may_hold(self, hashes: list[int]) -> int:
        """Any of these keys, or of these pairs of a key and a value."""
        return EVERY_GROUP

    def may_come_from(self, node: str) -> int:
        return EVERY_GROUP

    def may_follow(self, batch: int) -> int:
        return EVERY_GROUP if self.next_batch > batch + 1 else 0


class Scan:
    """One visit to a source. What it reads stays in memory until the visit ends, and after that only in the cache."""

    def __init__(self, source: Source) -> None:
        self.source, self.shelf, self.rows = source, source.shelf, source.rows
        self.identity = source.shelf.identity(source)
        self.columns: dict[str, Cells | None] = {}
        self.pages = 0  # a bit for each that `some_texts` holds
        self.some_texts: Cells | None = None
        self.bytes_read, self.keeping = 0, True  # whether columns that it reads are worth caching
        self.examined = 0
        self.fields_found: set[str] = set()

    def read(self, names: list[str]) -> None:
        self.shelf.read(self, names)

    def load(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.columns]:
            self.read(missing)

    def get(self, name: str) -> Cells | None:
        """Return None for a column that is all null."""
        if name not in self.columns:
            self.read([name])
        return self.columns[name]

    def searched(self, pages: int = EVERY_PAGE, rows: Numbers | None = None) -> Cells | None:
        """Return the searched column. It may be null outside these pages, and outside these rows."""
        return self.shelf.read_searched(self, pages, rows)

    def __getitem__(self, name: str) -> Cells:
        cells = self.get(name)
        assert cells is not None, f"{name} is never null"
        return cells

    def remember(self, name: Hashable, derive: Callable[[], tuple[T, int]]) -> T:
        return self.shelf.cache.fetch((self.identity, name), derive)


class PartialScan(Scan):
    """Some rows of a visit, as if they were all. Nothing worked out from them is cached."""

    def __init__(self, whole: Scan, rows: Numbers) -> None:
        super().__init__(whole.source)
        self._whole, self._rows, self.rows = whole, rows, len(rows)

    def read(self, names: list[str]) -> None:
        searched = SEARCHED[self.shelf.signal]
        self._whole.load(name for name in names if name != searched)
        for name in names:
            self.columns[name] = self.searched() if name == searched else self._pick(self._whole.columns[name])

    def searched(self, pages: int = EVERY_PAGE, rows: Numbers | None = None) -> Cells | None:
        return self._pick(self._whole.searched(pages, self._rows))

    def _pick(self, cells: Cells | None) -> Cells | None:
        array = cells.array.take(from_numpy(self._rows, INT)) if cells else None
        return Cells(array) if array is not None and array.null_count < self.rows else None

    def remember(self, name: Hashable, derive: Callable[[], tuple[T, int]]) -> T:
        return derive()[0]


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
        return group_identity(self.segment.summary.first_batch, self.signal, source.place, len(source.parts))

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
        """Only a whole column is cached. A page is quickly decoded again, into memory that the last one left warm."""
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
            scan.pages, scan.some_texts = wanted, Cells(reader.read_pages(range(place, place + 1), wanted))
            scan.bytes_read += sum(page.size for page in needed)
        return scan.some_texts

    def joined(self, sources: list[Source]) -> Iterator[Source]:
        """Python's share of a visit is the same however many rows it has. Runs are aligned, so that they recur."""
        groups = self._table().groups
        largest = max(group.record_bytes for group in groups)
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
        span = Span(sum(block.rows for block in blocks), len(blocks), first, last)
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
