"""Streams a table to Parquet, and reads it back with every byte checked before it is parsed."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import accumulate, chain, count, pairwise
from pathlib import Path

import google_crc32c
import pyarrow as pa
import pyarrow.parquet as pq

from ripstop.errors import Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import BINARY, TEXT, Columns
from ripstop.otlp.locate import Key
from ripstop.otlp.runs import columns_to_expand, expand
from ripstop.otlp.tables import Attribute, Layout
from ripstop.segment.manifest import Page, RowGroup, Table
from ripstop.segment.pages import decode_pages, list_pages
from ripstop.system.disk import Disk, File

MAGIC = b"PAR1"
NEVER_NULL = {"time", "batch", "index", "node", "service", "level", "shape"}
DICTIONARY_BYTES_MAX = 64 * MiB  # so that one is never given up
PAGE_ROWS_MAX = 2**16
PAGE_BYTES_MAX = 64 * MiB  # so that a column chunk is one page
# Arrow ends a page with each chunk of an array if any size is too much. It would then give a list in a row group of one
# row an empty page, which it cannot read back. So no table has both pages and lists.
PAGE_PER_CHUNK = 1
EVERY_PAGE = -1  # as a set of bits


class _Sink:
    """The little of a Python file that Arrow writes to."""

    closed = False

    def __init__(self, file: File) -> None:
        self.write = file.append

    def close(self) -> None:
        self.closed = True


class TableWriter:
    """Writes a row group at a time, and describes the file for the manifest in `table`."""

    def __init__(self, disk: Disk, path: Path, layout: Layout, encodings: dict[str, str], paged: str = "") -> None:
        """A column that `encodings` does not name gets a dictionary."""
        assert not (paged and any(map(pa.types.is_list, layout.values())))
        self._file = disk.create(path)
        self._layout = layout
        self._schema = pa.schema(pa.field(name, type, name not in NEVER_NULL) for name, type in layout.items())
        texts = (name for name, type in layout.items() if type in (TEXT, BINARY) or pa.types.is_dictionary(type))
        self.table = Table(list(layout), [name for name in texts if name not in encodings], paged)
        leaves = {name: f"{name}.list.element" if pa.types.is_list(type) else name for name, type in layout.items()}
        self._stream = pa.BufferedOutputStream(pa.PythonFile(_Sink(self._file), "w"), MiB)
        self._writer = pq.ParquetWriter(
            self._stream,
            self._schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=[leaves[name] for name in layout if name not in encodings],
            column_encoding={leaves[name]: encodings[name] for name in layout if name in encodings},
            write_statistics=["time"],
            data_page_version="2.0",
            data_page_size=PAGE_PER_CHUNK if paged else PAGE_BYTES_MAX,
            dictionary_pagesize_limit=DICTIONARY_BYTES_MAX,
            write_batch_size=PAGE_ROWS_MAX,
            max_rows_per_page=PAGE_ROWS_MAX,
            store_schema=False,
        )

    def write(self, columns: Columns, first: Key, last: Key) -> RowGroup:
        rows = len(next(iter(columns.values())))
        nulls = cache(partial(pa.nulls, rows))
        arrays = [columns[name] if name in columns else nulls(type) for name, type in self._layout.items()]
        self._writer.write_table(pa.Table.from_arrays(arrays, schema=self._schema))
        absent = [place for place, array in enumerate(arrays) if array.null_count == rows]
        group = RowGroup(rows, first, last, absent)
        self.table.groups.append(group)
        return group

    def finish(self) -> Table:
        """Close and sync the file, and note its checksums."""
        self._writer.close()
        self._stream.close()
        with self._file as file:
            file.sync()
            metadata = self._writer.writer.metadata
            table = self.table
            offset = len(MAGIC)
            page_numbers = count()
            for place, group in enumerate(table.groups):
                chunks = metadata.row_group(place)
                group.sizes = [chunks.column(column).total_compressed_size for column in range(chunks.num_columns)]
                data = memoryview(file.read(offset, sum(group.sizes)))
                for name, (start, end) in zip(table.columns, pairwise(accumulate(group.sizes, initial=0)), strict=True):
                    group.crcs.append(google_crc32c.value(data[start:end]))
                    if name == table.paged:
                        group.pages += list_pages(data[start:end], offset + start, page_numbers)
                offset += len(data)
            table.size = file.size
            table.footer_size = file.size - offset
            table.footer_crc = google_crc32c.value(file.read(offset, table.footer_size))
        del self._writer  # and with it the footer, which grows with the file
        return table


class _CheckedFile:
    """The little of a Python file that Arrow reads from. It serves whole column chunks, and nothing else."""

    closed = False

    def __init__(self, file: File, table: Table) -> None:
        self._file = file
        self._size = table.size
        self._position = 0
        starts = accumulate(chain.from_iterable(group.sizes for group in table.groups), initial=len(MAGIC))
        self._crcs = dict(zip(starts, chain.from_iterable(group.crcs for group in table.groups), strict=False))

    def seek(self, offset: int, whence: int = 0) -> None:
        self._position = offset + (self._size if whence == os.SEEK_END else 0)

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        data = self._file.read(self._position, size)
        if google_crc32c.value(data) != self._crcs.get(self._position):
            raise Damaged(f"the column chunk at byte {self._position} fails its checksum")
        return data

    def close(self) -> None:
        self.closed = True


class TableReader:
    """Reads row groups, checking each chunk before Arrow sees it. Any number of threads may read at once."""

    def __init__(self, disk: Disk, path: Path, table: Table) -> None:
        file = self._file = disk.open(path)
        footer = file.read(table.size - table.footer_size, table.footer_size)
        if google_crc32c.value(footer) != table.footer_crc:
            raise Damaged("the footer fails its checksum")
        self.table = table
        self._places = {name: place for place, name in enumerate(table.columns)}
        self.attribute_columns = tuple(name for name in table.columns if Attribute.of_column(name))
        self._group_starts = list(accumulate((sum(group.sizes) for group in table.groups), initial=len(MAGIC)))
        self._first_rows = list(accumulate((group.stored_rows for group in table.groups), initial=0))
        self._sizes: dict[range, dict[str, int]] = {}
        self._reader = pq.ParquetReader()
        self._reader.open(
            pa.PythonFile(_CheckedFile(file, table), "r"),
            metadata=pq.read_metadata(pa.BufferReader(MAGIC + footer)),
            read_dictionary=[self._places[name] for name in table.coded],
            pre_buffer=False,
        )

    @cached_property
    def largest_group_bytes(self) -> int:
        """The most that one row group inflates to, with the resources and scopes in its dictionaries."""
        metadata = self._reader.metadata
        return int(max(metadata.row_group(place).total_byte_size for place in range(metadata.num_row_groups)))

    def check_frame(self) -> None:
        """Check what reading passes over."""
        if self._file.size != self.table.size or self._file.read(0, len(MAGIC)) != MAGIC:
            raise Damaged("it does not begin and end as it was written")

    def check_group(self, place: int) -> None:
        self._file.expect(extents := [self._extent(place, column) for column in self._places.values()])
        for name, (offset, size), crc in zip(self.table.columns, extents, self.table.groups[place].crcs, strict=True):
            if google_crc32c.value(self._file.read(offset, size)) != crc:
                raise Damaged(f"the chunk of {name} at byte {offset} fails its checksum")

    def _extent(self, group: int, column: int) -> tuple[int, int]:
        sizes = self.table.groups[group].sizes
        return self._group_starts[group] + sum(sizes[:column]), sizes[column]

    def chunk_sizes(self, groups: range) -> dict[str, int]:
        """Return the stored size of each column that is not all null."""
        if groups not in self._sizes:
            sizes: Counter[str] = Counter()
            for group in self.table.groups[groups.start : groups.stop]:
                sizes.update(
                    {name: group.sizes[place] for name, place in self._places.items() if place not in group.absent}
                )
            self._sizes[groups] = sizes
        return self._sizes[groups]

    def read(self, groups: range, names: Iterable[str]) -> Columns:
        """Return these columns of the row groups, but for those that are all null, with a row for each record."""
        described = self.table.groups[groups.start : groups.stop]
        if not any(group.runs for group in described):
            return self.read_stored(groups, names)
        wanted = list(names)
        stored = self.read_stored(groups, columns_to_expand(wanted))
        rows = sum(group.stored_rows for group in described)
        return expand(stored, wanted, rows, self._first_rows[groups.start])

    def read_stored(self, groups: range, names: Iterable[str]) -> Columns:
        """Return these columns of the row groups as they lie in the file, but for those that are all null."""
        absent = set.intersection(*(set(group.absent) for group in self.table.groups[groups.start : groups.stop]))
        wanted = [name for name in names if name in self._places and self._places[name] not in absent]
        paged = self.table.paged in wanted
        pages = self._pages(groups, EVERY_PAGE) if paged else []
        whole = [name for name in wanted if name != self.table.paged]
        if self._file.is_remote:
            chunks = [self._extent(group, self._places[name]) for group in groups for name in whole]
            self._file.expect(chunks + [(page.offset, page.size) for _, page in pages])
        read = self._reader.read_row_groups(groups, [self._places[name] for name in whole], False)
        columns = {
            name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for name, column in zip(whole, read.itercolumns(), strict=True)
        }
        if paged:
            columns[self.table.paged] = self._decode(groups, pages)
        return columns

    def read_pages(self, groups: range, chosen: int) -> pa.Array:
        """Return the paged column, null but in the pages whose bits are set."""
        pages = self._pages(groups, chosen)
        self._file.expect([(page.offset, page.size) for _, page in pages])
        return self._decode(groups, pages)

    def _pages(self, groups: range, chosen: int) -> list[tuple[int, Page]]:
        return [
            (self._first_rows[group] - self._first_rows[groups.start], page)
            for group in groups
            for page in self.table.groups[group].pages
            if chosen >> page.number & 1
        ]

    def _decode(self, groups: range, pages: list[tuple[int, Page]]) -> pa.Array:
        rows = self._first_rows[groups.stop] - self._first_rows[groups.start]
        return decode_pages(rows, pages, (self._file.read(page.offset, page.size) for _, page in pages))

    def each(self, names: Iterable[str]) -> Iterator[Columns]:
        """Yield these columns of each row group in turn, as they are stored."""
        return (self.read_stored(range(group, group + 1), names) for group in range(len(self.table.groups)))
