"""Sorts rows into the groups of an aggregate: by step of time, and by the values of fields."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ripstop.errors import BadInput
from ripstop.limits import GROUPS_MAX, PAGE_BYTES_MAX
from ripstop.otlp.arrays import Numbers
from ripstop.query.fields import Label

Axis = tuple[Numbers, Sequence[Label]]  # each row's place in a list of values, and the list
Group = tuple[Label, ...]  # the step's number, if there are steps, and then each field's value
GROUP_BYTES = 400  # as Python objects, and as a row of the answer


class TooManyGroups(BadInput):
    pass


class Steps(NamedTuple):
    """Stretches of time, numbered from the one that starts at `origin`. With a `cut`, each is two, and so numbered."""

    length: int
    origin: int = 0
    cut: int = 0

    def number(self, times: Any) -> Any:
        """Of one time, or of each in an array."""
        since = times - self.origin
        return 2 * (since // self.length) + (since % self.length >= self.cut) if self.cut else since // self.length

    def axis(self, times: Numbers) -> Axis:
        numbers = self.number(times)
        first = int(numbers.min())
        return numbers - first, range(first, int(numbers.max()) + 1)

    def keep_whole(self, grain: int, edged: bool) -> bool:
        """Do rows that share a step of this length also share one of these? `edged` says that one lies on its start."""
        return not (self.length % grain or self.cut % grain) and self.origin % grain <= (not edged)


def group_rows(axes: Sequence[Axis], rows: int) -> tuple[list[Group], list[int], Callable[[], Numbers]]:
    """Return the groups that occur, their counts, and a way to get each row's place among them."""
    if not axes:
        return [()], [rows], lambda: np.zeros(rows, np.int64)
    numbers, bounds = [axis[0] for axis in axes], [len(axis[1]) for axis in axes]
    if dense := math.prod(bounds) <= max(4096, 4 * rows):
        cells = np.ravel_multi_index(numbers, bounds) if len(axes) > 1 else numbers[0]
    else:
        firsts, cells = distinct_rows(*numbers)
    counts = np.bincount(cells)
    used = counts.nonzero()[0]
    found: Sequence[Numbers] = [used]
    if len(axes) > 1 or not dense:
        found = np.unravel_index(used, bounds) if dense else [column.take(firsts) for column in numbers]
    columns = (map(labels.__getitem__, where.tolist()) for (_, labels), where in zip(axes, found, strict=True))
    return list(zip(*columns, strict=True)), counts.take(used).tolist(), lambda: ((counts > 0).cumsum() - 1).take(cells)


def distinct_rows(*columns: Numbers) -> tuple[Numbers, Numbers]:
    """Return one row for each combination, in sorted order, and each row's place among those."""
    order = np.lexsort(columns[::-1])
    starts, places = np.zeros(len(order), np.bool_), np.empty(len(order), np.int64)
    starts[:1] = True
    for column in columns:
        ordered = column.take(order)
        starts[1:] |= ordered[1:] != ordered[:-1]
    places[order] = starts.cumsum() - 1
    return order[starts], places


class Groups:
    """Numbers the groups of a whole answer, and counts their rows."""

    def __init__(self) -> None:
        self.numbers: dict[Group, int] = {}
        self.counts: list[int] = []
        self._label_bytes = 0

    @property
    def size(self) -> int:
        return GROUP_BYTES * len(self.counts) + 3 * self._label_bytes

    def add(self, groups: list[Group], counts: list[int]) -> list[int]:
        found = []
        for group, count in zip(groups, counts, strict=True):
            if (number := self.numbers.setdefault(group, len(self.counts))) == len(self.counts):
                self.counts.append(0)
                self._label_bytes += sum(len(label) for label in group if isinstance(label, str | bytes))
            self.counts[number] += count
            found.append(number)
        if len(self.counts) > GROUPS_MAX or self._label_bytes > PAGE_BYTES_MAX:
            raise TooManyGroups(
                f"the answer has more than {GROUPS_MAX} groups or {PAGE_BYTES_MAX} bytes; "
                "narrow the filter, lengthen the step, or group by less"
            )
        return found
