"""Removes the Segments that are past the retention. It is off unless set."""

import logging

from ripstop.catalog.catalog import Catalog
from ripstop.catalog.clock import STEP_NS
from ripstop.catalog.version import Edit, SegmentEntry
from ripstop.common.units import format_size, format_time
from ripstop.segment.manifest import segment_name
from ripstop.store.settings import Settings

log = logging.getLogger(__name__)


def find_expired(segments: list[SegmentEntry], settings: Settings, now: int) -> list[tuple[SegmentEntry, str]]:
    """Return those that go, each with the flag that says so. `now` is by the retention clock."""
    expired = []
    size = sum(entry.summary.size for entry in segments)
    for entry in segments:
        if settings.retention_ns is not None and entry.stored_at < now - settings.retention_ns:
            expired.append((entry, "--retention"))
        elif settings.retention_bytes is not None and size > settings.retention_bytes:
            expired.append((entry, "--retention-bytes"))
        else:
            continue
        size -= entry.summary.size
    return expired


def apply_retention(catalog: Catalog, settings: Settings) -> None:
    """Take expired Segments out of the catalog. The sweep deletes them once nothing is reading them."""
    if settings.retention_ns is None and settings.retention_bytes is None:
        return
    segments = catalog.version.segments
    latest = catalog.clock.latest()
    # One that was stamped while the clock was wrong would stay for as long as that was ahead.
    restamped = {entry.id: latest for entry in segments if entry.stored_at > latest + STEP_NS}
    expired = find_expired(segments, settings, catalog.clock.earliest())
    if not (expired or restamped):
        return
    catalog.commit(Edit(expired=[entry.id for entry, _ in expired], restamped=restamped))
    for entry, flag in expired:
        summary = entry.summary
        log.info(
            "%s removed %s: Batches %d to %d, %s, received from %s to %s",
            flag,
            segment_name(entry.id),
            summary.first_batch,
            summary.next_batch - 1,
            format_size(summary.size),
            format_time(summary.first_received),
            format_time(summary.last_received),
        )
