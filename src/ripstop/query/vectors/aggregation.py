"""Aggregation across series: sum, avg, min, max, count, topk and bottomk."""

import math
from typing import NamedTuple

import numpy as np

from ripstop.errors import BadInput
from ripstop.otlp.arrays import Numbers
from ripstop.query.vectors.matrix import Labels, Matrix, numbered

RANKINGS = "topk", "bottomk"


class Aggregation(NamedTuple):
    """A function, over the series that agree on some labels, or `without` on all the others."""

    function: str
    labels: tuple[str, ...] = ()
    without: bool = False
    kept: int = 0  # how many series a ranking keeps

    def group_of(self, labels: Labels) -> Labels:
        return tuple((name, value) for name, value in labels if (name in self.labels) != self.without)


def aggregated(matrix: Matrix, how: Aggregation) -> Matrix:
    if matrix.is_scalar:
        raise BadInput(f"{how.function} takes series, not a number")
    labels, groups = numbered(map(how.group_of, matrix.labels))
    if how.function in RANKINGS:
        ranks = _ranks(matrix, groups, highest_first=how.function == "topk")
        return matrix._replace(present=matrix.present & (ranks < how.kept))
    _, times = matrix.values.shape
    counts = np.zeros((len(labels), times))
    np.add.at(counts, groups, matrix.present)
    if how.function == "count":
        values = counts
    elif how.function in ("min", "max"):
        values = np.full(counts.shape, math.nan)
        extreme = np.fmin if how.function == "min" else np.fmax
        extreme.at(values, groups, np.where(matrix.present, matrix.values, math.nan))
    else:
        values = np.zeros(counts.shape)
        np.add.at(values, groups, np.where(matrix.present, matrix.values, 0))
        if how.function == "avg":
            values /= counts
    return Matrix(labels, values, counts > 0)


def _ranks(matrix: Matrix, groups: Numbers, highest_first: bool) -> Numbers:
    """Return each sample's place among those of its group and time."""
    values = -matrix.values if highest_first else matrix.values
    group_of_sample = np.broadcast_to(groups[:, None], values.shape)
    order = np.lexsort((values, ~matrix.present, group_of_sample), axis=0)
    group_starts = np.sort(groups).searchsorted(groups)
    ranks: Numbers = order.argsort(axis=0) - group_starts[:, None]
    return ranks
