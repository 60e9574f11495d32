"""The tar that `export` writes and `import` reads. docs/operating.md describes its members."""

import io
import re
import secrets
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO, TypeVar

import google_crc32c
import msgspec
from msgspec import Struct

from ripstop.common.units import SECOND
from ripstop.errors import RipstopError
from ripstop.limits import JOURNAL_FILE_BYTES_MAX, MiB
from ripstop.protocol.shipment import Gap, Item, Omission, Origin, Shipment

T = TypeVar("T")
FORMAT = 1
FIRST, LAST = "ripstop-export.json", "end.json"
BATCH_NAME = re.compile(r"(\d+)\.(logs|metrics|spans)\.pb")
INDEX_BATCHES, INDEX_BYTES = 1000, 4 * MiB


class Opening(Struct):
    format: int
    id: str


class Note(Struct, omit_defaults=True):
    received: int
    crc32c: int
    node: str = ""
    gaps: tuple[Gap, ...] = ()


class Closing(Struct):
    batches: int
    omissions: list[Omission]


def write_export(items: Iterable[Item], out: IO[bytes]) -> list[Omission]:
    closing, waiting, size = Closing(0, []), list[Shipment](), 0

    def add(name: str, content: bytes, time: int = 0) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mtime, member.mode = len(content), time // SECOND, 0o600
        tar.addfile(member, io.BytesIO(content))
        tar.members.clear()  # type: ignore[attr-defined]

    def flush() -> None:
        notes = {
            it.number: Note(it.received, google_crc32c.value(it.payload), it.origin.node, it.origin.gaps)
            for it in waiting
        }
        add(f"{waiting[0].number:016d}.index.json", msgspec.json.encode(notes), waiting[0].received)
        for batch in waiting:
            add(f"{batch.number:016d}.{batch.signal}.pb", batch.payload, batch.received)
        closing.batches += len(waiting)
        waiting.clear()

    with tarfile.open(fileobj=out, mode="w|", bufsize=64 * 1024) as tar:
        add(FIRST, msgspec.json.encode(Opening(FORMAT, secrets.token_hex(16))))
        for item in items:
            if isinstance(item, Omission):
                closing.omissions.append(item)
            elif isinstance(item, Shipment):
                waiting.append(item)
                size += len(item.payload)
                if len(waiting) >= INDEX_BATCHES or size >= INDEX_BYTES:
                    flush()
                    size = 0
        if waiting:
            flush()
        add(LAST, msgspec.json.encode(closing))
    return closing.omissions


def is_export(head: bytes) -> bool:
    return head.startswith(FIRST.encode() + b"\0")


def read_export(file: IO[bytes], name: str) -> tuple[str, Iterator[Shipment]]:
    """Return the export's id and its Batches. What it lacks comes last, as gaps."""
    members = _members(file, name)
    opening = _decode(next(members)[1], Opening, name)
    if opening.format > FORMAT:
        raise RipstopError(f"{name} is in format {opening.format}, from a newer Ripstop; upgrade to read it")
    return opening.id, _shipments(members, name)


def _shipments(members: Iterator[tuple[str, bytes]], name: str) -> Iterator[Shipment]:
    notes: dict[int, Note] = {}
    count = 0
    for member, content in members:
        if found := BATCH_NAME.fullmatch(member):
            note = notes.get(int(found[1]))
            if note is None or note.crc32c != google_crc32c.value(content):
                raise RipstopError(f"{name} is damaged: {member} is not as its index says")
            count += 1
            yield Shipment(found[2], content, Origin(note.node, gaps=note.gaps), note.received)
        elif member.endswith(".index.json"):
            notes = _decode(content, dict[int, Note], name)
        elif member == LAST and (closing := _decode(content, Closing, name)).batches == count:
            if closing.omissions:
                yield Shipment("logs", b"", Origin(gaps=tuple(omission.gap for omission in closing.omissions)))
            return
    raise RipstopError(f"{name} is cut short, or lacks members: it has {count} Batches")


def _members(file: IO[bytes], name: str) -> Iterator[tuple[str, bytes]]:
    try:
        with tarfile.open(fileobj=file, mode="r|", bufsize=MiB // 4) as tar:
            while member := tar.next():
                if member.isfile() and member.size <= JOURNAL_FILE_BYTES_MAX and (content := tar.extractfile(member)):
                    yield member.name, content.read()
                tar.members.clear()  # type: ignore[attr-defined]
    except tarfile.TarError as error:
        raise RipstopError(f"{name} is cut short or damaged: {error}") from None


def _decode(content: bytes, type: type[T], name: str) -> T:
    try:
        return msgspec.json.decode(content, type=type)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RipstopError(f"{name} is damaged: {error}") from None
