"""Cuts entries that are sorted by key into slices, clusters each slice, and cuts it into row groups.

Slices do not overlap, so a walk can stop early. Clustering puts like beside like, so text compresses and filters bite.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ripstop.limits import MiB
from ripstop.otlp.arrays import Numbers
from ripstop.seal.sort import joined

SLICE_ROWS = 65536
GROUP_ROWS_MIN, GROUP_ROWS_MAX = 4096, 8192
SMALL_RECORD_BYTES = 64  # such as points; in groups of the usual length, their footers would outweigh them
GROUP_BYTES = 4 * MiB
LEADER_SHIFT = 40  # above it, a cluster key says which service or metric


def row_groups(blocks: Iterable[Numbers]) -> Iterator[Numbers]:
    for entries in _slices(blocks):
        order = np.argsort(entries["cluster"], kind="stable")
        scale = 4 if (entries["record"] >> 32).mean() < SMALL_RECORD_BYTES else 1
        for rows in _cut_between_leaders(order, entries["cluster"].take(order) >> LEADER_SHIFT, scale * GROUP_ROWS_MIN):
            for part in np.array_split(rows, -(-len(rows) // (scale * GROUP_ROWS_MAX))):
                yield from _within_bytes(entries.take(part))


def _slices(blocks: Iterable[Numbers]) -> Iterator[Numbers]:
    """In a large table the newest rows, for which most queries ask, get a short slice of their own."""
    waiting, rows, seen, newest = [], 0, 0, SLICE_ROWS // 32
    for block in blocks:
        waiting.append(block)
        rows, seen = rows + len(block), seen + len(block)
        while rows >= SLICE_ROWS + newest:
            entries = joined(waiting)
            waiting, rows = [entries[SLICE_ROWS:].copy()], rows - SLICE_ROWS
            yield entries[:SLICE_ROWS]
    if rows:
        yield from filter(len, np.split(joined(waiting), [-newest] * (seen > 8 * newest)))


def _cut_between_leaders(order: Numbers, leaders: Numbers, rows_min: int) -> Iterator[Numbers]:
    edges = np.flatnonzero(leaders[1:] != leaders[:-1]) + 1
    start = 0
    while start < len(order):
        place = np.searchsorted(edges, start + rows_min)
        end = edges[place] if place < len(edges) and edges[place] + rows_min // 2 <= len(order) else len(order)
        yield order[start:end]
        start = end


def _within_bytes(entries: Numbers) -> Iterator[Numbers]:
    size = int((entries["record"] >> 32).sum())
    contexts = np.ascontiguousarray(entries["contexts"]).ravel()
    contexts = np.concatenate([contexts[:3], contexts[3:][contexts[3:] != contexts[:-3]]])
    size += int((np.unique(contexts) >> 32).sum())
    if size <= GROUP_BYTES or len(entries) == 1:
        yield entries
    else:
        for half in np.array_split(entries, 2):
            yield from _within_bytes(half)
