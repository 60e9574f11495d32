"""Writes a Matrix as the `result` that Loki's and Prometheus's HTTP APIs share."""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Raw

from ripstop.common.units import SECOND
from ripstop.query.caller import CALLER
from ripstop.query.vectors.matrix import Labels, Matrix, labels_size

NAMED_NUMBERS = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}
MILLISECOND = SECOND // 1000


def json_matrix(matrix: Matrix, times: range, instant: bool) -> tuple[str, object]:
    """Return the `resultType` and the `result`. An instant's has one time."""
    series = list(_series(matrix, times))
    if not instant:
        return "matrix", [{"metric": dict(labels), "values": Raw(samples)} for labels, samples in series]
    if matrix.is_scalar:
        ((_, samples),) = series
        return "scalar", _only(samples)
    return "vector", [{"metric": dict(labels), "value": _only(samples)} for labels, samples in series]


def _only(samples: bytes) -> Raw:
    return Raw(samples.removeprefix(b"[").removesuffix(b"]"))


def _series(matrix: Matrix, times: range) -> Iterator[tuple[Labels, bytes]]:
    """Yield the labels of each series that has any samples, in order, and those as JSON."""
    caller = CALLER.get()
    memory = caller.reserve()
    size = 0
    seconds = [time // MILLISECOND / 1000 if time % SECOND else time // SECOND for time in times]
    for place in sorted(np.flatnonzero(matrix.present.any(axis=1)).tolist(), key=matrix.labels.__getitem__):
        caller.check()
        (present,) = matrix.present[place].nonzero()
        texts = (repr(value).removesuffix(".0") for value in matrix.values[place].take(present).tolist())
        pairs = [(seconds[at], NAMED_NUMBERS.get(text, text)) for at, text in zip(present.tolist(), texts, strict=True)]
        samples = msgspec.json.encode(pairs)
        size += 2 * len(samples) + labels_size(matrix.labels[place])  # and again in an answer
        memory.resize(size)
        yield matrix.labels[place], samples
