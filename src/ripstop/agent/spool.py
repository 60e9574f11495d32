"""A bounded journal of what awaits delivery. It is also the agent's state, so the two can never disagree.

A Batch's `mark` holds the changes to the state that go with it, and each file starts with the whole state. Only the
Batches that name a node are for the server.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw

from ripstop.journal.file import JournalFile
from ripstop.journal.writer import Journal
from ripstop.limits import MiB
from ripstop.otlp.batch import Batch, Signal
from ripstop.protocol.shipment import Gap, Origin
from ripstop.system.disk import Disk
from ripstop.system.folder import FolderLock

T = TypeVar("T")
Changes = Mapping[str, object]  # None removes a key
SPOOL, WHOLE_STATE = "spool", "state"
FILE_BYTES_MAX = 8 * MiB
log = logging.getLogger(__name__)


class Stopped(Exception):
    """The agent was told to stop while this waited for room."""


class Spool:
    """Any thread may call any method."""

    def __init__(self, folder: Path, node: str, size_max: int) -> None:
        self.node, self._size_max, self._disk = node, size_max, Disk()
        self.stopping, self._changed = threading.Event(), threading.Condition()
        self._lock = FolderLock(self._disk, folder)
        self._disk.add_folder(folder / SPOOL)
        self._disk.sync_above(folder / SPOOL)
        self._journal = Journal(self._disk, folder / SPOOL, min(FILE_BYTES_MAX, size_max // 8), 1, JournalFile)
        self._state: dict[str, Raw] = {}
        self._unsaved: dict[str, object] = {}
        self._state_number, self._complaint = 0, ""  # the Batch that last held the whole state
        had_state = any(path.stat().st_size for path in (folder / SPOOL).iterdir())
        self._journal.recover(self._replay)
        self._file_has_state = False
        if had_state and not self._state_number:
            self.report("the agent's state was damaged, so files were read again; lines may be missing or repeated")

    def get(self, key: str, type: type[T]) -> T | None:
        return msgspec.json.decode(self._state[key], type=type) if key in self._state else None

    def keys(self, prefix: str) -> list[str]:
        with self._changed:
            return [key for key in self._state if key.startswith(prefix)]

    def gap(self, reason: str, start: int | None, signal: Signal | None) -> Gap:
        """Return one that ends now."""
        text, now = reason.encode(errors="backslashreplace").decode(), time.time_ns()
        return Gap(text, start and min(max(0, start), now), now, self.node, None if signal is None else signal.name)

    def report(self, reason: str, start: int | None = None) -> None:
        """Tell of a gap in every signal, even if the spool is full."""
        self._commit(self._batch(Signal.logs, b"", [self.gap(reason, start, None)], {}))

    def put(self, signal: Signal, payload: bytes, gaps: Iterable[Gap] = (), changes: Changes | None = None) -> bool:
        """Return True once all of it is durable, or False, with none of it kept, if there is no room."""
        with self._changed:
            if self._journal.size >= self._size_max and len(self._journal.files) > 1:
                return self._complain("the spool is full, so collection waits for the server")
            return self._commit(self._batch(signal, payload, gaps, changes or {}))

    def put_logs(self, payload: bytes, gaps: list[Gap], changes: Changes) -> bool:
        """Wait for room, and return whether it had to."""
        waited = False
        while not (self.put(Signal.logs, payload, gaps, changes) if payload or gaps else self.save(changes)):
            if self.stopping.wait(0.1):
                raise Stopped
            waited = True
        return waited

    def note(self, key: str, value: object) -> None:
        """Change the state with whatever is committed next."""
        with self._changed:
            self._unsaved[key] = value

    def save(self, changes: Changes | None = None) -> bool:
        """Change the state now, even if the spool is full."""
        return self._commit(self._batch(Signal.logs, b"", (), changes or {}, deliver=False))

    def follow(self, number: int) -> Iterator[list[Batch]]:
        """Yield the Batches from this number on, a chunk at a time, and an empty list whenever there are no more."""
        file, offset = None, 0
        while True:
            following = next((one for one in self._journal.files if one.committed.next_batch > number), None)
            if following is None:
                yield []
                continue
            file, offset = following, offset * (following is file)
            committed = file.committed
            for chunk in file.chunks(offset, committed):
                if batches := [batch for _, batch in chunk.batches if batch.number >= number]:
                    yield batches
            offset, number = committed

    def wait_for(self, number: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._journal.next_number > number, seconds)

    def release(self, number: int) -> None:
        """Delete the files that lie wholly below this number."""
        with self._changed:
            if done := [file for file in self._journal.closed if file.committed.next_batch <= number]:
                self.save()  # on a full disk that fails, and deleting is the only way on
            for file in done:
                if file.committed.next_batch <= self._state_number:
                    self._disk.remove(file.file.path)
                    self._journal.forget(file)

    def close(self) -> None:
        self.save()
        self._lock.close()

    def _batch(
        self, signal: Signal, payload: bytes, gaps: Iterable[Gap], changes: Changes, deliver: bool = True
    ) -> Batch:
        mark = msgspec.json.encode(changes).decode()
        return Batch(signal, payload, origin=Origin(self.node * deliver, mark=mark, gaps=tuple(gaps)))

    def _commit(self, batch: Batch) -> bool:
        with self._changed:
            batches = [self._batch(Signal.logs, b"", (), self._unsaved, deliver=False)] * bool(self._unsaved) + [batch]
            if not (self._file_has_state and self._journal.active):
                whole = Origin(stream=WHOLE_STATE, mark=msgspec.json.encode(self._state).decode())
                batches.insert(0, Batch(Signal.logs, b"", origin=whole))
            try:
                self._journal.commit(batches)
            except OSError as error:
                return self._complain(f"the spool cannot be written, so collection waits: {error.strerror}")
            for committed in batches:
                self._replay(committed)
            for gap in batch.origin.gaps:
                log.warning("gap in %s: %s", gap.signal or "all", ascii(gap.reason)[1:-1])
            self._unsaved, self._file_has_state = {}, True
            self._complaint *= not batch.payload
            self._changed.notify_all()
            return True

    def _replay(self, batch: Batch) -> None:
        if batch.origin.stream == WHOLE_STATE:
            self._state, self._state_number = {}, batch.number
        for key, value in msgspec.json.decode(batch.origin.mark, type=dict[str, Raw]).items():
            self._state[key] = value.copy()
            if value == Raw(b"null"):
                del self._state[key]

    def _complain(self, message: str) -> bool:
        if message != self._complaint:
            log.warning("%s", message)
        self._complaint = message
        return False
