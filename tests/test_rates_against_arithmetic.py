"""The rate of random fleets against its definition in plain Python, however the question is cut up."""

import gc
import random
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from pytest import approx

from ripstop.errors import BadInput
from ripstop.query.execute import series
from ripstop.query.execute.points import Points
from support.measures import DAY, HOUR, Point, by_time, measured, send

SPAN = 4 * HOUR


def random_series(rng, host, device):
    kind = rng.choice(["counter", "counter", "delta", "updown"])
    interval = rng.choice([60, 60, 170, 900])
    time, end = (0, SPAN) if rng.random() < 0.5 else sorted(rng.sample(range(SPAN), 2))
    time += rng.randrange(interval)
    start = rng.choice([time - 10, time - 600, time - 601, None])
    value = rng.choice([0, 0.5, 2**62]) if start is None else 7
    while time < end:
        if kind == "delta":
            yield Point(time, rng.randrange(99), time - rng.choice([interval, 10]), kind, host, (("device", device),))
        else:
            yield Point(time, value, start, kind, host, (("device", device),))
        time += interval + (rng.randrange(2 * HOUR) if rng.random() < 0.04 else 0)
        value += rng.randrange(-99 if kind == "updown" else 0, 99)
        if rng.random() < 0.04:
            value = rng.randrange(99)
            start = rng.choice([start, time - 5])
            if kind == "updown":  # whose fall from 2**62 would drown all else
                start = time - 5


def increases(points):
    """Yield what one series adds, and from when to when."""
    for before, point in zip([None, *points], points, strict=False):
        if point.kind == "delta":
            yield point.value, point.start, point.time
        elif before is None:
            if point.start is not None and point.time - point.start <= 600:
                yield point.value, point.start, point.time
        elif point.start is not None and point.start > before.time:
            yield point.value, point.start, point.time
        elif point.kind == "counter" and point.value < before.value:
            yield point.value, before.time, point.time
        else:
            yield point.value - before.value, before.time, point.time


def expected_rates(fleet, step, start, end):
    rates = defaultdict(float)
    for (host, _), points in fleet.items():
        for amount, since, until in increases(points):
            for at in range(max(since, start) // step * step, until, step):
                if at < end and at + step > start:
                    rates[at, host] += amount * (min(until, at + step) - max(since, at)) / (until - since) / step
    return rates


def found_rates(store, step, start, end, **request):
    rows = measured(store, "rate", step, start, end, by=["node"], **request)
    rates = {(row["time"], row["group"]["node"]): row["value"] for row in rows if row["value"] is not None}
    assert len({(row["time"], row["group"]["node"]) for row in rows}) == len(rows)
    return rates


def fill(store, rng, seals, lateness):
    fleet = {(host, device): list(random_series(rng, host, device)) for host in "abc" for device in range(4)}
    points = [point for own in fleet.values() for point in own]
    points.sort(key=lambda point: point.time + (rng.randrange(lateness) if rng.random() < 0.1 else 0))
    for part in range(12):
        send(store, points[part * len(points) // 12 : (part + 1) * len(points) // 12])
        if part in seals:
            store.seal()
    return fleet


@pytest.mark.parametrize("lateness", [1, 2 * HOUR], ids=["in order", "some late"])
@pytest.mark.parametrize("seals", [(), (2, 5, 8), (3, 7, 11)], ids=["tail", "both", "sealed"])
def test_the_same_points_give_the_same_rates_however_they_are_asked_for(
    store, small_parts, monkeypatch, seals, lateness
):
    monkeypatch.setattr("ripstop.otlp.locate.LOCATED_ROWS_MAX", 200)
    monkeypatch.setattr(series, "WAITING_BYTES_MIN", 2000)
    rng = random.Random(f"{seals} {lateness}")
    fleet = fill(store, rng, seals, lateness)
    total = sum(amount for points in fleet.values() for amount, _, _ in increases(points))
    for step in (30, 450, HOUR, DAY):
        assert sum(by_time(store, "rate", step).values()) * step == approx(total)
        start, end = sorted(rng.sample(range(-700, SPAN), 2))
        for window in ((start, end), (start, start + 20)):
            assert found_rates(store, step, *window) == approx(expected_rates(fleet, step, *window), abs=1e-9)
    expected = expected_rates(fleet, 300, 17, SPAN)
    assert found_rates(store, 300, 17, SPAN, budget={"rows": 150}) == approx(expected, abs=1e-9)
    cuts = [-HOUR, *sorted(rng.sample(range(SPAN), 3)), SPAN]
    slices = [(measured(store, "rate", None, low, high), high - low) for low, high in pairwise(cuts)]
    assert sum((row["value"] or 0) * length for rows, length in slices for row in rows) == approx(total)


@pytest.mark.parametrize("measure", ["rate", "total(value)"])
def test_series_that_do_not_fit_at_once_are_taken_in_shards(store, monkeypatch, measure):
    fill(store, random.Random(1), (3, 7), lateness=1)
    whole = measured(store, measure, 600, HOUR, 3 * HOUR, by=["node"])
    passes = Counter()
    run = series._Pass.run
    monkeypatch.setattr(series._Pass, "run", lambda self: passes.update("p") or run(self))
    monkeypatch.setattr(series, "HELD_SHARE", store.cache.capacity // 1000)
    assert measured(store, measure, 600, HOUR, 3 * HOUR, by=["node"]) == [
        row | {"value": approx(row["value"])} for row in whole
    ]
    assert passes["p"] > 3


def test_a_pass_frees_its_points_without_waiting_for_the_collector(store):
    send(store, [Point(at, at) for at in range(5)])
    gc.collect()
    gc.disable()
    try:
        assert by_time(store, "rate", 1, 2, 3) == {2: 1}
        assert not any(isinstance(one, Points) for one in gc.get_objects())
    finally:
        gc.enable()


def test_one_series_that_cannot_be_sorted_in_memory_is_refused(store, monkeypatch):
    for first in (0, 1):
        send(store, [Point(at, at) for at in range(first, 200, 2)])
        store.seal()
    assert by_time(store, "rate", 100, 0, 100) == approx({0: 1})
    monkeypatch.setattr(series, "HELD_SHARE", store.cache.capacity // 1000)
    with pytest.raises(BadInput, match="out of order"):
        by_time(store, "rate", 100)
