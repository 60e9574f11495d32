"""Holds on disk what a query has no memory for."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ripstop.common.zstd import zstd
from ripstop.errors import Unavailable, reason_of
from ripstop.query.caller import Caller

T = TypeVar("T")
OPTIONS: dict[int, int] = {zstd.CompressionParameter.compression_level: -1, zstd.CompressionParameter.checksum_flag: 1}


class Spill(Generic[T]):
    """Numbered lists of items, in a file that has no name and goes when this does."""

    def __init__(self, caller: Caller) -> None:
        with _refusing():
            self._file = caller.scratch()
        self._extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def write(self, number: int, item: T) -> None:
        data = zstd.compress(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), options=OPTIONS)
        with _refusing():
            self._extents[number].append((self._file.append(data), len(data)))

    def read(self, number: int) -> Iterator[T]:
        for offset, size in self._extents.pop(number, []):
            with _refusing():
                data = zstd.decompress(self._file.read(offset, size))
            yield pickle.loads(data)


@contextmanager
def _refusing() -> Iterator[None]:
    """A scan would take an OSError for damage to the source that it was reading."""
    try:
        yield
    except (OSError, zstd.ZstdError) as error:
        raise Unavailable(
            f"this query has more samples than fit in memory, and the disk could not hold them: {reason_of(error)}"
        ) from None
