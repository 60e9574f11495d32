"""Loading files, again and again."""

import bz2
import gzip
import lzma
import subprocess

import pytest

from ripstop.client.client import Client
from ripstop.client.local import LocalLink
from ripstop.collect.importer import ImportCounts, Importer
from ripstop.collect.style import Style
from ripstop.common.zstd import zstd
from ripstop.errors import RipstopError, Unavailable, Unreachable
from ripstop.otlp.write import any_value, request_of, sized
from support.server import COMMAND, clean_environment, eventually, run
from support.stores import bodies
from testkit.messages import log_request

MANY = [f"line {number} {'.' * 60}" for number in range(60_000)]
TEXT = "".join(f"{line}\n" for line in MANY).encode()
COMPRESSORS = [gzip.compress, bz2.compress, lambda text: lzma.compress(text, preset=0), zstd.compress]


@pytest.fixture
def load(store):
    def load(path, content=None, link=None, again=False):
        if content is not None:
            path.write_bytes(content)
        importer = Importer(Client(link or LocalLink(store)), "node", Style(), again, print)
        importer.load(str(path), counts := ImportCounts(), lambda *_: None)
        return counts.rows

    return load


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_that_was_cut_short_is_finished_later(store, load, tmp_path, compress):
    whole = compress(TEXT[:1_000_010]) + compress(TEXT[1_000_010:])
    with pytest.raises(RipstopError, match="cut short"):
        load(tmp_path / "app.log", whole[:-900])
    assert 0 < load(tmp_path / "app.log", whole) < len(MANY)
    assert bodies(store) == MANY


@pytest.mark.parametrize("stored", [False, True])
def test_an_interrupted_import_goes_on_without_duplicates(store, load, tmp_path, stored):
    class Failing(LocalLink):
        sent = 0

        def send(self, shipments):
            self.sent += 1
            if self.sent < 2 or stored:
                super().send(shipments)
            if self.sent == 2:
                raise Unreachable("no answer")

    with pytest.raises(Unreachable):
        load(tmp_path / "app.log", TEXT, Failing(store))
    assert 0 < load(tmp_path / "app.log") < len(MANY)
    assert bodies(store) == MANY


def test_rotation_adds_no_duplicates_but_a_twin_is_a_file_of_its_own(store, load, tmp_path):
    live, banner = tmp_path / "app.log", b"#" * 2000 + b"\n"
    assert load(live, banner + b"a\n") == 2
    assert load(tmp_path / "app.log.7", banner + b"a\n") == load(tmp_path / "other.log", banner + b"a\n") == 2
    assert load(live, banner + b"c\n") == 2
    assert load(tmp_path / "app.log.1.gz", gzip.compress(banner + b"a\nb\n")) == 1
    assert [load(path) for path in tmp_path.glob("*.log*")] == [0] * 4
    assert (load(live, again=True), load(live)) == (2, 0)


def test_a_folder_is_loaded_past_files_that_fail_and_each_is_explained(tmp_path):
    files = {
        "a/good.log": b"2027-03-04 10:20:30 ERROR up\n  at b\n",
        "latin.log": b"caf\xe9 closed\n",
        "dates.log": b"03/04/2027 10:20:30 which\n",
        "wtmp": bytes([1, 0, 0] * 99),
        ".hidden/secret": b"no\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (data := tmp_path / "data").mkdir()
    done = run("import", tmp_path, "--data", data, "--timezone", "+01:00")
    said, complaints = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == 1
    assert "good.log: 2 rows; 1 without a time" in said and "1 with undecodable bytes" in said
    assert all(hint in complaints for hint in ("--encoding", "--time-format '%d/%m/%Y %H:%M:%S'", "wtmp: skipped"))
    (data / "admin-token").write_text("secret\n")
    assert run("import", tmp_path, "--data", data, "--time-format", "%d/%m/%Y %T", "--timezone", "UTC").returncode == 0
    printed = run("logs", "--data", data).stdout.decode().splitlines()
    assert sorted(line.split(" ", 4)[4] for line in printed) == sorted(
        ["2027-03-04 10:20:30 ERROR up", "  at b", "caf\ufffd closed", "03/04/2027 10:20:30 which"]
    )
    assert {"2027-03-04T09:20:30", "2027-04-03T10:20:30"} < {line[:19] for line in printed}


def test_a_pipe_that_pauses_is_stored_as_it_comes(server):
    command = [*COMMAND, "import", "-", "--data", server.data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=clean_environment(), bufsize=0) as child:
        child.stdin.write(b"first line of several\nhal")
        eventually(server.rows)
        child.stdin.write(b"f\n")
    assert (child.returncode, [row["body"] for row in server.rows()]) == (0, ["first line of several", "half"])


def test_a_passing_fault_is_waited_out_and_keeps_the_order(store, load, tmp_path, monkeypatch):
    class Busy(LocalLink):
        calls = 0

        def send(self, shipments):
            self.calls += 1
            if self.calls in (1, 3, 4):
                raise Unavailable("busy")
            super().send(shipments)

    monkeypatch.setattr("ripstop.collect.sender.RETRY_S", 0)
    assert load(tmp_path / "app.log", TEXT, link := Busy(store)) == len(MANY)
    assert bodies(store) == MANY and link.calls > 4


def test_an_export_is_loaded_once_or_again_and_in_pieces_where_it_must_be(tmp_path, start_server):
    source = start_server(name="source")
    lines = MANY[:2000]
    assert source.send(log_request(*lines)).status == 200
    assert source.send(request_of({}, sized(2, sized(5, any_value(list(range(30_000))))))).status == 200
    (export := tmp_path / "export.tar").write_bytes(run("export", "--data", source.data).stdout)
    target = start_server("--max-request", "64KiB")
    for flags, copies, status in (([], 1, 1), ([], 1, 0), (["--again"], 2, 1)):
        done = run("import", export, "--data", target.data, *flags)
        assert (done.returncode, b"refused 1 of its records" in done.stderr) == (status, bool(status))
        answer = target.call("query", limit=10_000)
        assert sorted(row["body"] for row in answer["rows"]) == sorted(lines * copies)
        assert "--max-request" in answer["evidence"]["gaps"][0]["reason"]
