"""What a store says about itself."""

import time
from collections import Counter
from importlib.metadata import version
from typing import Any

from ripstop.common.units import SECOND, format_time
from ripstop.store.store import Store


def status_of(store: Store) -> dict[str, Any]:
    checkpoint, journal, settings = store.catalog.checkpoint, store.journal, store.settings
    sealer = store.sealer
    rows: Counter[str] = Counter()
    for summary in checkpoint.segments:
        rows.update({signal: span.rows for signal, span in summary.spans.items()})
    return {
        "version": version("ripstop"),
        "time": format_time(time.time_ns()),
        "folder": str(store.folder),
        "batches": journal.next_number - 1,
        "segments": {
            "count": len(checkpoint.segments),
            "bytes": sum(summary.size for summary in checkpoint.segments),
            "rows": rows,
        },
        "journal": {"files": len(journal.files), "bytes": journal.size},
        "sealer": {
            "workers": sealer.scheduler.workers,
            "backlog_bytes": sealer.backlog_bytes,
            "backlog_byte_seconds": round(sealer.byte_seconds),
            "blocked_bytes": sealer.scheduler.blocked_bytes,
            "memory_bytes": {
                kind: getattr(sealer.scheduler.account, kind) for kind in ("allocated", "reserved", "overhead")
            },
            "failures": sealer.failures,
            "error": sealer.error,
        },
        "memory": {"budget_bytes": store.ledger.budget, "held_bytes": store.ledger.statistics()},
        "disk": {"free_bytes": store.disk.free_bytes(store.folder)},
        "intake": dict(store.counters),
        "retention": {
            "seconds": settings.retention_ns and settings.retention_ns / SECOND,
            "limit_bytes": settings.retention_bytes,
            "batches_removed": checkpoint.floor - 1,
        },
        "archive": store.archiver and store.archiver.status(),
        "losses": checkpoint.losses,
    }
