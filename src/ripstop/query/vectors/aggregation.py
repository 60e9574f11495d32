"""Aggregation across series. Each aggregator takes them some at a time, and keeps as little of them as it can."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ripstop import kernels
from ripstop.errors import Unevaluable
from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.caller import Reservation
from ripstop.query.vectors.annotations import MIXED_TYPES, Annotations
from ripstop.query.vectors.histograms import histograms_size, joined_histograms, scaled, summed, taken_histograms
from ripstop.query.vectors.labels import EVERY_LABEL, Grouping, LabelGroups
from ripstop.query.vectors.matrix import SAMPLE_BYTES, Matrix, blank, cells_of, stacked
from ripstop.query.vectors.memory import holding
from ripstop.query.vectors.ragged import grouped_rows
from ripstop.query.vectors.selection import Histograms
from ripstop.query.vectors.texts import label_texts

RANKINGS = "topk", "bottomk"
REDUCER_CELL_BYTES = 2 * 32 + SAMPLE_BYTES  # the kernel's, which grow by doubling, and the result's
MEAN_SCALE = 2.0**-32  # of the histograms that go into a mean, so that their sum cannot overflow
RANKING_COPIES = 8  # of the series in hand, while they are sorted


class Aggregation(NamedTuple):
    """A function, over the series that agree on some labels."""

    function: str
    grouping: Grouping
    label: str = ""  # in which count_values puts each value


class Aggregator(ABC):
    """`parameters` has a number for each step. `memory` comes to cover what it holds."""

    def __init__(self, how: Aggregation, parameters: Numbers, annotations: Annotations, memory: Reservation) -> None:
        self.how = how
        self.parameters = parameters
        self.steps = len(parameters)
        self.annotations = annotations
        self.memory = memory
        self.groups = LabelGroups(how.grouping)
        self.begin()

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def add(self, matrix: Matrix) -> None: ...

    @abstractmethod
    def finish(self) -> Matrix: ...

    def floats_of(self, matrix: Matrix) -> Matrix:
        if matrix.histograms is None:
            return matrix
        if matrix.histograms.present.any():
            self.annotations.inform(f"ignored histogram in {self.how.function} aggregation")
        return matrix._replace(histograms=None)


class _HistogramSums(NamedTuple):
    """A sum for each cell of the result that has had histograms."""

    cells: Numbers
    histograms: Histograms
    terms: Numbers  # the weight of those that went into each, or NaN if they could not be added


class _Reduction(Aggregator):
    def begin(self) -> None:
        self._reducer = kernels.GroupReducer(self.how.function, self.steps)
        self._sums: _HistogramSums | None = None

    def add(self, matrix: Matrix) -> None:
        groups = self.groups.add(matrix.labels)
        held = 2 * histograms_size(self._sums.histograms) if self._sums else 0
        self.memory.resize(REDUCER_CELL_BYTES * len(self.groups) * self.steps + 2 * self.groups.size() + held)
        present = matrix.present
        if self.how.function in ("count", "group"):
            present = matrix.occupied
        elif self.how.function not in ("sum", "avg"):
            self.floats_of(matrix)
        elif matrix.histograms is not None:
            rows, steps = matrix.histograms.present.nonzero()
            weights = np.full(len(rows), MEAN_SCALE if self.how.function == "avg" else 1.0)
            added = _HistogramSums(
                groups[rows] * self.steps + steps, scaled(matrix.histograms.listed(), weights), weights
            )
            self._add_histograms([self._sums, added] if self._sums else [added])
        self._reducer.add(groups, matrix.values, present)

    def _add_histograms(self, parts: list[_HistogramSums]) -> None:
        cells, targets = np.unique(np.concatenate([part.cells for part in parts]), return_inverse=True)
        pool = joined_histograms([part.histograms for part in parts])
        sums = summed(pool, np.arange(len(targets)), np.ones(len(targets)), targets, len(cells))
        terms = np.bincount(targets, np.concatenate([part.terms for part in parts]), len(cells))
        sums.annotate(self.annotations)
        self._sums = _HistogramSums(cells, sums.histograms, np.where(sums.is_valid, terms, np.nan))

    def finish(self) -> Matrix:
        matrix = blank(self.groups.labels(), self.steps)
        self._reducer.finish(matrix.values, matrix.present)
        if self._sums is None:
            return matrix
        cells, sums, terms = self._sums
        is_mixed = matrix.present.flat[cells]
        self.annotations.warn_if_any(is_mixed, MIXED_TYPES)
        matrix.present.flat[cells] = False
        kept = np.flatnonzero(~is_mixed & ~np.isnan(terms))
        sums = taken_histograms(sums, kept)
        if self.how.function == "avg":
            sums = scaled(sums, terms[kept], np.divide)
        has_sum = np.zeros(matrix.present.shape, np.bool_)
        has_sum.flat[cells[kept]] = True
        return matrix._replace(histograms=cells_of(has_sum, sums))


class _Ranking(Aggregator):
    """Keeps only the series that are, so far, among the first at some step."""

    def begin(self) -> None:
        if np.isnan(self.parameters).any():
            raise Unevaluable("Parameter value is NaN")
        if self.parameters.max() >= 2.0**63:
            raise Unevaluable(f"Scalar value {self.parameters.max():g} overflows int64")
        self._leaders = stacked([], self.steps)

    def add(self, matrix: Matrix) -> None:
        self.memory.resize(RANKING_COPIES * (self._leaders.size() + matrix.size()) + self.groups.size())
        rivals = stacked([self._leaders, self.floats_of(matrix)], self.steps)
        groups = self.groups.add(rivals.labels)
        group_starts = np.sort(groups).searchsorted(groups)
        ranks = self._order(rivals, groups).argsort(axis=0) - group_starts[:, None]
        self._leaders = rivals.where(ranks < np.floor(self.parameters)).trimmed()

    def finish(self) -> Matrix:
        order = self._order(self._leaders, self.groups.add(self._leaders.labels))
        return self._leaders.take(order[:, 0])

    def _order(self, matrix: Matrix, groups: Numbers) -> Numbers:
        """Return the series at each step by group, and then from first to last. NaN is last either way."""
        values = -matrix.values if self.how.function == "topk" else matrix.values
        return np.lexsort((values, ~matrix.present, np.broadcast_to(groups[:, None], values.shape)), axis=0)


class _Quantile(Aggregator):
    def begin(self) -> None:
        self.annotations.check_quantiles(self.parameters)
        self._groups = [np.zeros(0, np.int64)]
        self._values = [np.zeros((0, self.steps))]
        self._present: list[Mask] = [np.zeros((0, self.steps), np.bool_)]

    def add(self, matrix: Matrix) -> None:
        self._groups.append(self.groups.add(matrix.labels))
        self._values.append(matrix.values)
        self._present.append(self.floats_of(matrix).present)
        series = sum(map(len, self._groups))
        self.memory.resize(3 * series * (SAMPLE_BYTES * self.steps + 8) + 2 * self.groups.size())

    def finish(self) -> Matrix:
        offsets, rows = grouped_rows(np.concatenate(self._groups), len(self.groups))
        values = np.concatenate(self._values)[rows]
        present = np.concatenate(self._present)[rows]
        matrix = blank(self.groups.labels(), self.steps)
        kernels.group_quantiles(offsets, values, present, self.parameters, matrix.values, matrix.present)
        return matrix


class _ValueCounts(Aggregator):
    def begin(self) -> None:
        self.groups = LabelGroups(EVERY_LABEL)
        self._counts = np.zeros(0)

    def add(self, matrix: Matrix) -> None:
        rows, steps = matrix.occupied.nonzero()
        labels = matrix.labels.chosen(self.how.grouping)
        with holding(3 * labels.size() * self.steps + 200 * len(rows)):
            texts = label_texts(matrix.as_batch(np.arange(self.steps)))
            groups = self.groups.add(labels.take(rows).with_label(self.how.label, texts))
        self.memory.resize(3 * SAMPLE_BYTES * len(self.groups) * self.steps + 2 * self.groups.size())
        counts = np.bincount(groups * self.steps + steps, minlength=len(self.groups) * self.steps).astype(np.float64)
        counts[: len(self._counts)] += self._counts
        self._counts = counts

    def finish(self) -> Matrix:
        counts = self._counts.reshape(-1, self.steps)
        return Matrix(self.groups.labels(), counts, counts > 0)


AGGREGATORS: dict[str, type[Aggregator]] = {
    **dict.fromkeys(kernels.REDUCTIONS, _Reduction),
    **dict.fromkeys(RANKINGS, _Ranking),
    "quantile": _Quantile,
    "count_values": _ValueCounts,
}
