"""Sends metric points, described in seconds, and asks for their measures."""

from typing import NamedTuple

from ripstop.common.units import SECOND, parse_time
from support.stores import pages, put
from testkit.messages import REQUESTS, add_attributes

HOUR, DAY = 3600, 86400
EPOCH = 20_000 * DAY  # a midnight long past, so that no series is live
KINDS = {
    "counter": ("sum", {"aggregation_temporality": 2, "is_monotonic": True}),
    "delta": ("sum", {"aggregation_temporality": 1, "is_monotonic": True}),
    "updown": ("sum", {"aggregation_temporality": 2}),
    "gauge": ("gauge", {}),
    "histogram": ("histogram", {"aggregation_temporality": 2}),
    "delta histogram": ("histogram", {"aggregation_temporality": 1}),
    "exponential": ("exponential_histogram", {"aggregation_temporality": 2}),
    "summary": ("summary", {}),
}


class Point(NamedTuple):
    time: float
    value: int | float | dict  # a dictionary has the fields of a histogram or a summary
    start: float | None = None
    kind: str = "counter"
    host: str = "a"
    attributes: tuple = ()
    name: str = "m"
    unit: str = ""


def ns(seconds):
    return EPOCH * SECOND + round(seconds * SECOND)


def send(store, points):
    """Send them in one request."""
    request = REQUESTS["metrics"]()
    for point in points:
        envelope = request.resource_metrics.add()
        add_attributes(envelope.resource.attributes, {"host.name": point.host})
        field, settings = KINDS[point.kind]
        metric = envelope.scope_metrics.add().metrics.add(name=point.name, unit=point.unit, **{field: settings})
        fields = point.value
        if not isinstance(fields, dict):
            fields = {"as_int" if isinstance(fields, int) else "as_double": fields}
        start = 0 if point.start is None else ns(point.start)
        added = getattr(metric, field).data_points.add(
            time_unix_nano=ns(point.time), start_time_unix_nano=start, **fields
        )
        add_attributes(added.attributes, dict(point.attributes))
    put(store, request.SerializeToString(), "metrics")


def measured(store, measure, step=None, start=None, end=None, **request):
    """Return the rows of all pages, with their times in seconds."""
    window = {name: None if at is None else ns(at) for name, at in {"start": start, "end": end}.items()}
    answers = pages(
        store, "aggregate", signal="metrics", measure=measure, step=step and f"{step}s", **window, **request
    )
    rows = [row for answer in answers for row in answer["rows"]]
    return [row | {"time": (parse_time(row["time"], 0) - ns(0)) // SECOND} if step else row for row in rows]


def by_time(store, measure, step, start=None, end=None, **request):
    """Return the value of each step that has one."""
    rows = measured(store, measure, step, start, end, **request)
    return {row["time"]: row["value"] for row in rows if row["value"] is not None}
