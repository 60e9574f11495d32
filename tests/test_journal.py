"""What a start makes of each state in which the journal can be left."""

import errno
import shutil

import pytest

from ripstop.errors import Conflict, Unavailable
from ripstop.journal.frames import HEADER
from ripstop.otlp.batch import Batch, Signal
from ripstop.protocol.shipment import Origin
from ripstop.store.store import Store
from ripstop.system.disk import File
from support.stores import ask, bodies, put
from testkit.messages import log_request


@pytest.fixture
def journal(tmp_path):
    with Store(tmp_path) as store:
        for body in ("one", "two", "three"):
            put(store, log_request(body))
    return next((tmp_path / "journal").iterdir())


def fail(*_):
    raise OSError(errno.EIO, "Input/output error")


def test_a_write_torn_anywhere_costs_only_what_was_never_acknowledged(tmp_path, journal):
    whole = journal.read_bytes()
    frame = HEADER.size + len(log_request("three"))
    for cut in range(1, frame + HEADER.size, 7):
        journal.write_bytes(whole[:-cut] + bytes(cut % 2 * 300))
        with Store(tmp_path) as store:
            put(store, log_request("four"))
        with Store(tmp_path) as store:
            assert bodies(store) == ["one", "two", *["three"] * (cut <= HEADER.size), "four"]


@pytest.mark.parametrize("place", ["payload", "length"])
def test_damage_in_the_middle_costs_those_frames_and_is_reported(tmp_path, journal, place):
    data = bytearray(journal.read_bytes())
    data[data.index(b"two") if place == "payload" else data.index(log_request("two")) - 10] ^= 1
    journal.write_bytes(data)
    for _ in ("in the tail", "sealed"):
        with Store(tmp_path) as store:
            answer = ask(store)
            store.seal()
        assert [row["body"] for row in answer["rows"]] == ["three", "one"]
        assert not answer["evidence"]["complete"] and "2 to 2" in answer["evidence"]["unavailable"][0]["reason"]
    assert (tmp_path / "damaged" / journal.name).read_bytes() == data


def test_after_a_failed_sync_nothing_is_acknowledged_and_a_new_file_goes_on(tmp_path, journal, monkeypatch):
    with Store(tmp_path) as store:
        with monkeypatch.context() as patch:
            patch.setattr(File, "sync", fail)
            patch.setattr(File, "truncate", fail)
            patch.setattr(store.sealer, "offer", lambda _: None)
            (refusal,) = store.append([Batch(Signal.logs, log_request("lost"))])
        assert isinstance(refusal, Unavailable)
        put(store, log_request("four"))
        assert store.journal.active.first_batch == 4
    with Store(tmp_path) as store:
        assert bodies(store) == ["one", "two", "three", "four"]


def test_a_failed_build_keeps_the_journal_and_is_reported_and_retried(tmp_path, journal, monkeypatch):
    with Store(tmp_path) as store:
        with monkeypatch.context() as patch:
            patch.setattr(store.disk, "rename", fail)
            with pytest.raises(Unavailable, match="Input/output error"):
                store.seal()
            assert "Input/output error" in ask(store, "status")["sealer"]["error"]
            assert journal.exists() and bodies(store) == ["one", "two", "three"]
        store.seal()
        assert not journal.exists() and bodies(store) == ["one", "two", "three"]
        assert ask(store, "status")["sealer"]["error"] is None


@pytest.mark.parametrize("restored", [["journal"], ["journal", "checkpoint.json"]])
def test_a_crash_between_publishing_and_reclaiming_doubles_nothing(tmp_path, journal, restored):
    before = {name: (tmp_path / name if name != "journal" else journal) for name in restored}
    before = {path: path.read_bytes() for path in before.values()}
    with Store(tmp_path) as store:
        store.seal()
    for path, content in before.items():
        path.write_bytes(content)
    with Store(tmp_path) as store:
        put(store, log_request("four"))
        assert bodies(store) == ["one", "two", "three", "four"]
        store.seal()
        assert bodies(store) == ["one", "two", "three", "four"] and not journal.exists()


def test_a_stream_is_stored_exactly_once_even_after_its_checkpoint_is_lost(tmp_path):
    def send(store, previous, mark):
        return store.append([Batch(Signal.logs, log_request(mark), origin=Origin("", "s", previous, mark))])[0]

    with Store(tmp_path) as store:
        assert send(store, "", "a") is send(store, "", "a") is send(store, "a", "b") is None
        store.seal()
    (tmp_path / "checkpoint.json").unlink()
    shutil.rmtree(tmp_path / "journal")
    with Store(tmp_path) as store:
        assert send(store, "a", "b") is None
        assert isinstance(send(store, "a", "other"), Conflict)
        assert bodies(store) == ["a", "b"]
