"""Numbers the groups of an aggregate, and counts their rows, with no Python object for a group."""

from typing import Any

import cython
from cython import cast, cclass, cfunc, declare, final, p_longlong, p_uint

from ripstop.kernels.base.buffer import Buffer
from ripstop.kernels.base.hashing import Interner
from ripstop.kernels.base.types import Filled, Indices, Size, Text
from ripstop.kernels.query.fragment import zeroed


@final
@cclass
class GroupTable:
    """A group's key is a code for each axis. `values` lists, for each axis, what its codes stand for."""

    values = declare(list, visibility="readonly")
    value_count = declare(Size, visibility="readonly")
    value_bytes = declare(Size, visibility="readonly")  # of those that are texts
    codes_by_value: list[dict[Any, int]]
    width: Size
    keys: Interner
    counts: Buffer

    def __init__(self, width: Size) -> None:
        self.width = width
        self.values = [[] for _ in range(width)]
        self.codes_by_value = [{} for _ in range(width)]
        self.keys = Interner()
        self.counts = Buffer()

    def __len__(self) -> int:
        return self.keys.count

    def size(self) -> int:
        """Return the bytes that it holds, but for its values."""
        return self.keys.texts.size + self.keys.extents.size + self.keys.slots.size + self.counts.size

    def add(self, axes: list[Any], counts: Indices) -> Filled:
        """Add to the counts of some groups, and return their numbers. Each axis is their places in a list, and that."""
        if len(axes) != self.width:
            raise IndexError("each axis needs its values")
        groups = counts.shape[0]
        keys = zeroed(4 * self.width * groups)
        for axis in range(self.width):
            places, values = axes[axis]
            self.encode_axis(axis, places, values, keys, groups)
        numbers = Buffer(8 * groups)
        for group in range(groups):
            number = self.keys.add(Text(keys.data + 4 * self.width * group, 4 * self.width))
            self.counts.put_zeros(8 * self.keys.count - self.counts.size)
            if 8 * number < self.counts.size:
                cast(p_longlong, self.counts.data)[number] += counts[group]
            numbers.put_u64(number)
        self.keys.texts.check()
        self.counts.check()
        return numbers

    @cfunc
    def encode_axis(
        self, axis: Size, places: cython.const[cython.longlong][:], values: object, keys: Buffer, groups: Size
    ) -> object:
        """It returns an object so that it can raise."""
        if places.shape[0] != groups:
            raise IndexError("the columns differ in length")
        codes_by_value = self.codes_by_value[axis]
        code: cython.uint = 0
        for group in range(groups):
            if not group or places[group] != places[group - 1]:
                value = values[places[group]]
                known = codes_by_value.get(value)
                code = self.add_value(axis, value) if known is None else known
            cast(p_uint, keys.data)[group * self.width + axis] = code
        return None

    @cfunc
    def add_value(self, axis: Size, value: object) -> object:
        code = len(self.values[axis])
        self.values[axis].append(value)
        self.codes_by_value[axis][value] = code
        self.value_count += 1
        if isinstance(value, (str, bytes)):
            self.value_bytes += len(value)
        return code

    def codes(self, axis: Size) -> Filled:
        """Return each group's code on one axis, in 32 bits."""
        if not 0 <= axis < self.width:
            raise IndexError("there is no such axis")
        codes = Buffer(4 * self.keys.count)
        for group in range(self.keys.count):
            codes.put_u32(cast(p_uint, self.keys.texts.data)[group * self.width + axis])
        return codes

    def take_counts(self) -> Filled:
        """Return each group's count, and forget the groups."""
        counts = self.counts
        self.keys = Interner()
        self.counts = Buffer()
        return counts
