"""PromQL over floats, against figures worked out by hand or by a plain computation."""

import calendar
import math
import random
import statistics
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from ripstop.errors import BadInput, Unevaluable
from ripstop.limits import MiB
from ripstop.query.execute import vectors
from ripstop.query.vectors.labels import LabelSets
from ripstop.query.vectors.selection import SeriesBatch
from ripstop.query.vectors.texts import number_texts
from support.points import START_MS, Point, request_of
from support.promql import START_S, answer, instant, load, only, series_of, steps, write
from support.stores import put
from testkit.remote_write import STALE


def test_a_sample_stands_for_under_five_minutes_or_until_a_stale_marker(store):
    load(store, "m", [1, None, STALE, 2])
    assert steps(store, "m", 0, 600) == {"m": {0: 1, 60: 1, 180: 2, 240: 2, 300: 2, 360: 2, 420: 2}}
    assert instant(store, "m", 479.999) == {"m": 2}
    assert instant(store, "m", 150) == {}
    assert instant(store, "last_over_time(m[5m])", 150) == {"m": 1}
    assert answer(store, "m[1h]", 200)["rows"][0]["values"] == [[START_S, "1"], [START_S + 180, "2"]]


def test_a_range_takes_in_its_end_and_not_its_start(store):
    load(store, "m", [1, 2, 4, 8])
    assert only(store, "sum_over_time(m[2m])", 180) == 12
    assert only(store, "sum_over_time(m[2m1ms])", 180) == 14
    assert only(store, "sum_over_time(m[2m:1m])", 180) == 12
    assert only(store, "sum_over_time(m[1m * 2 + 1])", 180) == 14
    assert instant(store, "sum_over_time(m[10s:1m])", 150) == {}


@pytest.mark.parametrize(
    ("values", "at", "increase"),
    [
        ([100, 110, 120, 130, 140, 150], 300, 50),  # to both edges
        ([100, 110, 120, 5, 15, 25], 300, 35 * 300 / 240),  # over a reset
        ([None, None, None, 100, 110, 120], 300, 25),  # half an interval before it began
        ([None, None, None, 2, 12, 22], 300, 22),  # but not below zero
        ([None, 100, 110, 120], 300, 35),  # half an interval after it ended
    ],
)
def test_an_increase_is_extrapolated(store, values, at, increase):
    load(store, "m", values)
    assert instant(store, "increase(m[5m])", at) == {"": approx(increase)}
    assert only(store, "rate(m[5m])", at) == approx(increase / 300)


@pytest.mark.parametrize("visits_at_once", [50, 10**7])
def test_functions_over_time_agree_with_a_plain_computation(store, monkeypatch, visits_at_once):
    monkeypatch.setattr("ripstop.query.vectors.ranges.VISITS_AT_ONCE", visits_at_once)
    rng = random.Random(1)
    values = [rng.choice([None, 3.0, rng.uniform(-9, 9)]) for _ in range(200)]
    load(store, "m", values, every=7)
    plain = {
        "sum_over_time": math.fsum,
        "avg_over_time": statistics.fmean,
        "min_over_time": min,
        "max_over_time": max,
        "count_over_time": len,
        "stddev_over_time": statistics.pstdev,
        "stdvar_over_time": statistics.pvariance,
        "first_over_time": lambda found: found[0],
        "changes": lambda found: sum(a != b for a, b in pairwise(found)),
        "resets": lambda found: sum(a > b for a, b in pairwise(found)),
    }
    ranges = {at: [v for n, v in enumerate(values) if v and at - 42 < 7 * n <= at] for at in range(0, 1500, 14)}
    for function, compute in plain.items():
        (found,) = steps(store, f"{function}(m[42s])", 0, 1499, 14).values()
        assert found == approx({at: compute(inside) for at, inside in ranges.items() if inside}), function
    quantiles = {at: np.quantile(inside, 0.3) for at, inside in ranges.items() if inside}
    assert steps(store, "quantile_over_time(0.3, m[42s])", 0, 1499, 14)[""] == approx(quantiles)


