"""Passes on what the operating system says has changed. It only makes the agent quicker; polling finds all."""

import logging
import threading
from typing import NamedTuple

import watchfiles

STEP_MS = 20
QUIET_MS = 1000  # after which the library returns even without changes, which shows that it is watching
log = logging.getLogger(__name__)
logging.getLogger("watchfiles").setLevel(logging.WARNING)  # it would log each change, perhaps to a file that it watches


class Events(NamedTuple):
    """The paths that were written to, and those that came or went."""

    modified: set[str]
    added_or_removed: set[str]


class Watcher:
    def __init__(self) -> None:
        self.arrived = threading.Event()
        self.watched: frozenset[str] = frozenset()  # the folders whose changes are known to be passed on
        self._lock = threading.Lock()
        self._events = Events(set(), set())
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._has_complained = False

    def watch(self, folders: frozenset[str]) -> None:
        """Watch these folders in place of any others."""
        self.close()
        if folders:
            self._stop = threading.Event()
            self._thread = threading.Thread(target=self._listen, args=(folders, self._stop), name="watcher")
            self._thread.start()

    def take(self) -> Events:
        """Return what has happened since the last call."""
        with self._lock:
            self.arrived.clear()
            events = self._events
            self._events = Events(set(), set())
        return events

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _listen(self, folders: frozenset[str], stop: threading.Event) -> None:
        try:
            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=STEP_MS,
                step=STEP_MS,
                rust_timeout=QUIET_MS,
                yield_on_timeout=True,
                stop_event=stop,
                recursive=False,
                ignore_permission_denied=True,
            ):
                self.watched = folders
                if changes:
                    self._add(changes)
        except (OSError, RuntimeError, UnicodeError) as error:  # too many watches, or a folder that has just gone
            if not self._has_complained:
                log.info("files are polled without notifications: %s", error)
            self._has_complained = True
        finally:
            self.watched = frozenset()

    def _add(self, changes: set[tuple[watchfiles.Change, str]]) -> None:
        with self._lock:
            for change, path in changes:
                if change == watchfiles.Change.modified:
                    self._events.modified.add(path)
                else:
                    self._events.added_or_removed.add(path)
            self.arrived.set()
