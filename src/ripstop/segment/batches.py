"""The `batches` table: for each Batch, all of it that the rows do not hold."""

from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from ripstop import kernels
from ripstop.errors import Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import BINARY, INT, TEXT, TIME, Columns, Numbers
from ripstop.otlp.batch import Batch, Signal
from ripstop.otlp.locate import records_at
from ripstop.otlp.patch import make_patch
from ripstop.otlp.redact import indices_of, without_rows
from ripstop.protocol.shipment import ANONYMOUS, Origin
from ripstop.segment.manifest import Table
from ripstop.segment.parquet import TableReader, TableWriter
from ripstop.system.disk import Disk

NAME = "batches"
LAYOUT = {"batch": INT, "time": TIME, "signal": TEXT, "rows": INT, "outline": BINARY, "patch": BINARY, "origin": TEXT}
ENCODINGS = {"batch": "DELTA_BINARY_PACKED", "time": "DELTA_BINARY_PACKED", "patch": "PLAIN", "origin": "PLAIN"}
SIGNAL_NAMES = [signal.name for signal in Signal]  # an enum's own takes five times as long to get
GROUP_BATCHES, GROUP_BYTES = 16384, 2 * MiB


class BatchRow(msgspec.Struct, gc=False):
    """One row of the table."""

    batch: int
    time: int
    signal: str
    rows: int
    outline: bytes
    patch: bytes
    origin: str

    def restore(self, records: kernels.Records) -> Batch:
        """Return the Batch, given its records in order."""
        signal = Signal[self.signal]
        origin = msgspec.json.decode(self.origin, type=Origin) if self.origin else ANONYMOUS
        payload = memoryview(kernels.join_request(signal, self.outline, records))
        return Batch(signal, payload, self.patch, origin, self.batch, self.time)

    def salvage(self, records: kernels.Records, indices: Numbers) -> Batch:
        """Return the Batch as if all its records had been deleted but these, which have these indices."""
        extents = np.zeros(self.rows, np.uint64)  # so each record is empty
        every_index = indices_of(self.restore(records_at(b"", extents)))
        extents[every_index.searchsorted(indices)] = np.frombuffer(records.extents, np.uint64)
        return without_rows(self.restore(records_at(records.data, extents)), np.setdiff1d(every_index, indices))


def batch_rows_of(batches: list[tuple[int, Batch]]) -> list[tuple[BatchRow, int]]:
    """Return each Batch's row, proved against its request, with the checksum of the request."""
    outlines = kernels.outlines_of(kernels.Requests(batches))
    rows = []
    for (_, batch), (outline, records, rebuilt) in zip(batches, outlines, strict=True):
        # What the outline gives back is only reported where it differs from the payload.
        patch = batch.patch if rebuilt is None else make_patch(rebuilt, batch.exact())
        origin = "" if batch.origin is ANONYMOUS else msgspec.json.encode(batch.origin).decode()
        row = BatchRow(batch.number, batch.received, SIGNAL_NAMES[batch.signal], records, outline, patch, origin)
        rows.append((row, batch.crc or google_crc32c.value(batch.exact())))
    return rows


def joint_crc(batch_crcs: list[int]) -> int:
    return int(google_crc32c.value(np.array(batch_crcs, "<u4").tobytes()))


class BatchWriter:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._path = folder / f"{NAME}.parquet"
        self._writer = TableWriter(disk, self._path, LAYOUT, ENCODINGS)
        self._waiting: list[BatchRow] = []
        self._waiting_bytes = 0
        self._waiting_crcs: list[int] = []  # of those Batches' requests
        self._digest = 0  # of all that was written
        self.crcs: list[int] = []  # for each row group

    def add(self, rows: list[tuple[BatchRow, int]]) -> None:
        for row, crc in rows:
            self._waiting.append(row)
            self._waiting_bytes += len(row.outline) + len(row.patch) + len(row.origin)
            self._waiting_crcs.append(crc)
            if len(self._waiting) >= GROUP_BATCHES or self._waiting_bytes >= GROUP_BYTES:
                self._flush()

    def finish(self) -> Table:
        """Write the table, and prove it by reading it back."""
        self._flush()
        table = self._writer.finish()
        digest = 0
        for columns in _read_columns(TableReader(self._disk, self._path, table)):
            digest = _extend_digest(digest, columns)
        if digest != self._digest:
            raise Damaged(f"{self._path.name} does not read back as it was written")
        return table

    def _flush(self) -> None:
        if not self._waiting:
            return
        values = zip(*map(astuple, self._waiting), strict=True)
        columns = {name: pa.array(cells, type) for (name, type), cells in zip(LAYOUT.items(), values, strict=True)}
        first, last = self._waiting[0], self._waiting[-1]
        self._writer.write(columns, (first.time, first.batch, 0), (last.time, last.batch, 0))
        self._digest = _extend_digest(self._digest, columns)
        self.crcs.append(joint_crc(self._waiting_crcs))
        self._waiting = []
        self._waiting_bytes = 0
        self._waiting_crcs = []


def read_batch_rows(reader: TableReader) -> Iterator[list[BatchRow]]:
    for columns in _read_columns(reader):
        columns["time"] = columns["time"].view(INT)
        yield list(map(BatchRow, *(column.to_pylist() for column in columns.values())))


def _read_columns(reader: TableReader) -> Iterator[Columns]:
    for columns in reader.each(LAYOUT):
        yield columns | {name: columns[name].cast(LAYOUT[name]) for name in reader.table.coded}


def _extend_digest(digest: int, columns: Columns) -> int:
    return int(google_crc32c.extend(digest, pa.record_batch(columns).serialize()))
