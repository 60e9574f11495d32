import itertools
import threading
import time

from ripstop.otlp.batch import Batch, Signal
from ripstop.store.settings import Settings
from ripstop.store.store import Store
from support.messages import T0, log_request
from support.oracle import time_text
from support.server import eventually, run
from support.stores import ask, bodies, findings, put

DAY = 86400 * 10**9


def add_segments(store, ages_in_days):
    for place, age in enumerate(ages_in_days):
        payload = log_request(f"{age} days", f"{age} days", time=T0 + place * 10**6)
        store.append([Batch(Signal.logs, payload, received=time.time_ns() - age * DAY)])
        store.seal()


def test_nothing_is_removed_unless_a_retention_is_set(store):
    add_segments(store, [9000])
    store.apply_retention()
    assert len(bodies(store)) == 2


def test_retention_by_age_of_receipt_and_by_size(tmp_path):
    with Store(tmp_path) as store:
        add_segments(store, [9, 8, 3, 2, 1])
        size = store.catalog.checkpoint.segments[-1].size
    for settings, kept in ((Settings(retention_ns=7 * DAY), 3), (Settings(retention_bytes=int(2.5 * size)), 2)):
        with Store(tmp_path, settings) as store:
            eventually(lambda kept=kept: len(list((tmp_path / "segments").iterdir())) == kept)
            answer = ask(store)
            assert (len(answer["rows"]), answer["evidence"]["complete"], findings(store)) == (2 * kept, True, {})
            assert answer["evidence"]["retained"]["from"] == time_text(T0 + (5 - kept) * 10**6)


def test_a_running_query_keeps_its_files_and_a_later_page_says_what_went(tmp_path):
    with Store(tmp_path) as store:
        add_segments(store, [9, 2, 1])
        first = ask(store, limit=1)
        with store.reading() as held:
            store.settings = Settings(retention_ns=7 * DAY)
            store.apply_retention()
            assert held.sealed.segments[0].folder.exists() and len(bodies(store)) == 4
        store.apply_retention()
        assert not held.sealed.segments[0].folder.exists()
        second = ask(store, limit=2, page=first["next_page"])
        third = ask(store, limit=2, page=second["next_page"])
        assert second["evidence"]["complete"] and not third["evidence"]["complete"]
        assert third["evidence"]["unavailable"][0]["from"] == time_text(T0)


def test_a_backup_of_a_busy_server_opens_as_a_store(tmp_path, start_server):
    server, sent, stop = start_server("--journal-file", "4KiB"), [], threading.Event()

    def send():
        for number in itertools.takewhile(lambda _: not stop.is_set(), range(20_000)):
            assert server.send(log_request(number, time=T0 + number)).status == 200
            sent.append(number)

    (sender := threading.Thread(target=send)).start()
    acknowledged = eventually(lambda: len(sent) > 100 and len(sent))
    done = run("backup", tmp_path / "copy", "--data", server.data)
    stop.set()
    sender.join()
    assert done.returncode == 0
    with Store(tmp_path / "copy") as store:
        found = bodies(store)
        assert len(found) >= acknowledged and found == sent[: len(found)] and findings(store) == {}
        put(store, log_request("and it takes more"))
    assert run("backup", tmp_path / "copy", "--data", server.data).returncode == 2
