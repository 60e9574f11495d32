"""A phase of a build: chunks are read, transformed and written, in steps that the scheduler can order."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ripstop.limits import KiB, MiB
from ripstop.seal.groups import GROUP_BYTES
from ripstop.seal.sort import Sorter

BUFFER_BYTES = GROUP_BYTES + 512 * KiB  # a row group's records, and what lies between neighbours
WORKSPACE_BYTES = 28 * MiB  # bench/sealing.py holds this and the next to what is really allocated
CHUNK_WORK_BYTES = 12 * MiB


def workspace_for(source_bytes: int) -> int:
    return WORKSPACE_BYTES + source_bytes // 12  # footers and filters grow with the source


class Output(NamedTuple):
    """What one turn of a transform gives. `more` says that it needs another turn."""

    value: Any  # which never refers to the input buffer
    size: int
    more: bool = False


class Phase(NamedTuple):
    """Reads come one at a time and in order, as do writes. Transforms run side by side, and touch no file."""

    read: Callable[[memoryview], Any]  # None when there is no more
    transform: Callable[[Any], Iterator[Output]]
    write: Callable[[Any], None]
    sorter: Sorter | None = None  # whose runs must be merged first
