"""Writes numbers as OTLP metrics."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ripstop.common.units import SECOND
from ripstop.otlp.write import Value, attributes, sized, whole, wide

GAUGE, LEVEL, COUNTER = range(3)  # a level is a sum that can fall
CUMULATIVE = 2


class Point(NamedTuple):
    name: str
    unit: str
    kind: int
    value: int | float
    attributes: Mapping[str, Value] = {}
    started_s: float = 0  # if not when the host did


def metrics_of(points: Iterable[Point], now: int, booted_s: float) -> bytes:
    metrics: dict[tuple[str, str, int], bytes] = {}
    for name, unit, kind, value, labels, started_s in points:
        point = wide(2, int(started_s or booted_s) * SECOND) * (kind != GAUGE) + wide(3, now)
        point += wide(4 if isinstance(value, float) else 6, value) + attributes(7, labels)
        metrics[name, unit, kind] = metrics.get((name, unit, kind), b"") + sized(1, point)
    return b"".join(metric_of(name, unit, _data(kind, found)) for (name, unit, kind), found in metrics.items())


def metric_of(name: str, unit: str, data: bytes) -> bytes:
    return sized(2, sized(1, name) + sized(3, unit) + data)


def _data(kind: int, points: bytes) -> bytes:
    if kind == GAUGE:
        return sized(5, points)
    return sized(7, points + whole(2, CUMULATIVE) + whole(3, 1) * (kind == COUNTER))
