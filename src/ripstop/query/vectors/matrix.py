"""Series of numbers at the same times."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ripstop.errors import BadInput
from ripstop.limits import SAMPLES_MAX
from ripstop.otlp.arrays import Mask, Numbers

Labels = tuple[tuple[str, str], ...]  # names and values, sorted by name
SAMPLE_BYTES = 9
SERIES_BYTES, LABEL_BYTES = 200, 200  # as Python objects, beside their texts


class Matrix(NamedTuple):
    """A row for each series, and a column for each time. A scalar has one row, which goes with every series."""

    labels: list[Labels]
    values: Numbers
    present: Mask
    is_scalar: bool = False

    def size(self) -> int:
        return SAMPLE_BYTES * self.values.size + sum(map(labels_size, self.labels))


def labels_size(labels: Labels) -> int:
    return SERIES_BYTES + sum(LABEL_BYTES + len(name) + len(value) for name, value in labels)


def check_samples(series: int, times: int) -> None:
    """Raise BadInput if a matrix of this shape would be too large."""
    if series * times > SAMPLES_MAX:
        raise BadInput(
            f"{series} series at {times} times pass {SAMPLES_MAX} samples; use `sum by (…)`, or a longer step"
        )


def constant(value: float, times: int, is_scalar: bool) -> Matrix:
    return Matrix([()], np.full((1, times), value), np.ones((1, times), np.bool_), is_scalar)


def numbered(labels: Iterable[Labels]) -> tuple[list[Labels], Numbers]:
    """Return the distinct sets of labels, and the place of each among those."""
    places: dict[Labels, int] = {}
    found = [places.setdefault(one, len(places)) for one in labels]
    return list(places), np.array(found, np.int64)
