"""Arrays that hold a run of items for each row, which goes from one offset to the next."""

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers


def offsets_of(lengths: Numbers) -> Numbers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(lengths: Numbers) -> Numbers:
    """Return the row of each item."""
    return np.repeat(np.arange(len(lengths)), lengths)


def spanned(starts: Numbers, lengths: Numbers) -> Numbers:
    """Return the places of these runs' items, end to end."""
    offsets = offsets_of(lengths)
    places: Numbers = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return places


def taken_runs(offsets: Numbers, rows: Numbers) -> tuple[Numbers, Numbers]:
    """Return the lengths of these rows' runs, and the places of their items."""
    lengths = offsets[rows + 1] - offsets[rows]
    return lengths, spanned(offsets[rows], lengths)


def grouped_rows(groups: Numbers, count: int) -> tuple[Numbers, Numbers]:
    """Return the offsets of each group's run of rows, and those rows."""
    return offsets_of(np.bincount(groups, minlength=count)), groups.argsort(kind="stable")


def precise_sums(groups: Numbers, values: Numbers, count: int) -> Numbers:
    """Return the compensated sum of each group's values."""
    reducer = kernels.GroupReducer("sum", 1)
    reducer.add(groups, values.reshape(-1, 1), np.ones((len(values), 1), np.bool_))
    sums = np.zeros((count, 1))
    reducer.finish(sums, np.zeros(sums.shape, np.bool_))
    return sums.ravel()
