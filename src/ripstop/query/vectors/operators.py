"""Binary operators, between samples that have been paired."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ripstop.otlp.arrays import Mask, Numbers
from ripstop.query.vectors.annotations import Annotations
from ripstop.query.vectors.buckets import trimmed
from ripstop.query.vectors.histograms import are_equal, joined_histograms, pairs_summed, scaled, taken_histograms
from ripstop.query.vectors.matrix import HistogramCells, Matrix, cells_of
from ripstop.query.vectors.selection import Histograms

LOGQL_DIVISION = "/ (NaN by zero)"
ARITHMETIC: dict[str, Callable[[Numbers, Numbers], Numbers]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    LOGQL_DIVISION: lambda left, right: np.where(right == 0, math.nan, left / right),
    "%": np.fmod,
    "^": np.power,
    "atan2": np.arctan2,
}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "<": np.less,
    "<=": np.less_equal,
}
TRIMS = "</", ">/"
SET_OPERATORS = "and", "or", "unless"


class Operator(NamedTuple):
    """A comparison drops the samples that fail it, or `as_bool` gives zeros and ones."""

    symbol: str
    as_bool: bool = False

    @property
    def drops_name(self) -> bool:
        return self.as_bool or self.symbol in ARITHMETIC


def applied(operator: Operator, left: Matrix, right: Matrix, annotations: Annotations) -> Matrix:
    """Pair series by their rows, or a scalar with each. The result has the left's labels, unless that is a scalar."""
    symbol = operator.symbol
    series = right if left.is_scalar else left
    values = series.values
    present = left.present & right.present
    if symbol in ARITHMETIC:
        values = ARITHMETIC[symbol](left.values, right.values)
    elif symbol in TRIMS:
        _note_mismatch(symbol, present, annotations)
        present[:] = False
    elif operator.as_bool or series.is_scalar:
        values = COMPARISONS[symbol](left.values, right.values).astype(np.float64)
    else:
        present &= COMPARISONS[symbol](left.values, right.values)
    floats = Matrix(series.labels, values, present, series.is_scalar)
    if left.histograms is None and right.histograms is None:
        return floats
    return _with_histograms(operator, left, right, floats, annotations)


def _with_histograms(operator: Operator, left: Matrix, right: Matrix, floats: Matrix, notes: Annotations) -> Matrix:
    symbol = operator.symbol
    handled = left.present & right.present
    results: list[tuple[Mask, Histograms]] = []
    if left.histograms and symbol in ("*", "/", *TRIMS):
        cells = left.histograms.present & right.present
        results.append((cells, _with_number(symbol, left.histograms, right, cells)))
    if right.histograms and symbol == "*":
        cells = right.histograms.present & left.present
        results.append((cells, _with_number(symbol, right.histograms, left, cells)))
    if left.histograms and right.histograms and symbol in ("+", "-", "==", "!="):
        cells = left.histograms.present & right.histograms.present
        handled |= cells
        pool = joined_histograms([left.histograms.pool, right.histograms.pool])
        pairs = left.histograms.rows[cells], right.histograms.rows[cells] + len(left.histograms.pool.counts)
        kept = np.zeros(cells.shape, np.bool_)
        if symbol in ARITHMETIC:
            sums = pairs_summed(pool, *pairs, sign=1 if symbol == "+" else -1)
            sums.annotate(notes)
            kept[cells] = sums.is_valid
            results.append((kept, sums.valid()))
        else:
            kept[cells] = are_equal(pool, *pairs) == (symbol == "==")
            if operator.as_bool:
                floats = floats._replace(values=np.where(cells, kept, floats.values), present=floats.present | cells)
            else:
                results.append((kept, taken_histograms(pool, left.histograms.rows[kept])))
    for cells, _ in results:
        handled |= cells
    _note_mismatch(symbol, left.occupied & right.occupied & ~handled, notes)
    return floats._replace(histograms=_laid_out(results))


def _with_number(symbol: str, histograms: HistogramCells, numbers: Matrix, cells: Mask) -> Histograms:
    pool = taken_histograms(histograms.pool, histograms.rows[cells])
    operands = np.broadcast_to(numbers.values, cells.shape)[cells]
    if symbol in TRIMS:
        return trimmed(pool, operands, keeps_lower=symbol == "</")
    return scaled(pool, operands, ARITHMETIC[symbol])


def _laid_out(results: list[tuple[Mask, Histograms]]) -> HistogramCells | None:
    """Put together histograms for cells that do not overlap."""
    if not results:
        return None
    flags, pools = zip(*results, strict=True)
    order = np.concatenate([np.flatnonzero(cells) for cells in flags]).argsort()
    return cells_of(np.logical_or.reduce(flags), taken_histograms(joined_histograms(list(pools)), order))


def _note_mismatch(symbol: str, cells: Mask, annotations: Annotations) -> None:
    if cells.any():
        annotations.inform(f'incompatible sample types encountered for binary operator "{symbol}"')
