"""Measures and budgets against plain arithmetic, while sealing and retention run."""

import math
import random
import threading
from collections import defaultdict

import pytest

from ripstop.catalog.version import Edit
from ripstop.errors import BadInput
from ripstop.store.settings import Settings
from support import fleet
from support.oracle import key_of, time_text
from support.stores import ask, pages, put, put_expecting
from test_queries_against_a_scan import STATES, fill, random_question
from testkit.messages import REQUESTS, T0, add_attributes

SECOND = 10**9
PLAIN = {"sum": sum, "avg": lambda v: sum(v) / len(v), "min": min, "max": max, "last": lambda v: v[-1]}
PLAIN |= {f"p{n}": lambda v, n=n: sorted(v)[-(-n * len(v) // 100) - 1] for n in (50, 95, 100)}


@pytest.fixture
def busy_store(store, small_parts, monkeypatch, request):
    """The journal keeps being sealed, and old Segments of another signal expire one after another."""
    monkeypatch.setattr("ripstop.query.execute.chunks.CHUNK_ROWS", 90)
    other = "spans" if request.node.callspec.params.get("signal") == "logs" else "logs"
    for place in range(4):
        payload = fleet.request(other, random.Random(place), lambda: T0)
        put(store, payload, other)
        store.seal()
    hour_ago = store.catalog.clock.earliest() - 3600 * SECOND
    stamps = {segment.id: hour_ago + place * SECOND // 4 for place, segment in enumerate(store.catalog.segments)}
    store.catalog.commit(Edit(restamped=stamps))
    store.settings, stop = Settings(retention_ns=3600 * SECOND), threading.Event()

    def churn():
        while not stop.wait(0.2):
            put(store, b"")
            ask(store, "seal")

    (thread := threading.Thread(target=churn)).start()
    yield store
    stop.set()
    thread.join()
    assert ask(store, "seal")["retention"]["batches_removed"]


def all_pages(store, name, **request):
    answers = list(pages(store, name, **request))
    assert all(answer["evidence"]["complete"] == (answer["evidence"]["boundary"] is None) for answer in answers)
    return answers, [row for answer in answers for row in answer["rows"]]


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("signal", REQUESTS)
def test_budgeted_pages_join_to_the_whole_answer(busy_store, signal, state):
    rng = random.Random(f"budget {signal} {state}")
    rows = fill(busy_store, signal, rng, fleet.clocks(rng)[state], requests=30)
    for _ in range(10):
        question, expected = random_question(rng, signal, rows)
        order, budget = (
            rng.choice(["newest", "oldest"]),
            rng.choice([{"rows": 37}, {"rows": 200}, {"bytes": 1}, {"ms": 0.01}]),
        )
        answers, found = all_pages(
            busy_store, "query", **question, order=order, budget=budget, limit=rng.choice([20, 999])
        )
        assert found == (expected if order == "oldest" else expected[::-1]), question
        assert all(answer["stats"]["rows_examined"] <= budget.get("rows", math.inf) for answer in answers)
        for answer in answers:
            if edge := answer["evidence"]["boundary_id"]:
                assert all((key_of(row) < key_of({"id": edge})) == (order == "oldest") for row in answer["rows"])


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("signal", REQUESTS)
def test_measures_of_fields(busy_store, signal, state, monkeypatch):
    if signal != "logs":  # steps that are over are then closed after every Segment
        monkeypatch.setattr("ripstop.query.execute.aggregator.CLOSING_BYTES", 0)
    rng = random.Random(f"measure {signal} {state}")
    rows = fill(busy_store, signal, rng, fleet.clocks(rng)[state], requests=30)
    field = {"logs": "status", "metrics": "value", "spans": "duration_ms"}[signal]
    for measure in PLAIN:
        question, matching = random_question(rng, signal, rows)
        values = defaultdict(list)
        for row in matching:
            numbers = map(fleet.as_number, fleet.field_of(row, field))
            values[time_text(key_of(row)[0] // (5 * SECOND) * 5 * SECOND), row["node"]] += [
                n for n in numbers if n is not None
            ]
        question |= {"by": ["node"], "step": "5s", "measure": f"{measure}({field})"}
        found = ask(busy_store, "aggregate", **question)["rows"]
        assert {(row["time"], row["group"]["node"]): row["value"] and float(row["value"]) for row in found} == {
            group: pytest.approx(PLAIN[measure](numbers)) if numbers else None for group, numbers in values.items()
        }
        paged = all_pages(busy_store, "aggregate", **question, budget={"rows": 50})[1]
        assert paged == [row | {"value": pytest.approx(row["value"])} for row in found]


def metric_request(node, kind, **settings):
    request = REQUESTS["metrics"]()
    envelope = request.resource_metrics.add()
    add_attributes(envelope.resource.attributes, {"host.name": node})
    data = getattr(envelope.scope_metrics.add().metrics.add(name="m"), kind)
    for name, value in settings.items():
        setattr(data, name, value)
    return request, data.data_points


@pytest.mark.parametrize("temporality", [1, 2], ids=["delta", "cumulative"])
@pytest.mark.parametrize("kind", ["histogram", "exponential_histogram"])
def test_a_histograms_quantile_is_within_its_stated_error(store, kind, temporality):
    rng, bounds, held, steps = random.Random(1), [1, 5, 10, 25, 50, 100, 250, 10_000], [], []
    for turn in range(6):
        steps.append([rng.lognormvariate(1 + turn / 2, 1) for _ in range(200)])
        held = steps[-1] + (held if temporality == 2 and turn != 4 else [])  # the fifth comes after a restart
        request, points = metric_request("a", kind, aggregation_temporality=temporality)
        point = points.add(time_unix_nano=T0 + turn * 10 * SECOND, count=len(held))
        if kind == "histogram":
            point.explicit_bounds.extend(bounds)
            places, counts, first = [sum(value > bound for bound in bounds) for value in held], point.bucket_counts, 0
        else:
            point.scale, places = 3, [math.ceil(math.log2(value) * 8) - 1 for value in held]
            counts, first = point.positive.bucket_counts, min(places)
            point.positive.offset = first
        counts.extend(places.count(place) for place in range(first, 9 if kind == "histogram" else max(places) + 1))
        put(store, request.SerializeToString(), "metrics")
        if turn == 2:
            store.seal()
    rows = ask(store, "aggregate", signal="metrics", step="10s", measure="p95(value)", start=T0 + 10 * SECOND)["rows"]
    for row, values in zip(rows, steps[1:], strict=True):
        assert (
            abs(row["value"] - PLAIN["p95"](values))
            <= row["error"]
            < row["value"] * (2 if kind == "histogram" else 0.1)
        )


def test_a_quantile_of_many_numbers_is_estimated_and_says_so(store):
    request, points = metric_request("a", "gauge")
    values = [random.Random(n).gauss(0, 50) for n in range(5000)]
    for place, value in enumerate(values):
        points.add(time_unix_nano=T0 + place, as_double=value)
    assert len(put_expecting(store, request.SerializeToString(), "metrics")) == 5000
    for percent in (1, 99):
        (row,) = ask(store, "aggregate", signal="metrics", measure=f"p{percent}(value)")["rows"]
        assert abs(row["value"] - sorted(values)[50 * percent - 1]) <= row["error"] < abs(row["value"]) / 100


@pytest.mark.parametrize(
    "request_",
    [{"budget": {"rows": 5}}, {"measure": "p101(x)"}, {"measure": "rate"}, {"measure": "total(value)"}, {"step": "0s"}],
)
def test_an_aggregate_that_makes_no_sense_is_refused(store, request_):
    with pytest.raises(BadInput):
        ask(store, "aggregate", **request_)
