"""Cuts a run of rows into row groups, or a run of bytes into pages."""

import math
from collections.abc import Iterator

from ripstop.otlp.arrays import Numbers


def cuts(edges: Numbers, total: int, least: int, most: int) -> Iterator[int]:
    """Yield where each part ends: at the first edge that gives it `least`. One that would pass `most` is divided."""
    start = 0
    while start < total:
        place = edges.searchsorted(start + least)
        leaves_enough = place < len(edges) and edges[place] + least // 2 <= total
        end = int(edges[place]) if leaves_enough else total
        shares = math.ceil((end - start) / most)
        yield from (start + (end - start) * share // shares for share in range(1, shares + 1))
        start = end
