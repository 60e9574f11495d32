"""Tells, by its content, whether a file that has appeared beside a log is one that was already read.

| The new file                                     | Means                               | Action               |
| starts with all that was read of a lost file     | compressed, or copied and truncated | go on from there     |
| is the start of a file that is still open        | being copied or compressed          | wait                 |
| is shorter than a lost file, and starts like it  | more was read after the copy        | go on from its end   |
| none of these                                    | a log of its own                    | read from its start  |
"""

import os
from collections.abc import Callable

from msgspec.structs import replace

from ripstop.agent.follower import HEAD_BYTES, TAIL_BYTES, Position, tail_of
from ripstop.agent.logfile import LogFile
from ripstop.collect.names import COMPRESSED, family_of
from ripstop.limits import MiB

LARGE_BYTES = 64 * MiB  # not worth inflating only to be sure
Test = Callable[[LogFile, Position], Position | None]  # returns where to go on, if the file holds what was lost


def may_descend(path: str, position: Position) -> bool:
    """Could rotation give it this name? Some put their mark before the ending: app-2027-01-02.log.gz."""
    name = os.fsdecode(position.name)
    stem, ending = os.path.splitext(name)
    compressed = path.startswith(stem) and path != (plain := COMPRESSED.sub("", path)) and plain.endswith(ending)
    return path != name and (compressed or family_of(path) == family_of(name))


def continues(file: LogFile, lost: Position) -> Position | None:
    return lost if lost.place.offset and lost.fits(file) else None


def ends_within(file: LogFile, lost: Position) -> Position | None:
    head = file.read(0, len(lost.head))
    if not (head and lost.head.startswith(head) and (length := file.length()) < lost.place.offset):
        return None
    return replace(
        lost, place=replace(lost.place, offset=length, inside_line=False), head=head, tail=tail_of(file, length)
    )


def is_start_of(file: LogFile, original: LogFile) -> bool:
    head = file.read(0, HEAD_BYTES)
    if original.read(0, len(head)) != head:
        return False
    if original.status.st_size > LARGE_BYTES and file.status.st_mtime_ns == original.status.st_mtime_ns:
        return True
    length = file.length()
    size = min(length, TAIL_BYTES)
    return file.read(length - size, size) == original.read(length - size, size)
