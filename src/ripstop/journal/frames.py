"""Frames: how Batches and sync points are laid in a journal file, and read back past any damage."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from google_crc32c import extend as extend_crc
from google_crc32c import value as crc_of

from ripstop.errors import RipstopError
from ripstop.limits import MiB
from ripstop.otlp.batch import Batch, Signal
from ripstop.protocol.shipment import ANONYMOUS, Origin
from ripstop.system.disk import File

MAGIC = b"\x89RSJ"
VERSION = 2
SYNC_POINT = 255  # in place of a signal
# magic, version, signal, number, received, sizes of origin, patch and payload, their CRC; then the header's own CRC
FIELDS = struct.Struct("<4sBBQqIIII")
HEADER = struct.Struct(FIELDS.format + "I")
CRC = struct.Struct("<I")
CHUNK_BYTES = 2 * MiB
SIGNALS = list(Signal)


def encode_batch(batch: Batch, offset: int) -> tuple[bytes, Any]:
    """Return the two parts of a frame that is to lie at `offset`."""
    payload = batch.payload
    patch = batch.patch
    origin = b"" if batch.origin == ANONYMOUS else msgspec.json.encode(batch.origin)
    preface = origin + patch
    crc = extend_crc(crc_of(preface), payload) if preface else crc_of(payload)
    fields = FIELDS.pack(
        MAGIC, VERSION, batch.signal, batch.number, batch.received, len(origin), len(patch), len(payload), crc
    )
    return _with_checksum(fields, offset) + preface, payload


def encode_sync_point(next_batch: int, time: int, offset: int) -> bytes:
    return _with_checksum(FIELDS.pack(MAGIC, VERSION, SYNC_POINT, next_batch, time, 0, 0, 0, 0), offset)


def _with_checksum(fields: bytes, offset: int) -> bytes:
    return fields + CRC.pack(_header_crc(fields, offset))


def _header_crc(fields: Any, offset: int) -> int:
    """Return a checksum that is seeded with the frame's place, so that one quoted in a payload fails it."""
    return int(extend_crc(offset & 0xFFFFFFFF, fields))


class SyncPoint(NamedTuple):
    """A frame that is written after a sync. It shows that every Batch below `next_batch` was durable."""

    next_batch: int
    time: int  # by the journal's clock. Format 1 has none
    end: int  # of the frame, in the file


@dataclass
class Chunk:
    """The frames from `start` to `end` of a file."""

    start: int
    end: int
    data: bytes | memoryview
    batches: list[tuple[int, Batch]] = field(default_factory=list)  # each with its payload's offset in the file
    sync_points: list[SyncPoint] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)  # where frames should have begun


def read_chunks(file: File, start: int, end: int, buffer: memoryview | None = None) -> Iterator[Chunk]:
    while start < end:
        chunk = read_chunk(file, start, end, CHUNK_BYTES, buffer)
        yield chunk
        start = chunk.end


def read_chunk(file: File, start: int, end: int, size: int, buffer: memoryview | None) -> Chunk:
    """Read the whole frames in the next `size` bytes, or one frame if it is larger."""
    wanted = min(size, end - start)
    data = file.read_into(start, buffer[:wanted]) if buffer and wanted <= len(buffer) else file.read(start, wanted)
    final = len(data) < size or start + size == end
    chunk = Chunk(start, end, data)
    view = memoryview(data)
    at = 0
    while len(data) - at >= HEADER.size:
        header = HEADER.unpack_from(data, at)
        magic, version, signal, number, received, origin_size, patch_size, payload_size, crc, header_crc = header
        if magic != MAGIC or header_crc != _header_crc(view[at : at + FIELDS.size], start + at):
            chunk.unreadable.append(start + at)
            found = re.compile(MAGIC).search(data, at + 1)
            at = found.start() if found else len(data) - len(MAGIC) + 1
            continue
        if version > VERSION:
            raise RipstopError(f"{file.path} is in format {version}, from a newer Ripstop; upgrade to open it")
        origin = at + HEADER.size
        patch = origin + origin_size
        payload = patch + patch_size
        after = payload + payload_size
        if after > len(data):
            if at == 0 and not final:
                return read_chunk(file, start, end, after, buffer)
            break
        if signal == SYNC_POINT:
            chunk.sync_points.append(SyncPoint(number, received, start + after))
        elif (
            crc == crc_of(view[origin:after])
            and signal < len(SIGNALS)
            and (sender := _origin_in(view[origin:patch]) if origin_size else ANONYMOUS)
        ):
            patch_bytes = bytes(view[patch:payload]) if patch_size else b""
            payload_crc = crc if payload == origin else 0
            batch = Batch(SIGNALS[signal], view[payload:after], patch_bytes, sender, number, received, payload_crc)
            chunk.batches.append((start + payload, batch))
        else:
            chunk.unreadable.append(start + at)
        at = after
    if not final:
        chunk.end = start + at
    elif start + at < end:
        chunk.unreadable.append(start + at)
    return chunk


def _origin_in(written: memoryview) -> Origin | None:
    try:
        return msgspec.json.decode(written, type=Origin)
    except (msgspec.DecodeError, UnicodeError):
        return None
