"""Turns one file's bytes into requests, a stretch at a time, and says how far into the file each goes."""

import codecs
import re
from typing import NamedTuple

from msgspec import Struct

from ripstop import kernels
from ripstop.collect.names import family_of, resource_of
from ripstop.collect.style import Style
from ripstop.errors import RipstopError
from ripstop.limits import LINE_BYTES_MAX, KiB
from ripstop.otlp.write import attributes, request_of

STRETCH_BYTES = 512 * KiB
RECORDS_BYTES = 900 * KiB  # which keeps a request under the megabyte that proxies allow by default
MARKS = {"\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}


class NotText(RipstopError):
    pass


class Place(Struct, frozen=True, omit_defaults=True):
    """All that is needed to go on reading from here."""

    offset: int = 0
    codec: str = "utf-8"
    time: int = 0  # of the last line
    day_first: int = 0
    inside_line: bool = False


class Taken(NamedTuple):
    payload: bytes = b""
    size: int = 0  # in the file
    rows: int = 0
    timeless: int = 0
    undecodable: int = 0
    ambiguous: str = ""  # a date that could be read in two ways


class Lines:
    def __init__(self, style: Style, path: str | None, node: str, place: Place) -> None:
        self.place, self._codec = place, style.codec()
        self.wanted = STRETCH_BYTES  # how much to give `take` next
        self.clock = kernels.TimeParser(style.formats(), style.offsets())
        self._reader = kernels.LineReader(self.clock, style.multiline)
        self.clock.previous, self.clock.day_first = place.time, place.day_first
        resource = resource_of(family_of(path or "stdin")) | {"host.name": node}
        self._resource = resource | ({"service.name": style.service} if style.service else {})
        self._attributes = attributes(6, {"log.file.path": path} if path else {})

    def take(self, raw: bytes, closing: bool, written_s: float, observed: int = 0) -> Taken:
        """`raw` starts at `place`. Unless `closing`, a line or an entry that may yet go on is left for later."""
        place, full = self.place, len(raw) >= self.wanted
        codec = place.codec if place.offset else self._codec_of(raw)
        whole = raw if codec == "utf-8" else _to_utf8(raw, codec)
        text, more = whole[:LINE_BYTES_MAX], full or len(whole) > LINE_BYTES_MAX
        closing, cornered = closing and not more, more and self.wanted > STRETCH_BYTES
        self.clock.written = int(written_s)
        if text.startswith(b"\0"):
            return self._advance(Taken(), text[: len(text) - len(text.lstrip(b"\0"))], codec, place.inside_line)
        if (closing or cornered) and b"\n" not in text:  # then its lines end in CR, if in anything
            text = text.replace(b"\r", b"\n")
        end = (text.find if place.inside_line else text.rfind)(b"\n") + 1
        cut = cornered and not end
        if cut or (closing and not (place.inside_line and end)):
            end = codecs.utf_8_decode(text, "ignore", not cut)[1]
        for closed in (closing or place.inside_line, *[True] * cornered):
            records, done = self._reader.read(
                memoryview(text)[:end], self._attributes, observed, cut or place.inside_line, closed, RECORDS_BYTES
            )
            if done["used"]:
                break
        payload = request_of(self._resource, bytes(records)) if done["rows"] else b""
        taken = Taken(payload, 0, done["rows"], done["timeless"], done["undecodable"], self._reader.ambiguous.decode())
        used = text[: done["used"]]
        self.wanted = LINE_BYTES_MAX if more and not used else STRETCH_BYTES
        return self._advance(taken, used, codec, not used.endswith(b"\n")) if used else taken

    def _advance(self, taken: Taken, used: bytes, codec: str, inside_line: bool) -> Taken:
        size = len(used if codec == "utf-8" else used.decode(errors="surrogatepass").encode(codec, _keeping(codec)))
        self.place = Place(self.place.offset + size, codec, self.clock.previous, self.clock.day_first, inside_line)
        return taken._replace(size=size)

    def _codec_of(self, raw: bytes) -> str:
        codec = next((name for mark, name in MARKS.items() if raw.startswith(mark)), self._codec)
        head = raw[:KiB].strip(b"\0")
        runs = len(re.findall(b"\0+", head)) if b"\0" in head else 0
        if runs > min(3, len(head) // 8) and not codec.startswith(("utf-16", "utf-32")):
            raise NotText("it is not text, or is UTF-16 without a byte-order mark, which needs --encoding utf-16-le")
        return codec


def _keeping(codec: str) -> str:
    """Return the error handler under which what cannot be decoded is written back as it was."""
    return "surrogatepass" if codec.startswith("utf") else "surrogateescape"


def _to_utf8(raw: bytes, codec: str) -> bytes:
    try:
        return codecs.getincrementaldecoder(codec)(_keeping(codec)).decode(raw).encode(errors="surrogatepass")
    except UnicodeError as error:
        raise RipstopError(f"it is not {codec} ({error}); name its encoding with --encoding") from None
