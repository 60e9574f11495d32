"""Writes one signal's table with its filters and counts, and proves that it rebuilds."""

from pathlib import Path
from typing import NamedTuple

from ripstop.disk import Disk
from ripstop.errors import Damaged
from ripstop.otlp import tables
from ripstop.otlp.arrays import TEXT, Columns
from ripstop.otlp.batch import Signal
from ripstop.otlp.find import Key
from ripstop.otlp.tables import Attribute
from ripstop.segment import filters
from ripstop.segment.manifest import Table
from ripstop.segment.parquet import TableReader, TableWriter
from ripstop.segment.reader import digest_of, rebuild_records
from ripstop.segment.tally import TALLIED, count_rows

DELTA, SPLIT, PLAIN = "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT", "PLAIN"
# A column that is not named here gets a dictionary.
ENCODINGS = {
    name: encoding
    for encoding, names in {
        DELTA: "time batch index observed_time duration_ns value_int count zero_count",
        SPLIT: "value sum min max",
        PLAIN: "body body_is_json monotonic attributes extra trace_id span_id parent_span_id events links exemplars "
        "quantiles status_message",
    }.items()
    for name in names.split()
}
ATTRIBUTE_ENCODINGS = {"string": PLAIN, "bool": PLAIN, "int": PLAIN, "double": SPLIT}


class Choices(NamedTuple):
    attributes: tuple[Attribute, ...]
    repetitive: set[str]  # columns whose values repeat enough for a dictionary, if they are texts


class RowWriter:
    def __init__(self, disk: Disk, folder: Path, signal: Signal, choices: Choices) -> None:
        self._disk, self._folder, self._signal = disk, folder, signal
        self._path = folder / f"{signal.name}.parquet"
        layout = tables.table_layout(signal, choices.attributes)
        encodings = ENCODINGS | {one.column: ATTRIBUTE_ENCODINGS[one.type] for one in choices.attributes}
        for name in choices.repetitive:
            if layout.get(name) == TEXT:
                del encodings[name]
        self._writer = TableWriter(disk, self._path, layout, encodings)
        self._filters = {kind: filters.FilterWriter(kind) for kind in filters.SIZING}
        self._labels: dict[str, int] = {}
        self.holes = list(tables.record_layout(signal, choices.attributes))

    def write(self, columns: Columns, first: Key, last: Key, record_bytes: int) -> None:
        group = self._writer.write(columns, first, last)
        group.record_bytes, group.tally = record_bytes, count_rows(columns, TALLIED[self._signal], self._labels)
        for kind, hashes in filters.hashes_of(self._signal, columns).items():
            self._filters[kind].add(hashes)

    def finish(self, digest: int) -> Table:
        """`digest` is that of the records in the journal."""
        table = self._writer.finish()
        table.holes, table.digest = self.holes, digest
        table.tallied, table.labels = TALLIED[self._signal], list(self._labels)
        table.filters = {
            kind: writer.write(self._disk, self._folder / f"{self._signal.name}.{kind}")
            for kind, writer in self._filters.items()
        }
        prove(TableReader(self._disk, self._path, table))
        return table


def prove(reader: TableReader) -> None:
    """Read every row back, rebuild its record, and compare with what was received."""
    if sum(digest_of(columns, records) for columns, records in rebuild_records(reader)) % 2**64 != reader.table.digest:
        raise Damaged("its rows do not rebuild the records that were received")
