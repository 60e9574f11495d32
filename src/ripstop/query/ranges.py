"""Sidecars that queries cause to be built: a field's lowest and highest number in each row group of a Segment.

One is built once the visits that it would have saved have taken longer than building it will, so the total is never
more than twice that of the best choice in hindsight.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from ripstop.common.documents import Document, dump, load
from ripstop.errors import Damaged
from ripstop.limits import MiB
from ripstop.otlp.arrays import Numbers
from ripstop.query.shelves import SegmentShelf
from ripstop.query.sources import Scan
from ripstop.segment.manifest import SIDECARS, Summary
from ripstop.segment.reader import EVERY_GROUP

FREE_BYTES_MIN = 1024 * MiB  # below this none is written, and upkeep drops them all
WASTE_WORTH_A_FILE_S = 0.005


class Ranges(Document):
    FORMAT: ClassVar[int] = 1

    summary: Summary
    field: str
    ends: bytes  # two doubles for each row group, which are NaN if it has no number


@dataclass
class FieldRanges:
    ends: Numbers | None
    wasted_s: float = 0
    visits_s: float = 0
    visited_groups: int = 0

    def note_visit(self, scan: Scan, seconds: float, in_vain: bool) -> None:
        self.visits_s, self.visited_groups = (
            self.visits_s + seconds,
            self.visited_groups + (len(scan.source.parts) or 1),
        )
        self.wasted_s += seconds * in_vain


def ranges_of(shelf: SegmentShelf, field: str, numbers: Callable[[Scan], Numbers] | None = None) -> FieldRanges:
    """Given a way to read a source's `numbers`, build the sidecar if it is due."""
    segment = shelf.segment
    disk, size = segment.disk, 16 * shelf.span.sources

    def path() -> Path:
        name = hashlib.sha256(field.encode()).hexdigest()[:16]
        return segment.folder.parent.with_name(SIDECARS) / segment.folder.name / f"{shelf.table_name}.{name}.json"

    def read() -> tuple[FieldRanges, int]:
        with suppress(Damaged, OSError):
            stored = load(disk.read(path()), Ranges, field)
            if (stored.summary, stored.field) == (segment.summary, field):
                return FieldRanges(np.frombuffer(stored.ends).reshape(-1, 2)), size
        return FieldRanges(None), size

    found = shelf.cache.fetch((shelf.name, Ranges, field), read)
    building_s = WASTE_WORTH_A_FILE_S + found.visits_s / max(1, found.visited_groups) * shelf.span.sources
    if numbers and found.ends is None and found.wasted_s > building_s:
        found.wasted_s = 0
        with suppress(Damaged, OSError):
            each = (numbers(Scan(source)) for source in shelf.sources(EVERY_GROUP))
            ends = np.array([(np.fmin.reduce(values), np.fmax.reduce(values)) for values in each])
            found.ends = np.nextafter(ends, [-np.inf, np.inf])  # a large integer was rounded to get here
            if disk.free_bytes(segment.folder) > FREE_BYTES_MIN:
                disk.add_folder(path().parent)
                disk.replace(path(), dump(Ranges(segment.summary, field, found.ends.tobytes())))
    return found
