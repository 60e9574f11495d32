"""A slice of each long run that is after lost data, and a disk that is really full."""

import random
import shutil
import subprocess

import pytest

from lab import kills
from lab.crash.simulation import Broken, Simulation
from lab.fuzz import seeds, targets
from support.messages import log_request
from support.server import eventually, run

SEEDS = [32, 1, 4, 11, *range(40, 200)]  # the first few have the rarest histories, and so save time
MOUNTING = ["unshare", "--map-root-user", "--mount"]


def test_power_may_fail_at_any_file_call():
    assert Simulation(1).run().crashes > 100


def test_a_seed_replays_its_history():
    first, second = (Simulation(3, checked_share=0.02).run() for _ in range(2))
    assert (first.crashes, first.faults, first.history) == (second.crashes, second.faults, second.history)


def test_removing_any_one_sync_makes_it_fail():
    sites = set().union(*(Simulation(seed, checked_share=0).run().syncs for seed in SEEDS[:12]))
    assert len(sites) >= 15
    for site in sorted(sites):
        with pytest.raises(Broken):
            for seed in SEEDS:
                Simulation(seed, skipped_sync=site).run()
            print("nothing missed the sync at", site)


def test_real_kills_lose_and_double_nothing(tmp_path):
    counts = kills.run(tmp_path / "data", 5, seed=1)
    assert counts.total() == counts["acknowledged"] > 0


@pytest.mark.parametrize("target", targets.TARGETS, ids=lambda target: target.__name__)
def test_the_fuzzers_targets_take_their_seeds_and_every_shorter_form(target):
    found = seeds.seeds()[target.__name__]
    assert found
    for seed in found[:6]:
        for size in range(len(seed), 0, -1 - len(seed) // 40):
            targets.attempt(target, seed[:size])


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
