"""Matches globs one folder at a time, as a shell does, so that a folder can be listed again by itself."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

ANY_FOLDERS = "**"
ALL_FILES = ANY_FOLDERS, "*"


class GlobPattern(NamedTuple):
    """What is left of a glob, inside some folder. Of two that match a file, the one that sorts first wins."""

    rank: int
    glob: str
    parts: tuple[str, ...]


class GlobMatcher:
    """The patterns that apply inside one folder. Folders at the same depth usually share one."""

    def __init__(self, patterns: Iterable[GlobPattern]) -> None:
        self._patterns = expanded = frozenset(pattern for given in patterns for pattern in _with_no_folders(given))
        self.matches_files = any(len(pattern.parts) == 1 for pattern in expanded)
        self.by_literal_name: dict[str, list[GlobPattern]] = {}
        self._wildcards: list[tuple[re.Pattern[str], GlobPattern]] = []
        for pattern in expanded:
            part = pattern.parts[0]
            if glob.has_magic(part):
                self._wildcards.append((_regex_for(part), pattern))
            else:
                self.by_literal_name.setdefault(part, []).append(pattern)
        self.has_wildcards = bool(self._wildcards)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GlobMatcher) and self._patterns == other._patterns

    def __hash__(self) -> int:
        return hash(self._patterns)

    def for_file(self, name: str) -> GlobPattern | None:
        """Return the first pattern that matches a file of this name."""
        return min((pattern for pattern in self._matching(name) if len(pattern.parts) == 1), default=None)

    def for_folder(self, name: str) -> "GlobMatcher | None":
        """Return what applies inside a folder of this name. A glob that names a folder means all files below it."""
        inner = []
        for pattern in self._matching(name):
            part, *rest = pattern.parts
            if part == ANY_FOLDERS:
                inner.append(pattern)
            elif rest:
                inner.append(pattern._replace(parts=tuple(rest)))
            elif not glob.has_magic(pattern.glob):
                inner.append(pattern._replace(parts=ALL_FILES))
        return _shared_matcher(tuple(inner)) if inner else None

    def _matching(self, name: str) -> list[GlobPattern]:
        matching = [pattern for regex, pattern in self._wildcards if regex.match(name)]
        return matching + self.by_literal_name.get(name, [])


_shared_matcher = cache(GlobMatcher)


def matcher_for_root(globs: Iterable[str]) -> GlobMatcher:
    """Return the matcher for `/`. The globs are absolute, and one that names an existing path is taken literally."""
    patterns = []
    for rank, text in enumerate(globs):
        literal = os.path.exists(text)
        parts = tuple(filter(None, (glob.escape(text) if literal else text).split("/")))
        if os.path.isdir(text):
            parts += ALL_FILES
        elif parts[-1] == ANY_FOLDERS:
            parts += ("*",)
        patterns.append(GlobPattern(rank, text, parts))
    return GlobMatcher(patterns)


def _with_no_folders(pattern: GlobPattern) -> list[GlobPattern]:
    """Return it and, since `**` also matches no folder at all, what follows that."""
    if pattern.parts[0] == ANY_FOLDERS and len(pattern.parts) > 1:
        return [pattern, *_with_no_folders(pattern._replace(parts=pattern.parts[1:]))]
    return [pattern]


def _regex_for(part: str) -> re.Pattern[str]:
    not_hidden = "" if part.startswith(".") else r"(?!\.)"
    return re.compile(not_hidden + fnmatch.translate(part))
