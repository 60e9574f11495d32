"""A column of free text is cut into Parquet pages, each with its own filter, so that a search decodes few of them.

Row groups can then be long, which makes sealing cheap.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import google_crc32c
import pyarrow as pa

from ripstop import kernels
from ripstop.errors import Damaged
from ripstop.limits import KiB
from ripstop.otlp.arrays import TEXT, ColumnArray, from_kernel, text_offsets
from ripstop.segment.cuts import cuts
from ripstop.segment.manifest import Page

PAGE_BYTES_MIN, PAGE_BYTES_MAX = 256 * KiB, 640 * KiB  # 512 KiB at most would cost 1.5% more disk, and 768 save 1%
# Types of Thrift's compact protocol, and the fields of Parquet's PageHeader and its DataPageHeaderV2.
STOP, TRUE, FALSE, I32, STRUCT = 0, 1, 2, 5, 12
PLAIN_SIZE, STORED_SIZE, ROWS, LEVELS_SIZE, IS_COMPRESSED = (2,), (3,), (8, 3), (8, 5), (8, 7)


def in_pages(texts: pa.Array, services: pa.Array) -> pa.ChunkedArray:
    """Cut texts into chunks, each of which Arrow will write as a page.

    The cuts fall between services where they can: one's text compresses best, and is ruled out most often, alone.
    """
    offsets = text_offsets(texts)
    codes = ColumnArray(services).numbers
    service_starts = offsets[1:-1][codes[1:] != codes[:-1]]
    byte_ends = list(cuts(service_starts, int(offsets[-1]), PAGE_BYTES_MIN, PAGE_BYTES_MAX))
    row_ends = offsets.searchsorted(byte_ends[:-1]).tolist()
    return pa.chunked_array(texts[start:end] for start, end in pairwise(sorted({0, *row_ends, len(texts)})))


def list_pages(chunk: memoryview, offset: int, numbers: Iterator[int]) -> Iterator[Page]:
    """Describe the pages of a column chunk that was just written at `offset`."""
    start = 0
    row = 0
    while start < len(chunk):
        header, start = _read_header(chunk, start)
        size = header[STORED_SIZE]
        levels = header[LEVELS_SIZE]
        inflated = header[PLAIN_SIZE] - levels if header.get(IS_COMPRESSED, True) else 0
        crc = google_crc32c.value(chunk[start : start + size])
        yield Page(next(numbers), row, header[ROWS], offset + start, size, levels, inflated, crc)
        start += size
        row += header[ROWS]


def _read_header(data: memoryview, at: int) -> tuple[dict[tuple[int, ...], int], int]:
    """Return its fields, each by its number after those of the structures around it, and where it ends."""
    fields = {}
    path = [0]
    while path:
        step, type = divmod(data[at], 16)
        path[-1] += step
        at += 1
        if type == STOP:
            path.pop()
        elif type == STRUCT:
            path.append(0)
        elif type in (TRUE, FALSE):
            fields[*path] = int(type == TRUE)
        elif type == I32:
            size = next(place for place, byte in enumerate(data[at:], 1) if byte < 128)
            zigzag = sum((byte & 127) << 7 * place for place, byte in enumerate(data[at : at + size]))
            fields[*path] = zigzag >> 1  # none is negative
            at += size
        else:
            raise Damaged(f"a page header has a field of Thrift's type {type}")
    return fields, at


def decode_pages(rows: int, pages: list[tuple[int, Page]], stored: Iterable[bytes]) -> pa.Array:
    """Return a column that is null outside these pages. Each comes with the first row of its row group."""
    column = kernels.Column(rows, sum(page.inflated or page.size for _, page in pages))
    zstd = pa.Codec("zstd")
    for (first, page), data in zip(pages, stored, strict=True):
        if google_crc32c.value(data) != page.crc:
            raise Damaged(f"the page at byte {page.offset} fails its checksum")
        levels = data[: page.levels]
        values = memoryview(data)[page.levels :]
        plain = memoryview(zstd.decompress(values, page.inflated)).cast("B") if page.inflated else values
        kernels.put_page(column, first + page.row, page.rows, levels, plain)
    return from_kernel(column, TEXT)
