"""Finds how much of a file an earlier import stored, even if the file has since been rotated or compressed."""

import hashlib
import os
import zlib
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from ripstop.collect.content import Content
from ripstop.collect.lines import Place
from ripstop.limits import KiB

if TYPE_CHECKING:
    from hashlib import _Hash as Digest

HEAD_BYTES = 256
HASHING_BYTES = 512 * KiB
DIGEST_DIGITS = 32


class FileMark(Struct, frozen=True, array_like=True):
    """The mark of a stream that holds one file: how far that was imported, and how to know the file again."""

    name: str  # in its folder, in hex, since it need not be UTF-8
    place: Place
    head: int  # a checksum of the first bytes, so that most files are told apart unread
    digest: str  # of all before the place

    @classmethod
    def of(cls, path: str, place: Place, head: bytes, digest: "Digest") -> "FileMark":
        name = os.fsencode(os.path.basename(path)).hex()
        return cls(name, place, zlib.crc32(head[: place.offset]), digest.hexdigest()[:DIGEST_DIGITS])

    @classmethod
    def parse(cls, mark: str) -> "FileMark":
        return msgspec.json.decode(mark, type=cls)

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class EarlierImport(NamedTuple):
    """A stream that holds the start of a file, and the digest of that much, from which to go on."""

    stream: str
    mark: FileMark
    digest: "Digest"


def find_earlier(path: str, content: Content, marks: dict[str, FileMark]) -> EarlierImport | None:
    """Return the one of these streams that holds the most of this file.

    A copy of a file that is still there is a file of its own.
    """
    for earlier in reversed(_imports_of(content, marks)):
        earlier_path = os.path.join(os.path.dirname(path), os.fsdecode(bytes.fromhex(earlier.mark.name)))
        if earlier_path != path:
            with suppress(OSError), closing(Content(open(earlier_path, "rb"))) as original:
                if _imports_of(original, {earlier.stream: earlier.mark}):
                    continue
        return earlier
    return None


def _imports_of(content: Content, marks: dict[str, FileMark]) -> list[EarlierImport]:
    """Return those with which the content starts, shortest first."""
    found = []
    head = content.read(0, HEAD_BYTES)
    digest = hashlib.sha256()
    offset = 0
    for stream, mark in sorted(marks.items(), key=lambda item: item[1].place.offset):
        end = mark.place.offset
        if zlib.crc32(head[:end]) != mark.head:
            continue
        while offset < end and (part := content.read(offset, min(HASHING_BYTES, end - offset))):
            digest.update(part)
            offset += len(part)
        if digest.hexdigest()[:DIGEST_DIGITS] == mark.digest:
            found.append(EarlierImport(stream, mark, digest.copy()))
    return found
