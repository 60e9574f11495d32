"""Cuts entries that are sorted by key into slices, clusters each slice, and cuts it into row groups.

Slices do not overlap, so a walk can stop early. Clustering puts like beside like, so text compresses and filters bite.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ripstop.kernels import Listing
from ripstop.limits import MiB
from ripstop.otlp.arrays import Numbers, distinct_numbers
from ripstop.otlp.batch import Signal
from ripstop.otlp.decode import list_contexts
from ripstop.otlp.find import ENTRY, listing_of
from ripstop.seal.sort import opaque
from ripstop.segment.cuts import cuts

SLICE_ROWS = 65536
POINT_SLICE_SCALE = 4  # a query for one metric visits a row group in every slice
GROUP_ROWS_MIN, GROUP_ROWS_MAX = 8192, 16384  # each costs some milliseconds to seal
SMALL_RECORD_BYTES = 64  # such as points; in groups of the usual length, their footers would outweigh them
GROUP_BYTES = 4 * MiB
SAMPLE_STEP = 61
LEADER_SHIFT = 40  # above it, a cluster key says which service or metric


class Listed(NamedTuple):
    listing: Listing
    contexts: list[tuple[Numbers, Numbers]]


def row_groups(signal: Signal, blocks: Iterable[Numbers]) -> Iterator[Listed]:
    for entries in _slices(blocks, SLICE_ROWS * (POINT_SLICE_SCALE if signal == Signal.metrics else 1)):
        clusters, codes = distinct_numbers(entries["cluster"])
        by_rank = np.argsort(clusters)
        # NumPy sorts up to 16 bits by radix, in a seventh of the time.
        ranks = np.argsort(by_rank).astype(np.min_scalar_type(len(clusters))).take(codes)
        order, leaders = np.argsort(ranks, kind="stable"), clusters.take(by_rank) >> LEADER_SHIFT
        edges = np.bincount(ranks).cumsum()[:-1][leaders[1:] != leaders[:-1]]
        scale = 2 if (entries["record"][::SAMPLE_STEP] >> 32).mean() < SMALL_RECORD_BYTES else 1
        for start, end in pairwise([0, *cuts(edges, len(order), scale * GROUP_ROWS_MIN, scale * GROUP_ROWS_MAX)]):
            yield from _within_bytes(signal, entries.take(order[start:end]))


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


def _within_bytes(signal: Signal, entries: Numbers) -> Iterator[Listed]:
    listing, contexts = listing_of(entries), list_contexts(signal, entries)
    size = listing.record_bytes + sum(int((extents >> 32).sum()) for extents, _ in contexts)
    if size <= GROUP_BYTES or len(entries) == 1:
        yield Listed(listing, contexts)
    else:
        for half in np.array_split(entries, 2):
            yield from _within_bytes(signal, half)
