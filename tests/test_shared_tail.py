"""Queries that run at once share the runs that are sorted from the journal's points."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from ripstop.memory.cache import Cache
from ripstop.memory.ledger import Ledger
from ripstop.promql.queries import PromqlRequest, answer_promql
from ripstop.query import caller
from ripstop.query.sources import tail_runs
from ripstop.query.sources.tail_runs import OpenRuns, TailRuns
from support.promql import START_S, load, only
from support.server import eventually

MiB = 2**20


def test_a_loan_is_paid_for_once_and_cannot_be_shed():
    ledger = Ledger(10 * MiB)
    cache = Cache(ledger, 8 * MiB)
    with cache.borrowed("key", list) as first:
        cache.cover(first, 3 * MiB)
        with cache.borrowed("key", list) as second:
            assert second is first
            assert not ledger.lease("other").resize(8 * MiB)
            assert ledger.lease("other").resize(6 * MiB)
    assert cache.get("key") is first.value

    with cache.borrowed("key", list) as loan:
        cache.cover(loan, 5 * MiB)
        assert loan.size < 4 * MiB
    assert cache.get("key") is None
    assert cache.size == ledger.statistics()["cache"] == 0


def test_a_query_does_not_sort_again_what_another_is_using(store, monkeypatch):
    load(store, "load", [1, 2])
    read_from = []
    catch_up = OpenRuns.catch_up
    points = TailRuns.points

    def noting(open_runs, *arguments):
        read_from.append(open_runs.position.offset)
        catch_up(open_runs, *arguments)

    def with_another_query(block, *arguments):
        monkeypatch.setattr(TailRuns, "points", points)
        store.cache.shed(store.cache.size)
        load(store, "load", [None, None, 3])
        assert copy_context().run(only, store, "load", 120) == 3
        return points(block, *arguments)

    monkeypatch.setattr(OpenRuns, "catch_up", noting)
    monkeypatch.setattr(TailRuns, "points", with_another_query)
    assert only(store, "load", 120) == 2
    assert len(read_from) == 2 and read_from.count(0) == 1


def test_a_query_that_waits_its_turn_for_memory_does_not_hold_up_the_one_before_it(store, monkeypatch):
    load(store, "load", [1, 2])
    monkeypatch.setattr(caller, "TURN_PATIENCE_S", 20)
    monkeypatch.setattr(tail_runs, "GROWTH_MAX", 10**9)
    waits = []
    wait = store.ledger.wait
    monkeypatch.setattr(store.ledger, "wait", lambda seconds: waits.append(wait(seconds)))
    with ThreadPoolExecutor(1) as pool, store.querying():
        caller.CALLER.get().reserve(20 * MiB)
        later = pool.submit(only, store, "load", 60)
        eventually(lambda: later.done() or waits)
        with store.snapshot() as snapshot:
            answer = answer_promql(snapshot, PromqlRequest("load", end=(START_S + 60) * 10**9))
        assert len(answer.rows) == 1 and len(waits) < 100
    assert later.result() == 2
