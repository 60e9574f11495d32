"""Keeps the rows with the lowest keys, or the highest, of all that are offered."""

import cython
from cython import cast, cclass, cfunc, final, inline, nogil

from ripstop.kernels.buffer import Buffer
from ripstop.kernels.c import I64, Candidate, Filled, Flag, Indices, Size, Void
from ripstop.kernels.cells import View


@cfunc
@inline
@nogil
def precedes(left: Candidate, right: Candidate) -> Flag:
    if left.time != right.time:
        return left.time < right.time
    return left.batch < right.batch if left.batch != right.batch else left.index < right.index


@final
@cclass
class BestRows:
    """A heap with the worst on top. Keys are multiplied by `sign`, so that the best is always the least."""

    memory: Buffer
    heap: cython.pointer[Candidate]
    count: Size
    capacity: Size
    sign: I64

    def __init__(self, capacity: Size, sign: I64) -> None:
        self.memory, self.capacity, self.sign = Buffer(max(1, capacity) * cython.sizeof(Candidate)), capacity, sign
        self.heap = cast(cython.pointer[Candidate], self.memory.data)

    def offer(self, times: View, batches: View, indices: View, rows: Indices, source: I64) -> None:
        sign = self.sign
        for turn in range(rows.shape[0]):
            row = rows[turn if sign > 0 else rows.shape[0] - 1 - turn]  # the best tend to come first this way
            time: I64 = sign * times.number(row)
            if self.count == self.capacity and time > self.heap[0].time:
                continue
            found = Candidate(time, sign * batches.number(row), sign * indices.number(row), source, row)
            if self.count < self.capacity:
                self.push(found)
            elif precedes(found, self.heap[0]):
                self.replace_top(found)

    def threshold(self) -> tuple[int, int, int] | None:
        """Return the key that a row must beat, with its sign, once the heap is full."""
        return (self.heap[0].time, self.heap[0].batch, self.heap[0].index) if self.count == self.capacity else None

    def drain(self) -> Filled:
        """Return five numbers a row, best first: its key with its sign, its source, and its place there."""
        self.memory.size = self.count * cython.sizeof(Candidate)
        while self.count:
            worst = self.heap[0]
            self.count -= 1
            self.replace_top(self.heap[self.count])
            self.heap[self.count] = worst
        return self.memory

    @cfunc
    def push(self, found: Candidate) -> Void:
        place = self.count
        self.count += 1
        while place and precedes(self.heap[(place - 1) // 2], found):
            self.heap[place] = self.heap[(place - 1) // 2]
            place = (place - 1) // 2
        self.heap[place] = found

    @cfunc
    def replace_top(self, found: Candidate) -> Void:
        place: Size = 0
        while (child := 2 * place + 1) < self.count:
            child += child + 1 < self.count and precedes(self.heap[child], self.heap[child + 1])
            if not precedes(found, self.heap[child]):
                break
            self.heap[place] = self.heap[child]
            place = child
        self.heap[place] = found
