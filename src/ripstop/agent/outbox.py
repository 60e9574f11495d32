"""Gathers lines, gaps and the positions that they lead to, so that one Batch commits them together."""

import time

from ripstop.agent.spool import Spool
from ripstop.collect.lines import RECORDS_BYTES
from ripstop.common.units import SECOND
from ripstop.otlp.batch import Signal
from ripstop.protocol.shipment import Gap

RETELL_NS = 600 * SECOND


class Outbox:
    def __init__(self, spool: Spool) -> None:
        self.spool, self.changes, self.waited = spool, dict[str, object](), False
        self._payloads, self._size, self._gaps = list[bytes](), 0, list[Gap]()
        self._failing: dict[str, int] = {}  # by path, when that was last told

    def add(self, payload: bytes, key: str, position: object) -> None:
        if self._size + len(payload) > RECORDS_BYTES and self._size:
            self.flush()
        self._payloads.append(payload)
        self._size += len(payload)
        self.changes[key] = position

    def gap(self, reason: str, start: int | None) -> None:
        self._gaps.append(self.spool.gap(reason, start, Signal.logs))

    def fail(self, path: str, error: Exception) -> None:
        """Nothing is lost yet, but answers must not pass for whole. While it lasts, one gap follows on another."""
        now, told = time.time_ns(), self._failing.get(path, 0)
        if now - told > RETELL_NS:
            self._failing = {one: at for one, at in self._failing.items() if now - at < 2 * RETELL_NS} | {path: now}
            start = told if now - told < 2 * RETELL_NS else now
            self.gap(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}", start)

    def flush(self) -> None:
        """It waits for room in the spool."""
        if self.changes or self._gaps:
            self.waited |= self.spool.put_logs(b"".join(self._payloads), self._gaps, self.changes)
            self._payloads, self._size, self._gaps, self.changes = [], 0, [], {}
