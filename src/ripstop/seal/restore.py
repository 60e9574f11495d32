"""The way back: from a Segment's tables to the Batches that it was made from, in order and in bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial

import google_crc32c
import numpy as np

from ripstop.errors import Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import ColumnArray, Numbers
from ripstop.otlp.batch import Batch
from ripstop.otlp.locate import extent_bytes
from ripstop.otlp.runs import expand, packed_runs
from ripstop.otlp.tables import KEY
from ripstop.seal.sort import Sorter, joined
from ripstop.segment import batches
from ripstop.segment.reader import Segment, columns_to_rebuild, rebuild_records
from ripstop.system.disk import File

RESTORING_BYTES = 32 * MiB  # that it takes, beside the Batch in hand
INDEX_BITS = 20  # enough for the records of one request
# A rebuilt record. Its order is its Batch, counted from the Segment's first, and then its index in that.
SPILLED = np.dtype([("order", "<i8"), ("time", "<i8"), ("record", "<u8")])
OnDamage = Callable[[str, Exception], None]  # is told of a source, and why it could not be read


def restore_batches(segment: Segment, on_damage: OnDamage) -> Iterator[tuple[Batch, Numbers]]:
    """Yield each Batch that is whole, with its rows' times. Damage to the manifest or the `batches` table raises."""
    manifest = segment.manifest()
    summary = manifest.summary
    scratch = partial(segment.disk.scratch, segment.folder.parent)
    with scratch() as records:
        sorter = Sorter(SPILLED, "order", scratch)
        for name in summary.key_ranges:
            _spill_records(segment, name, records, sorter, on_damage)
        has_every_row = sorter.added == sum(keys.rows for keys in summary.key_ranges.values())
        spilled = _SortedRecords(sorter.sorted())
        groups = batches.read_batch_rows(segment.open_table(batches.NAME))
        for rows, expected_crc in zip(groups, manifest.batch_crcs, strict=True):
            crc = 0
            is_whole = True
            for row in rows:
                found = spilled.take_below((row.batch - summary.first_batch + 1) << INDEX_BITS)
                if len(found) != row.rows:
                    is_whole = False
                    continue
                batch = row.restore(records.gather(extent_bytes(found["record"])))
                crc = batches.extend_crc(crc, google_crc32c.value(batch.exact()))
                yield batch, found["time"]
            if crc != expected_crc and (is_whole or has_every_row):  # otherwise the cause has been reported
                raise Damaged(f"Batches {rows[0].batch} to {rows[-1].batch} do not rebuild as they were received")


def _spill_records(segment: Segment, name: str, file: File, sorter: Sorter, on_damage: OnDamage) -> None:
    """Rebuild a table's records into the file, and give the sorter an entry for each."""
    source = f"{segment.name}/{name}.parquet"
    try:
        reader = segment.open_table(name)
    except (Damaged, OSError) as error:
        on_damage(source, error)
        return
    table = reader.table
    for place, group in enumerate(table.groups):
        try:
            columns = reader.read_stored(range(place, place + 1), columns_to_rebuild(table))
        except (Damaged, OSError) as error:
            on_damage(f"{source}#{place}", error)
            continue
        records = rebuild_records(table, columns)
        if group.runs:
            first_row = table.first_row(place)
            records = packed_runs(columns, group.runs, first_row).rebuild(records, group.record_bytes)
            columns = expand(columns, list(KEY), group.runs, first_row)
        batch_places = ColumnArray(columns["batch"]).numbers - segment.summary.first_batch
        entries = np.empty(records.count, SPILLED)
        entries["order"] = batch_places << INDEX_BITS | ColumnArray(columns["index"]).numbers
        entries["time"] = ColumnArray(columns["time"]).numbers
        entries["record"] = np.frombuffer(records.extents, np.uint64) + file.append(records.data)
        sorter.add(entries)


class _SortedRecords:
    def __init__(self, blocks: Iterator[Numbers]) -> None:
        self._blocks = blocks
        self._head = np.empty(0, SPILLED)

    def take_below(self, order: int) -> Numbers:
        parts = []
        while True:
            count = np.searchsorted(self._head["order"], order)
            parts.append(self._head[:count])
            self._head = self._head[count:]
            block = None if len(self._head) else next(self._blocks, None)
            if block is None:
                return joined(parts) if len(parts) > 1 else parts[0]
            self._head = block
