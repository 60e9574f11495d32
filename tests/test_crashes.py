"""A disk that is really full."""

import random
import shutil
import subprocess

import pytest

from support.server import eventually, run
from testkit.messages import log_request

MOUNTING = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def small_disk(tmp_path):
    """A filesystem of 8 MiB, mounted for one process, and reached through it."""
    if not shutil.which("unshare") or subprocess.run([*MOUNTING, "true"]).returncode:
        pytest.skip("this user may not mount a filesystem")
    (point := tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=8m none "$0" && echo && exec cat'
    with subprocess.Popen(
        [*MOUNTING, "sh", "-c", script, point], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline()
        (tmp_path / "data").symlink_to(f"/proc/{holder.pid}/root{point}")
        yield tmp_path / "data"


def fill(path):
    with pytest.raises(OSError, match="No space"), path.open("ab", 0) as file:
        while True:
            file.write(bytes(4096))


def test_on_a_full_disk_it_starts_answers_applies_retention_and_resumes_unaided(small_disk, start_server):
    flags = "--journal-file", "64KiB", "--max-request", "128KiB"
    server, rng = start_server(*flags), random.Random(1)
    for _ in range(40):
        assert server.send(log_request(rng.randbytes(40_000).hex())).status == 200
    server.call("seal")
    assert server.send(log_request("in the tail")).status == 200
    fill(small_disk / "other")
    assert server.send(log_request("refused")).status == 503
    server.kill()
    fill(small_disk / "other")
    server = start_server(*flags)
    assert run("count", "--data", small_disk).stdout == b"41\n" and server.send(log_request("refused")).status == 503
    (small_disk / "other").unlink()
    assert server.send(log_request("resumed")).status == 200
    eventually((small_disk / "reserve").exists)
    server.stop()
    fill(small_disk / "other")
    server = start_server(*flags, "--retention-bytes", "200KiB")
    eventually(lambda: server.send(log_request("freed")).status == 200)
    assert [row["body"] for row in server.rows('NOT ~"^[0-9a-f]+$"')] == ["in the tail", "resumed", "freed"]
