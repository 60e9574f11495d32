"""Sums, means and quantiles of doubles, with the precision and the edge cases that PromQL defines."""

import cython
from cython import cast, cfunc, declare, inline, nogil
from cython.cimports.libc.math import INFINITY, NAN, fabs, floor, isfinite, isinf, isnan
from cython.cimports.libc.stdlib import qsort

from ripstop.kernels.base.types import F64, Size, Void
from ripstop.kernels.vectors.types import (
    RunningRef,
)

SPARE_SCALE = declare(cython.const[F64], 2.0**-64)


@cfunc
@inline
@nogil
def run_sum(running: RunningRef, value: F64) -> Void:
    """Neumaier's compensated summation."""
    total = running.value + value
    if isinf(total):
        running.error = 0
    elif fabs(running.value) >= fabs(value):
        running.error += (running.value - total) + value
    else:
        running.error += (value - total) + running.value
    running.value = total
    running.count += 1


@cfunc
@inline
@nogil
def run_mean(running: RunningRef, value: F64) -> Void:
    run_sum(running, value)
    running.spare += value * SPARE_SCALE


@cfunc
@inline
@nogil
def run_variance(running: RunningRef, value: F64) -> Void:
    """Welford's method, in which `value` is the mean."""
    distance = value - running_sum(running)
    run_sum(running, distance / (running.count + 1))
    running.spare += distance * (value - running_sum(running))


@cfunc
@inline
@nogil
def run_least(running: RunningRef, value: F64) -> Void:
    if not running.count or value < running.value or isnan(running.value):
        running.value = value
    running.count += 1


@cfunc
@inline
@nogil
def run_greatest(running: RunningRef, value: F64) -> Void:
    if not running.count or value > running.value or isnan(running.value):
        running.value = value
    running.count += 1


@cfunc
@inline
@nogil
def running_sum(running: RunningRef) -> F64:
    return running.value + running.error if running.error else running.value


@cfunc
@inline
@nogil
def running_mean(running: RunningRef) -> F64:
    if isfinite(running.value):
        return running.value / running.count + running.error / running.count
    return running.spare / running.count / SPARE_SCALE


@cfunc
@nogil
def compare_nan_first(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    one = cast(cython.p_const_double, left)[0]
    other = cast(cython.p_const_double, right)[0]
    if isnan(one) or isnan(other):
        return (other != other) - (one != one)
    return (one > other) - (one < other)


@cfunc
@nogil
def quantile_among(values: cython.p_double, count: Size, share: F64) -> F64:
    """Interpolate between the two nearest ranks. The values are left sorted."""
    if isnan(share):
        return NAN
    if not 0 <= share <= 1:
        return INFINITY if share > 1 else -INFINITY
    qsort(values, count, 8, compare_nan_first)
    rank = share * (count - 1)
    below = cast(Size, floor(rank))
    weight = rank - below
    return values[below] * (1 - weight) + values[min(below + 1, count - 1)] * weight
