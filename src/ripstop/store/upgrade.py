"""Finds the Segments of format 1 that must be written again, because Arrow cannot read them.

A table of metrics that has a row group of one row got an empty page in each of its lists.
"""

from collections.abc import Callable

from ripstop.catalog.catalog import Catalog
from ripstop.catalog.version import Edit
from ripstop.errors import Damaged, Unreached
from ripstop.seal.sealer import Sealer
from ripstop.seal.sources import SegmentSource
from ripstop.segment.manifest import Manifest
from ripstop.segment.reader import Segment


class Upgrade:
    """Each Segment is looked at once. One whose rewrite is cut short is looked at again at the next start."""

    def __init__(self, catalog: Catalog, sealer: Sealer) -> None:
        self._catalog = catalog
        self._sealer = sealer
        self._unchecked = {entry.id for entry in catalog.version.segments if entry.unchecked}

    def check(self, is_chosen: Callable[[Segment], bool]) -> None:
        """Offer the sealer those of the chosen Segments that need it, and note the others as sound."""
        if not self._unchecked:
            return
        sound = []
        for segment in self._catalog.segments:
            if segment.id not in self._unchecked or not is_chosen(segment):
                continue
            try:
                manifest, _ = segment.read_manifest(segment.summary)
            except Unreached:
                break
            except (Damaged, OSError):  # queries and `verify` report that
                self._unchecked.remove(segment.id)
                continue
            self._unchecked.remove(segment.id)
            if _has_empty_pages(manifest):
                self._sealer.offer([SegmentSource(self._catalog, segment, manifest)])
            else:
                sound.append(segment.id)
        if sound:
            self._catalog.commit(Edit(checked=sound))


def _has_empty_pages(manifest: Manifest) -> bool:
    table = manifest.tables.get("metrics")
    return table is not None and any(group.rows == 1 for group in table.groups)
