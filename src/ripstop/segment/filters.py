"""The sidecars that let a query skip row groups: one of four-byte runs of text, and one of fields' values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from ripstop import kernels
from ripstop.errors import Damaged
from ripstop.limits import KiB
from ripstop.otlp.arrays import DOUBLE, Cells, Columns, Numbers, text_bytes, text_offsets
from ripstop.otlp.batch import Signal
from ripstop.otlp.tables import SEARCHED, Attribute
from ripstop.segment.manifest import Filter, Page
from ripstop.system.disk import Disk

PARTS = 64
KEPT_BYTES_MAX = 384 * KiB  # of the parts that one reader has read
GRAMS, VALUES = "grams", "values"
# Bits for each distinct hash, and how many of them it sets. A search probes several grams, so each may often err.
SIZING = {GRAMS: (2.0, 1), VALUES: (15.0, 10)}
FILTERED_FIELDS = {"node", "service", "level", "name", "status", "trace_id", "event_name"}
ATTRIBUTE_OBJECTS = {"attributes", "resource"}


def _value_hashes(columns: Columns) -> Numbers:
    found = kernels.ValueHashes()
    for name, array in columns.items():
        attribute = Attribute.of_column(name)
        if name in ATTRIBUTE_OBJECTS:
            cells = Cells(array)
            found.add_objects((cells.dictionary if cells.coded else cells).view)
        elif attribute or name in FILTERED_FIELDS:
            cells = Cells(array.cast("string") if attribute and attribute.type == "bool" else array)
            if cells.coded and name != "level":  # only the levels' dictionary has words that no row uses
                cells = cells.dictionary
            found.add_column(
                key_hash(attribute.key if attribute else name, not attribute), cells.view, array.type == DOUBLE
            )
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
    texts: list[Any] = [b""] * (len(pages) or 1)
    if (searched := columns.get(SEARCHED[signal])) is not None:
        starts: Any = text_offsets(searched).take([page.row for page in pages[1:]]) if pages[1:] else []
        texts = np.split(text_bytes(searched), starts)
    return {
        GRAMS: [_build(GRAMS, np.frombuffer(kernels.gram_hashes(text), np.uint64)) for text in texts],
        VALUES: [_build(VALUES, _value_hashes(columns))],
    }


def _build(kind: str, hashes: Numbers) -> Numbers:
    """Return a table with a row for each part."""
    bits, turns = SIZING[kind]
    width = -(-int(len(hashes) * bits) // (8 * PARTS))
    return np.frombuffer(kernels.build_filter(hashes, width, turns), np.uint8).reshape(PARTS, width)


def join_filters(filters: list[Numbers]) -> tuple[Filter, Numbers]:
    """Return a sidecar's description and its bytes."""
    parts = np.concatenate(filters, axis=1)
    return Filter([filter.shape[1] for filter in filters], [google_crc32c.value(part) for part in parts]), parts.ravel()


class FilterReader:
    def __init__(self, disk: Disk, path: Path, kind: str, filter: Filter) -> None:
        self._file, self._crcs, self._turns = disk.open(path), filter.crcs, SIZING[kind][1]
        self._widths, self._part_bytes = np.array(filter.widths), sum(filter.widths)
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
        if (part := self._kept.get(number := hashed >> 58)) is None:
            part = self.part(number)
            if (len(self._kept) + 1) * len(part) <= KEPT_BYTES_MAX:
                self._kept[number] = part
        return kernels.probe_filters(part, self._widths, hashed, self._turns)
