"""Functions of each series' samples in a range that slides from step to step."""

from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.otlp.arrays import Numbers
from ripstop.query.caller import CALLER
from ripstop.query.vectors.batches import with_values
from ripstop.query.vectors.matrix import Matrix, blank
from ripstop.query.vectors.selection import SeriesBatch

NO_DELTAS = np.zeros(0, np.int64)
VISITS_AT_ONCE = 10_000_000  # to samples, by one call of the kernel, which cannot be stopped
KERNEL_FUNCTIONS = {"timestamp": "latest", "present_over_time": "group_over_time"}


class Ranges(NamedTuple):
    """For each step, a range that takes in its end and not its start, and a number for a function that takes one."""

    ends: Numbers
    length: int
    parameters: Numbers


def floats_over_ranges(function: str, batch: SeriesBatch, ranges: Ranges) -> Matrix:
    """Take every sample as a float. The function "latest" gives what a plain selector does."""
    if function == "timestamp":
        batch = with_values(batch, batch.times / 1000)
    ends, length, parameters = ranges
    steps = len(ends)
    visits = len(batch.times) * steps
    if visits > VISITS_AT_ONCE:
        visits = len(batch.times) * int(ends.searchsorted(ends[0] + length))  # so many ranges hold each sample
    if visits <= VISITS_AT_ONCE or steps == 1:
        return _evaluated(function, batch, ranges)
    matrix = blank(batch.labels, steps)
    at_once = max(1, steps * VISITS_AT_ONCE // visits)
    for first in range(0, steps, at_once):
        CALLER.get().check()
        some = slice(first, first + at_once)
        part = _evaluated(function, batch, Ranges(ends[some], length, parameters[some]))
        matrix.values[:, some] = part.values
        matrix.present[:, some] = part.present
    return matrix


def _evaluated(function: str, batch: SeriesBatch, ranges: Ranges) -> Matrix:
    matrix = blank(batch.labels, len(ranges.ends))
    delta_starts = NO_DELTAS if batch.delta_starts is None else batch.delta_starts
    evaluator = kernels.RangeEvaluator(KERNEL_FUNCTIONS.get(function, function), *ranges)
    evaluator.fill(batch.offsets, batch.times, batch.values, delta_starts, matrix.values, matrix.present)
    return matrix
