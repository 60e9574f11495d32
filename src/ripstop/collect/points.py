"""Writes numbers as OTLP metrics."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ripstop.common.units import SECOND
from ripstop.otlp.write import Value, attributes, sized, whole, wide

GAUGE, LEVEL, COUNTER = range(3)  # a level is a sum that can fall
CUMULATIVE = 2
AS_DOUBLE, AS_INTEGER = 4, 6  # the fields of a point's value


class Point(NamedTuple):
    """One value of a metric."""

    name: str
    unit: str
    kind: int
    value: int | float
    attributes: Mapping[str, Value] = {}
    started_s: float = 0  # if not when the host did


def metrics_of(points: Iterable[Point], now: int, booted_s: float) -> bytes:
    """Encode the points as the members of one scope, with a metric for each name."""
    metrics: dict[tuple[str, str, int], list[bytes]] = {}
    for point in points:
        metrics.setdefault((point.name, point.unit, point.kind), []).append(_encoded(point, now, booted_s))
    return b"".join(
        metric_of(name, unit, _gauge_or_sum(kind, b"".join(encoded))) for (name, unit, kind), encoded in metrics.items()
    )


def metric_of(name: str, unit: str, data: bytes) -> bytes:
    """Encode a metric as a member of a scope. `data` is its gauge, sum or histogram."""
    return sized(2, sized(1, name) + sized(3, unit) + data)


def _encoded(point: Point, now: int, booted_s: float) -> bytes:
    start = b"" if point.kind == GAUGE else wide(2, int(point.started_s or booted_s) * SECOND)
    value = wide(AS_DOUBLE if isinstance(point.value, float) else AS_INTEGER, point.value)
    return sized(1, start + wide(3, now) + value + attributes(7, point.attributes))


def _gauge_or_sum(kind: int, points: bytes) -> bytes:
    if kind == GAUGE:
        return sized(5, points)
    monotonic = whole(3, 1) if kind == COUNTER else b""
    return sized(7, points + whole(2, CUMULATIVE) + monotonic)
