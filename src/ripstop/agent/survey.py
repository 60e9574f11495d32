"""One look at the folders: which files the globs match, and which rotations lie beside them."""

import fnmatch
import glob
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ripstop.collect.names import COMPRESSED, family_of


class Sighted(NamedTuple):
    path: str
    status: os.stat_result
    glob: str | None  # None if no glob matches it


class Survey:
    def __init__(self, globs: Iterable[str], exclude: list[str], followed: Iterable[str]) -> None:
        """`followed` has the names of the logs already known, whose live files may be gone."""
        self._exclude, self.listing = exclude, cache(_listing)
        self.problems: dict[str, OSError] = {}
        matched: dict[str, str | None] = {}
        for pattern in globs:
            self._check(root := root_of(pattern))
            whole = glob.escape(pattern) + "/**" if root == pattern else pattern
            for path in [pattern] if os.path.isfile(pattern) else glob.iglob(whole, recursive=True):
                if not self._excluded(path):
                    matched.setdefault(os.path.realpath(path), pattern)
        logs = {*matched, *followed}
        stems = {os.path.splitext(log)[0] for log in logs}
        for folder in {os.path.dirname(log) for log in logs}:
            for path in self.listing(folder):
                if family_of(path) in logs or (COMPRESSED.search(path) and _starts_with_any(path, stems, len(folder))):
                    matched.setdefault(path, None)
        found = (Sighted(path, status, by) for path, by in matched.items() if (status := self.status_of(path)))
        self.files = sorted(found, key=lambda one: (one.status.st_mtime_ns, one.path))

    def status_of(self, path: str) -> os.stat_result | None:
        """Return None for all but a regular file that is not excluded."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status if stat.S_ISREG(status.st_mode) and not self._excluded(path) else None

    def _excluded(self, path: str) -> bool:
        return any(fnmatch.fnmatch(path if "/" in one else os.path.basename(path), one) for one in self._exclude)

    def _check(self, folder: str) -> None:
        """A glob passes over a folder that it may not list, in silence."""
        try:
            os.scandir(folder).close()
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self.problems[folder] = error


def root_of(pattern: str) -> str:
    """Return the deepest folder that it names outright, which is the pattern itself if that is a folder."""
    folder = pattern if os.path.isdir(pattern) else os.path.dirname(pattern)
    while glob.has_magic(folder) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def _listing(folder: str) -> list[str]:
    with suppress(OSError):
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    return []


def _starts_with_any(path: str, stems: set[str], least: int) -> bool:
    return any(path[:end] in stems for end in range(least, len(path)))
