"""Aggregates the series of each group, at every step."""

import cython
from cython import address, cast, cclass, cfunc, declare, final, inline, nogil
from cython.cimports.libc.math import fmax, fmin, sqrt

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import F64, Code, Doubles, Indices, Size, Void
from ripstop.kernels.vectors.statistics import (
    quantile_among,
    run_greatest,
    run_least,
    run_mean,
    run_sum,
    run_variance,
    running_mean,
    running_sum,
)
from ripstop.kernels.vectors.types import (
    Grid,
    GridFlags,
    OutputGrid,
    OutputGridFlags,
    Running,
    RunningRef,
)

REDUCTIONS = "sum", "avg", "min", "max", "stdvar", "stddev", "count", "group"
REDUCE_SUM = declare(Code, 0)
REDUCE_AVG = declare(Code, 1)
REDUCE_MIN = declare(Code, 2)
REDUCE_MAX = declare(Code, 3)
REDUCE_STDVAR = declare(Code, 4)
REDUCE_STDDEV = declare(Code, 5)
REDUCE_COUNT = declare(Code, 6)
REDUCE_GROUP = declare(Code, 7)


@cfunc
@inline
@nogil
def reduce_into(running: RunningRef, reduction: cython.int, value: F64) -> Void:
    if reduction == REDUCE_SUM:
        run_sum(running, value)
    elif reduction == REDUCE_AVG:
        run_mean(running, value)
    elif reduction == REDUCE_MIN:
        run_least(running, value)
    elif reduction == REDUCE_MAX:
        run_greatest(running, value)
    elif reduction <= REDUCE_STDDEV:
        run_variance(running, value)
    else:
        running.count += 1


@cfunc
@inline
@nogil
def reduced_value(running: RunningRef, reduction: cython.int) -> F64:
    if reduction == REDUCE_AVG:
        return running_mean(running)
    if reduction == REDUCE_STDVAR:
        return running.spare / running.count
    if reduction == REDUCE_STDDEV:
        return sqrt(running.spare / running.count)
    if reduction == REDUCE_COUNT:
        return running.count
    if reduction == REDUCE_GROUP:
        return 1
    return running_sum(running)


@cfunc
@nogil
def reduced_values(values: cython.p_const_double, count: Size, reduction: cython.int) -> F64:
    running = Running(0, 0, 0, 0)
    if reduction >= REDUCE_COUNT:
        running.count = count
    elif reduction == REDUCE_MIN or reduction == REDUCE_MAX:  # NaN only if all are
        running.value = values[0]
        for at in range(1, count):
            running.value = (
                fmin(running.value, values[at]) if reduction == REDUCE_MIN else fmax(running.value, values[at])
            )
    else:
        for at in range(count):
            reduce_into(address(running), reduction, values[at])
    return reduced_value(address(running), reduction)


@final
@cclass
class GroupReducer:
    """One of REDUCTIONS for each group and step, over series that come some at a time."""

    reduction: cython.int
    steps: Size
    groups: Size
    cells: Buffer

    def __init__(self, reduction: str, steps: Size) -> None:
        self.reduction = REDUCTIONS.index(reduction)
        self.steps = steps
        self.cells = Buffer(limit=2**62)

    def add(self, groups: Indices, values: Grid, present: GridFlags) -> None:
        rows = groups.shape[0]
        steps = self.steps
        if not (rows == values.shape[0] == present.shape[0] and steps == values.shape[1] == present.shape[1]):
            raise IndexError("the arrays differ in shape")
        for row in range(rows):
            if groups[row] < 0:
                raise IndexError("groups are numbered from zero")
            self.groups = max(self.groups, groups[row] + 1)
        self.cells.put_zeros(self.groups * steps * cython.sizeof(Running) - self.cells.size)
        self.cells.check()
        reduction = self.reduction
        with nogil:
            for row in range(rows):
                cells = cast(RunningRef, self.cells.data) + groups[row] * steps
                for step in range(steps):
                    if present[row, step]:
                        reduce_into(address(cells[step]), reduction, values[row, step])

    def finish(self, values: OutputGrid, present: OutputGridFlags) -> None:
        """Write a row for each group, up to the last that has had a series."""
        steps = self.steps
        if not (self.groups <= values.shape[0] == present.shape[0] and steps == values.shape[1] == present.shape[1]):
            raise IndexError("the arrays differ in shape")
        for group in range(self.groups):
            cells = cast(RunningRef, self.cells.data) + group * steps
            for step in range(steps):
                present[group, step] = cells[step].count > 0
                values[group, step] = reduced_value(address(cells[step]), self.reduction)


def group_quantiles(
    offsets: Indices, values: Grid, present: GridFlags, shares: Doubles, out: OutputGrid, found: OutputGridFlags
) -> None:
    """Write each group's quantile at each step. A group has the rows from one offset to the next."""
    scratch = Buffer(8 * values.shape[0])
    members = cast(cython.p_double, scratch.data)
    with nogil:
        for group in range(out.shape[0]):
            for step in range(out.shape[1]):
                count: Size = 0
                for row in range(offsets[group], offsets[group + 1]):
                    if present[row, step]:
                        members[count] = values[row, step]
                        count += 1
                if count:
                    out[group, step] = quantile_among(members, count, shares[step])
                    found[group, step] = True
