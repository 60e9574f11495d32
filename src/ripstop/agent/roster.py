"""Decides which files are followed, and from where, as they come, are rotated and go."""

import os
import secrets
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from ripstop.agent import lineage
from ripstop.agent.follower import Follower, Position
from ripstop.agent.logfile import Inode, LogFile, inode_of
from ripstop.agent.outbox import Outbox
from ripstop.agent.survey import Sighted, Survey
from ripstop.collect.names import COMPRESSED, family_of
from ripstop.collect.style import Style
from ripstop.common.units import SECOND

FILE, GLOB = "file ", "glob "  # prefixes of keys in the state
LINGER_S = 30  # a deleted file is kept open until its writer has been quiet this long
CLOCK_GRAIN_NS = SECOND // 50  # a file's times come from a clock that lags by up to a tick
SEARCHES_MAX = 8  # a file that is being renamed can be missed by one survey, or a few


@dataclass
class Lost:
    """Content that is in no open file. It may yet turn up under another name."""

    position: Position
    searches: int = 0
    found: bool = False  # but not open: no glob asks for it any more, or it may not be read


@dataclass
class Roster:
    globs: dict[str, Style]
    exclude: list[str]
    outbox: Outbox
    followers: dict[str, Follower] = field(default_factory=dict)  # by key, oldest first
    lost: dict[str, Lost] = field(default_factory=dict)
    _gone: set[str] = field(default_factory=set)
    _seen_before: set[str] = field(default_factory=set)  # the keys that there were when this survey began
    _copies: dict[Inode, tuple[int, int]] = field(default_factory=dict)  # of open files: their sizes and times

    def __post_init__(self) -> None:
        spool = self.outbox.spool
        self.lost = {key: Lost(position) for key in spool.keys(FILE) if (position := spool.get(key, Position))}
        # Rotations from before a glob was first given are history that nobody asked for.
        self._began = {glob: spool.get(GLOB + glob, int) or time.time_ns() - CLOCK_GRAIN_NS for glob in self.globs}
        self.outbox.changes |= {GLOB + glob: began for glob, began in self._began.items()}

    @property
    def searching(self) -> bool:
        return not all(lost.found for lost in self.lost.values())

    def survey(self, looked_away: bool) -> None:
        """`looked_away` says that files may have come and gone since the last."""
        self._seen_before = {*self.followers, *self.lost}
        positions = [one.position for one in self.followers.values()] + [one.position for one in self.lost.values()]
        logs = {os.fsdecode(position.name): position.glob for position in positions if position.glob in self.globs}
        survey = Survey(self.globs, self.exclude, logs)
        logs |= {one.path: one.glob for one in survey.files if one.glob}
        for folder, error in survey.problems.items():
            self.outbox.fail(folder, error)
        for key, follower in list(self.followers.items()):
            self._trace(key, follower, survey, looked_away)
        for key, lost in list(self.lost.items()):
            self._reopen(key, lost.position, survey, logs)
        taken = {follower.file.inode for follower in self.followers.values()}
        for sighted in sorted(survey.files, key=lambda one: family_of(one.path) != one.path):
            if inode_of(sighted.status) not in taken:
                try:
                    taken |= self._consider(sighted, logs, survey)
                except FileNotFoundError:
                    pass
                except OSError as error:
                    if sighted.glob:
                        self.outbox.fail(sighted.path, error)
        self._give_up()

    def truncated(self, key: str) -> None:
        """What was read becomes a lost file, which a copy may continue, and what is there now a new one."""
        follower = self.followers[key]
        position = follower.position
        self.outbox.gap(
            f"{follower.name} was truncated, and may have had lines that were not yet read", position.unread_since
        )
        self._lose(key, at_end=True)
        if follower.path == follower.name:
            fresh = Position(position.glob, position.name, position.path, position.identity, time.time_ns())
            self._follow(FILE + secrets.token_hex(6), fresh, follower.file)

    def _trace(self, key: str, follower: Follower, survey: Survey, looked_away: bool) -> None:
        position = follower.position
        if path := _find(follower.path, follower.file.inode[1], survey):
            self._gone.discard(key)
            if path != follower.path:
                follower.position = self.outbox.changes[key] = replace(position, path=os.fsencode(path))
        elif key not in self._gone:
            self._gone.add(key)
            if looked_away and position.path == position.name:
                self.outbox.gap(
                    f"{follower.name} was rotated away while the agent could not read", position.unread_since
                )
            follower.position = self.outbox.changes[key] = replace(position, path=position.path + b" (gone)")
        elif time.monotonic() - follower.changed_at > LINGER_S and not follower.behind:
            self._lose(key, position.at_end)

    def _lose(self, key: str, at_end: bool) -> None:
        position = self.followers.pop(key).position
        self.outbox.changes[key] = position = replace(position, identity=None, at_end=at_end, path=b"")
        self.lost[key] = Lost(position)
        self._gone.discard(key)
        self._copies.clear()

    def _reopen(self, key: str, position: Position, survey: Survey, logs: dict[str, str]) -> None:
        """Find a file again after a restart. One that no glob asks for any more is only remembered."""
        name = os.fsdecode(position.name)
        path = position.identity and _find(os.fsdecode(position.path), position.identity[0], survey)
        self.lost[key].found = bool(path)
        if not (path and position.identity):
            return
        try:
            if name in logs and (file := LogFile(path)).identity[0] == position.identity[0]:
                if file.identity != position.identity:
                    self.lost[key] = Lost(replace(position, identity=None))
                    return
                self._follow(key, replace(position, glob=logs[name], path=os.fsencode(path)), file)
        except FileNotFoundError:
            pass
        except OSError as error:
            self.outbox.fail(name, error)

    def _consider(self, sighted: Sighted, logs: dict[str, str], survey: Survey) -> set[Inode]:
        """Follow a file that is new, unless it is too early to say what it is. Return its inode if so."""
        path, status, glob = sighted.path, sighted.status, sighted.glob or logs.get(family_of(sighted.path))
        forebears = {
            key: lost.position
            for key, lost in self.lost.items()
            if not lost.found and lineage.may_descend(path, lost.position)
        }
        wanted = sighted.glob or (glob and status.st_mtime_ns >= self._began[glob])
        compressing = COMPRESSED.search(path) and survey.status_of(COMPRESSED.sub("", path))
        known = any(
            one.found and one.position.identity and one.position.identity[0] == status.st_ino
            for one in self.lost.values()
        )
        waiting = self._copies.get(inode_of(status)) == (status.st_size, status.st_mtime_ns)
        if compressing or known or waiting or not (wanted or forebears):
            return set()
        file = LogFile(path)
        if file.inode != inode_of(status):
            return set()
        if self._inherit(file, path, forebears, lineage.continues):
            return {file.inode}
        kin = {key: one for key, one in self.followers.items() if lineage.may_descend(path, one.position)}
        if any(lineage.is_start_of(file, follower.file) for follower in kin.values()):
            self._copies[file.inode] = file.status.st_size, file.status.st_mtime_ns
            return set()
        # Only now, since one that was truncated a moment ago would have passed for a stranger.
        if stale := [key for key, one in kin.items() if not (one.file.compressed or one.position.fits(one.file))]:
            for key in stale:
                self.truncated(key)
            return set()
        if self._inherit(file, path, forebears, lineage.ends_within):
            return {file.inode}
        if not (wanted and glob):
            return set()
        for live in (kin[key] for key in kin.keys() & self._seen_before):
            if live.path == live.name == family_of(path) and live.position.since - CLOCK_GRAIN_NS < status.st_mtime_ns:
                self.outbox.gap(f"{live.name} was copied and truncated between two looks", status.st_mtime_ns - SECOND)
        name = os.fsencode(path if sighted.glob else family_of(path))
        position = Position(glob, name, os.fsencode(path), file.identity, time.time_ns())
        self._follow(FILE + secrets.token_hex(6), position, file)
        return {file.inode}

    def _inherit(self, file: LogFile, path: str, forebears: dict[str, Position], test: lineage.Test) -> bool:
        for key, lost in sorted(forebears.items(), key=lambda item: -item[1].place.offset):
            if lost.glob in self.globs and (position := test(file, lost)):
                self._follow(key, replace(position, path=os.fsencode(path), identity=file.identity), file)
                return True
        return False

    def _follow(self, key: str, position: Position, file: LogFile) -> None:
        self.lost.pop(key, None)
        self.followers[key] = Follower(position, file, self.globs[position.glob], self.outbox.spool.node)
        self.outbox.changes[key] = position

    def _give_up(self) -> None:
        for key, lost in list(self.lost.items()):
            lost.searches, position = 0 if lost.found else lost.searches + 1, lost.position
            if lost.searches > SEARCHES_MAX:
                if position.glob in self.globs and not (position.at_end and position.path != position.name):
                    reason = f"{os.fsdecode(position.name)} was removed, and may have had lines that were not yet read"
                    self.outbox.gap(reason, position.unread_since)
                del self.lost[key]
                self.outbox.changes[key] = None


def _find(path: str, inode: int, survey: Survey) -> str | None:
    """Return a file's present name, if it is still in its folder."""
    for other in (
        (path,)
        if (status := survey.status_of(path)) and status.st_ino == inode
        else survey.listing(os.path.dirname(path))
    ):
        if (status := survey.status_of(other)) and status.st_ino == inode and not os.path.islink(other):
            return other
    return None
