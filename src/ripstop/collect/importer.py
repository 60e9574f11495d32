"""Loads whole files. The store keeps how far each got and a digest of that much, so no line is loaded twice."""

import hashlib
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ripstop import kernels
from ripstop.client.client import Client
from ripstop.collect.text import utf8_blocks
from ripstop.errors import Unavailable, Unreachable
from ripstop.limits import RECORD_BYTES_MAX
from ripstop.otlp.write import key_value, sized

BATCH_LINES = 50_000
PART_BYTES = RECORD_BYTES_MAX // 4  # repairing invalid UTF-8 can triple a text
RETRY_S = 2


@dataclass
class Outcome:
    rows: int = 0
    undecodable: int = 0
    resumed: bool = False


@dataclass
class Importer:
    client: Client
    node: str
    service: str | None
    encoding: str | None
    tell: Callable[[str], None]

    def load(self, name: str) -> Outcome:
        path = None if name == "-" else Path(name).resolve()
        stream = f"import {self.node} {path!r}" if path else ""
        mark = self.client.call("mark", {"stream": stream})["mark"] if path else ""
        blocks, digest, position = self._blocks(name), hashlib.sha256(), 0
        pending, stored = b"", int(mark.partition(" ")[0] or 0)
        while position < stored and (block := next(blocks, None)) is not None:
            digest.update(head := block[: stored - position])
            position, pending = position + len(head), block[len(head) :]
        if mark != f"{position} {digest.hexdigest()}" and position:  # another file now has this name
            blocks, digest, position, pending = self._blocks(name), hashlib.sha256(), 0, b""
        outcome = Outcome(resumed=position > 0)
        service = self.service or (path.name.partition(".")[0] if path else "stdin")
        resource = sized(1, sized(1, key_value("service.name", service)) + sized(1, key_value("host.name", self.node)))
        fields = sized(6, key_value("log.file.path", str(path))) if path else b""
        for text, partial in _whole_lines(pending, blocks):
            while text:
                marked = fields + sized(6, key_value("log.partial", True)) * partial
                records, used, rows, undecodable = kernels.records_of_lines(text, marked, BATCH_LINES)
                digest.update(text[:used])
                text, position = text[used:], position + used
                if rows:
                    previous, mark = mark, f"{position} {digest.hexdigest()}"
                    origin = {"stream": stream, "previous": previous, "mark": mark} if path else {}
                    self._send(sized(1, resource + sized(2, bytes(records))), origin)
                    outcome.rows, outcome.undecodable = outcome.rows + rows, outcome.undecodable + undecodable
        return outcome

    def _blocks(self, name: str) -> Iterator[bytes]:
        with open(sys.stdin.fileno() if name == "-" else name, "rb") as file:
            yield from utf8_blocks(file, name, self.encoding)

    def _send(self, payload: bytes, origin: dict[str, str]) -> None:
        while True:
            try:
                return self.client.link.send("logs", payload, origin)
            except Unreachable:
                raise
            except Unavailable as error:
                self.tell(f"waiting: {error}")
                time.sleep(RETRY_S)


def _whole_lines(pending: bytes, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield runs of whole lines and, flagged, the parts of any line that is too long for one record."""
    continuing, ended = False, False
    while pending or not ended:
        if len(pending) <= PART_BYTES and not ended:
            block = next(blocks, None)
            pending, ended = pending + (block or b""), block is None
            continue
        end = (pending.find if continuing else pending.rfind)(b"\n", 0, PART_BYTES) + 1
        whole = end > 0 or len(pending) <= PART_BYTES
        end = end or min(len(pending), PART_BYTES)
        while not whole and end > PART_BYTES - 3 and pending[end] & 0xC0 == 0x80:
            end -= 1
        yield pending[:end], continuing or not whole
        pending, continuing = pending[end:], not whole