def test_at_and_offset(store):
    load(store, "m", range(0, 600, 60))
    assert only(store, "m offset 2m", 300) == 180
    assert only(store, "m offset -90.5", 300) == 360
    assert steps(store, f"m @ {START_S + 130}", 0, 60) == {"m": {0: 120, 60: 120}}
    assert steps(store, f"m offset 1m @ {START_S + 130}", 0, 60) == {"m": {0: 60, 60: 60}}
    assert steps(store, "m @ end() - m @ start()", 60, 200) == {"": {60: 120, 120: 120, 180: 120}}
    assert only(store, f"sum_over_time((m offset 1m)[3m:1m] @ {START_S + 300})", 0) == 120 + 180 + 240
    assert only(store, f"timestamp(m @ {START_S + 130})", 500) == START_S + 120
    assert only(store, "timestamp(-m)", 130) == START_S + 130
    assert steps(store, f"predict_linear(m[5m] @ {START_S + 300}, 10)", 0, 60)[""] == approx({0: 10, 60: 70})


@pytest.mark.parametrize("seconds", [0, -1, 951782400, 1709251199, 4107542400, START_S + 3723])
def test_the_calendar(store, seconds):
    moment = datetime.fromtimestamp(seconds, UTC)
    wanted = {
        "year": moment.year,
        "month": moment.month,
        "day_of_month": moment.day,
        "day_of_year": moment.timetuple().tm_yday,
        "day_of_week": moment.isoweekday() % 7,
        "days_in_month": calendar.monthrange(moment.year, moment.month)[1],
        "hour": moment.hour,
        "minute": moment.minute,
    }
    assert {name: only(store, f"{name}(vector({seconds}))", 0) for name in wanted} == wanted


def test_the_time_of_each_step(store):
    assert steps(store, f"time() - {START_S}", 0, 60) == {"": {0: 0, 60: 60}}
    assert steps(store, "hour() * 100 + minute()", 3540, 3600) == {"": {3540: 59, 3600: 100}}


def test_precedence(store):
    queries = {"-2 ^ 2": -4, "2 ^ 3 ^ 2": 512, "2 ^ -1 * 4": 2, "1 + 2 * 3 > bool 6": 1, "-7 % 4": -3, "0x10 + 1m": 76}
    assert {query: only(store, query, 0) for query in queries} == queries


def test_matching_follows_series_that_come_and_go(store):
    load(store, "load", [1, 2, 3], host="a", cpu="0")
    load(store, "load", [5, 6, 7], host="a", cpu="1")
    load(store, "info", [1, STALE], host="a", version="old")
    load(store, "info", [None, 1, 1], host="a", version="new")
    assert steps(store, 'load{cpu="0"} * on (host) group_left (version) info', 0, 120) == {
        "cpu=0 host=a version=new": {60: 2, 120: 3},
        "cpu=0 host=a version=old": {0: 1},
    }
    assert steps(store, "info - ignoring (cpu, version) group_right load", 0, 60) == {
        "cpu=0 host=a": {0: 0, 60: -1},
        "cpu=1 host=a": {0: -4, 60: -5},
    }
    assert steps(store, 'load{cpu="1"} unless on (host) info{version="old"}', 0, 60) == {"load cpu=1 host=a": {60: 6}}
    assert steps(store, "sum(load > 6) or vector(0)", 60, 120) == {"": {60: 0, 120: 7}}
    with pytest.raises(Unevaluable, match="many-to-one matching must be explicit"):
        instant(store, "load * on (host) info", 0)
    with pytest.raises(Unevaluable, match=r'duplicate series for the match group \{host="a"\} on the right'):
        instant(store, "info * on (host) load", 0)


