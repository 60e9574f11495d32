"""Files that are followed while they are written, truncated, rotated and removed, with the agent running or not."""

import errno
import gzip
import os
import shutil
import threading
from itertools import chain, takewhile

import pytest

from ripstop.agent import files, follower, logfile, roster
from ripstop.agent.spool import Spool
from ripstop.collect.style import Style
from ripstop.limits import MiB
from support.records import records_in
from support.server import eventually

BANNER = "#" * 2000


class Node:
    """An agent's following of files, stepped by hand."""

    def __init__(self, folder, glob):
        self.folder, self.glob, self.spool = folder, glob, None
        (folder / "logs").mkdir()

    def __truediv__(self, name):
        return self.folder / "logs" / name

    def write(self, name, text, mode="a"):
        with open(self / name, mode) as file:
            file.write(text)

    def start(self, spool_bytes=64 * MiB):
        self.spool = Spool(self.folder / "state", "node", spool_bytes)
        self.files = files.Files(self.spool, {str(self / self.glob): Style()}, ["*.skip.log"])

    def look(self):
        if not self.spool:
            self.start()
        for _ in range(roster.SEARCHES_MAX + 3):
            while self.files.step():
                pass

    def kill(self):
        self.spool._lock.close()
        self.spool = self.files = None

    def batches(self):
        return list(chain.from_iterable(takewhile(bool, self.spool.follow(0))))

    def lines(self):
        self.look()
        return [record["body"] for batch in self.batches() for record in records_in(batch.payload)]

    def gaps(self):
        return [gap.reason for batch in self.batches() for gap in batch.origin.gaps]

    def rotate(self, copy=False, compress=False, keep=9):
        for number in range(keep, 0, -1):
            for path in (self / "").glob(f"app.log.{number}*"):
                path.rename(self / f"app.log.{number + 1}{'.gz' * compress}") if number < keep else path.unlink()
        (shutil.copy if copy else os.rename)(self / "app.log", self / "app.log.1")
        if compress:
            (self / "app.log.1.gz").write_bytes(gzip.compress((self / "app.log.1").read_bytes()))
            (self / "app.log.1").unlink()
        self.write("app.log", "", "w")


@pytest.fixture(params=["*.log", "app.log*"])
def node(request, tmp_path, monkeypatch):
    for name in ("WAIT_S_MIN", "WAIT_S_MAX", "RETRY_S", "SEARCH_S"):
        monkeypatch.setattr(files, name, 1e-9)  # no wait at all means that a file is behind
    monkeypatch.setattr(files, "POLLS_A_SECOND", 1e99)
    monkeypatch.setattr(files.Files, "_survey_due", lambda self: self._surveyed)
    monkeypatch.setattr(files.Notices, "watch", lambda *_: None)
    monkeypatch.setattr(files, "SURVEY_S", 60)
    return Node(tmp_path, request.param)


@pytest.fixture(params=["running", "stopped"])
def meanwhile(request, node):
    return node.kill if request.param == "stopped" else lambda: None


@pytest.mark.parametrize("after", ["c\n", "cccc\ndddd\neeee\n", "cccc\ndddd\n"])
def test_truncation_gives_every_new_line_once_and_a_gap(node, meanwhile, after):
    node.write("app.log", "aaaa\nbbbb\n")
    node.look()
    meanwhile()
    node.write("app.log", after, "w")
    assert node.lines() == ["aaaa", "bbbb", *after.split()]
    assert ["truncated" in reason for reason in node.gaps()] == [True]


def test_a_writer_that_keeps_its_offset_leaves_only_nuls(node):
    with open(node / "app.log", "wb", 0) as writer:
        writer.write(b"x" * 3_000_000 + b"\n")
        node.look()
        os.truncate(node / "app.log", 0)
        writer.write(b"back\n")
    assert node.lines()[1:] == ["back"]


def test_a_new_file_with_a_deleted_ones_name_and_inode_is_read_from_its_start(node, meanwhile):
    node.write("app.log", f"{BANNER}\nold\n")
    node.look()
    meanwhile()
    (node / "app.log").unlink()
    node.write("app.log", f"{BANNER}\nnew\nnewer\n")
    assert node.lines() == [BANNER, "old", BANNER, "new", "newer"]


def test_two_files_with_one_banner_are_both_read_whole(node):
    node.glob = "*.log"
    node.write("a.log", f"{BANNER}\n")
    node.look()
    for name in ("b.log", "c.skip.log"):
        node.write(name, f"{BANNER}\n{name}\n")
    assert node.lines() == [BANNER, BANNER, "b.log"]


def test_a_writer_may_go_on_with_a_renamed_or_deleted_file(node, monkeypatch):
    with open(node / "app.log", "w", 1) as writer:
        for line, then in (("a", node.rotate), ("b", (node / "app.log.1").unlink), ("c", node.look)):
            print(line, file=writer)
            node.look()
            then()
            node.look()
    monkeypatch.setattr(roster, "LINGER_S", 0)
    assert (node.lines(), node.gaps(), len(node.spool.keys("file "))) == (["a", "b", "c"], [], 1)


