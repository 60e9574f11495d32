"""A stable external sort of fixed-size entries. The records that they point at stay where they are."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ripstop.disk import File
from ripstop.limits import KiB, MiB
from ripstop.otlp.arrays import Numbers

RUN_BYTES = 8 * MiB
BLOCK_BYTES = 256 * KiB
FAN_IN = 16


class Run(NamedTuple):
    start: int
    end: int


class Sorter:
    """It holds one run while entries are added, and FAN_IN blocks while it merges."""

    def __init__(self, dtype: np.dtype[np.void], key: str, scratch: Callable[[], File]) -> None:
        self._dtype, self._key, self._scratch = dtype, key, scratch
        self._block_rows = BLOCK_BYTES // dtype.itemsize
        self._held = np.empty(RUN_BYTES // dtype.itemsize, dtype)
        self._count = self.added = 0
        self._file: File | None = None
        self._runs: list[Run] = []

    def add(self, entries: Numbers) -> None:
        self.added += len(entries)
        while len(entries):
            if self._count == len(self._held):
                self._spill_held()
            fitting, entries = np.split(entries, [len(self._held) - self._count])
            opaque(self._held)[self._count : self._count + len(fitting)] = opaque(fitting)
            self._count += len(fitting)

    def sorted(self) -> Iterator[Numbers]:
        """Yield all that was added, in blocks. Entries with equal keys keep their order."""
        if self._file is None:
            yield from self._sorted_held()
            return
        file, runs = self._spill_held(), self._runs
        self._held = self._held[:0].copy()
        while len(runs) > FAN_IN:
            target = self._scratch()
            groups = (runs[start : start + FAN_IN] for start in range(0, len(runs), FAN_IN))
            runs = [_write_run(target, self._merge(file, group)) for group in groups]
            file.close()
            file = target
        with file:
            yield from self._merge(file, runs)

    def _sorted_held(self) -> Iterator[Numbers]:
        order = np.argsort(self._held[self._key][: self._count], kind="stable")
        for start in range(0, len(order), self._block_rows):
            yield self._held.take(order[start : start + self._block_rows])

    def _spill_held(self) -> File:
        self._file = self._file or self._scratch()
        self._runs.append(_write_run(self._file, self._sorted_held()))
        self._count = 0
        return self._file

    def _read_run(self, file: File, run: Run) -> Iterator[Numbers]:
        size = self._block_rows * self._dtype.itemsize
        for start in range(run.start, run.end, size):
            yield np.frombuffer(file.read(start, min(size, run.end - start)), self._dtype)

    def _merge(self, file: File, runs: list[Run]) -> Iterator[Numbers]:
        """Each turn gives up all that sorts no later than the end of the block that ends first."""
        readers = [self._read_run(file, run) for run in runs]
        heads = {place: next(reader) for place, reader in enumerate(readers)}
        while heads:
            bound, first_to_end = min((head[self._key][-1], place) for place, head in heads.items())
            parts = []
            for place, head in list(heads.items()):
                count = np.searchsorted(head[self._key], bound, "right" if place <= first_to_end else "left")
                parts.append(head[:count])
                rest = head[count:] if count < len(head) else next(readers[place], None)
                if rest is None:
                    del heads[place]
                else:
                    heads[place] = rest
            merged = joined(parts)
            yield merged.take(np.argsort(merged[self._key], kind="stable"))


def opaque(entries: Numbers) -> Numbers:
    """NumPy copies structures a field at a time, and plain bytes several times as fast."""
    return entries.view((np.void, entries.itemsize))


def joined(parts: list[Numbers]) -> Numbers:
    return np.concatenate([opaque(part) for part in parts]).view(parts[0].dtype)


def _write_run(file: File, blocks: Iterable[Numbers]) -> Run:
    start = file.size
    for block in blocks:
        file.append(block.view(np.uint8))
    return Run(start, file.size)
