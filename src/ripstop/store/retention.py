"""Chooses the Segments that retention removes. It is off unless set."""

from collections.abc import Sequence

from ripstop.segment.manifest import Summary
from ripstop.store.settings import Settings


def count_expired(segments: Sequence[Summary], settings: Settings, now: int) -> int:
    """Return how many go, from the oldest on. One that may stay keeps all later ones too."""
    size = sum(summary.size for summary in segments)
    for count, summary in enumerate(segments):
        too_old = settings.retention_ns is not None and summary.last_received < now - settings.retention_ns
        too_large = settings.retention_bytes is not None and size > settings.retention_bytes
        if not (too_old or too_large):
            return count
        size -= summary.size
    return len(segments)
