"""A slice of the crash simulation of the agent's spool, and proof that it can fail."""

import pytest

from lab.crash.simulation import Broken
from lab.crash.spool import SpoolSimulation


def test_power_may_fail_at_any_file_call():
    assert sum(SpoolSimulation(seed).run().crashes for seed in range(3)) > 300


def test_removing_any_one_sync_makes_it_fail():
    sites = set().union(*(SpoolSimulation(seed, checked_share=0).run().syncs for seed in range(20)))
    assert len(sites) >= 5
    for site in sorted(sites):
        with pytest.raises(Broken):
            for seed in range(300):
                SpoolSimulation(seed, skipped_sync=site).run()
            print("nothing missed the sync at", site)
