"""Counts rows by step of time and by two columns with dictionaries."""

from cython import cast, nogil, p_longlong

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.types import I64, Filled, Flag, Size
from ripstop.kernels.base.view import View


def count_by_step(times: View, outer: View, inner: View, start: I64, step: I64, steps: Size) -> tuple[Filled, bool]:
    """Return the counts by step, outer code and inner code, and whether a row lies exactly on the start of a step."""
    table = Buffer(8 * steps * outer.texts * inner.texts)
    table.put_zeros(table.capacity)
    counts = cast(p_longlong, table.data)
    on_edge: Flag = False
    bucket: I64 = 0
    with nogil:
        for row in range(min(times.rows, outer.rows, inner.rows)):
            since: I64 = times.number(row) - start
            if not 0 <= since - bucket * step < step:
                bucket = since // step
            on_edge |= since == bucket * step
            if 0 <= bucket < steps and outer.has(row) and inner.has(row):
                counts[(bucket * outer.texts + outer.code(row)) * inner.texts + inner.code(row)] += 1
    return table, on_edge
