"""Series of numbers at the same times, and LogQL's operations on them."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ripstop.errors import BadInput
from ripstop.limits import SAMPLES_MAX
from ripstop.loki.expressions import RANKINGS, Aggregation, Binary
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.caller import CALLER

Labels = tuple[tuple[str, str], ...]  # sorted by name
ARITHMETIC: dict[str, Callable[[Numbers, Numbers], Numbers]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda left, right: np.where(right == 0, math.nan, left / right),
    "%": np.fmod,
    "^": np.power,
}
COMPARISONS = {"==": np.equal, "!=": np.not_equal, ">": np.greater, ">=": np.greater_equal}
COMPARISONS |= {"<": np.less, "<=": np.less_equal}
SAMPLE_BYTES = 40  # in a few arrays at once, and as text


class Matrix(NamedTuple):
    """A row for each series, and a column for each time. A scalar has one row, which goes with every series."""

    labels: list[Labels]
    values: Numbers
    present: Mask
    is_scalar: bool = False


def zeros(series: int, times: int) -> Numbers:
    if series * times > SAMPLES_MAX:
        raise BadInput(
            f"{series} series at {times} times pass {SAMPLES_MAX} samples; use `sum by (…)`, or a longer step"
        )
    CALLER.get().reserve(SAMPLE_BYTES * series * times)
    return np.zeros((series, times))


def numbered(labels: Iterable[Labels]) -> tuple[list[Labels], Numbers]:
    """Return the distinct ones, and the place of each among those."""
    places: dict[Labels, int] = {}
    found = [places.setdefault(one, len(places)) for one in labels]
    return list(places), np.array(found, np.int64)


def aggregated(matrix: Matrix, how: Aggregation) -> Matrix:
    kept = (tuple(pair for pair in labels if (pair[0] in how.labels) != how.without) for labels in matrix.labels)
    labels, groups = numbered(kept)
    if how.function in RANKINGS:
        return matrix._replace(present=matrix.present & (_ranks(matrix, groups, how.function == "topk") < how.count))
    counts, values = (zeros(len(labels), matrix.values.shape[1]) for _ in range(2))
    np.add.at(counts, groups, matrix.present)
    if how.function in ("min", "max"):
        values.fill(math.nan)
        (np.fmin if how.function == "min" else np.fmax).at(
            values, groups, np.where(matrix.present, matrix.values, math.nan)
        )
    else:
        np.add.at(values, groups, np.where(matrix.present, matrix.values, 0))
    values = counts if how.function == "count" else values / counts if how.function == "avg" else values
    return Matrix(labels, values, counts > 0)


def _ranks(matrix: Matrix, groups: Numbers, highest_first: bool) -> Numbers:
    """Return each sample's place among those of its group and time."""
    keys = -matrix.values if highest_first else matrix.values, ~matrix.present
    order = np.lexsort((*keys, np.broadcast_to(groups[:, None], matrix.values.shape)), axis=0)
    ranks: Numbers = order.argsort(axis=0) - np.sort(groups).searchsorted(groups)[:, None]
    return ranks


def combined(left: Matrix, right: Matrix, how: Binary) -> Matrix:
    operator, scalars = how.operator, left.is_scalar + right.is_scalar
    if scalars and operator in ("and", "or", "unless"):
        raise BadInput(f"`{operator}` joins series, not numbers; write vector(0) for a series of zeros")
    if scalars:
        labels = right.labels if left.is_scalar else left.labels
    else:
        labels, places = numbered(left.labels + right.labels)
        left, right = (
            _spread(left, places[: len(left.labels)], labels),
            _spread(right, places[len(left.labels) :], labels),
        )
    if operator == "or":
        return Matrix(labels, np.where(left.present, left.values, right.values), left.present | right.present)
    present = left.present & (~right.present if operator == "unless" else right.present)
    if operator in ARITHMETIC:
        return Matrix(labels, ARITHMETIC[operator](left.values, right.values), present, scalars == 2)
    if operator not in COMPARISONS:
        return Matrix(labels, left.values, present)
    holds = COMPARISONS[operator](left.values, right.values)
    if how.as_bool or scalars == 2:
        return Matrix(labels, holds.astype(np.float64), present, scalars == 2)
    return Matrix(labels, (right if left.is_scalar else left).values, present & holds)


def _spread(matrix: Matrix, places: Numbers, labels: list[Labels]) -> Matrix:
    values = zeros(len(labels), matrix.values.shape[1])
    present = np.zeros(values.shape, np.bool_)
    values[places], present[places] = matrix.values, matrix.present
    return Matrix(labels, values, present)
