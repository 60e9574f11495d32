"""Bounds how many readers, each with a descriptor, the process's caches hold.

A cache's own bound is in bytes, and a large one could hold every descriptor that the process may have.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from pathlib import Path
from weakref import ReferenceType, ref

from ripstop.memory.cache import Cache
from ripstop.system.disk import descriptor_limit

SHARE = 1 / 4  # connections may take a half, and the journal an eighth

_lock = threading.Lock()
_readers: OrderedDict[tuple[ReferenceType[Cache], Hashable], Path] = OrderedDict()  # their folders, oldest first


def note_open(cache: Cache, key: Hashable, folder: Path) -> None:
    """Count a reader that is about to be cached, and drop the oldest if there are too many."""
    most = descriptor_limit() * SHARE
    with _lock:
        _readers.pop((ref(cache), key), None)
        _readers[ref(cache), key] = folder
        dropped = []
        while len(_readers) > most:
            dropped.append(_readers.popitem(last=False)[0])
    _discard(dropped)


def close_files_in(folder: Path) -> None:
    """Drop the readers of a Segment. Each closes its file once the last query that is using it has finished."""
    with _lock:
        dropped = [reader for reader, its_folder in _readers.items() if its_folder == folder]
        for reader in dropped:
            del _readers[reader]
    _discard(dropped)


def _discard(readers: list[tuple[ReferenceType[Cache], Hashable]]) -> None:
    for reference, key in readers:
        if cache := reference():
            cache.discard(key)
