"""Every kind of record seals at every awkward count of rows, into files that stock readers open."""

import json
import random
import shutil
from pathlib import Path

import duckdb
import polars
import pyarrow.parquet as pq
import pytest

from ripstop.seal import groups
from ripstop.seal.runs import POINTS_SCALE_MAX, RUN_WEIGHT
from ripstop.store.store import Store
from support.stores import ask, contents, findings, put
from testkit.messages import REQUESTS, T0, log_request

SITE = Path(__file__).parent / "stored" / "format-1-site"
POINTS = {
    "gauge": {"as_double": 1.5},
    "sum": {"as_int": 7},
    "histogram": {"count": 3, "bucket_counts": [1, 2], "explicit_bounds": [0.5]},
    "exponential_histogram": {"count": 3, "positive": {"bucket_counts": [1, 2]}, "negative": {"bucket_counts": [0]}},
    "summary": {"count": 3, "quantile_values": [{"quantile": 0.5, "value": 2}]},
}
KINDS = ["free text", "repeated text", "no body", "spans", *POINTS]


def request_of(kind, rows):
    """Return a signal, and a request with this many records of the kind."""
    if kind in ("free text", "repeated text", "no body"):
        bodies = [{"free text": f"line {row}", "repeated text": "line"}.get(kind) for row in range(rows)]
        return "logs", log_request(*bodies)
    if kind == "spans":
        spans = [{"name": "GET", "start_time_unix_nano": T0 + row, "events": [{"name": "e"}]} for row in range(rows)]
        return "spans", REQUESTS["spans"](resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()
    points = [POINTS[kind] | {"time_unix_nano": T0 + row} for row in range(rows)]
    metric = {"name": kind, kind: {"data_points": points}}
    return "metrics", REQUESTS["metrics"](
        resource_metrics=[{"scope_metrics": [{"metrics": [metric]}]}]
    ).SerializeToString()


def rows_by_each_reader(path):
    """A row of metrics may stand for several points."""
    tables = [
        pq.read_table(path),
        duckdb.sql(f"FROM read_parquet('{path}')").to_arrow_table(),
        polars.read_parquet(path).to_arrow(),
    ]
    return [
        table["points"].fill_null(1).to_numpy().sum() if "points" in table.schema.names else table.num_rows
        for table in tables
    ]


def seal_and_read(store, counts):
    """Seal so many records of each kind into one Segment, and read that in every way."""
    expected = dict.fromkeys(REQUESTS, 0)
    for kind, rows in counts.items():
        signal, payload = request_of(kind, rows)
        put(store, payload, signal)
        expected[signal] += rows
    store.seal()
    folder = store.catalog.segments[-1].folder
    assert rows_by_each_reader(folder / "batches.parquet") == [len(counts)] * 3
    for signal, rows in expected.items():
        path = folder / f"{signal}.parquet"
        assert rows_by_each_reader(path) == [rows] * 3 if rows else not path.exists()
    assert store.sealer.failures == 0


def boundaries(kind):
    """Return the counts of rows at which a table gets another row group or slice, each with its neighbours."""
    slice_rows = groups.SLICE_ROWS
    newest = groups.SLICE_ROWS // 32
    edges = [groups.GROUP_ROWS_MIN, groups.GROUP_ROWS_MAX, 2 * groups.GROUP_ROWS_MAX, 8 * newest]
    edges += [
        slice_rows,
        slice_rows + newest,
        2 * slice_rows + newest,
        POINTS_SCALE_MAX * groups.GROUP_ROWS_MAX - RUN_WEIGHT,
    ]
    return sorted({0, 1, 2} | {edge + step for edge in edges for step in (-1, 0, 1)})


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_at_each_boundary(store, small_parts, kind):
    for rows in boundaries(kind):
        seal_and_read(store, {kind: rows})
    assert findings(store) == {}


def test_any_mixture_of_kinds(store, small_parts):
    rng = random.Random(1)
    for _ in range(12):
        seal_and_read(store, {kind: rng.choice(boundaries(kind)[:14]) for kind in rng.sample(KINDS, rng.randint(2, 5))})


def test_a_busy_file_that_leaves_one_histogram_point_over(store):
    seal_and_read(store, {"histogram": 264_193})


@pytest.mark.parametrize("name", ["stuck-histogram", "lone-counter"])
def test_a_store_that_the_last_release_left_stuck_or_unreadable_recovers_unaided(tmp_path, name):
    expected = json.loads((SITE / "expected.json").read_text())[name]
    with Store(shutil.copytree(SITE / name, tmp_path / name)) as store:
        ask(store, "seal")
        assert (contents(store), findings(store), store.journal.size) == (expected, {}, 0)
        tables = list(store.folder.glob("segments/*/metrics.parquet"))
        counts = [sum(rows) for rows in zip(*map(rows_by_each_reader, tables), strict=True)]
        assert counts == [len(expected["rows"]["metrics"])] * 3
        ids = [segment.id for segment in store.catalog.segments]
    with Store(tmp_path / name) as store:
        store.seal()
        assert [segment.id for segment in store.catalog.segments] == ids
        assert not any(entry.unchecked for entry in store.catalog.version.segments)
