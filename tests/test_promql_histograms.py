"""PromQL over native histograms."""

import pytest
from pytest import approx

from ripstop.query.vectors import histogram_ranges
from support.points import START_MS, Point, request_of
from support.promql import START_S, answer, instant, load, only, steps
from support.stores import put

CUSTOM = -53


def native(positive, total=10.0, **more):
    count = sum(positive.values()) + sum(more.get("negative", {}).values()) + more.get("zero", 0)
    return {"count": count, "total": total, "positive": positive, **more}


def buckets_of(histogram):
    return {(float(lower), float(upper)): float(count) for _, lower, upper, count in histogram.get("buckets", [])}


def test_a_histogram_is_shown_with_its_buckets_in_order(store):
    load(store, "h", [native({1: 4, 3: 2}, negative={0: 1}, zero=3)])
    buckets = [[1, "-1", "-0.5", "1"], [3, "-0.001", "0.001", "3"], [0, "1", "2", "4"], [0, "4", "8", "2"]]
    assert instant(store, "h", 0) == {"h": {"count": "10", "sum": "10", "buckets": buckets}}


def test_what_is_read_from_one(store):
    load(store, "h", [native({1: 4, 2: 4}, total=20.0)])
    wanted = {
        "histogram_count(h)": 8,
        "histogram_sum(h)": 20,
        "histogram_avg(h)": 2.5,
        "histogram_quantile(0.25, h)": 2**0.5,
        "histogram_quantile(1, h)": 4,
        "histogram_fraction(0, 2 ^ 1.5, h)": 0.75,
        "histogram_stdvar(h)": ((2**0.5 - 2.5) ** 2 + (8**0.5 - 2.5) ** 2) / 2,
        "histogram_count(h </ 2 ^ 1.5)": 6,
        "histogram_count(h >/ 2 ^ 1.5)": 2,
        "histogram_count(3 * h / 2 - h)": 4,
        "h == bool h": 1,
        "h == bool 2 * h": 0,
    }
    assert {query: only(store, query, 0) for query in wanted} == approx(wanted)
    assert instant(store, "abs(h) or h + 1 or max(h)", 0) == {}


def test_a_sum_takes_the_coarsest_schema(store):
    load(store, "h", [native({1: 1, 2: 2, 3: 4}, schema=1)], n="fine")
    load(store, "h", [native({1: 10, 4: 20})], n="coarse")
    assert buckets_of(only(store, "sum(h)", 0)) == {(1, 2): 13, (2, 4): 4, (8, 16): 20}
    assert buckets_of(only(store, "avg(h)", 0)) == {(1, 2): 6.5, (2, 4): 2, (8, 16): 10}


def test_custom_buckets_are_added_by_the_bounds_that_they_share(store):
    load(store, "h", [native({0: 1, 1: 2, 2: 4}, schema=CUSTOM, bounds=(1, 2, 3))], n="1")
    load(store, "h", [native({0: 10, 2: 20}, schema=CUSTOM, bounds=(2, 5))], n="2")
    load(store, "h", [None, native({0: 1})], n="exponential")
    assert buckets_of(only(store, "sum(h)", 0)) == {(float("-inf"), 2): 13, (2, float("inf")): 24}
    mixed = answer(store, "sum(h)", 60)
    assert mixed["rows"] == []
    assert "custom buckets are mixed" in mixed["warnings"][0]


@pytest.mark.parametrize("buckets_at_once", [4, 65536])
def test_a_rate_is_that_of_each_bucket_as_a_counter(store, monkeypatch, buckets_at_once):
    monkeypatch.setattr(histogram_ranges, "BUCKETS_AT_ONCE", buckets_at_once)
    counts = [50, 53, 60, 61, 2, 9, 30, 31, 31, 45]
    load(store, "h", [native({1: count, 2: 2 * count}) for count in counts])
    load(store, "c", [3 * count for count in counts])
    for call in ("increase({}[4m])", "irate({}[4m])", "sum_over_time({}[3m])", "avg_over_time({}[3m:30s])"):
        floats = steps(store, call.format("c"), 0, 700, 40)[""]
        assert steps(store, f"histogram_count({call.format('h')})", 0, 700, 40)[""] == approx(floats), call
    assert buckets_of(only(store, "increase(h[5m])", 360)) == approx({(1, 2): 31 * 1.25, (2, 4): 62 * 1.25})
    assert (only(store, "resets(h[10m])", 540), only(store, "changes(h[10m])", 540)) == (1, 8)


def test_one_bucket_that_falls_is_a_reset(store):
    load(store, "h", [native({1: 5, 2: 5}), native({1: 4, 2: 20})])
    assert buckets_of(only(store, "irate(h[2m]) * 60", 60)) == approx({(1, 2): 4, (2, 4): 20})


def test_a_series_that_changes_its_kind(store):
    load(store, "m", [1, 2, native({1: 1}), native({1: 3})])
    (row,) = answer(store, "m", 180, start=0)["rows"]
    assert [time - START_S for time, _ in row["values"] + row["histograms"]] == [0, 60, 120, 180]
    assert answer(store, "m[5m]", 180)["rows"] == [row]
    mixed = answer(store, "rate(m[5m])", 180)
    assert mixed["rows"] == []
    assert "floats and histograms are mixed" in mixed["warnings"][0]
    assert only(store, "max_over_time(m[5m])", 180) == 2
    assert only(store, "count_over_time(m[5m])", 180) == 4


def test_delta_histograms_have_their_true_rate(store):
    times = range(1000 * START_S - START_MS + 7000, 1000 * START_S - START_MS + 600_000, 60_000)
    points = [Point("native", ms, [60, 120], "exponential", delta_ms=60_000) for ms in times]
    points += [Point("classic", ms, [60, 120, 0], "histogram", bounds=(1, 2), delta_ms=60_000) for ms in times]
    put(store, request_of(points), "metrics")
    for query in ("rate(native[90s])", "rate(native[5m])", "irate(native[5m])"):
        assert buckets_of(only(store, query, 400)) == approx({(1, 2): 1, (2, 4): 2})
    assert only(store, "histogram_quantile(2 / 3, rate(classic_bucket[90s]))", 400) == approx(1.5)
