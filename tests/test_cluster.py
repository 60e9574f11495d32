"""Each plan gives the same answer on Dask as in one process, and a cluster that fails gives a plain error."""

import contextvars
import pickle
import random
from contextlib import ExitStack

import msgspec
import pytest

import ripstop
from ripstop.archive import cluster as spreading
from ripstop.archive import dask_client
from ripstop.errors import Unavailable
from ripstop.loki import queries as logql
from ripstop.loki.parameters import Parameters as LokiParameters
from ripstop.query.execute import whole_traces
from ripstop.query.execute.browse_series import find_exemplars, find_label_values, find_metadata, find_series
from ripstop.traceql import metrics, tags
from ripstop.traceql.parameters import Parameters
from support import fleet, points, traceql
from support.bucket import archive_all, seal_each
from support.reader import stop_archiving
from support.series import browse, by_labels, scan, selector
from support.server import run
from support.stores import ask, put
from testkit.cluster import cluster
from testkit.messages import T0
from testkit.traces import request_of

SECOND = 10**9


class PicklingClient:
    """Runs each task here, as a worker would get it."""

    threads = 1

    def __init__(self, address):
        pass

    def submit(self, function, arguments):
        return [pickle.dumps((function, argument)) for argument in arguments]

    def result(self, future, check):
        function, argument = pickle.loads(future)
        return pickle.loads(pickle.dumps(contextvars.Context().run(function, argument)))

    def close(self):
        pass


def fill(store, rng, spans):
    clock = fleet.clocks(rng)["overlapping"]
    for _ in range(3):
        put(store, fleet.request("logs", rng, clock))
    put(store, points.request_of(points.random_points(rng, 40)), "metrics")
    put(store, request_of(spans), "spans")


def native(name, **request):
    def question(store):
        answer = ask(store, name, **request)
        assert answer["evidence"]["complete"], answer["evidence"]["unavailable"]
        return answer["rows"]

    return question


def called(call, request):
    return lambda store: store.query(lambda snapshot: msgspec.json.decode(msgspec.json.encode(call(snapshot, request))))


def questions():
    window = {"start": str(traceql.START // SECOND - 3600), "end": str(traceql.START // SECOND + 10_000)}
    over_time = Parameters(q="{ status = error } >> { } | count_over_time() by (name)", step="1h", **window)
    by_node = LokiParameters(
        query='sum by (host_name) (count_over_time({host_name=~".+"} |= "disk" [1d]))', time=str(T0 + 7200 * SECOND)
    )
    return {
        "rows": native("query", filter="disk OR timeout", limit=20),
        "top": native("aggregate", by=["w"], top=2, extract="<w> <_>", measures=["distinct(route)", "p50(status)"]),
        "patterns": native("patterns"),
        "contrast": native("contrast", filter="region!=eu"),
        "fields": native("fields"),
        "LogQL": lambda store: called(logql.query, by_node)(store)["data"]["result"],
        "samples": lambda store: by_labels(scan(store, selector())),
        "latest samples": lambda store: by_labels(scan(store, selector("job=api", 3000, 9000, latest_only=True))),
        "PromQL": native(
            "promql",
            query="sum by (job) (count_over_time(http_duration_seconds_bucket[1m]))",
            to=str(points.START_MS // 1000 + 9),
        ),
        "series": lambda store: browse(store, find_series, [selector()]).to_dicts(),
        "label values": lambda store: browse(store, find_label_values, "__name__", [selector()]),
        "metadata": lambda store: browse(store, find_metadata, "", [selector()]),
        "exemplars": lambda store: [browse(store, find_exemplars, [selector()])],
        "traces": native("traces/search", query="{ status = error } >> { } | by(name) | count() > 0", limit=100),
        "slowest traces": native("traces/search", query="{ }", order="slowest"),
        "services": native("services"),
        "span metrics": lambda store: called(metrics.query_range, over_time)(store)["series"],
        "tag values": lambda store: sorted(
            called(tags.tag_values, Parameters(tag="name", **window))(store)["tagValues"]
        ),
    }


@pytest.mark.parametrize(
    "where", ["pickled", *(pytest.param(it, marks=pytest.mark.slow) for it in ("too large", "dask"))]
)
def test_each_plan_is_spread_and_gives_the_local_answer(local_fleet, tmp_path, monkeypatch, where):
    """Traces and series lie across two servers: in their archives, an unarchived Segment and a journal."""
    rng = random.Random(1)
    spans = traceql.some_spans(rng, 40)
    rng.shuffle(spans)
    servers = [local_fleet.server(name) for name in "ab"]
    for part in range(5):
        server = servers[part % 2]
        fill(server, rng, spans[part::5])
        if part < 3:
            archive_all(server)
        elif part == 3:
            stop_archiving(server)
            server.seal()
    monkeypatch.setattr(whole_traces, "SPANS_AT_ONCE", 30)
    with ExitStack() as stack:
        address = "here"
        if where == "dask":
            address, _ = stack.enter_context(cluster(tmp_path, 2))
        else:
            monkeypatch.setattr(spreading, "DaskClient", PicklingClient)
            monkeypatch.setattr(spreading, "PARTS_BYTES_MAX", 2**20 if where == "pickled" else 0)
        local = local_fleet.reader(*servers)
        spread = stack.enter_context(local_fleet.reader(*servers, cluster=address, name="spread"))
        client = spread._executor._client
        submit, tasks = client.submit, []
        client.submit = lambda function, arguments: tasks.extend(arguments) or submit(function, arguments)
        for name, question in questions().items():
            tasks.clear()
            expected = question(local)
            assert expected, name
            assert question(spread) == expected, name
            assert tasks, name


@pytest.mark.slow
def test_a_cluster_that_loses_its_workers_or_its_scheduler_gives_a_plain_error(local_fleet, tmp_path, monkeypatch):
    server = local_fleet.server("a")
    seal_each(server, "one")
    archive_all(server)
    monkeypatch.setattr(dask_client, "NO_WORKERS_S", 0.5)
    with ExitStack() as stack:
        with cluster(tmp_path, 1) as (address, workers):
            spread = stack.enter_context(ripstop.open(local_fleet.archive, cluster=address))
            assert len(spread.logs("one").rows) == 1
            workers[0].kill()
            with pytest.raises(Unavailable, match="it has no workers left"):
                spread.logs("one")
        with pytest.raises(Unavailable, match=f"the Dask cluster at {address} cannot be used"):
            spread.logs("one")


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["scheduler", "worker"])
def test_a_cluster_without_ripstop_gives_a_plain_error(local_fleet, tmp_path, lacking):
    server = local_fleet.server("a")
    seal_each(server, "one")
    archive_all(server)
    with cluster(tmp_path, 1, without_ripstop=lacking) as (address, _):
        done = run("count", "one", "--data", local_fleet.archive, "--cluster", address)
    (message,) = done.stderr.decode().splitlines()
    assert done.returncode and f"the {lacking}" in message and "has no Ripstop" in message
