"""Seals closed journal files in the background, oldest first."""

import logging
import threading
from collections.abc import Callable

from ripstop.disk import Disk
from ripstop.errors import Unavailable
from ripstop.journal.file import JournalFile
from ripstop.journal.writer import Journal
from ripstop.seal.build import build_segment
from ripstop.segment.manifest import Manifest
from ripstop.store.catalog import Catalog

RETRY_S = 5
log = logging.getLogger(__name__)


class _Stopped(Exception):
    pass


class Sealer:
    def __init__(
        self, disk: Disk, journal: Journal, catalog: Catalog, reclaim: Callable[[JournalFile, Manifest], None]
    ) -> None:
        self._disk, self._journal, self._catalog, self._reclaim = disk, journal, catalog, reclaim
        self._changed, self._stopping = threading.Condition(), False
        self.failures, self.error = 0, ""
        self._thread = threading.Thread(target=self._run, name="sealer", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def drain(self, next_batch: int) -> None:
        """Return once no journal file holds a Batch below this number."""
        with self._changed:
            failures = self.failures
            self._changed.notify_all()
            while any(file.first_batch < next_batch for file in self._journal.files):
                if self.failures > failures or self._stopping:
                    raise Unavailable(self.error or "the store is closing")
                self._changed.wait()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or self._journal.closed)
            try:
                self._proceed()
                file = self._journal.closed[0]
                self._reclaim(file, build_segment(self._disk, file, self._catalog.folder, self._proceed))
                self.error = ""
                self.wake()
            except _Stopped:
                return
            except Exception as error:
                log.exception("sealing %s failed; it stays in the journal", file.name)
                with self._changed:
                    self.failures, self.error = self.failures + 1, f"sealing {file.name} failed: {error}"
                    self._changed.notify_all()
                    self._changed.wait(RETRY_S)

    def _proceed(self) -> None:
        if self._stopping:
            raise _Stopped
