"""Reads one file as it grows, and notices when what it has read is no longer there."""

import logging
import os
import time
import zlib

from msgspec import Struct
from msgspec.structs import replace

from ripstop.agent.logfile import LogFile
from ripstop.collect.lines import Lines, Place
from ripstop.collect.style import Style
from ripstop.common.units import SECOND
from ripstop.errors import RipstopError

HEAD_BYTES, TAIL_BYTES = 256, 1024
LINE_PATIENCE_S, ENTRY_PATIENCE_S = 5, 1  # for a last line's newline; for more lines of a stack trace
log = logging.getLogger(__name__)


class Truncated(Exception):
    pass


class Position(Struct, frozen=True, omit_defaults=True):
    """What outlives the agent of a file that it follows. Paths are bytes, since they need not be UTF-8."""

    glob: str
    name: bytes  # that its rows carry: the path at which it was first followed
    path: bytes
    identity: tuple[int, int] | None  # None once it is known that the content has left that file
    since: int
    place: Place = Place()
    head: bytes = b""
    tail: int = 0  # a checksum of the bytes just before the place
    caught_up: int = 0  # when its end was last reached
    at_end: bool = False

    def fits(self, file: LogFile) -> bool:
        return file.read(0, len(self.head)) == self.head and self.tail == tail_of(file, self.place.offset)

    @property
    def unread_since(self) -> int | None:
        """The earliest time that an unread line may have. Lines often drop the fraction of a second."""
        known = self.caught_up or self.place.time
        return known - SECOND if known else None


def tail_of(file: LogFile, offset: int) -> int:
    size = min(offset, TAIL_BYTES)
    return zlib.crc32(file.read(offset - size, size))


class Follower:
    def __init__(self, position: Position, file: LogFile, style: Style, node: str) -> None:
        self.position, self.file, self.name = position, file, os.fsdecode(position.name)
        self._lines = Lines(style, self.name, node, position.place)
        self.behind, self.changed_at = True, time.monotonic()
        self._size, self._told = 0, set[str]()

    @property
    def path(self) -> str:
        return os.fsdecode(self.position.path)

    def read(self) -> bytes:
        """Return a request of the next lines, if there are any, and move `position` past them."""
        file, position, now, wall = self.file, self.position, time.monotonic(), time.time_ns()
        if file.refresh():
            self.changed_at = now
        elif position.at_end and not self.behind and (file.compressed or now - self.changed_at > 1):
            self.position = replace(position, caught_up=wall)
            return b""
        offset, wanted, before = position.place.offset, self._lines.wanted, min(position.place.offset, TAIL_BYTES)
        stretch = file.read(offset - before, before + wanted)  # in one read, so that no truncation comes between
        same_head = file.compressed or file.read(0, len(position.head)) == position.head
        if zlib.crc32(stretch[:before]) != position.tail or not same_head or file.status.st_size < self._size:
            raise Truncated
        raw, self._size = stretch[before:], file.status.st_size
        quiet = now - self.changed_at > (ENTRY_PATIENCE_S if raw.endswith((b"\n", b"\n\0")) else LINE_PATIENCE_S)
        closing = (quiet or file.compressed) and not file.damage
        taken = self._lines.take(raw, closing, file.status.st_mtime, wall)
        at_end, end = taken.size == len(raw) < wanted, before + taken.size
        self.behind = not at_end and (taken.size > 0 or self._lines.wanted > wanted)
        self.position = replace(
            position,
            place=self._lines.place,
            head=position.head + raw[: min(taken.size, HEAD_BYTES - len(position.head))],
            tail=zlib.crc32(stretch[max(0, end - TAIL_BYTES) : end]),
            caught_up=wall if at_end else position.caught_up,
            at_end=at_end and not file.damage,
        )
        if not self.behind:
            file.rest()
        if file.damage and not taken.size and len(raw) < wanted:
            raise RipstopError(f"it is cut short or damaged: {file.damage}")
        if taken.undecodable:
            self._tell("has bytes that cannot be decoded. They are kept; name its encoding with --encoding")
        if taken.ambiguous:
            self._tell("has dates such as 03/04/2027, which are ambiguous and are not used; give --time-format")
        return taken.payload

    def set_aside(self, error: Exception) -> None:
        """It has no lines, so none can be missed."""
        self.behind = False
        self._tell(f"is passed over: {error}")

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.warning("%a %s", self.name, message)
