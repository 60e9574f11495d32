"""The series scan gives what a plain computation does, wherever the points lie and however little memory it has."""

import json
import random
import shutil
from pathlib import Path

import pytest

from ripstop.query.execute import select_series
from ripstop.query.execute.browse_series import find_label_names, find_label_values, find_series
from ripstop.query.filter.parser import parse_filter
from ripstop.query.series import joiner
from ripstop.store.store import Store
from support.points import FAMILIES, Point, random_points, request_of
from support.series import browse, by_labels, expected_series, scan, selector
from support.stores import put

STORED = Path(__file__).with_name("stored") / "format-1-series"
NAMES = [*FAMILIES.values(), "http_duration_seconds_bucket", "queue_wait_milliseconds_sum", "up", "target_info"]
MATCHERS = "job=api job= instance!=a host_name=~o.*|two code=200 code!~2.. http_route!= le=1 le=~1.*|.Inf quantile=0.99"
MATCHERS += " otel_scope_name=library k8s_pod_restarts=3 ok=true __name__=~.*_(total|count) __name__!=up absent=x"


def random_selector(rng, **options):
    words = rng.sample(MATCHERS.split(), rng.randrange(3))
    if rng.random() < 0.5:
        words.append(f"__name__={rng.choice(NAMES)}")
    start, end = sorted(rng.choice([-1, 0, 2999, 3000, 7000, 7001, 20_000]) for _ in range(2))
    return selector(" ".join(words), start, end, **options)


@pytest.fixture(params=range(2))
def filled(request, tmp_path, small_parts):
    """A store with Segments of both formats and a tail, its points, and a source of chance."""
    rng = random.Random(request.param)
    points = [Point(**fields) for fields in json.loads(STORED.with_suffix(".json").read_text())]
    with Store(shutil.copytree(STORED, tmp_path / "data")) as store:
        for is_sealed in (True, True, False):
            for _ in range(3):
                sent = random_points(rng, 50)
                put(store, request_of(sent), "metrics")
                points += sent
            if is_sealed:
                store.seal()
        yield store, points, rng


def test_samples_labels_and_their_names_are_those_of_a_plain_computation(filled):
    store, points, rng = filled
    for wanted in [selector(), *(random_selector(rng) for _ in range(25))]:
        expected = expected_series(points, FAMILIES, wanted)
        assert by_labels(scan(store, wanted)) == expected, wanted
        listed = browse(store, find_series, [wanted, wanted]).to_dicts()
        assert by_labels([(labels, None) for labels in listed]).keys() == expected.keys()
        pairs = frozenset().union(*expected)
        assert browse(store, find_label_names, [wanted]) == sorted({name for name, _ in pairs})
        label = rng.choice(["__name__", "le", "http_route", "job"])
        assert browse(store, find_label_values, label, [wanted]) == sorted(
            text for name, text in pairs if name == label
        )


def test_hints_leave_out_only_what_they_may(filled):
    store, points, rng = filled
    for _ in range(10):
        needed = frozenset(rng.sample(["job", "le", "code", "__name__"], rng.randrange(3)))
        wanted = random_selector(rng, needed=needed, latest_only=True)
        expected = [
            ({name: text for name, text in labels if name in needed}, samples)
            for labels, samples in expected_series(points, FAMILIES, wanted).items()
        ]

        def last_samples(series):
            return sorted(
                (sorted(labels.items()), max(samples), hash(samples[max(samples)])) for labels, samples in series
            )

        assert last_samples(scan(store, wanted)) == last_samples(expected)


def test_a_selection_larger_than_memory_goes_through_the_disk(filled, monkeypatch):
    store, points, _ = filled
    monkeypatch.setattr(select_series, "JOINING_SHARE", 20_000 / store.cache.capacity)
    monkeypatch.setattr(joiner, "PARTITIONS", 3)
    monkeypatch.setattr(joiner, "BATCH_SAMPLES", 20)
    files = []
    monkeypatch.setattr(store, "scratch", lambda: files.append(Store.scratch(store)) or files[-1])
    assert by_labels(scan(store, selector())) == expected_series(points, FAMILIES, selector())
    assert len(files) > 1, "a partition was to be too large as well"
    assert store.ledger.statistics()["queries"] == 0


def test_a_filter_applies_to_each_point(filled):
    store, points, _ = filled
    scan(store, selector())  # what this leaves in the cache must not show through
    kept = [point for point in points if point.kind == "gauge" and (point.value or 0) > 0.5 and point.resource]
    found = scan(store, selector(), parse_filter("kind=gauge value>0.5 service=api"))
    assert by_labels(found) == expected_series(kept, FAMILIES, selector())
