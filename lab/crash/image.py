"""Files and folders as a disk holds them: what programs see, what is durable, and the changes in between."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

SECTOR_BYTES = 128  # far smaller than a real one, so that small writes tear too
SURVIVAL_ODDS = 0, 0.5, 0.9, 1

Write = tuple[int, bytes | None]  # bytes at an offset, or a cut there


def _apply(content: bytearray, write: Write) -> None:
    offset, data = write
    content += bytes(max(0, offset - len(content)))
    content[offset : None if data is None else offset + len(data)] = data or b""


@dataclass(eq=False)
class Inode:
    seen: bytearray = field(default_factory=bytearray)
    durable: bytearray = field(default_factory=bytearray)
    pending: list[Write] = field(default_factory=list)

    def change(self, write: Write) -> None:
        _apply(self.seen, write)
        self.pending.append(write)

    def flush(self, rng: random.Random, odds: float) -> None:
        """Each sector of each write lands, or is forgotten for good, though programs still see it."""
        for offset, data in self.pending:
            end = offset + len(data or b"")
            edges = [offset, *range(offset - offset % SECTOR_BYTES + SECTOR_BYTES, end, SECTOR_BYTES), end]
            for start, stop in pairwise(edges):
                if rng.random() < odds:
                    _apply(self.durable, (start, data and data[start - offset : stop - offset]))
                elif rng.random() < odds:  # only the file's new size landed
                    self.durable += bytes(max(0, stop - len(self.durable)))
        self.pending = []

    def lose_power(self, rng: random.Random) -> None:
        self.flush(rng, rng.choice(SURVIVAL_ODDS))
        self.seen = self.durable.copy()

    def write_to(self, path: Path) -> None:
        path.write_bytes(self.seen)

    def files(self) -> Iterator["Inode"]:
        yield self


@dataclass(eq=False)
class Folder:
    """Each change, such as a rename, lands whole or not at all, whatever becomes of the others."""

    seen: dict[str, "Inode | Folder"] = field(default_factory=dict)
    durable: dict[str, "Inode | Folder"] = field(default_factory=dict)
    pending: list[dict[str, "Inode | Folder | None"]] = field(default_factory=list)

    def change(self, names: dict[str, "Inode | Folder | None"]) -> None:
        self.seen = {name: node for name, node in (self.seen | names).items() if node}
        self.pending.append(names)

    def flush(self, rng: random.Random, odds: float) -> None:
        for names in self.pending:
            if rng.random() < odds:
                self.durable = {name: node for name, node in (self.durable | names).items() if node}
        self.pending = []

    def lose_power(self, rng: random.Random) -> None:
        self.flush(rng, rng.choice(SURVIVAL_ODDS))
        self.seen = dict(self.durable)
        for node in self.seen.values():
            node.lose_power(rng)

    def write_to(self, path: Path) -> None:
        path.mkdir()
        for name, node in self.seen.items():
            node.write_to(path / name)

    def files(self) -> Iterator[Inode]:
        for node in self.seen.values():
            yield from node.files()