@pytest.mark.parametrize("rotations", [1, 3])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("copy", [False, True])
def test_rotation_gives_only_the_unread_lines(node, meanwhile, monkeypatch, copy, compress, rotations):
    expected = [BANNER, "read"]
    node.write("app.log", f"{BANNER}\nread\n")
    node.look()
    meanwhile()
    for number in range(rotations):
        node.write("app.log", f"unread {number}\n")
        node.rotate(copy, compress)
        node.write("app.log", f"{BANNER}\nnew {number}\n")
        expected += [f"unread {number}", BANNER, f"new {number}"]
    assert sorted(node.lines()) == sorted(expected)
    monkeypatch.setattr(roster, "LINGER_S", 0)
    node.look()
    node.kill()
    assert sorted(node.lines()) == sorted(expected)
    assert bool(node.gaps()) == copy


def test_a_copy_waits_for_the_truncation_even_if_more_was_read_after_it(node):
    node.write("app.log", "a\n")
    node.look()
    shutil.copy(node / "app.log", node / "app.log.1")
    node.write("app.log", "b\n")
    assert node.lines() == ["a", "b"]
    node.write("app.log", "c\n", "w")
    assert node.lines() == ["a", "b", "c"]


def test_a_truncation_that_was_never_seen_is_a_gap(node):
    node.write("app.log", "")
    node.look()
    node.kill()
    node.write("app.log", "copied\n")
    node.rotate(copy=True)
    assert node.lines() == ["copied"] and "between two looks" in node.gaps()[0]


def test_old_rotations_are_read_only_if_a_glob_asks(node):
    node.write("app.log.1", "history\n")
    node.write("app-2.log.1", "a stranger\n")
    os.utime(node / "app.log.1", (1, 1))
    node.write("app.log", "now\n")
    assert node.lines() == ["history"] * (node.glob == "app.log*") + ["now"]


def test_what_is_rotated_away_while_the_agent_is_down_is_a_gap(node):
    node.write("app.log", "read\n")
    node.look()
    node.kill()
    for line in ("lost", "kept"):
        node.write("app.log", f"{line}\n")
        node.rotate(keep=1)
    assert node.lines() == ["read", "kept"]
    assert ["removed" in reason for reason in node.gaps()] == [True]


def test_a_full_spool_keeps_what_it_has_and_what_then_goes_is_a_gap(node):
    node.start(MiB)
    node.write("app.log", f"{'x' * 999}\n" * 3000)
    reader = threading.Thread(target=node.look)
    reader.start()
    eventually(lambda: node.spool._complaint)
    for line in ("held open", "lost", "kept"):
        node.write("app.log", f"{line}\n")
        node.rotate(keep=1)
    delivered = {}
    while reader.is_alive():
        delivered |= {batch.number: batch for batch in node.batches()}
        assert node.spool._journal.size < 2 * MiB
        node.spool.release(max(delivered))
    delivered = (delivered | {batch.number: batch for batch in node.batches()}).values()
    lines = [record["body"] for batch in delivered for record in records_in(batch.payload)]
    assert sorted(lines) == ["held open", "kept", *["x" * 999] * 3000]
    assert ["rotated away" in gap.reason for batch in delivered for gap in batch.origin.gaps] == [True]


def test_half_a_line_waits_across_a_restart_but_not_for_ever(node, monkeypatch):
    node.write("app.log", "hal")
    assert node.lines() == []
    node.kill()
    node.write("app.log", "f\nlast")
    assert node.lines() == ["half"]
    monkeypatch.setattr(follower, "LINE_PATIENCE_S", 0)
    assert node.lines() == ["half", "last"]
    node.write("app.log", "\nnext\n")
    assert node.lines() == ["half", "last", "next"]


def test_a_state_of_zeros_is_said_and_is_a_gap(node, caplog):
    node.write("app.log", "a\n")
    node.look()
    node.kill()
    for path in (node.folder / "state").rglob("*.journal"):
        path.write_bytes(bytes(path.stat().st_size))
    assert node.lines() == ["a"]
    assert "state was damaged" in node.gaps()[0] and "state was damaged" in caplog.text


def test_a_file_that_cannot_be_read_stalls_no_other(node, monkeypatch):
    node.glob, read = "*", logfile.LogFile.read

    def failing(file, offset, size):
        if file.status.st_ino == (node / "bad").stat().st_ino:
            raise OSError(errno.EIO, "Input/output error")
        return read(file, offset, size)

    os.mkfifo(node / "pipe")
    (node / "loop").symlink_to("loop")
    (node / "cut.gz").write_bytes(gzip.compress(b"whole\ncut")[:-8])
    for name, text in (("bad", "late\n"), ("wtmp", "\1\0" * 99), (os.fsdecode(b"caf\xe9"), "good\n")):
        node.write(name, text)
    with monkeypatch.context() as patch:
        patch.setattr(logfile.LogFile, "read", failing)
        assert sorted(node.lines()) == ["good", "whole"]
    assert sorted(reason.split()[0].rpartition("/")[2] for reason in node.gaps()) == ["bad", "cut.gz"]
    assert sorted(node.lines()) == ["good", "late", "whole"]
