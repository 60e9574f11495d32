"""The checksummed JSON in which manifests, the checkpoint, tokens and archive records are stored."""

from typing import ClassVar, Self, TypeVar

import google_crc32c
import msgspec
from msgspec import Raw, Struct

from ripstop.errors import Damaged, RipstopError


class Document(Struct):
    """A kind of stored document. Each kind numbers its own formats, and reads all that are not newer."""

    FORMAT: ClassVar[int]

    @classmethod
    def decode(cls, content: Raw, format: int) -> Self:
        """Read the content. A kind overrides this when an older format differs by more than missing fields."""
        return msgspec.json.decode(content, type=cls)


D = TypeVar("D", bound=Document)


class _Envelope(Struct):
    format: int
    crc32c: int
    content: Raw


def dump(document: Document) -> bytes:
    content = msgspec.json.encode(document)
    return msgspec.json.encode(_Envelope(document.FORMAT, _checksum(document.FORMAT, content), Raw(content)))


def load(data: bytes, kind: type[D], name: str) -> D:
    """Raise Damaged unless the data is as it was written, and RipstopError if a newer release wrote it."""
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Damaged(f"{name} is not well-formed: {error}") from None
    if _checksum(envelope.format, bytes(envelope.content)) != envelope.crc32c:
        raise Damaged(f"{name} fails its checksum")
    if envelope.format > kind.FORMAT:
        raise RipstopError(f"{name} is in format {envelope.format}, from a newer Ripstop; upgrade to open it")
    try:
        return kind.decode(envelope.content, envelope.format)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Damaged(f"{name} is not as Ripstop writes it: {error}") from None


def _checksum(format: int, content: bytes) -> int:
    """The format seeds it, so that a flipped digit is damage and not a newer format."""
    return int(google_crc32c.extend(format & 0xFFFFFFFF, content))
