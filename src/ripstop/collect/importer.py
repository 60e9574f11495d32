"""Loads whole files. The store keeps how far each got and a digest of that much, so no line is loaded twice."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedReader
from itertools import islice
from pathlib import Path

from ripstop import kernels
from ripstop.client.client import Client
from ripstop.client.tar import is_export, read_export
from ripstop.collect.sender import Sender
from ripstop.collect.text import opened, utf8_blocks
from ripstop.limits import RECORD_BYTES_MAX
from ripstop.otlp.write import key_value, sized
from ripstop.shipment import Shipment

BATCH_LINES = 50_000
PART_BYTES = RECORD_BYTES_MAX // 4  # repairing invalid UTF-8 can triple a text


@dataclass
class Outcome:
    unit: str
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
        with opened(name) as file:
            return self._load_export(file, name) if is_export(file.peek(100)) else self._load_lines(file, name)

    def _load_export(self, file: BufferedReader, name: str) -> Outcome:
        export, shipments = read_export(file, name)
        sender = Sender(self.client, f"export {export}", self.tell)
        stored = int(sender.mark or 0)
        outcome = Outcome("Batches", resumed=stored > 0)
        for count, shipment in islice(enumerate(shipments, 1), stored, None):
            sender.add(shipment, str(count))
            outcome.rows += 1
        sender.flush()
        return outcome

    def _load_lines(self, file: BufferedReader, name: str) -> Outcome:
        path = Path(name).resolve() if name != "-" and Path(name).is_file() else None
        sender = Sender(self.client, f"import {self.node} {str(path)!a}" if path else "", self.tell)
        mark, blocks, digest, position = sender.mark, utf8_blocks(file, name, self.encoding), hashlib.sha256(), 0
        pending, stored = b"", int(mark.partition(" ")[0] or 0)
        while position < stored and (block := next(blocks, None)) is not None:
            digest.update(head := block[: stored - position])
            position, pending = position + len(head), block[len(head) :]
        if mark != f"{position} {digest.hexdigest()}" and position:  # another file now has this name
            file.seek(0)
            blocks, digest, position, pending = utf8_blocks(file, name, self.encoding), hashlib.sha256(), 0, b""
        outcome = Outcome("rows", resumed=position > 0)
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
                    payload = sized(1, resource + sized(2, bytes(records)))
                    sender.add(Shipment("logs", payload), f"{position} {digest.hexdigest()}")
                    outcome.rows, outcome.undecodable = outcome.rows + rows, outcome.undecodable + undecodable
        sender.flush()
        return outcome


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
