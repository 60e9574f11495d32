"""The way back: from a Segment's tables to the Batches that it was made from, in order and in bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Self

import google_crc32c
import numpy as np

from ripstop import kernels
from ripstop.errors import Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import ColumnArray, Columns, Numbers
from ripstop.otlp.batch import Batch
from ripstop.otlp.runs import expand, packed_runs
from ripstop.otlp.tables import KEY
from ripstop.seal.groups import SIZE_SHIFT
from ripstop.seal.record_spill import NO_RECORDS, RecordSpill
from ripstop.segment import batches
from ripstop.segment.manifest import Table
from ripstop.segment.reader import Segment, columns_to_rebuild, rebuild_records

RESTORING_BYTES = 32 * MiB  # that it takes, beside the Batch in hand
POINTS_BYTES = 2 * MiB  # that are rebuilt at a time
OnDamage = Callable[[str, Exception], None]  # is told of a source, and why it could not be read


def restore_batches(segment: Segment, on_damage: OnDamage) -> Iterator[tuple[Batch, Numbers]]:
    """Yield each Batch that is whole, with its rows' times. Damage to the manifest or the `batches` table raises."""
    with Restorer(segment, on_damage) as restorer:
        for _ in restorer.spill():
            pass
        yield from restorer.batches()


class Restorer:
    """Rebuilds a Segment's records into a scratch file, and then gathers each Batch's from there."""

    def __init__(self, segment: Segment, on_damage: OnDamage) -> None:
        scratch = partial(segment.disk.scratch, segment.folder.parent)
        self._segment = segment
        self._on_damage = on_damage
        self._manifest = segment.manifest()
        self._records = RecordSpill(scratch, self._manifest.summary.first_batch)

    def spill(self) -> Iterator[None]:
        """Rebuild the records, yielding after each short step. This must end before `batches` begins."""
        for name in self._manifest.summary.key_ranges:
            yield from self._spill_table(name)
        yield from self._records.sort()

    def batches(self, salvage: bool = False) -> Iterator[tuple[Batch, Numbers]]:
        """With `salvage`, a Batch that has lost rows comes too, as if they had been deleted."""
        summary = self._manifest.summary
        has_every_row = self._records.added == sum(keys.rows for keys in summary.key_ranges.values())
        spilled = self._records.by_batch()
        upcoming = next(spilled, None)
        groups = batches.read_batch_rows(self._segment.open_table(batches.NAME))
        for rows, expected_crc in zip(groups, self._manifest.batch_crcs, strict=True):
            crcs = []
            is_whole = True
            for row in rows:
                found = NO_RECORDS
                if upcoming and upcoming.number == row.batch:
                    found = upcoming
                    upcoming = next(spilled, None)
                if found.records.count != row.rows:
                    is_whole = False
                    if salvage:
                        yield row.salvage(found.records, found.indices), found.times
                    continue
                batch = row.restore(found.records)
                crcs.append(google_crc32c.value(batch.exact()))
                yield batch, found.times
            is_as_received = batches.joint_crc(crcs) == expected_crc
            if not is_as_received and (is_whole or has_every_row):  # otherwise the cause has been reported
                raise Damaged(f"Batches {rows[0].batch} to {rows[-1].batch} do not rebuild as they were received")

    def _spill_table(self, name: str) -> Iterator[None]:
        source = f"{self._segment.name}/{name}.parquet"
        try:
            reader = self._segment.open_table(name)
        except (Damaged, OSError) as error:
            self._on_damage(source, error)
            return
        for place in range(len(reader.table.groups)):
            try:
                columns = reader.read_stored(range(place, place + 1), columns_to_rebuild(reader.table))
            except (Damaged, OSError) as error:
                self._on_damage(f"{source}#{place}", error)
                continue
            yield from self._spill_group(reader.table, place, columns)

    def _spill_group(self, table: Table, place: int, columns: Columns) -> Iterator[None]:
        records = rebuild_records(table, columns)
        if table.groups[place].runs:
            yield from self._spill_points(table.first_row(place), columns, records)
        else:
            self._records.add(records, *_keys_of(columns))
            yield

    def _spill_points(self, first_row: int, columns: Columns, heads: kernels.Records) -> Iterator[None]:
        """Each point repeats its labels, so a row group's points can take a hundred times what its rows do."""
        runs = packed_runs(columns, heads.count, first_row)
        keys = _keys_of(expand(columns, list(KEY), heads.count, first_row))
        head_sizes = (np.frombuffer(heads.extents, np.uint64) >> SIZE_SHIFT).astype(np.int64)
        byte_ends = head_sizes.repeat(np.frombuffer(runs.counts(), np.int64)).cumsum()
        cuts = byte_ends.searchsorted(np.arange(POINTS_BYTES, byte_ends[-1], POINTS_BYTES))
        for start, end in pairwise(sorted({0, *cuts.tolist(), len(byte_ends)})):
            records = runs.rebuild(heads, start, end, POINTS_BYTES + int(head_sizes.max()))
            self._records.add(records, *(numbers[start:end] for numbers in keys))
            yield

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._records.close()


def _keys_of(columns: Columns) -> list[Numbers]:
    return [ColumnArray(columns[name]).numbers for name in KEY]
