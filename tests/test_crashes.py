"""A slice of each long run that is after lost data, and a disk that is really full."""

from functools import cache

import pytest

from lab import kills
from lab.crash.simulation import Simulation
from lab.fuzz import seeds, targets

SEEDS_MAX = 60


@pytest.mark.parametrize("seed", [1, 2])
def test_power_may_fail_at_any_file_call(seed):
    assert Simulation(seed).run().crashes > 100


def test_a_seed_replays_its_history():
    first, second = (Simulation(3, checked_share=0.02).run() for _ in range(2))
    assert (first.crashes, first.faults, first.history) == (second.crashes, second.faults, second.history)


def test_real_kills_lose_and_double_nothing(tmp_path):
    counts = kills.run(tmp_path / "data", 5, seed=1)
    assert counts.total() == counts["acknowledged"] > 0


@pytest.mark.parametrize("target", targets.TARGETS, ids=lambda target: target.__name__)
def test_the_fuzzers_targets_take_their_seeds_and_every_shorter_form(target):
    found = cache(seeds.seeds)()[target.__name__]
    assert found
    for seed in found[:6]:
        for size in range(len(seed), 0, -1 - len(seed) // 40):
            targets.attempt(target, seed[:size])
