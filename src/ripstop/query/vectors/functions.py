"""The functions that work on each series alone, and keep its labels."""

from collections.abc import Callable

import numpy as np

from ripstop.otlp.arrays import Numbers
from ripstop.query.vectors.buckets import variances
from ripstop.query.vectors.matrix import Matrix, blank
from ripstop.query.vectors.selection import Histograms

DAY_S = 86400
DATED_S_MAX = 2.0**62


def _round(values: Numbers, nearest: Numbers | float = 1.0) -> Numbers:
    inverse = np.divide(1, nearest)
    rounded: Numbers = np.floor(values * inverse + 0.5) / inverse
    return rounded


def _seconds(values: Numbers) -> Numbers:
    return np.nan_to_num(values).clip(-DATED_S_MAX, DATED_S_MAX).astype(np.int64)


def _start_of(unit: str, values: Numbers) -> Numbers:
    """Return the date on which each time's day (D), month (M) or year (Y) began."""
    return (_seconds(values) // DAY_S).astype("datetime64[D]").astype(f"datetime64[{unit}]")


def _days_between(earlier: Numbers, later: Numbers) -> Numbers:
    days: Numbers = (later.astype("datetime64[D]") - earlier).astype(np.int64)
    return days


OF_TIMES: dict[str, Callable[..., Numbers]] = {
    "minute": lambda times: _seconds(times) // 60 % 60,
    "hour": lambda times: _seconds(times) // 3600 % 24,
    "day_of_week": lambda times: (_seconds(times) // DAY_S + 4) % 7,  # 1970 began on a Thursday
    "day_of_month": lambda times: _days_between(_start_of("M", times), _start_of("D", times)) + 1,
    "day_of_year": lambda times: _days_between(_start_of("Y", times), _start_of("D", times)) + 1,
    "days_in_month": lambda times: _days_between(_start_of("M", times), _start_of("M", times) + np.timedelta64(1, "M")),
    "month": lambda times: _start_of("M", times).astype(np.int64) % 12 + 1,
    "year": lambda times: _start_of("Y", times).astype(np.int64) + 1970,
}
OF_FLOATS: dict[str, Callable[..., Numbers]] = {
    **{name: getattr(np, name) for name in ("abs", "ceil", "floor", "exp", "sqrt", "log2", "log10")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "ln": np.log,
    "sgn": np.sign,
    "deg": lambda values: values * 180 / np.pi,
    "rad": lambda values: values * np.pi / 180,
    "round": _round,
    "clamp": lambda values, least, most: np.maximum(least, np.minimum(most, values)),
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    **OF_TIMES,
}
OF_HISTOGRAMS: dict[str, Callable[[Histograms], Numbers]] = {
    "histogram_count": lambda pool: pool.counts,
    "histogram_sum": lambda pool: pool.sums,
    "histogram_avg": lambda pool: pool.sums / pool.counts,
    "histogram_stdvar": variances,
    "histogram_stddev": lambda pool: np.sqrt(variances(pool)),
}


def mapped(function: str, matrix: Matrix, parameters: list[Numbers]) -> Matrix:
    """Apply a function to each sample of the kind that it takes. Each parameter has a number for each step."""
    if function == "timestamp":
        (times,) = parameters
        return Matrix(matrix.labels, np.tile(times, (matrix.series, 1)), matrix.occupied)
    if function in OF_HISTOGRAMS:
        result = blank(matrix.labels, matrix.steps)
        if matrix.histograms is not None:
            result.present[:] = matrix.histograms.present
            result.values[result.present] = OF_HISTOGRAMS[function](matrix.histograms.listed())
        return result
    values = OF_FLOATS[function](matrix.values, *parameters).astype(np.float64, copy=False)
    if function == "clamp":
        least, most = parameters
        return Matrix(matrix.labels, values, matrix.present & ~(most < least))
    return Matrix(matrix.labels, values, matrix.present)
