"""Cuts entries that are sorted by key into slices, clusters each slice, and cuts it into row groups.

Slices do not overlap, so a walk can stop early. Clustering puts like beside like, so text compresses and filters bite.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ripstop.kernels import Listing
from ripstop.limits import MiB
from ripstop.otlp.arrays import Numbers, distinct_numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import list_contexts
from ripstop.otlp.find import ENTRY, listing_of
from ripstop.otlp.tables import Choices
from ripstop.seal.sort import opaque

SLICE_ROWS = 65536
POINT_SLICE_SCALE = 4  # a query for one metric visits a row group in every slice
GROUP_ROWS_MIN, GROUP_ROWS_MAX = 4096, 8192
SMALL_RECORD_BYTES = 64  # such as points; in groups of the usual length, their footers would outweigh them
GROUP_BYTES = 4 * MiB
SAMPLE_STEP = 61
LEADER_SHIFT = 40  # above it, a cluster key says which service or metric


class Listed(NamedTuple):
    listing: Listing
    contexts: list[tuple[Numbers, Numbers]]


def row_groups(signal: Signal, choices: Choices, blocks: Iterable[Numbers]) -> Iterator[Listed]:
    """Each costs some milliseconds to seal, but showing one row decodes them all, which is slow for free text alone."""
    wordy = signal == Signal.logs and "body" not in choices.repetitive
    for entries in _slices(blocks, SLICE_ROWS * (POINT_SLICE_SCALE if signal == Signal.metrics else 1)):
        clusters, codes = distinct_numbers(entries["cluster"])
        by_rank = np.argsort(clusters)
        # NumPy sorts up to 16 bits by radix, in a seventh of the time.
        ranks = np.argsort(by_rank).astype(np.min_scalar_type(len(clusters))).take(codes)
        order, leaders = np.argsort(ranks, kind="stable"), clusters.take(by_rank) >> LEADER_SHIFT
        edges = np.bincount(ranks).cumsum()[:-1][leaders[1:] != leaders[:-1]]
        scale = 4 if (entries["record"][::SAMPLE_STEP] >> 32).mean() < SMALL_RECORD_BYTES else 1 if wordy else 2
        for rows in _cut_at(edges, order, scale * GROUP_ROWS_MIN):
            for part in np.array_split(rows, -(-len(rows) // (scale * GROUP_ROWS_MAX))):
                yield from _within_bytes(signal, entries.take(part))


def _slices(blocks: Iterable[Numbers], length: int) -> Iterator[Numbers]:
    """Each lasts until the next. In a large table the newest rows, for which most queries ask, get a short one."""
    newest, rows, seen = SLICE_ROWS // 32, 0, 0
    held = np.empty(length + newest, ENTRY)
    for block in blocks:
        seen += len(block)
        while len(block):
            fitting, block = np.split(block, [len(held) - rows])
            opaque(held)[rows : rows + len(fitting)] = opaque(fitting)
            if (rows := rows + len(fitting)) == len(held):
                yield held[:length]
                opaque(held)[:newest], rows = opaque(held)[length:], newest
    yield from filter(len, np.split(held[:rows], [-newest] * (seen > 8 * newest)))


def _cut_at(edges: Numbers, order: Numbers, rows_min: int) -> Iterator[Numbers]:
    start = 0
    while start < len(order):
        place = np.searchsorted(edges, start + rows_min)
        end = edges[place] if place < len(edges) and edges[place] + rows_min // 2 <= len(order) else len(order)
        yield order[start:end]
        start = end


def _within_bytes(signal: Signal, entries: Numbers) -> Iterator[Listed]:
    listing, contexts = listing_of(entries), list_contexts(signal, entries)
    size = listing.record_bytes + sum(int((extents >> 32).sum()) for extents, _ in contexts)
    if size <= GROUP_BYTES or len(entries) == 1:
        yield Listed(listing, contexts)
    else:
        for half in np.array_split(entries, 2):
            yield from _within_bytes(signal, half)