def test_series_that_lose_their_names_must_not_clash(store):
    load(store, "a", [1, STALE], x="1")
    load(store, "b", [None, 2, 3], x="1")
    load(store, "c", [None, 2, 3], x="1")
    assert steps(store, '-{__name__=~"a|b"}', 0, 60) == {"x=1": {0: -1, 60: -2}}
    with pytest.raises(Unevaluable, match="same labelset"):
        instant(store, 'sum(abs({x="1"}))', 60)


def test_labels_of_any_text(store):
    load(store, "température", [1], **{"a.b": 'x"\n-é'})
    assert instant(store, 'sum by ("a.b") ({"température", "a.b"=~`x.*`})', 0) == {'a.b=x"\n-é': 1}
    replace = r"""label_replace({'température'}, "c", "${2}$$$first$9", "a.b", "(?P<first>[x(])(?:.*)-\\(?(.)")"""
    assert answer(store, replace, 0)["rows"][0]["metric"]["c"] == "é$x"
    assert instant(store, 'label_replace(vector(1), "c", "d", "a", "no")', 0) == {"": 1}
    assert instant(store, 'label_join(absent(no{a="1", b="2", c=~"3"}), "a", "-", "b", "c", "a")', 0) == {
        "a=2--1 b=2": 1
    }


@pytest.mark.parametrize("cells_at_once", [1, 65536])
def test_aggregations_agree_however_the_series_are_cut(store, monkeypatch, cells_at_once):
    monkeypatch.setattr(vectors, "CELLS_AT_ONCE", cells_at_once)
    rng = random.Random(2)
    table = {str(n): [rng.choice([STALE, rng.random(), rng.random()]) for _ in range(4)] for n in range(20)}
    write(store, [series_of("m", values, n=n, odd=str(int(n) % 2)) for n, values in table.items()])
    groups = {
        f"odd={odd}": {
            60 * step: [row[step] for n, row in table.items() if int(n) % 2 == odd and not math.isnan(row[step])]
            for step in range(4)
        }
        for odd in (0, 1)
    }
    plain = {
        "sum by (odd) (m)": math.fsum,
        "avg without (n) (m)": statistics.fmean,
        "stddev by (odd) (m)": statistics.pstdev,
        "count by (odd) (m)": len,
        "quantile by (odd) (0.5, m)": statistics.median,
        "min by (odd) (topk by (odd) (2, m))": lambda found: sorted(found)[-2],
        "max by (odd) (bottomk by (odd) (2, m))": lambda found: sorted(found)[1],
        'max by (odd) (count_values by (odd) ("v", ceil(m)))': len,
    }
    for query, compute in plain.items():
        wanted = {
            name: approx({at: compute(found) for at, found in by_time.items()}) for name, by_time in groups.items()
        }
        assert steps(store, query, 0, 180) == wanted, query


def test_sums_lose_nothing_and_means_do_not_overflow(store):
    write(store, [series_of("m", [value, 1e308], n=str(n)) for n, value in enumerate([2, 1e100, 8, -1e100])])
    assert only(store, "sum(m)", 0) == 10
    assert only(store, "avg(m)", 60) == 1e308


def test_sorts_and_rankings_keep_their_order(store):
    write(store, [series_of("m", [value], n=str(n)) for n, value in enumerate([2, math.nan, 3, 1])])
    assert list(instant(store, "sort_desc(m) * 2", 0)) == ["n=2", "n=0", "n=3", "n=1"]
    assert list(instant(store, "bottomk(3, m)", 0)) == ["m n=3", "m n=0", "m n=2"]


def test_classic_histograms(store):
    write(store, [series_of("h_bucket", [0, n], le=le) for le, n in {"1": 10, "2.0": 30, "4": 25, "+Inf": 40}.items()])
    assert only(store, "histogram_quantile(0.5, h_bucket)", 60) == 1.5
    assert only(store, "histogram_quantile(0.99, rate(h_bucket[2m]))", 60) == 4
    assert only(store, "histogram_fraction(0.5, 1.5, h_bucket)", 60) == 15 / 40
    assert math.isnan(only(store, "histogram_quantile(0.5, h_bucket)", 0))
    assert "monotonicity" in answer(store, "histogram_quantile(0.5, h_bucket)", 60)["warnings"][0]


