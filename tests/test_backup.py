import itertools
import threading

from ripstop.store.store import Store
from support.server import eventually, run
from support.stores import bodies, findings, put
from testkit.messages import T0, log_request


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
