"""Loads whole files. The store keeps how far each got and a digest of that much, so no line is loaded twice."""

import hashlib
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from ripstop.client.client import Client
from ripstop.client.tar import is_export, read_export
from ripstop.collect.content import Content
from ripstop.collect.lines import Lines, Place
from ripstop.collect.marks import HEAD_BYTES, Mark, find_earlier
from ripstop.collect.names import family_of
from ripstop.collect.sender import Sender
from ripstop.collect.style import Style
from ripstop.errors import BadInput, RipstopError
from ripstop.protocol.shipment import Shipment
from ripstop.system.folder import LOCK


@dataclass
class Outcome:
    unit: str = "rows"
    rows: int = 0
    timeless: int = 0
    undecodable: int = 0
    yearless: bool = False
    resumed: bool = False


def files_in(folder: str) -> Iterator[str]:
    """Oldest first, in each folder. What is hidden is passed over, and so is a data folder, which holds a token."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        is_store = LOCK in names and "journal" in folders
        folders[:] = sorted(name for name in folders if not (is_store or name.startswith(".")))
        paths = (os.path.join(parent, name) for name in names if not (is_store or name.startswith(".")))
        yield from sorted(filter(os.path.isfile, paths), key=lambda path: (os.path.getmtime(path), path))


@dataclass
class Importer:
    client: Client
    node: str
    style: Style
    again: bool
    tell: Callable[[str], None]

    def load(self, name: str, outcome: Outcome, advance: Callable[[int, int | None], None]) -> None:
        """`outcome` counts what was stored, also if it then fails."""
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            size = os.fstat(file.fileno()).st_size
            content = Content(file)
            load = self._load_export if is_export(content.read(0, HEAD_BYTES)) else self._load_lines
            for _ in load(name, content, outcome):
                advance(file.tell() if size else outcome.rows, size or None)

    def _load_export(self, name: str, content: Content, outcome: Outcome) -> Iterator[None]:
        export, shipments = read_export(content.from_start(), name)
        stream = f"export {export}"
        mark = self.client.marks(stream).get(stream, "")
        outcome.unit, outcome.resumed = "Batches", bool(mark)
        with Sender(self.client, stream, mark, self.tell) as sender:
            for count, shipment in islice(enumerate(shipments, 1), int(mark or 0), None):
                sender.add(shipment, str(count))
                outcome.rows += 1
                yield

    def _load_lines(self, name: str, content: Content, outcome: Outcome) -> Iterator[None]:
        path = os.path.realpath(name) if name != "-" and os.path.isfile(name) else ""
        head, family, stream, mark = content.read(0, HEAD_BYTES), family_of(path), "", ""
        place, digest = Place(), hashlib.sha256()
        if path:
            prefix = f"import {self.node!a} {family!a} "
            streams, stream = self.client.marks(prefix), prefix + secrets.token_hex(4)
            if not self.again:
                stream = prefix + str(len(streams))  # of two imports that start at once, the store then refuses one
                if earlier := find_earlier(path, content, streams):
                    stream, mark, place, digest = (
                        earlier.stream,
                        streams[earlier.stream],
                        earlier.mark.place,
                        earlier.digest,
                    )
        lines, outcome.resumed = Lines(self.style, path or None, self.node, place), bool(mark)
        with Sender(self.client, stream, mark, self.tell) as sender:
            while raw := content.read(lines.place.offset, wanted := lines.wanted):
                closing = content.ended and not content.damage
                taken = lines.take(raw, closing, os.path.getmtime(path) if path else time.time())
                if taken.ambiguous:
                    raise _ambiguity(taken.ambiguous, outcome.rows)
                digest.update(memoryview(raw)[: taken.size])
                if taken.rows:
                    sender.add(Shipment("logs", taken.payload), str(Mark.of(path, lines.place, head, digest)))
                outcome.rows, outcome.yearless = outcome.rows + taken.rows, lines.clock.yearless
                outcome.timeless += taken.timeless
                outcome.undecodable += taken.undecodable
                if len(raw) < wanted and not content.ended:  # a pipe has paused
                    sender.flush()
                elif not taken.size and lines.wanted == wanted:
                    break
                yield
        if content.damage:
            raise RipstopError(f"it is cut short or damaged: {content.damage}")
        if raw:
            raise RipstopError(f"it ends in the middle of a character of {lines.place.codec}; check --encoding")


def _ambiguity(written: str, rows: int) -> BadInput:
    mark = next(character for character in written if not character.isdigit())
    clock = ("," * ("," in written[:11])) + " %H:%M" + ":%S" * (written.count(":") > 1)
    return BadInput(
        f"the date in {written!r}{f', after row {rows},' * bool(rows)} is ambiguous. Say which it is: --time-format "
        f"'%d{mark}%m{mark}%Y{clock}' if the day comes first, or '%m{mark}%d{mark}%Y{clock}' if the month does"
    )
