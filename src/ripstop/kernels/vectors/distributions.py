"""Reads quantiles and fractions from the buckets of histograms, classic and native."""

import cython
from cython import address, cast, cfunc, declare, nogil
from cython.cimports.libc.math import INFINITY, NAN, exp2, fabs, isinf, isnan, log2

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import F64, Doubles, Flag, Indices, Input, Size
from ripstop.kernels.vectors.types import (
    Distribution,
    DistributionRef,
    Grid,
    GridFlags,
    OutputGrid,
    OutputGridFlags,
)

ROUNDING_TOLERANCE = declare(cython.const[F64], 1e-12)  # between the counts of a classic histogram's buckets


@cfunc
@nogil
def count_below(histogram: DistributionRef, bound: F64) -> F64:
    below: F64 = 0
    for at in range(histogram.size):
        lower = histogram.lowers[at]
        upper = histogram.uppers[at]
        if lower >= bound:
            return below
        if upper > bound:
            if isinf(lower):
                return histogram.counts[at]
            if histogram.is_custom or lower <= 0 <= upper:
                return below + histogram.counts[at] * (bound - lower) / (upper - lower)
            return below + histogram.counts[at] * log2(bound / lower) / log2(upper / lower)
        below += histogram.counts[at]
    return below if histogram.has_nans else histogram.total


@cfunc
@nogil
def fraction_between(histogram: DistributionRef, lower: F64, upper: F64) -> F64:
    if histogram.total == 0 or isnan(lower) or isnan(upper):
        return NAN
    if lower >= upper:
        return 0
    total = histogram.total
    return (min(count_below(histogram, upper), total) - min(count_below(histogram, lower), total)) / total


@cfunc
@nogil
def native_quantile(histogram: DistributionRef, share: F64) -> F64:
    if share < 0 or share > 1:
        return INFINITY if share > 1 else -INFINITY
    if histogram.total == 0 or isnan(share) or not histogram.size:
        return NAN
    upward: Flag = histogram.has_nans or share < 0.5  # from the nearer end, which decides between two buckets
    rank = histogram.total * (share if upward else 1 - share)
    passed: F64 = 0
    at: Size = 0
    for turn in range(histogram.size):
        at = turn if upward else histogram.size - 1 - turn
        passed += histogram.counts[at]
        if histogram.counts[at] and passed >= rank:
            break
    lower = histogram.lowers[at]
    upper = histogram.uppers[at]
    if histogram.is_custom and isinf(lower):
        if upper <= 0:
            return upper
        lower = 0
    elif histogram.is_custom and isinf(upper):
        return lower
    passed = min(passed, histogram.total)
    if passed < rank:
        return NAN if histogram.has_nans else upper
    inside = rank - (passed - histogram.counts[at]) if upward else passed - rank
    fraction = inside / histogram.counts[at]
    if histogram.is_custom or lower <= 0 <= upper:
        return lower + (upper - lower) * fraction
    magnitude = exp2(log2(fabs(lower)) + (log2(fabs(upper)) - log2(fabs(lower))) * fraction)
    return magnitude if lower > 0 else -magnitude


def read_native(
    offsets: Indices,
    buckets: Grid,
    totals: Doubles,
    is_custom: Input,
    has_nans: Input,
    parameters: Grid,
    out: cython.double[::1],
) -> None:
    """Write each histogram's quantile, given one row of parameters, or its fraction, given two.

    The rows of `buckets` are their lower bounds, upper bounds and counts.
    """
    with nogil:
        for row in range(out.shape[0]):
            first = offsets[row]
            histogram = Distribution(
                address(buckets[0, first]), address(buckets[1, first]), address(buckets[2, first]),
                offsets[row + 1] - first, totals[row], is_custom[row], has_nans[row],
            )  # fmt: skip
            if parameters.shape[0] == 1:
                out[row] = native_quantile(address(histogram), parameters[0, row])
            else:
                out[row] = fraction_between(address(histogram), parameters[0, row], parameters[1, row])


@cfunc
@nogil
def force_rising(counts: cython.p_double, size: Size) -> Flag:
    """Make cumulative counts never fall, and return whether one fell by more than rounding explains."""
    fell: Flag = False
    for at in range(1, size):
        tolerance = ROUNDING_TOLERANCE * (fabs(counts[at]) + fabs(counts[at - 1]))
        is_rounding: Flag = fabs(counts[at] - counts[at - 1]) < tolerance
        if is_rounding or counts[at] < counts[at - 1]:
            fell |= not is_rounding
            counts[at] = counts[at - 1]
    return fell


@cfunc
@nogil
def classic_quantile(uppers: cython.p_double, counts: cython.p_double, size: Size, share: F64) -> F64:
    if share < 0 or share > 1:
        return INFINITY if share > 1 else -INFINITY
    if isnan(share) or size < 2 or uppers[size - 1] != INFINITY or counts[size - 1] == 0:
        return NAN
    rank = share * counts[size - 1]
    at: Size = 0
    while at < size - 1 and not counts[at] >= rank:
        at += 1
    if at == size - 1:
        return uppers[at - 1]
    if at == 0:
        return uppers[0] if uppers[0] <= 0 else uppers[0] * (rank / counts[0])
    return uppers[at - 1] + (uppers[at] - uppers[at - 1]) * ((rank - counts[at - 1]) / (counts[at] - counts[at - 1]))


@cfunc
@nogil
def classic_fraction(uppers: cython.p_double, counts: cython.p_double, size: Size, lower: F64, upper: F64) -> F64:
    """There must be room for one more bound before the first."""
    if uppers[size - 1] != INFINITY:
        return NAN
    lowers = uppers - 1
    lowers[0] = 0 if uppers[0] > 0 else -INFINITY
    histogram = Distribution(lowers, uppers, counts, size, counts[size - 1], True, False)
    for at in range(size - 1, 0, -1):
        counts[at] -= counts[at - 1]
    return fraction_between(address(histogram), lower, upper)


def read_classic(
    offsets: Indices,
    bounds: Doubles,
    values: Grid,
    present: GridFlags,
    parameters: Grid,
    out: OutputGrid,
    found: OutputGridFlags,
) -> bool:
    """Like `read_native`, at each step. A histogram has the rows from one offset to the next, in order of `bounds`.

    Return whether any counts had to be made to rise.
    """
    rows = bounds.shape[0]
    scratch = Buffer(16 * rows + 8)
    counts = cast(cython.p_double, scratch.data)
    uppers = counts + rows + 1
    forced: Flag = False
    with nogil:
        for group in range(out.shape[0]):
            for step in range(out.shape[1]):
                size: Size = 0
                for row in range(offsets[group], offsets[group + 1]):
                    if not present[row, step]:
                        continue
                    if size and uppers[size - 1] == bounds[row]:  # written in two ways, such as 1 and 1.0
                        counts[size - 1] += values[row, step]
                    else:
                        uppers[size] = bounds[row]
                        counts[size] = values[row, step]
                        size += 1
                if not size:
                    continue
                found[group, step] = True
                if parameters.shape[0] == 1:
                    forced |= force_rising(counts, size)
                    out[group, step] = classic_quantile(uppers, counts, size, parameters[0, step])
                else:
                    out[group, step] = classic_fraction(uppers, counts, size, parameters[0, step], parameters[1, step])
    return forced
