"""Binary operators. A series goes with the other side's series of the same labels, and a scalar with every series."""

import math
from collections.abc import Callable

import numpy as np

from ripstop.errors import BadInput
from ripstop.otlp.arrays import Numbers
from ripstop.query.vectors.matrix import Labels, Matrix, check_samples, numbered

ARITHMETIC: dict[str, Callable[[Numbers, Numbers], Numbers]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda left, right: np.where(right == 0, math.nan, left / right),  # as in LogQL
    "%": np.fmod,
    "^": np.power,
}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "<": np.less,
    "<=": np.less_equal,
}
SET_OPERATORS = "and", "or", "unless"


def combined(operator: str, left: Matrix, right: Matrix, as_bool: bool) -> Matrix:
    """Apply an operator. A comparison drops the samples that fail it, or `as_bool` gives zeros and ones."""
    if operator in SET_OPERATORS:
        return _set_operation(operator, left, right)
    if not (left.is_scalar or right.is_scalar):
        left, right = _matched(left, right)
    series = right if left.is_scalar else left
    present = left.present & right.present
    if operator in ARITHMETIC:
        return series._replace(values=ARITHMETIC[operator](left.values, right.values), present=present)
    holds = COMPARISONS[operator](left.values, right.values)
    if as_bool or series.is_scalar:
        return series._replace(values=holds.astype(np.float64), present=present)
    return series._replace(present=present & holds)


def _set_operation(operator: str, left: Matrix, right: Matrix) -> Matrix:
    if left.is_scalar or right.is_scalar:
        raise BadInput(f"`{operator}` joins series, not numbers; write vector(0) for a series of zeros")
    left, right = _matched(left, right)
    if operator == "or":
        return Matrix(left.labels, np.where(left.present, left.values, right.values), left.present | right.present)
    return left._replace(present=left.present & (right.present if operator == "and" else ~right.present))


def _matched(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Give both sides the same series in the same order."""
    labels, places = numbered(left.labels + right.labels)
    left_places, right_places = np.split(places, [len(left.labels)])
    return _spread(left, left_places, labels), _spread(right, right_places, labels)


def _spread(matrix: Matrix, places: Numbers, labels: list[Labels]) -> Matrix:
    _, times = matrix.values.shape
    check_samples(len(labels), times)
    values = np.zeros((len(labels), times))
    values[places] = matrix.values
    present = np.zeros(values.shape, np.bool_)
    present[places] = matrix.present
    return Matrix(labels, values, present)
