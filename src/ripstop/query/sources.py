"""Row groups and blocks of the tail, as one kind of thing that a query reads or skips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from ripstop.memory.cache import Cache
from ripstop.otlp.arrays import INT, Cells, Numbers, from_numpy
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import Key
from ripstop.otlp.tables import SEARCHED
from ripstop.segment.manifest import KeyRange
from ripstop.segment.parquet import EVERY_PAGE
from ripstop.segment.reader import EVERY_GROUP

T = TypeVar("T")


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

    def __init__(self, name: str, signal: Signal, span: KeyRange, next_batch: int, cache: Cache) -> None:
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
