"""Keeps the rows with the lowest keys, or the highest, of all that are offered."""

import cython
from cython import cast, cclass, cfunc, final, inline, nogil

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.hashing import mix
from ripstop.kernels.base.types import I64, U64, Candidate, Filled, Flag, Indices, Size, Void
from ripstop.kernels.base.view import View


@cfunc
@inline
@nogil
def precedes(left: Candidate, right: Candidate) -> Flag:
    if left.time != right.time:
        return left.time < right.time
    return left.batch < right.batch if left.batch != right.batch else left.index < right.index


@cfunc
@nogil
def divide(rows: cython.pointer[Candidate], count: Size) -> Size:
    """Move one row, chosen as if at random, to its place in order, after all better ones. Return that place."""
    chosen: Size = mix(rows[0].time, count) % cast(U64, count)
    pivot = rows[chosen]
    rows[chosen] = rows[count - 1]
    better: Size = 0
    for place in range(count - 1):  # a swap each time, since a branch here could not be predicted
        row = rows[place]
        rows[place] = rows[better]
        rows[better] = row
        better += precedes(row, pivot)
    rows[count - 1] = rows[better]
    rows[better] = pivot
    return better


@cfunc
@nogil
def arrange(rows: cython.pointer[Candidate], count: Size, first: Size, last: Size) -> Void:
    """Put the right rows in the places from `first` to `last`, and the others on their right sides."""
    while count > 1 and first < count and last >= 0:
        middle = divide(rows, count)
        if 2 * middle < count:
            arrange(rows, middle, first, last)
            rows, count, first, last = rows + middle + 1, count - middle - 1, first - middle - 1, last - middle - 1
        else:
            arrange(rows + middle + 1, count - middle - 1, first - middle - 1, last - middle - 1)
            count = middle


@final
@cclass
class TopKBuffer:
    """It gathers twice as many as it needs, then keeps the better half: for a large page, far quicker than a heap.

    Keys are multiplied by `sign`, so that the best is always the least.
    """

    memory: Buffer
    rows: cython.pointer[Candidate]
    count: Size
    capacity: Size
    sign: I64
    full: Flag  # so the worst that is kept lies at `capacity - 1`

    def __init__(self, capacity: Size, sign: I64) -> None:
        self.memory, self.capacity, self.sign = Buffer(2 * capacity * cython.sizeof(Candidate)), capacity, sign
        self.rows = cast(cython.pointer[Candidate], self.memory.data)

    def offer(self, times: View, batches: View, indices: View, rows: Indices, source: I64) -> None:
        sign, worst = self.sign, self.rows + self.capacity - 1
        for turn in range(rows.shape[0]):
            row = rows[turn if sign > 0 else rows.shape[0] - 1 - turn]  # the best tend to come first this way
            time: I64 = sign * times.number(row)
            if self.full and time > worst.time:
                continue
            self.rows[self.count] = Candidate(time, sign * batches.number(row), sign * indices.number(row), source, row)
            self.count += 1
            if self.count == 2 * self.capacity:
                self.trim()
        self.trim()

    def threshold(self) -> tuple[int, int, int] | None:
        """Return the key that a row must beat, with its sign, once enough are held."""
        worst = self.rows + self.capacity - 1
        return (worst.time, worst.batch, worst.index) if self.full else None

    def drain(self) -> Filled:
        """Return five numbers a row, best first: its key with its sign, its source, and its place there."""
        arrange(self.rows, self.count, 0, self.count)
        self.memory.size = self.count * cython.sizeof(Candidate)
        return self.memory

    @cfunc
    def trim(self) -> Void:
        if self.count >= self.capacity + self.full:
            arrange(self.rows, self.count, self.capacity - 1, self.capacity - 1)
            self.count, self.full = self.capacity, True
