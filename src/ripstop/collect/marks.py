"""Finds how much of a file an earlier import stored, even if the file has since been rotated or compressed."""

import hashlib
import os
import zlib
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from ripstop.collect.content import Content
from ripstop.collect.lines import STRETCH_BYTES, Place

if TYPE_CHECKING:
    from hashlib import _Hash as Digest

HEAD_BYTES = 256


class Mark(Struct, frozen=True, array_like=True):
    name: str  # in its folder, in hex, since it need not be UTF-8
    place: Place
    head: int  # a checksum of the first bytes, so that most files are told apart unread
    digest: str  # of all before the place

    @classmethod
    def of(cls, path: str, place: Place, head: bytes, digest: "Digest") -> "Mark":
        name = os.fsencode(os.path.basename(path)).hex()
        return cls(name, place, zlib.crc32(head[: min(HEAD_BYTES, place.offset)]), digest.hexdigest()[:32])

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class Match(NamedTuple):
    stream: str
    mark: Mark
    digest: "Digest"


def find_earlier(path: str, content: Content, streams: dict[str, str]) -> Match | None:
    """`streams` has the marks of this log's files. A copy of one that is still there is a file of its own."""
    marks = {stream: msgspec.json.decode(mark, type=Mark) for stream, mark in streams.items()}
    for match in reversed(_matches(content, marks)):
        earlier = os.path.join(os.path.dirname(path), os.fsdecode(bytes.fromhex(match.mark.name)))
        if earlier != path:
            with suppress(OSError), closing(Content(open(earlier, "rb"))) as other:
                if _matches(other, {match.stream: match.mark}):
                    continue
        return match
    return None


def _matches(content: Content, marks: dict[str, Mark]) -> list[Match]:
    """Return those with which the content starts, shortest first."""
    found, head, digest, offset = [], content.read(0, HEAD_BYTES), hashlib.sha256(), 0
    for stream, mark in sorted(marks.items(), key=lambda item: item[1].place.offset):
        end = mark.place.offset
        if zlib.crc32(head[:end]) == mark.head:
            while offset < end and (stretch := content.read(offset, min(STRETCH_BYTES, end - offset))):
                digest.update(stretch)
                offset += len(stretch)
            if digest.hexdigest()[:32] == mark.digest:
                found.append(Match(stream, mark, digest.copy()))
    return found
