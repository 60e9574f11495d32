"""The Bloom filters that let a query skip row groups: one of four-byte runs of text, and one of fields' values."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from ripstop import kernels
from ripstop.errors import Damaged
from ripstop.limits import KiB
from ripstop.otlp.arrays import DOUBLE, ColumnArray, Columns, Numbers, text_bytes, text_offsets
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED, Attribute
from ripstop.segment.manifest import Page, StoredFilter
from ripstop.system.disk import Disk

PARTS = 64
PART_SHIFT = 58  # a hash's top six bits choose its part
KEPT_BYTES_MAX = 384 * KiB  # of the parts that one reader has read
GRAMS, VALUES = "grams", "values"
# Bits for each distinct hash, and how many of them it sets. A search probes several grams, so each may often err.
SIZING = {GRAMS: (2.0, 1), VALUES: (15.0, 10)}
FILTERED_FIELDS = {"node", "service", "level", "name", "status", "trace_id", "event_name"}
ATTRIBUTE_OBJECTS = {"attributes", "resource"}


def _value_hashes(columns: Columns) -> Numbers:
    """Return the distinct hashes of a row group's fields: of each key, and of each key with its value."""
    found = kernels.ValueHashes()
    for name, array in columns.items():
        attribute = Attribute.of_column(name)
        if name in ATTRIBUTE_OBJECTS:
            cells = ColumnArray(array)
            found.add_objects((cells.dictionary if cells.coded else cells).view)
        elif attribute or name in FILTERED_FIELDS:
            cells = ColumnArray(array.cast("string") if attribute and attribute.type == "bool" else array)
            if cells.coded and name != "level":  # only the levels' dictionary has words that no row uses
                cells = cells.dictionary
            hashed_key = key_hash(attribute.key, built_in=False) if attribute else key_hash(name, built_in=True)
            found.add_column(hashed_key, cells.view, array.type == DOUBLE)
    hashes = np.sort(np.frombuffer(found.hashes, np.uint64))
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])


def key_hash(key: str, built_in: bool) -> int:
    return kernels.key_hash(kernels.escaped(key.encode()), built_in)


def equal_hashes(hashed_key: int, text: str, number: float | None) -> list[int]:
    """Return each hash under which an equal value may have been filed."""
    raw = text.encode()
    hashes = [kernels.text_hash(hashed_key, spelling) for spelling in {raw, kernels.escaped(raw)}]
    return hashes if number is None else [*hashes, kernels.number_hash(hashed_key, number)]


def build_filters(signal: Signal, columns: Columns, pages: Sequence[Page] = ()) -> dict[str, list[Numbers]]:
    """Return a row group's filters of each kind. If it has pages, each has its own filter of grams."""
    searched = columns.get(SEARCHED[signal])
    texts: list[Any]
    if searched is None:
        texts = [b""] * (len(pages) or 1)
    elif len(pages) < 2:
        texts = [text_bytes(searched)]
    else:
        texts = np.split(text_bytes(searched), text_offsets(searched).take([page.row for page in pages[1:]]))
    return {
        GRAMS: [_build(GRAMS, np.frombuffer(kernels.gram_hashes(text), np.uint64)) for text in texts],
        VALUES: [_build(VALUES, _value_hashes(columns))],
    }


def _build(kind: str, hashes: Numbers) -> Numbers:
    """Return one filter, as an array with a row for each part."""
    bits, probes = SIZING[kind]
    width = math.ceil(int(len(hashes) * bits) / (8 * PARTS))
    return np.frombuffer(kernels.build_filter(hashes, width, probes), np.uint8).reshape(PARTS, width)


def join_filters(filters: list[Numbers]) -> tuple[StoredFilter, Numbers]:
    """Return the description and the bytes of a file of these filters."""
    parts = np.concatenate(filters, axis=1)
    return StoredFilter(
        [filter.shape[1] for filter in filters], [google_crc32c.value(part) for part in parts]
    ), parts.ravel()


class FilterReader:
    def __init__(self, disk: Disk, path: Path, kind: str, filter: StoredFilter) -> None:
        self._file = disk.open(path)
        self._crcs = filter.crcs
        _, self._probes = SIZING[kind]
        self._widths = np.array(filter.widths)
        self._part_bytes = sum(filter.widths)
        self._kept: dict[int, bytes] = {}

    def part(self, number: int) -> bytes:
        data = self._file.read(number * self._part_bytes, self._part_bytes)
        if google_crc32c.value(data) != self._crcs[number]:
            raise Damaged(f"part {number} fails its checksum")
        return data

    def check(self) -> None:
        if self._file.size != PARTS * self._part_bytes:
            raise Damaged(f"it has {self._file.size} bytes, not {PARTS * self._part_bytes}")
        for number in range(PARTS):
            self.part(number)

    def probe(self, hashed: int) -> int:
        """Return a bit for each row group or page that may hold the hash."""
        number = hashed >> PART_SHIFT
        part = self._kept.get(number)
        if part is None:
            part = self.part(number)
            if (len(self._kept) + 1) * len(part) <= KEPT_BYTES_MAX:
                self._kept[number] = part
        return kernels.probe_filters(part, self._widths, hashed, self._probes)
