"""Passes on what the operating system says has changed. It only makes the agent quicker; polling finds all."""

import logging
import threading

import watchfiles

STEP_MS = 20
log = logging.getLogger(__name__)
logging.getLogger("watchfiles").setLevel(logging.WARNING)  # it would log each change, perhaps to a file that it watches


class Notices:
    def __init__(self) -> None:
        self.arrived, self._lock = threading.Event(), threading.Lock()
        self._changes: set[tuple[watchfiles.Change, str]] = set()
        self._folders: set[str] = set()
        self._replaced = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, folders: set[str]) -> None:
        if folders != self._folders:
            self.close()
            self._folders, self._replaced = folders, threading.Event()
            self._thread = threading.Thread(target=self._listen, args=(folders, self._replaced), name="notices")
            self._thread.start()

    def take(self) -> tuple[set[str], bool]:
        """Return the paths that changed, and whether any came or went."""
        with self._lock:
            self.arrived.clear()
            changes, self._changes = self._changes, set()
        return {path for _, path in changes}, any(change != watchfiles.Change.modified for change, _ in changes)

    def close(self) -> None:
        self._replaced.set()
        if self._thread:
            self._thread.join()

    def _listen(self, folders: set[str], replaced: threading.Event) -> None:
        try:
            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=STEP_MS,
                step=STEP_MS,
                stop_event=replaced,
                recursive=False,
                ignore_permission_denied=True,
            ):
                with self._lock:
                    self._changes |= changes
                    self.arrived.set()
        except (OSError, RuntimeError, UnicodeError) as error:  # too many watches, or a folder that has just gone
            log.info("files are polled without notifications: %s", error)