def put_deltas(store, amounts, every_s):
    first_ms = 1000 * START_S - START_MS + 7000
    points = [
        Point("jobs", first_ms + 1000 * every_s * step, amount, "counter", delta_ms=1000 * every_s)
        for step, amount in enumerate(amounts)
        if amount
    ]
    put(store, request_of(points), "metrics")


@pytest.mark.parametrize("length", ["1m", "90s", "5m", "7m13s"])
def test_steady_deltas_have_their_true_rate_over_any_range(store, length):
    put_deltas(store, [120] * 30, every_s=60)
    for function in ("rate", "irate"):
        found = steps(store, f"{function}(jobs_total[{length}])", 600, 1800, 17)[""]
        assert found == approx(dict.fromkeys(range(600, 1800, 17), 2))


def test_the_increases_of_sparse_deltas_add_up_to_their_total(store):
    rng = random.Random(3)
    amounts = [rng.choice([0, 0, rng.randrange(100)]) for _ in range(100)]
    put_deltas(store, amounts, every_s=10)
    assert sum(steps(store, "increase(jobs_total[1m])", 0, 1200)[""].values()) == approx(sum(amounts))


def test_an_aggregate_takes_more_series_than_the_budget_could_hold(store, monkeypatch):
    series = 1000
    labels = LabelSets.of({"__name__": "m", "n": str(n), "odd": str(n % 2)} for n in range(series))
    times = 1000 * (START_S + np.tile([0, 3000], series))
    batch = SeriesBatch(labels, np.arange(0, 2 * series + 1, 2), times, np.ones(2 * series))
    monkeypatch.setattr(vectors, "select_series", lambda *_: (batch for _ in range(10)))
    assert 10 * series * 3000 * 9 > 256 * MiB
    assert steps(store, "sum by (odd) (last_over_time(m[1h]))", 0, 3000, 1)["odd=1"][3000] == 5000
    for query in ("last_over_time(m[1h])", "sum by (n) (last_over_time(m[1h]))"):
        with pytest.raises(Unevaluable, match="half the memory budget"):
            steps(store, query, 0, 3000, 1)
    assert store.ledger.statistics()["queries"] == 0


def test_a_ranking_holds_only_the_samples_that_lead(store, monkeypatch):
    series, count = 400, 2000
    values = np.random.default_rng(1).random((series, count))
    labels = LabelSets.of({"n": str(n)} for n in range(series))
    times = 1000 * (START_S + np.tile(np.arange(count), series))
    batch = SeriesBatch(labels, count * np.arange(series + 1), times, values.ravel())
    monkeypatch.setattr(vectors, "select_series", lambda *_: iter([batch]))
    found = steps(store, "topk(2, m)", 0, count - 1, 1)
    leaders = {(name, at) for name, samples in found.items() for at in samples}
    assert leaders == {(f"n={n}", at) for at in range(count) for n in values[:, at].argsort()[-2:]}


def test_too_many_steps_are_refused(store):
    with pytest.raises(BadInput, match="subquery would have more than"):
        instant(store, "max_over_time(m[1y:1s])", 0)
    with pytest.raises(BadInput, match="maximum resolution"):
        steps(store, "m", 0, 11_001, 1)


def test_numbers_are_written_as_go_writes_them():
    texts = "0 -0 1 -2.5 0.000001 1.5e-07 -0.0000012 100000000000000000000 1e+21 1.2e+300 NaN +Inf -Inf 0.1 5e-324"
    assert number_texts(np.array(texts.split(), float)).to_pylist() == texts.split()
    values = np.random.default_rng(1).integers(2**64, size=5000, dtype=np.uint64).view(np.float64)
    values = values[np.isfinite(values)]
    for is_positional in (False, True):
        assert list(map(float, number_texts(values, is_positional).to_pylist())) == values.tolist()
