"""The way back: from a Segment's tables to the Batches that it was made from, in order and in bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial

import google_crc32c
import numpy as np

from ripstop.errors import Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import Cells, Numbers
from ripstop.otlp.batch import Batch
from ripstop.otlp.find import extent_bytes
from ripstop.seal.sort import Sorter, joined
from ripstop.segment import batches
from ripstop.segment.parquet import TableReader
from ripstop.segment.reader import Segment, columns_to_rebuild, rebuild_records
from ripstop.system.disk import File

RESTORING_BYTES = 32 * MiB  # that it takes, beside the Batch in hand
INDEX_BITS = 20  # enough for the records of one request
PLACE = np.dtype([("order", "<i8"), ("time", "<i8"), ("record", "<u8")])
Report = Callable[[str, Exception], None]  # a source, and why it could not be read


def restore_batches(segment: Segment, report: Report) -> Iterator[tuple[Batch, Numbers]]:
    """Yield each Batch that is whole, with its rows' times. Damage to the manifest or the `batches` table raises."""
    manifest, scratch = segment.manifest(), partial(segment.disk.scratch, segment.folder.parent)
    with scratch() as records:
        sorter = Sorter(PLACE, "order", scratch)
        for name in manifest.summary.spans:
            _spill_records(segment, name, records, sorter, report)
        places = _Places(sorter.sorted())
        groups = batches.read_batch_rows(segment.open_table(batches.NAME))
        for remnants, expected in zip(groups, manifest.batch_crcs, strict=True):
            crc, whole = 0, True
            for remnant in remnants:
                found = places.below(remnant.batch - manifest.summary.first_batch + 1 << INDEX_BITS)
                if len(found) == remnant.rows:
                    batch = remnant.restore(records.gather(extent_bytes(found["record"])))
                    crc = batches.extend_crc(crc, google_crc32c.value(batch.exact()))
                    yield batch, found["time"]
                else:
                    whole = False
            if crc != expected and (
                whole or sorter.added == sum(span.rows for span in manifest.summary.spans.values())
            ):
                raise Damaged(
                    f"Batches {remnants[0].batch} to {remnants[-1].batch} do not rebuild as they were received"
                )


def _spill_records(segment: Segment, name: str, file: File, sorter: Sorter, report: Report) -> None:
    source = f"{segment.name}/{name}.parquet"
    try:
        reader: TableReader = segment.open_table(name)
    except (Damaged, OSError) as error:
        report(source, error)
        return
    for group in range(len(reader.table.groups)):
        try:
            columns = reader.read(range(group, group + 1), columns_to_rebuild(reader.table))
        except (Damaged, OSError) as error:
            report(f"{source}#{group}", error)
            continue
        records = rebuild_records(reader.table, columns)
        places = np.empty(records.count, PLACE)
        times, numbers, indices = (Cells(columns[key]).numbers for key in ("time", "batch", "index"))
        places["order"], places["time"] = (numbers - segment.summary.first_batch) << INDEX_BITS | indices, times
        places["record"] = np.frombuffer(records.extents, np.uint64) + file.append(records.data)
        sorter.add(places)


class _Places:
    def __init__(self, blocks: Iterator[Numbers]) -> None:
        self._blocks, self._head = blocks, np.empty(0, PLACE)

    def below(self, order: int) -> Numbers:
        """Take all that are left below this one."""
        parts = []
        while True:
            count = np.searchsorted(self._head["order"], order)
            parts.append(self._head[:count])
            self._head = self._head[count:]
            if len(self._head) or (block := next(self._blocks, None)) is None:
                return joined(parts) if len(parts) > 1 else parts[0]
            self._head = block
